//! The evaluator, which serves both constant folding and running whole models.
//!
//! Data moves as raw bytes. Arithmetic runs in `f32`, `f64`, `i64` or `u64`, and each result is then
//! rounded or wrapped to its own type, so that a float16 overflow shows.

mod attention;
mod bits;
mod cast;
mod dynamic;
mod elementwise;
mod indexing;
mod matmul;
mod movement;
mod random;
mod reduce;
mod scalar;
mod strided;
mod window;

use rustc_hash::FxHashMap;

pub(crate) use cast::convert;
pub use random::seed_random_numbers;

use self::dynamic::Sizes;
use crate::op::*;
use crate::{
    Builder, DType, Dialect, Dim, ErrorKind, Graph, NamedTensors, Result, Stage, Tensor, Type, Value, bail,
    ensure, error, recurrent,
};

/// Runs a graph. Open dimensions take their sizes from the inputs.
pub fn run(graph: &Graph, inputs: &NamedTensors) -> Result<NamedTensors> {
    let sizes = graph.sizes_of(inputs)?;
    let bound = if sizes.is_empty() || graph.is_dynamic() { None } else { Some(graph.bind(&sizes)?) };
    let graph = bound.as_ref().unwrap_or(graph);
    let sizes = graph.is_dynamic().then(|| Sizes::given(graph, &sizes));
    let wanted: Vec<Value> = graph.outputs().iter().map(|output| output.value).collect();
    let results = values_at(graph, &wanted, inputs, sizes)?;
    Ok(graph.outputs().iter().map(|output| output.name.clone()).zip(results).collect())
}

/// Runs the first of a model's graphs whose assumptions hold.
pub fn run_cases(cases: &[Graph], inputs: &NamedTensors) -> Result<NamedTensors> {
    let attempt = |graph: &Graph| {
        // As in a module, sizes that do not suit one case leave it to the next.
        let sizes = graph.sizes_of(inputs).map_err(|error| error.of_kind(ErrorKind::OpenDimension))?;
        let assumptions = graph.guards().iter().filter(|guard| guard.is_assumption);
        Sizes::given(graph, &sizes).check(assumptions.collect())?;
        run(graph, inputs)
    };
    let mut outcomes = cases.iter().map(attempt);
    let first = outcomes.next().unwrap_or_else(|| Err(crate::internal!("a model has no graph")));
    let is_misfit =
        |outcome: &Result<_>| outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::OpenDimension);
    if is_misfit(&first) { outcomes.find(|outcome| !is_misfit(outcome)).unwrap_or(first) } else { first }
}

/// Computes some values of a graph whose sizes are all known, freeing the others after their last use.
pub fn values(graph: &Graph, wanted: &[Value], inputs: &NamedTensors) -> Result<Vec<Tensor>> {
    let are_constant = wanted.iter().all(|&value| graph.stage(value) == Stage::Compile);
    values_at(graph, wanted, inputs, (!are_constant && graph.is_dynamic()).then(Sizes::default))
}

/// With `sizes`, the graph's own need not be known until the nodes that define them have run.
fn values_at(
    graph: &Graph,
    wanted: &[Value],
    inputs: &NamedTensors,
    mut sizes: Option<Sizes>,
) -> Result<Vec<Tensor>> {
    let order = match sizes {
        Some(_) => graph.needed(wanted.iter().copied(), graph.guards()),
        None => graph.ancestors(wanted.iter().copied()),
    };
    let mut guards =
        sizes.as_ref().map_or(Ok(Vec::new()), |sizes| sizes.check(graph.guards().iter().collect()))?;
    let mut last_reader = FxHashMap::default();
    for &id in &order {
        graph.node(id).op.for_each_operand(|_, value| _ = last_reader.insert(value, id));
    }
    wanted.iter().for_each(|value| _ = last_reader.remove(value));

    let mut live: FxHashMap<Value, Tensor> = FxHashMap::default();
    for id in order {
        let node = graph.node(id);
        let operand = |value| live[&value].clone();
        let results = match (&node.op, &mut sizes) {
            (Op::Leaf(Leaf::Input { name, ty }), _) => input(name, ty, inputs).map(|tensor| vec![tensor]),
            (_, Some(sizes)) => sizes.apply(node, &operand),
            (op, None) => apply(op, &operand, &node.types),
        };
        let results = results.map_err(|error| error.at(&node.origin))?;
        if let Some(sizes) = sizes.as_ref().filter(|_| node.op.defined_sizes().next().is_some()) {
            guards = sizes.check(guards)?;
        }
        live.extend(results.into_iter().enumerate().map(|(index, tensor)| (id.result(index), tensor)));
        node.op.for_each_operand(|_, value| {
            if last_reader.get(&value) == Some(&id) {
                live.remove(&value);
            }
        });
    }
    Ok(wanted.iter().map(|value| live[value].clone()).collect())
}

