//! What RNN, GRU and LSTM share: their inputs and attributes, and the walk along a sequence.

use std::ops::Range;

use webnnc_ir::op::{Activation, Direction, Gemm};
use webnnc_ir::{Builder, DType, Dim, Op, Result, Type, Value, dims, ensure, error};

use super::activation::Function;
use crate::node::Node;
use crate::ops::iterate::{Body, iterate};
use crate::ops::quantized::grid::Grid;
use crate::ops::quantized::integer_product::scaled_product;
use crate::ops::quantized::quantize::quantize_to_fit;

/// Each step that is unrolled costs a few dozen nodes.
const MAX_STEPS: usize = 2048;

/// What sets one kind of network apart.
pub(super) struct Kind {
    pub gates: usize,
    pub states: usize,
    pub activations: &'static [&'static str],
}

/// Weights and a bias, for all directions or for one.
#[derive(Clone, Copy)]
pub(super) struct Projection {
    /// `[outputs, inputs]` as floats, and `[inputs, outputs]` with a grid.
    pub weight: Value,
    pub grid: Option<Grid>,
    pub bias: Option<Value>,
}

impl Projection {
    fn map(self, change: impl Fn(Value) -> Result<Value>) -> Result<Self> {
        Ok(Self {
            weight: change(self.weight)?,
            grid: self.grid.map(|grid| grid.map(&change)).transpose()?,
            bias: self.bias.map(&change).transpose()?,
        })
    }

    pub fn apply(self, g: &Builder, x: Value) -> Result<Value> {
        match self.grid {
            None => g.push(Gemm { c: self.bias, b_transpose: true, ..Gemm::new(x, self.weight) }),
            Some(grid) => {
                g.affine(scaled_product(g, quantize_to_fit(g, x)?, (self.weight, grid))?, None, self.bias)
            }
        }
    }
}

/// A node's operands, with time or direction as their first axis whatever its `layout`.
pub(super) struct Layer {
    pub input: Value,
    pub from_input: Projection,
    pub from_state: Projection,
    pub initial: Vec<Option<Value>>,
    pub hidden: Dim,
    pub direction: Direction,
    /// Missing where every sequence is known to be whole.
    lengths: Option<Value>,
    functions: Vec<Function>,
    clip: Option<f64>,
    is_batch_first: bool,
}

impl Layer {
    pub fn read(g: &Builder, n: &Node, kind: &Kind, grids: [Option<Grid>; 2]) -> Result<Self> {
        use Direction::*;
        let [x, weight, recurrent_weight] = n.inputs()?;
        let direction =
            n.choice("direction", &[("forward", Forward), ("reverse", Backward), ("bidirectional", Both)])?;
        let is_batch_first = n.attr_since(14, "layout", false)?;
        if n.opset < 7 {
            // It says whether `Y` is needed, which the node's outputs show too.
            n.attr::<bool>("output_sequence")?;
        }
        for (name, value) in [("X", x), ("W", weight), ("R", recurrent_weight)] {
            ensure!(g.rank(value) == 3, "{name} is {}, but must have rank 3", g.ty(value));
        }
        let time_first = |value| g.move_axis(value, is_batch_first.into(), 0);
        let input = time_first(x)?;
        let &[steps, batch, inputs] = g.shape(input) else { unreachable!("its rank is 3") };
        let inferred = g.shape(recurrent_weight)[if grids[1].is_some() { 1 } else { 2 }];
        let hidden = n.attr::<usize>("hidden_size")?.map_or(inferred, Dim::from);
        let (lanes, width) = (direction.count(), hidden * kind.gates);

        let checked = |name, value: Option<Value>, shape: Vec<Dim>| {
            value.map(|value| g.require_shape(name, g.shape(value), &shape).map(|()| value)).transpose()
        };
        let biases = checked("B", n.optional(3)?, dims![lanes, width * 2])?;
        let projection = |name, weight, index: usize, inputs: Dim| -> Result<_> {
            let grid = grids[index];
            let shape =
                if grid.is_some() { dims![lanes, inputs, width] } else { dims![lanes, width, inputs] };
            checked(name, Some(weight), shape)?;
            let bias = biases.map(|both| g.narrow(both, 1, width * index, width)).transpose()?;
            Ok(Projection { weight, grid, bias })
        };
        let state = |index| {
            checked(
                "an initial state",
                n.optional(index)?.map(time_first).transpose()?,
                dims![lanes, batch, hidden],
            )
        };
        let lengths = checked("`sequence_lens`", n.optional(4)?, dims![batch])?;
        Ok(Self {
            input,
            from_input: projection("W", weight, 0, inputs)?,
            from_state: projection("R", recurrent_weight, 1, hidden)?,
            initial: (5..5 + kind.states).map(state).collect::<Result<_>>()?,
            hidden,
            direction,
            lengths: lengths
                .filter(|&lengths| !all_equal(g, lengths, steps))
                .map(|all| g.reshape(all, &[batch]))
                .transpose()?,
            functions: Function::read(n, kind.activations, lanes)?,
            clip: n.attr("clip")?,
            is_batch_first,
        })
    }

