//! The ONNX node for each operator, in the forms that `adapt` leaves.

use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;
use webnnc_ir::op::*;
use webnnc_ir::{Constant, DType, Dim, Graph, Node, Result, Value, ensure, error};

use super::adapt::Granularity;
use super::writer::{ABSENT, Name, Writer, element_type, flag, float, int, ints, word, words};
use crate::ops::counterparts;
use crate::proto::{AttributeProto, GraphProto};
use crate::types::value_info;

/// The graph without its weights, and those.
pub(super) fn graph(g: &Graph) -> Result<(GraphProto, Vec<(String, Constant)>)> {
    let mut speller = Speller { g, w: Writer::new(g), names: FxHashMap::default() };
    for (id, node) in g.nodes() {
        let results = (0..node.types.len()).map(|index| id.result(index)).collect_vec();
        let names = speller.node(node, &results).map_err(|error| error.at(&node.origin))?;
        speller.names.extend(results.into_iter().zip(names));
    }
    for output in g.outputs() {
        let (name, source) = (speller.w.port(&output.name), speller.names[&output.value]);
        if name != source {
            let clashes = g.inputs().iter().any(|input| input.name == output.name);
            ensure!(!clashes, "{:?} names an input and an output, which ONNX does not allow", output.name);
            speller.w.emit("Identity", &[source], &[name], vec![]);
        }
    }
    let [input, output] = [g.inputs(), g.outputs()]
        .map(|ports| ports.iter().map(|port| value_info(&port.name, g.ty(port.value))).collect_vec());
    let is_named = input.iter().chain(&output).all(|port| !port.name.is_empty());
    ensure!(is_named, "ONNX needs a name for every input and output");
    let (node, weights) = speller.w.finish();
    Ok((GraphProto { name: "main".into(), node, input, output, ..GraphProto::default() }, weights))
}

struct Speller<'a> {
    g: &'a Graph,
    w: Writer<'a>,
    names: FxHashMap<Value, Name>,
}

