//! Random numbers, all made from uniform ones.

use std::f64::consts::TAU;

use webnnc_ir::op::{CumulativeSum, ReduceKind};
use webnnc_ir::{Builder, DType, Dim, Result, Stage, Type, Value, bail, ensure};

use crate::node::Node;
use crate::ops::{Operator, ensure_dynamic, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Bernoulli", 15, 1..=1).never_static(REASON).lower(bernoulli),
    op("Dropout", 1, 1..=3).folded().lower_many(2, dropout),
    op("Multinomial", 7, 1..=1).never_static(REASON).lower(multinomial),
    op("RandomNormal", 1, 0..=0).never_static(REASON).lower(|g, n| normal(g, n, &declared(n)?)),
    op("RandomNormalLike", 1, 1..=1).never_static(REASON).lower(|g, n| normal(g, n, &like_input(g, n)?)),
    op("RandomUniform", 1, 0..=0).never_static(REASON).lower(|g, n| uniform(g, n, &declared(n)?)),
    op("RandomUniformLike", 1, 1..=1).never_static(REASON).lower(|g, n| uniform(g, n, &like_input(g, n)?)),
];

const REASON: &str = "it draws random numbers, which WebNN cannot";

/// Float32s from 0 up to 1.
fn draw(g: &Builder, n: &Node, shape: &[Dim]) -> Result<Value> {
    if n.attr::<f64>("seed")?.is_some() {
        g.note("the model's own random seeds are not used: `load({ seed })` repeats a run");
    }
    g.random(shape)
}

fn declared(n: &Node) -> Result<Type> {
    Ok(Type::new(n.dtype_attr("dtype")?.unwrap_or(DType::F32), n.required::<Vec<usize>>("shape")?))
}

fn like_input(g: &Builder, n: &Node) -> Result<Type> {
    let ty = g.ty(n.input(0)?);
    Ok(ty.with_dtype(n.dtype_attr("dtype")?.unwrap_or(ty.dtype)))
}

fn rescaled(g: &Builder, x: Value, scale: f64, offset: f64, dtype: DType) -> Result<Value> {
    ensure!(dtype.is_float(), "the result must be a float, not {dtype}");
    g.cast(g.add(g.mul(x, scale)?, offset)?, dtype)
}

fn uniform(g: &Builder, n: &Node, ty: &Type) -> Result<Value> {
    let (low, high): (f64, f64) = (n.attr_or("low", 0.0)?, n.attr_or("high", 1.0)?);
    rescaled(g, draw(g, n, &ty.shape)?, high - low, low, ty.dtype)
}

/// The Box-Muller transform.
fn normal(g: &Builder, n: &Node, ty: &Type) -> Result<Value> {
    let above_zero = g.sub(1, draw(g, n, &ty.shape)?)?;
    let radius = g.sqrt(g.mul(g.log(above_zero)?, -2)?)?;
    let angle = g.mul(draw(g, n, &ty.shape)?, TAU)?;
    rescaled(g, g.mul(radius, g.cos(angle)?)?, n.attr_or("scale", 1.0)?, n.attr_or("mean", 0.0)?, ty.dtype)
}

fn bernoulli(g: &Builder, n: &Node) -> Result<Value> {
    let (chances, ty) = (g.cast(n.input(0)?, DType::F32)?, like_input(g, n)?);
    g.cast(g.lesser(draw(g, n, &ty.shape)?, chances)?, ty.dtype)
}

/// A sample is the number of classes whose cumulative probability a uniform number has reached.
fn multinomial(g: &Builder, n: &Node) -> Result<Value> {
    let logits = g.cast(n.input(0)?, DType::F32)?;
    let &[batch, classes] = g.shape(logits) else { bail!("{} is not a matrix", g.ty(logits)) };
    let dtype = n.dtype_attr("dtype")?.unwrap_or(DType::I32);
    ensure!(matches!(dtype, DType::I32 | DType::I64), "`dtype` is {dtype}, but must be int32 or int64");
    g.require(classes.at_least(1), || "there is no class to draw".into())?;
    let draws = draw(g, n, &[batch, n.attr_or("sample_size", 1_usize)?.into(), Dim::ONE])?;
    let cumulative = g.unsqueeze(g.push(CumulativeSum::new(g.softmax(logits, 1)?, 1))?, &[1])?;
    // Rounding leaves the total near 1, and a draw must stay below it.
    let total = g.narrow(cumulative, 2, classes - 1, 1)?;
    let is_reached = g.lesser_or_equal(cumulative, g.mul(draws, total)?)?;
    g.cast(g.reduce(ReduceKind::Sum, g.cast(is_reached, DType::I32)?, &[2], false)?, dtype)
}

/// Outside training, nothing is dropped.
fn dropout(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, ratio) = (n.input(0)?, n.optional(1)?);
    n.attr_since(12, "seed", 0_i64)?;
    let mask_type = if n.opset < 10 { g.dtype(x) } else { DType::Bool };
    let mode = n.optional(2)?;
    let may_train = match mode {
        Some(mode) if g.may_be_dynamic() && g.stage(mode) != Stage::Compile => true,
        Some(mode) => g.force(mode, "`training_mode`")?.elements::<u8>().contains(&1),
        None => n.opset < 7 && !n.attr_or("is_test", true)?,
    };
    if !may_train || ratio.and_then(|ratio| g.as_scalar(ratio)).is_some_and(|ratio| ratio.as_f64() == 0.0) {
        return Ok(vec![x, g.full(&g.ty(x).with_dtype(mask_type), 1)?]);
    }
    ensure_dynamic(g, "in training mode it draws random numbers, which WebNN cannot")?;
    let scalar = |value, dtype| g.cast(g.reshape(value, &[])?, dtype);
    let mut ratio = ratio.map_or_else(|| g.scalar(DType::F32, 0.5), |ratio| scalar(ratio, DType::F32))?;
    if let Some(mode) = mode {
        ratio = g.select(scalar(mode, DType::Bool)?, ratio, 0)?;
    }
    let is_kept = g.greater_or_equal(g.random(g.shape(x))?, ratio)?;
    let scaled = g.mul(x, g.cast(g.reciprocal(g.sub(1, ratio)?)?, g.dtype(x))?)?;
    Ok(vec![g.select(is_kept, scaled, 0)?, g.cast(is_kept, mask_type)?])
}