    pub fn steps(&self, g: &Builder) -> Dim {
        g.shape(self.input)[0]
    }

    /// The activations for WebNN's own network, unless the layer has an option that those lack.
    pub fn native_activations<const N: usize>(&self) -> Option<[Activation; N]> {
        let (first, rest) = self.functions.split_at(N);
        let is_simple = self.lengths.is_none() && self.clip.is_none() && self.from_input.grid.is_none();
        let plain = first.iter().map(|function| match *function {
            Function::Plain(activation) if is_simple && (rest.is_empty() || rest == first) => {
                Some(activation)
            }
            _ => None,
        });
        plain.collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    /// Applies `cell` to the states at each step. The results are in the order of WebNN's networks.
    pub fn run(&self, g: &Builder, cell: &Cell) -> Result<Vec<Value>> {
        if !g.may_be_dynamic() {
            let steps = g.known_size(self.steps(g), "the number of steps of a network that WebNN lacks")?;
            if !(1..=MAX_STEPS).contains(&steps) {
                return Err(error!(
                    "WebNN lacks this network, and webnnc unrolls 1 to {MAX_STEPS} steps, not {steps}"
                )
                .with_help("run the model on shorter pieces, and carry its state from one to the next"));
            }
        }
        let runs = self.lengths.map(|lengths| still_runs(g, lengths, self.steps(g))).transpose()?;
        let lanes = (0..self.direction.count()).map(|lane| self.run_lane(g, lane, runs, cell));
        let lanes = lanes.collect::<Result<Vec<_>>>()?;
        let joined = |index: usize| {
            let is_sequence = index == self.initial.len();
            let all =
                g.stack(&lanes.iter().map(|lane| lane[index]).collect::<Vec<_>>(), is_sequence.into())?;
            // Results are zero past a sequence's end, and so are the last states of an empty one.
            match self.lengths.zip(runs) {
                None => Ok(all),
                Some((_, runs)) if is_sequence => g.select(g.unsqueeze(runs, &[1])?, all, 0),
                Some((lengths, _)) => g.select(still_runs(g, lengths, Dim::ONE)?, all, 0),
            }
        };
        (0..=self.initial.len()).map(joined).collect()
    }

    /// One direction's last states, and then its first state after every step.
    fn run_lane(&self, g: &Builder, lane: usize, runs: Option<Value>, cell: &Cell) -> Result<Vec<Value>> {
        let own = |all| g.pick(all, 0, lane);
        let (steps, batch) = (self.steps(g), g.shape(self.input)[1]);
        let zeros = || g.full(&Type::new(g.dtype(self.input), [batch, self.hidden]), 0);
        let state = |given: &Option<Value>| g.reshape(given.map_or_else(zeros, own)?, &[batch, self.hidden]);
        let initial = self.initial.iter().map(state).collect::<Result<Vec<_>>>()?;
        // One product serves every step.
        let projected = self.from_input.map(own)?.apply(g, g.flatten(self.input, &[2])?)?;
        let (projected, from_state) =
            (g.unflatten(projected, 0, &[steps, batch])?, self.from_state.map(own)?);

        let is_backward = lane == 1 || self.direction == Direction::Backward;
        let mut results = iterate(g, steps, &initial, &|body, number, states| {
            let (g, time) = (body.g, if is_backward { steps - 1 - number } else { number });
            let now = |all| g.pick(body.capture(all)?, 0, time);
            let from_state = from_state.map(|value| body.capture(value))?;
            let mut next =
                cell(&Step { g, body, layer: self, lane, input: now(projected)?, from_state }, states)?;
            if let Some(goes_on) = runs.map(now).transpose()? {
                for (next, &old) in next.iter_mut().zip(states) {
                    *next = g.select(goes_on, *next, old)?;
                }
            }
            Ok([&next[..], &next[..1]].concat())
        })?;
        if is_backward {
            results[initial.len()] = g.reverse(results[initial.len()], &[0])?;
        }
        Ok(results)
    }

    /// ONNX's results from WebNN's, where the sequence comes last if at all.
    pub fn outputs(&self, g: &Builder, results: &[Value]) -> Result<Vec<Value>> {
        let (states, sequence) = results.split_at(self.initial.len());
        let laid_out =
            |&value| if self.is_batch_first { g.move_axis(value, g.rank(value) - 2, 0) } else { Ok(value) };
        // Where `Y` has no name, any value can hold its place.
        [sequence.first().unwrap_or(&states[0])].into_iter().chain(states).map(laid_out).collect()
    }
}

/// Exporters often spell out that every sequence has the full length.
fn all_equal(g: &Builder, lengths: Value, steps: Dim) -> bool {
    match g.op(lengths) {
        op @ (Op::Expand(_) | Op::Tile(_) | Op::Reshape(_) | Op::Cast(_)) => {
            all_equal(g, op.operands()[0], steps)
        }
        _ => g.as_dims(lengths).is_some_and(|lengths| lengths.iter().all(|&length| length == steps)),
    }
}

/// `[steps, batch, 1]`: whether each step is within each sequence.
fn still_runs(g: &Builder, lengths: Value, steps: Dim) -> Result<Value> {
    let times = g.along_axis(g.iota(DType::I32, steps)?, 0, 3)?;
    g.lesser(times, g.along_axis(g.cast(lengths, DType::I32)?, 1, 3)?)
}

/// The next states, from the last.
type Cell<'a> = dyn Fn(&Step, &[Value]) -> Result<Vec<Value>> + 'a;

/// One step in one direction.
pub(super) struct Step<'a> {
    pub g: &'a Builder<'a>,
    body: &'a Body<'a>,
    lane: usize,
    /// What the input adds to each gate, side by side.
    pub input: Value,
    pub from_state: Projection,
    layer: &'a Layer,
}

