//! Operators that make a tensor from sizes or attributes.

use webnnc_ir::{Builder, DType, Dim, Result, Stage, Tensor, Value, bail, ensure, error};

use crate::node::{self, Node};
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Constant", 1, 0..=0).folded().lower(constant),
    op("ConstantOfShape", 9, 1..=1).direct(&["expand"]).lower(constant_of_shape),
    op("EyeLike", 9, 1..=1).lower(eye_like),
    op("OneHot", 9, 3..=3).lower(one_hot),
    op("Range", 11, 3..=3).folded().lower(range),
];

fn constant(g: &Builder, n: &Node) -> Result<Value> {
    if n.attr::<&str>("value_string")?.is_some() || n.attr::<Vec<&str>>("value_strings")?.is_some() {
        return Err(crate::types::no_such_type("strings"));
    }
    if let Some(sparse) = n.attr("sparse_value")? {
        return n.scope.sparse_tensor(sparse);
    }
    let forms = [
        n.tensor_attr("value")?,
        n.attr::<i64>("value_int")?.map(|int| Tensor::new([], vec![int])),
        n.attr::<Vec<i64>>("value_ints")?.map(Tensor::vector),
        n.attr::<f64>("value_float")?.map(|float| Tensor::scalar(DType::F32, float)),
        n.attr::<Vec<f64>>("value_floats")?.map(|floats| Tensor::vector(floats).cast(DType::F32)),
    ];
    let given = itertools::Itertools::exactly_one(forms.into_iter().flatten());
    g.constant(given.map_err(|_| error!("exactly one attribute must hold the value"))?)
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
    let [start, limit, delta] = n.inputs()?;
    let dtype = g.dtype(start);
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
        let wide =
            |value| g.cast(value, if g.dtype(value).bits() < 32 { DType::F32 } else { g.dtype(value) });
        let steps = g.ceil(g.div(g.sub(wide(limit)?, wide(start)?)?, wide(delta)?)?)?;
        g.force_dims(g.cast(steps, DType::I64)?, "the length of the range")?[0]
    } else if let Some(span) = run_time_span(g, start, limit)? {
        let delta = g.force_dims(delta, "`delta`")?[0];
        g.require(delta.abs().at_least(1), || "`delta` must not be zero".into())?;
        -(-span).div_floor(delta)
    } else {
        let size = |value, what| Ok::<_, webnnc_ir::Error>(g.force_dims(value, what)?[0]);
        -(size(start, "`start`")? - size(limit, "`limit`")?).div_floor(size(delta, "`delta`")?)
    };
    g.abbreviate(count.max(0), "the length of the range")
}

/// `limit - start`, where the start is known only at run time. It may be fixed all the same, as in
/// `arange(past, past + n)`. Taking the difference first also suits ends that are too large to be sizes.
fn run_time_span(g: &Builder, start: Value, limit: Value) -> Result<Option<Dim>> {
    if g.stage(start) != Stage::Run {
        return Ok(None);
    }
    let fixed = g.fixed_gap(g.element(start, 0)?, g.element(limit, 0)?);
    if fixed.is_some() || !g.may_be_dynamic() {
        return Ok(fixed);
    }
    g.read_size(g.sub(g.cast(limit, DType::I64)?, g.cast(start, DType::I64)?)?, "span").map(Some)
}