impl Speller<'_> {
    fn node(&self, node: &Node, results: &[Value]) -> Result<Vec<Name>> {
        let (g, w) = (self.g, &self.w);
        let wish = |value| g.name(value).unwrap_or(node.op.name());
        let (op, inputs, attributes) = match &node.op {
            Op::Leaf(Leaf::Input { name, .. }) => return Ok(vec![w.port(name)]),
            Op::Leaf(Leaf::Constant(constant)) => {
                return Ok(vec![w.weight(wish(results[0]), constant.clone())]);
            }
            Op::Leaf(Leaf::Iota { dtype, length }) => {
                let bounds = [w.scalar(DType::I64, 0), w.scalar_size(*length)?, w.scalar(DType::I64, 1)];
                ("Cast", vec![w.call("Range", &bounds, vec![])], vec![element_type("to", *dtype)])
            }
            Op::Leaf(Leaf::Dims { ty, values }) => {
                let shaped = w.call("Reshape", &[w.sizes(values)?, w.sizes(&ty.shape)?], vec![]);
                ("Cast", vec![shaped], vec![element_type("to", ty.dtype)])
            }
            op => (onnx_name(op)?, self.inputs(op)?, self.attributes(op)?),
        };
        let name = |&value: &Value| {
            let is_input = |name: &str| g.inputs().iter().any(|input| input.name == name);
            let port = g.outputs().iter().find(|port| port.value == value && !is_input(&port.name));
            port.map_or_else(|| w.fresh(wish(value)), |port| w.port(&port.name))
        };
        let names = results.iter().map(name).collect_vec();
        // ONNX gives a network's sequence first, and WebNN last.
        let outputs = match node.op {
            Op::Gru(Gru { return_sequence, .. }) | Op::Lstm(Lstm { return_sequence, .. }) => {
                let (states, sequence) = names.split_at(names.len() - usize::from(return_sequence));
                [&[*sequence.first().unwrap_or(&ABSENT)], states].concat()
            }
            _ => names.clone(),
        };
        w.emit(op, &inputs, &outputs, attributes);
        Ok(names)
    }

    fn inputs(&self, op: &Op) -> Result<Vec<Name>> {
        let (g, w) = (self.g, &self.w);
        let all = |values: &[Value]| values.iter().map(|value| self.names[value]).collect_vec();
        let optional = |value: Option<Value>| value.map_or(ABSENT, |value| self.names[&value]);
        let biases = |a: Option<Value>, b: Option<Value>| {
            a.zip(b).map_or(ABSENT, |(a, b)| w.call("Concat", &all(&[a, b]), vec![int("axis", 1)]))
        };
        let operands = all(&op.operands());
        let extra = match op {
            Op::BatchNormalization(op) => {
                return Ok([Some(op.input), op.scale, op.bias, Some(op.mean), Some(op.variance)]
                    .map(optional)
                    .into());
            }
            Op::Gru(op) => {
                let rest = [biases(op.bias, op.recurrent_bias), ABSENT, optional(op.initial_hidden_state)];
                return Ok([&operands[..3], &rest].concat());
            }
            Op::Lstm(op) => {
                let states = [op.initial_hidden_state, op.initial_cell_state].map(optional);
                return Ok([&operands[..3], &[biases(op.bias, op.recurrent_bias), ABSENT], &states].concat());
            }
            Op::QuantizeLinear(QuantizeLinear { input, scale, .. })
            | Op::DequantizeLinear(DequantizeLinear { input, scale, .. }) => {
                let shape = match Granularity::of(g, *input, *scale) {
                    Some(Granularity::Tensor) => &[][..],
                    Some(Granularity::Axis(axis)) => &g.shape(*scale)[axis..=axis],
                    _ => return Ok(operands),
                };
                let shape = w.sizes(shape)?;
                let flat = |name| w.call("Reshape", &[name, shape], vec![]);
                return Ok(vec![operands[0], flat(operands[1]), flat(operands[2])]);
            }
            Op::Clamp(op) => {
                let bound = |given: Option<Number>, widest: f64| {
                    let given = given.filter(|bound| !bound.as_f64().is_nan());
                    w.scalar(g.dtype(op.input), given.unwrap_or(widest.into()))
                };
                vec![bound(op.min_value, f64::NEG_INFINITY), bound(op.max_value, f64::INFINITY)]
            }
            Op::Reduce(op) => vec![w.sizes(op.axes.clone())?],
            Op::CumulativeSum(op) => vec![w.scalar_size(op.axis.into())?],
            Op::Resample2d(op) => {
                let sizes = [&g.shape(op.input)[..2], op.sizes.as_ref().map_or(&[], |sizes| sizes)].concat();
                vec![ABSENT, ABSENT, w.sizes(sizes)?]
            }
            Op::Reshape(Reshape { new_shape: sizes, .. })
            | Op::Expand(Expand { new_shape: sizes, .. })
            | Op::Split(Split { splits: sizes, .. })
            | Op::Tile(Tile { repetitions: sizes, .. }) => vec![w.sizes(sizes)?],
            Op::Reverse(op) => {
                let each = |number: i64| w.sizes(op.axes.iter().map(|_| number));
                vec![each(-1)?, each(i64::MIN)?, w.sizes(op.axes.clone())?, each(-1)?]
            }
            Op::Slice(op) => {
                let ends = izip!(&op.starts, &op.sizes).map(|(&start, size)| start + size);
                let axes = 0..op.starts.len();
                let steps = axes.clone().map(|axis| op.stride(axis));
                vec![w.sizes(&op.starts)?, w.sizes(ends)?, w.sizes(axes)?, w.sizes(steps)?]
            }
            Op::Pad(op) => {
                let pads = w.sizes(op.beginning_padding.iter().chain(&op.ending_padding))?;
                vec![pads, w.scalar(g.dtype(op.input), op.value)]
            }
            Op::Triangular(op) => vec![w.scalar_size(op.diagonal)?],
            _ => vec![],
        };
        Ok([operands, extra].concat())
    }

    fn attributes(&self, op: &Op) -> Result<Vec<AttributeProto>> {
        let window = |[top, bottom, left, right]: [Dim; 4], strides: [usize; 2], dilations: [usize; 2]| {
            let pads = ints("pads", &known(&[top, left, bottom, right])?);
            Ok::<_, webnnc_ir::Error>(vec![pads, ints("strides", &strides), ints("dilations", &dilations)])
        };
        Ok(match op {
            Op::Cast(op) => vec![element_type("to", op.data_type)],
            Op::Elu(Elu { alpha, .. }) | Op::LeakyRelu(LeakyRelu { alpha, .. }) => {
                vec![float("alpha", *alpha)]
            }
            Op::HardSigmoid(op) => vec![float("alpha", op.alpha), float("beta", op.beta)],
            Op::QuantizeLinear(QuantizeLinear { input, scale, .. })
            | Op::DequantizeLinear(DequantizeLinear { input, scale, .. }) => {
                match Granularity::of(self.g, *input, *scale) {
                    Some(Granularity::Axis(axis)) => vec![int("axis", axis)],
                    Some(Granularity::Blocks { axis, size }) => {
                        vec![int("axis", axis), int("block_size", size)]
                    }
                    _ => vec![],
                }
            }
            Op::Reduce(op) => vec![flag("keepdims", op.keep_dimensions)],
            Op::ArgMinMax(op) => vec![int("axis", op.axis), flag("keepdims", op.keep_dimensions)],
            Op::CumulativeSum(op) => vec![flag("exclusive", op.exclusive), flag("reverse", op.reversed)],
            Op::Softmax(Softmax { axis, .. })
            | Op::Split(Split { axis, .. })
            | Op::Concat(Concat { axis, .. })
            | Op::Gather(Gather { axis, .. })
            | Op::GatherElements(GatherElements { axis, .. })
            | Op::ScatterElements(ScatterElements { axis, .. }) => vec![int("axis", *axis)],
            Op::BatchNormalization(BatchNormalization { epsilon, .. })
            | Op::InstanceNormalization(InstanceNormalization { epsilon, .. }) => {
                vec![float("epsilon", *epsilon)]
            }
            Op::LayerNormalization(op) => vec![int("axis", op.axes[0]), float("epsilon", op.epsilon)],
            Op::Gemm(op) => vec![
                float("alpha", op.alpha),
                float("beta", op.beta),
                flag("transA", op.a_transpose),
                flag("transB", op.b_transpose),
            ],
            Op::Conv2d(op) => {
                [window(op.padding, op.strides, op.dilations)?, vec![int("group", op.groups)]].concat()
            }
            Op::ConvTranspose2d(op) => {
                let own = vec![int("group", op.groups), ints("output_padding", &known(&op.output_padding)?)];
                [window(op.padding, op.strides, op.dilations)?, own].concat()
            }
            Op::Pool2d(op) => {
                let kernel = ints("kernel_shape", &known(&op.window_dimensions)?);
                [window(op.padding, op.strides, op.dilations)?, vec![kernel]].concat()
            }
            Op::Resample2d(op) if op.mode == Interpolation::Linear => vec![word("mode", "linear")],
            Op::Reshape(_) => vec![flag("allowzero", true)],
            Op::Transpose(op) => vec![ints("perm", &op.permutation)],
            Op::Pad(Pad { mode: PadMode::Edge, .. }) => vec![word("mode", "edge")],
            Op::Pad(Pad { mode: PadMode::Reflection, .. }) => vec![word("mode", "reflect")],
            Op::Triangular(op) => vec![flag("upper", op.upper)],
            Op::Gru(op) => {
                let reset = flag("linear_before_reset", op.reset_after);
                [network(op.hidden_size, op.direction, &op.activations)?, vec![reset]].concat()
            }
            Op::Lstm(op) => network(op.hidden_size, op.direction, &op.activations)?,
            _ => vec![],
        })
    }
}