fn input(name: &str, ty: &Type, inputs: &NamedTensors) -> Result<Tensor> {
    let tensor = inputs.get(name).ok_or_else(|| error!("the input {name:?} is missing: it must be {ty}"))?;
    let fits = |(dim, size): (&Dim, &usize)| dim.as_usize().is_none_or(|known| known == *size);
    let is_alike = tensor.dtype() == ty.dtype && tensor.shape().len() == ty.rank();
    ensure!(
        is_alike && ty.shape.iter().zip(tensor.shape()).all(fits),
        "the input {name:?} is {}, but must be {ty}",
        tensor.ty()
    );
    Ok(tensor.clone())
}

/// Computes one valid operator, given its operands and the result types that the builder inferred.
pub fn apply(op: &Op, operand: &dyn Fn(Value) -> Tensor, types: &[Type]) -> Result<Vec<Tensor>> {
    let mut is_static = types.iter().all(|ty| ty.sizes().is_some());
    op.clone().dims_mut(&mut |dim| is_static &= dim.as_int().is_some());
    ensure!(is_static, "cannot evaluate {} until every dimension has a size", op.name());

    // Kernels see four-bit integers unpacked.
    let unpacked = |value| {
        let tensor = operand(value);
        match tensor.dtype() {
            DType::I4 => tensor.cast(DType::I8),
            DType::U4 => tensor.cast(DType::U8),
            _ => tensor,
        }
    };
    if let Op::Fail(op) = op {
        bail!("{}", op.message);
    }
    let shape = sizes(&types[0].shape);
    let results = match op {
        Op::Leaf(leaf) => vec![leaf_value(leaf)?],
        Op::Reshape(op) => vec![operand(op.input)],
        Op::Stretch(op) => vec![dynamic::stretch(&operand(op.input), &shape)?],
        Op::Split(op) => movement::split(op, &unpacked(op.input)),
        Op::TopK(_) if types[0].is_empty() => vec![Tensor::new::<u8>(&*shape, Vec::new()); 2],
        Op::TopK(op) => reduce::top_k(op, &unpacked(op.input)),
        Op::Gru(_) | Op::GruCell(_) | Op::Lstm(_) | Op::LstmCell(_) => expanded(op, operand)?,
        _ if types[0].is_empty() => vec![Tensor::new::<u8>(&*shape, Vec::new())],
        _ => vec![kernel(op, &unpacked, &shape, types[0].dtype)?],
    };
    let finish = |(tensor, ty): (&Tensor, &Type)| tensor.cast(ty.dtype).reshaped(sizes(&ty.shape));
    Ok(results.iter().zip(types).map(finish).collect())
}