impl Step<'_> {
    /// This direction's part of one of the node's inputs.
    pub fn own(&self, all: Value) -> Result<Value> {
        self.g.pick(self.body.capture(all)?, 0, self.lane)
    }

    /// One gate's share of values that lie side by side on the last axis.
    pub fn gate(&self, all: Value, index: usize) -> Result<Value> {
        self.g.narrow(all, self.g.rank(all) - 1, self.layer.hidden * index, self.layer.hidden)
    }

    /// What a state adds to some of the gates, where the weights are floats.
    pub fn recall(&self, state: Value, gates: Range<usize>) -> Result<Value> {
        let (g, hidden) = (self.g, self.layer.hidden);
        self.from_state
            .map(|all| g.narrow(all, 0, hidden * gates.start, hidden * gates.len()))?
            .apply(g, state)
    }

    /// This direction's activation function at `index`.
    pub fn function(&self, index: usize) -> Function {
        let per_lane = self.layer.functions.len() / self.layer.direction.count();
        self.layer.functions[self.lane * per_lane + index]
    }

    /// Clips what goes into a gate, and applies its function.
    pub fn open(&self, function: usize, x: Value) -> Result<Value> {
        let clipped = self.layer.clip.map_or(Ok(x), |clip| self.g.clamp(x, -clip, clip))?;
        self.function(function).apply(self.g, clipped)
    }
}