fn onnx_name(op: &Op) -> Result<&'static str> {
    let usual = counterparts(op.name()).into_iter().next();
    Ok(usual.ok_or_else(|| webnnc_ir::internal!("ONNX has no operator for {}", op.name()))?.name)
}

fn network(hidden: Dim, direction: Direction, activations: &[Activation]) -> Result<Vec<AttributeProto>> {
    let activations = activations.repeat(direction.count()).into_iter().map(|activation| match activation {
        Activation::Relu => "Relu",
        Activation::Sigmoid => "Sigmoid",
        Activation::Tanh => "Tanh",
    });
    let direction = match direction {
        Direction::Forward => "forward",
        Direction::Backward => "reverse",
        Direction::Both => "bidirectional",
    };
    let hidden = int("hidden_size", known(&[hidden])?[0]);
    Ok(vec![hidden, word("direction", direction), words("activations", activations)])
}

/// Sizes for an attribute, which cannot be computed as the model runs.
fn known(sizes: &[Dim]) -> Result<Vec<usize>> {
    let known = |size: &Dim| {
        size.as_usize().ok_or_else(|| {
            error!("ONNX needs a fixed number here, but it is {size}")
                .with_help("pin its dimensions with --override-dim")
        })
    };
    sizes.iter().map(known).collect()
}
