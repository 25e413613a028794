//! Operators that make a tensor from sizes or attributes.

use webnnc_ir::{Builder, DType, Dim, MAX_SIZE, Result, Stage, Tensor, Value, bail, ensure};

use crate::binding::Binding;
use crate::node::{self, Node};
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Constant", 1, 0..=0).folded().lower_bindings(1, constant),
    op("ConstantOfShape", 9, 1..=1).direct(&["expand"]).lower(constant_of_shape),
    op("EyeLike", 9, 1..=1).lower(eye_like),
    op("OneHot", 9, 3..=3).lower(one_hot),
    op("Range", 11, 3..=3).folded().lower(range),
    microsoft("Range", 2..=3).folded().lower(range),
];

fn constant(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    if n.attr::<&str>("value_string")?.is_some() || n.attr::<Vec<&str>>("value_strings")?.is_some() {
        return Err(crate::types::no_such_type("strings"));
    }
    if let Some(sparse) = n.attr("sparse_value")? {
        return Ok(vec![Binding::Tensor(n.scope.sparse_tensor(sparse)?)]);
    }
    let forms = [
        n.attr::<i64>("value_int")?.map(|int| Tensor::new([], vec![int])),
        n.attr::<Vec<i64>>("value_ints")?.map(Tensor::vector),
        n.attr::<f64>("value_float")?.map(|float| Tensor::scalar(DType::F32, float)),
        n.attr::<Vec<f64>>("value_floats")?.map(|floats| Tensor::vector(floats).cast(DType::F32)),
    ];
    let plain = forms.into_iter().flatten().map(|tensor| g.constant(tensor).map(Binding::Tensor));
    let given =
        plain.chain(n.attr("value")?.map(|proto| n.scope.constant(proto))).collect::<Result<Vec<_>>>()?;
    ensure!(given.len() == 1, "exactly one attribute must hold the value");
    Ok(given)
}

fn constant_of_shape(g: &Builder, n: &Node) -> Result<Value> {
    let value = n.tensor_attr("value")?.unwrap_or_else(|| Tensor::scalar(DType::F32, 0));
    ensure!(value.len() == 1, "`value` must have one element, not {}", value.len());
    g.expand(g.constant(value.reshaped([]))?, &n.sizes(0, "input")?)
}

fn eye_like(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let shape @ &[rows, columns] = g.shape(x) else { bail!("{} is not a matrix", g.ty(x)) };
    let offset = Dim::int(n.attr_or("k", 0)?).clamp(-rows, columns);
    let diagonal = g.add(g.coordinates(DType::I32, shape, 0)?, offset)?;
    let is_one = g.equal(diagonal, g.coordinates(DType::I32, shape, 1)?)?;
    g.cast(is_one, n.dtype_attr("dtype")?.unwrap_or(g.dtype(x)))
}

fn one_hot(g: &Builder, n: &Node) -> Result<Value> {
    let [indices, depth, values] = n.inputs()?;
    let [depth] = g.force_dims(g.cast(depth, DType::I64)?, "`depth`")?[..] else {
        bail!("`depth` must be one number");
    };
    let depth = g.abbreviate(depth, "`depth`")?;
    g.require_shape("`values`", g.shape(values), &[Dim::int(2)])?;
    let axis = node::axis(n.attr_or("axis", -1)?, g.rank(indices) + 1)?;
    let indices = g.wrap_indices(g.cast(g.unsqueeze(indices, &[axis])?, DType::I64)?, depth)?;
    let classes = g.along_axis(g.iota(DType::I64, depth)?, axis, g.rank(indices))?;
    g.select(g.equal(indices, classes)?, g.pick(values, 0, 1)?, g.pick(values, 0, 0)?)
}

fn range(g: &Builder, n: &Node) -> Result<Value> {
    let [start, limit] = n.inputs()?;
    let dtype = g.dtype(start);
    let delta = n.optional(2)?.map_or_else(|| g.scalar(dtype, 1), Ok)?;
    let stash = if n.opset >= 27 { n.dtype_attr("stash_type")? } else { None };
    let working = if dtype.is_float() && dtype.bits() == 16 { stash.unwrap_or(DType::F32) } else { dtype };
    let scalar = |value| g.cast(g.reshape(value, &[])?, working);
    let count = range_length(g, [start, limit, delta].map(|value| g.reshape(value, &[])))?;

    let mut values = g.iota(working, count)?;
    if g.as_scalar(delta).is_none_or(|delta| delta.as_f64() != 1.0) {
        values = g.mul(values, scalar(delta)?)?;
    }
    if g.as_scalar(start).is_none_or(|start| start.as_f64() != 0.0) {
        values = g.add(values, scalar(start)?)?;
    }
    g.cast(values, dtype)
}

fn range_length(g: &Builder, [start, limit, delta]: [Result<Value>; 3]) -> Result<Dim> {
    let (start, limit, delta) = (start?, limit?, delta?);
    ensure!(g.as_scalar(delta).is_none_or(|delta| delta.as_f64() != 0.0), "`delta` must not be zero");
    let count = if g.dtype(start).is_float() {
        // ONNX's reference and ONNX Runtime count in float64, where float32's 0.3 / 0.1 is a little over 3.
        let wide = |value| g.cast(value, DType::F64);
        let steps = g.ceil(g.div(g.sub(wide(limit)?, wide(start)?)?, wide(delta)?)?)?;
        g.force_dims(g.cast(steps, DType::I64)?, "the length of the range")?[0]
    } else {
        integer_range_length(g, start, limit, delta)?
    };
    g.abbreviate(count.max(0), "the length of the range")
}

/// It is negative where the steps lead away from the limit.
fn integer_range_length(g: &Builder, start: Value, limit: Value, delta: Value) -> Result<Dim> {
    let size = |value, what| Ok::<_, webnnc_ir::Error>(g.force_dims(value, what)?[0]);
    let is_given = |value| g.stage(value) == Stage::Run;
    let step = size(delta, "`delta`")?;
    g.require(step.abs().at_least(1), || "`delta` must not be zero".into())?;
    // A start that is known only at run time may be a fixed way from the limit, as in `arange(past, past + n)`.
    if is_given(start)
        && !is_given(delta)
        && let Some(span) = g.fixed_gap(g.element(start, 0)?, g.element(limit, 0)?)
    {
        return Ok(-(-span).div_floor(step));
    }
    // A value saturates when it is read as a size, so a limit is read only where it is about the length.
    let starts_low =
        |start: Dim| start.as_int().is_none_or(|start| start.unsigned_abs() <= MAX_SIZE as u64 / 2);
    let has_exact_ends = !is_given(start)
        && !is_given(delta)
        && (!is_given(limit) || step.abs() == 1 && starts_low(size(start, "`start`")?));
    if has_exact_ends || !g.may_be_dynamic() {
        return Ok(-(size(start, "`start`")? - size(limit, "`limit`")?).div_floor(step));
    }
    let wide = |value| g.cast(value, DType::I64);
    let distance = g.mul(g.sub(wide(limit)?, wide(start)?)?, g.sign(wide(delta)?)?)?;
    let stride = g.max(g.abs(wide(delta)?)?, 1)?;
    let steps = g.add(g.div(g.sub(distance, 1)?, stride)?, 1)?;
    g.read_count(g.select(g.greater(distance, 0)?, steps, 0)?)
}