/// The right elements in the right order. [`apply`] gives them their type and shape.
fn kernel(op: &Op, t: &dyn Fn(Value) -> Tensor, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let optional = |value: Option<Value>| value.map(t);
    Ok(match op {
        Op::Unary(op) => elementwise::unary(op.kind, &t(op.input)),
        Op::Binary(op) => elementwise::binary(op.kind, &t(op.a), &t(op.b)),
        Op::Compare(op) => elementwise::compare(op.kind, &t(op.a), &t(op.b)),
        Op::Logical(op) => elementwise::logical(op.kind, &t(op.a), &t(op.b)),
        Op::Predicate(op) => elementwise::predicate(op.kind, &t(op.a)),
        Op::Where(op) => movement::select(&t(op.condition), &t(op.true_value), &t(op.false_value), shape),
        Op::Cast(op) => t(op.input),
        Op::Clamp(op) => elementwise::clamp(op, &t(op.input)),
        &Op::Elu(Elu { input, alpha }) => {
            elementwise::map(&t(input), |x| if x > 0.0 { x } else { alpha * x.exp_m1() })
        }
        &Op::HardSigmoid(HardSigmoid { input, alpha, beta }) => {
            elementwise::map(&t(input), |x| (alpha * x + beta).clamp(0.0, 1.0))
        }
        &Op::LeakyRelu(LeakyRelu { input, alpha }) => {
            elementwise::map(&t(input), |x| if x < 0.0 { alpha * x } else { x })
        }
        &Op::Linear(Linear { input, alpha, beta }) => elementwise::map(&t(input), |x| alpha * x + beta),
        Op::Prelu(op) => elementwise::prelu(&t(op.input), &t(op.slope)),
        Op::QuantizeLinear(op) => elementwise::quantize(&t(op.input), &t(op.scale), &t(op.zero_point), dtype),
        Op::DequantizeLinear(op) => elementwise::dequantize(&t(op.input), &t(op.scale), &t(op.zero_point)),

        Op::Reduce(op) => reduce::reduce(op.kind, &t(op.input), &op.axes),
        Op::ArgMinMax(op) => reduce::arg_min_max(op.kind, &t(op.input), op.axis),
        Op::CumulativeSum(op) => reduce::cumulative_sum(op, &t(op.input)),
        Op::Softmax(op) => reduce::softmax(&t(op.input), op.axis),
        Op::BatchNormalization(op) => {
            let normal =
                reduce::standardize_by(&t(op.input), &t(op.mean), &t(op.variance), op.axis, op.epsilon);
            reduce::affine(normal, &[op.axis], optional(op.scale), optional(op.bias))
        }
        Op::InstanceNormalization(op) => {
            let normal = reduce::standardize(&t(op.input), &op.layout.spatial_axes(), op.epsilon);
            reduce::affine(normal, &[op.layout.channel_axis()], optional(op.scale), optional(op.bias))
        }
        Op::LayerNormalization(op) => {
            let normal = reduce::standardize(&t(op.input), &op.axes, op.epsilon);
            reduce::affine(normal, &op.axes, optional(op.scale), optional(op.bias))
        }

        Op::Matmul(op) => matmul::matmul(&t(op.a), &t(op.b), shape),
        Op::Gemm(op) => matmul::gemm(op, &t(op.a), &t(op.b), optional(op.c), shape),
        Op::Conv2d(op) => window::conv2d(op, &t(op.input), &t(op.filter), optional(op.bias), shape),
        Op::ConvTranspose2d(op) => {
            window::conv_transpose2d(op, &t(op.input), &t(op.filter), optional(op.bias), shape)
        }
        Op::Pool2d(op) => window::pool2d(op, &t(op.input), shape),
        Op::Resample2d(op) => window::resample2d(op, &t(op.input), shape),

        Op::CheckIndices(op) => dynamic::check_indices(t(op.indices), int(op.size))?,
        Op::Nonzero(op) => dynamic::nonzero(&t(op.mask), shape[0]),
        Op::Suppress(op) => dynamic::suppress(op, t),
        Op::Random(_) => random::uniform(shape.iter().product()),
        Op::Expand(op) => movement::expand(&t(op.input), shape),
        Op::Transpose(op) => movement::transpose(&t(op.input), &op.permutation),
        Op::Reverse(op) => movement::reverse(&t(op.input), &op.axes),
        Op::Slice(op) => movement::slice(&t(op.input), &sizes(&op.starts), shape, &|axis| op.stride(axis)),
        Op::Concat(op) => {
            movement::concat(&op.inputs.iter().map(|&input| t(input)).collect::<Vec<_>>(), op.axis)
        }
        Op::Tile(op) => movement::tile(&t(op.input), &sizes(&op.repetitions)),
        Op::Pad(op) => movement::pad(op, t(op.input)),
        Op::Triangular(op) => movement::triangular(op, &t(op.input)),
        Op::Gather(op) => indexing::gather(&t(op.input), &t(op.indices), op.axis),
        Op::GatherElements(op) => indexing::gather_elements(&t(op.input), &t(op.indices), op.axis),
        Op::GatherND(op) => indexing::gather_nd(&t(op.input), &t(op.indices)),
        Op::ScatterElements(op) => {
            indexing::scatter_elements(&t(op.input), &t(op.indices), &t(op.updates), op.axis)
        }
        Op::ScatterND(op) => indexing::scatter_nd(&t(op.input), &t(op.indices), &t(op.updates)),

        Op::Remainder(op) => elementwise::remainder(op.kind, &t(op.a), &t(op.b)),
        Op::Bitwise(op) => bits::bitwise(op.kind, &t(op.a), &t(op.b), dtype),
        Op::BitCast(op) => bits::bit_cast(&t(op.input), dtype),
        Op::ScatterRows(op) => {
            indexing::scatter_rows(&t(op.input), &t(op.rows), &t(op.updates), op.reduction)
        }
        Op::IntegerMatmul(op) => {
            let centred = |x, zero_point| elementwise::binary(BinaryKind::Sub, &t(x), &t(zero_point));
            matmul::integer_matmul(&centred(op.a, op.a_zero_point), &centred(op.b, op.b_zero_point), shape)
        }
        Op::RmsNormalization(op) => {
            let normal = reduce::divide_by_rms(&t(op.input), &op.axes, op.epsilon);
            reduce::affine(normal, &op.axes, optional(op.scale), None)
        }
        Op::Attention(op) => {
            attention::attention(&t(op.query), &t(op.key), &t(op.value), optional(op.mask), op.zeroes_nan)
        }

        Op::Leaf(_)
        | Op::TopK(_)
        | Op::ReadSize(_)
        | Op::Stretch(_)
        | Op::If(_)
        | Op::Loop(_)
        | Op::Fail(_)
        | Op::Reshape(_)
        | Op::Split(_)
        | Op::Gru(_)
        | Op::GruCell(_)
        | Op::Lstm(_)
        | Op::LstmCell(_) => return Err(crate::internal!("{} has no kernel", op.name())),
    })
}

fn leaf_value(leaf: &Leaf) -> Result<Tensor> {
    match leaf {
        Leaf::Input { name, .. } => bail!("the input {name:?} is missing"),
        Leaf::Constant(constant) => constant.tensor(),
        Leaf::Iota { length, .. } => Ok(Tensor::vector((0..int(*length)).collect())),
        Leaf::Dims { values, .. } => Ok(Tensor::vector(values.iter().copied().map(int).collect())),
    }
}

/// Runs a recurrent operator as the graph that defines it.
fn expanded(op: &Op, operand: &dyn Fn(Value) -> Tensor) -> Result<Vec<Tensor>> {
    let rule = |g: &Builder, op: &Op, _: &[Type]| recurrent::expand(g, op);
    let g = Builder::new(Dialect::Extended).with_rule(&rule);
    let mut inputs = NamedTensors::new();
    let op = op.try_map_operands(|name, value| {
        inputs.insert(name.into(), operand(value));
        g.input(name, inputs[name].ty())
    })?;
    values(&g, &g.push_all(op)?, &inputs)
}

/// [`apply`] has checked that every size is known.
fn int(dim: Dim) -> i64 {
    dim.as_int().unwrap_or_default()
}

fn sizes(dims: &[Dim]) -> Vec<usize> {
    dims.iter().map(|&dim| int(dim) as usize).collect()
}
