//! Moving constant scales and biases into the operator that produced their operand.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Result, Type, Value};

use crate::Exactness;

/// A larger term is there to make a sum round, as in `x + 12582912 - 12582912`.
const MAX_MERGED_BIAS: f32 = 65536.0;

/// From a mean of this many deviations on, `x · scale − mean · scale` cancels the digits that `x − mean` keeps.
const MAX_FOLDED_MEAN: f32 = 256.0;

/// One half of an affine map: a constant to multiply by, or to add.
#[derive(Clone, Copy)]
enum Affine {
    Scale(Value),
    Shift(Value),
}

pub(crate) fn fold(g: &Builder, op: &Op, ty: &Type, exactness: Exactness) -> Result<Option<Value>> {
    // In float16 a scaled weight would round, or overflow, where the model's author did not expect it.
    let scales_weights = ty.dtype == DType::F32;
    let is_constant = |value| g.as_constant(value).is_some();
    let (x, change) = match *op {
        Op::BatchNormalization(ref norm) if scales_weights => return batch_normalization(g, norm),
        Op::Binary(Binary { kind, a, b }) if ty.dtype.is_float() => {
            match (kind, is_constant(a), is_constant(b)) {
                (BinaryKind::Add, false, true) => (a, Affine::Shift(b)),
                (BinaryKind::Add, true, false) => (b, Affine::Shift(a)),
                (BinaryKind::Mul, false, true) => (a, Affine::Scale(b)),
                (BinaryKind::Mul, true, false) => (b, Affine::Scale(a)),
                (BinaryKind::Div, false, true)
                    if scales_weights && exactness == Exactness::Approximate && is_ordinary(g, b) =>
                {
                    (a, Affine::Scale(g.reciprocal(b)?))
                }
                _ => return Ok(None),
            }
        }
        _ => return Ok(None),
    };
    if g.shape(x) == ty.shape { absorb(g, x, change, exactness) } else { Ok(None) }
}

/// Whether a constant is one number that is safe to multiply weights by, or to invert.
pub(super) fn is_ordinary(g: &Builder, value: Value) -> bool {
    g.as_scalar(value).is_some_and(|number| (1e-6..1e6).contains(&number.as_f64().abs()))
}

/// With known statistics it is a scale and a shift, which usually fold into a convolution.
fn batch_normalization(g: &Builder, op: &BatchNormalization) -> Result<Option<Value>> {
    if Op::from(op.clone()).operands()[1..].iter().any(|&parameter| g.as_constant(parameter).is_none()) {
        return Ok(None);
    }
    let deviation = g.sqrt(g.add(op.variance, op.epsilon)?)?;
    let scale = g.affine(g.reciprocal(deviation)?, op.scale, None)?;
    if !is_within(g, g.mul(op.mean, scale)?, MAX_FOLDED_MEAN) {
        return Ok(None);
    }
    let shift = g.affine(g.neg(op.mean)?, Some(scale), op.bias)?;
    let per_channel = |vector| g.along_axis(vector, op.axis, g.rank(op.input)).map(Some);
    g.affine(op.input, per_channel(scale)?, per_channel(shift)?).map(Some)
}

/// `x` with the change applied, if that takes no new operator.
fn absorb(g: &Builder, x: Value, change: Affine, exactness: Exactness) -> Result<Option<Value>> {
    let (Affine::Scale(amount) | Affine::Shift(amount)) = change;
    let (shape, amounts) = (g.shape(x), g.as_constant(amount).map_or(0, |constant| constant.len()));
    if g.is_shared(x) {
        return Ok(None);
    }
    // The change as a vector, if it varies along this axis alone.
    let along = |axis: usize| -> Result<Option<Affine>> {
        let own_size = (axis + g.rank(amount)).checked_sub(shape.len()).map(|own| g.shape(amount)[own]);
        // An infinite scale would turn a zero weight into NaN.
        if amounts > 1 && own_size != Some(amounts.into()) || !is_within(g, amount, f32::MAX) {
            return Ok(None);
        }
        Ok(Some(change.with(g.flatten(amount, &[])?)))
    };
    let is_weight =
        |value| g.as_constant(value).is_some() && g.dtype(value) == DType::F32 && !g.is_shared(value);
    let takes = |weight, bias: Option<Value>| match change {
        _ if bias.is_some_and(|bias| g.as_constant(bias).is_none()) => false,
        Affine::Scale(_) => is_weight(weight),
        Affine::Shift(terms) => bias.is_none() || is_within(g, terms, MAX_MERGED_BIAS),
    };
    // A product's first bias is added where it was. Any other change reorders the arithmetic.
    let may_round = |bias: Option<Value>| {
        exactness == Exactness::Approximate || (matches!(change, Affine::Shift(_)) && bias.is_none())
    };
    let outputs = |axis: usize| Type::new(g.dtype(x), [shape[axis]]);

    Ok(Some(match g.op(x) {
        Op::Conv2d(op) if takes(op.filter, op.bias) && may_round(op.bias) => {
            let axis = op.input_layout.channel_axis();
            let Some(change) = along(axis)? else { return Ok(None) };
            let filter =
                change.weight(g, op.filter, op.filter_layout.name().find('o').unwrap_or_default())?;
            g.push(Conv2d { filter, bias: change.bias(g, op.bias, &outputs(axis))?, ..op.clone() })?
        }
        Op::Gemm(op)
            if takes(op.b, op.c)
                && may_round(op.c)
                && op.beta == 1.0
                && op.c.is_none_or(|c| g.rank(c) <= 1) =>
        {
            let Some(change) = along(1)? else { return Ok(None) };
            let b = change.weight(g, op.b, usize::from(!op.b_transpose))?;
            g.push(Gemm { b, c: change.bias(g, op.c, &outputs(1))?, ..op.clone() })?
        }
        Op::LayerNormalization(op)
            if op.axes.len() == 1 && op.scale.is_none_or(|scale| takes(scale, op.bias)) =>
        {
            let Some(change) = along(op.axes[0])? else { return Ok(None) };
            let scale = match (change, op.scale) {
                (Affine::Scale(factor), None) => Some(g.expand(factor, &outputs(op.axes[0]).shape)?),
                (_, scale) => scale.map(|scale| change.weight(g, scale, 0)).transpose()?,
            };
            g.push(LayerNormalization {
                scale,
                bias: change.bias(g, op.bias, &outputs(op.axes[0]))?,
                ..op.clone()
            })?
        }
        Op::RmsNormalization(op) if op.axes.len() == 1 && op.scale.is_none() => {
            let Some(Affine::Scale(factors)) = along(op.axes[0])? else { return Ok(None) };
            let scale = Some(g.expand(factors, &outputs(op.axes[0]).shape)?);
            g.push(RmsNormalization { scale, ..op.clone() })?
        }
        // A change passes through a reshape that keeps the last axis, and one number through any move.
        Op::Reshape(op) if amounts == 1 || g.shape(op.input).last() == shape.last() => {
            let Some(change) = shape.len().checked_sub(1).map(along).transpose()?.flatten() else {
                return Ok(None);
            };
            let fits = g.rank(op.input) > 0;
            let Some(inner) = fits.then(|| absorb(g, op.input, change, exactness)).transpose()?.flatten()
            else {
                return Ok(None);
            };
            g.reshape(inner, shape)?
        }
        Op::Transpose(op) if amounts == 1 => {
            let Some(inner) = absorb(g, op.input, change, exactness)? else { return Ok(None) };
            g.transpose(inner, &op.permutation)?
        }
        _ => return Ok(None),
    }))
}

fn is_within(g: &Builder, constant: Value, limit: f32) -> bool {
    let numbers = g.force(constant, "a scale");
    numbers.is_ok_and(|numbers| numbers.elements::<f32>().iter().all(|number| number.abs() <= limit))
}

impl Affine {
    fn with(self, amount: Value) -> Self {
        if matches!(self, Self::Scale(_)) { Self::Scale(amount) } else { Self::Shift(amount) }
    }

    fn weight(self, g: &Builder, weight: Value, output_axis: usize) -> Result<Value> {
        match self {
            Self::Scale(factors) => g.mul(weight, g.along_axis(factors, output_axis, g.rank(weight))?),
            Self::Shift(_) => Ok(weight),
        }
    }

    fn bias(self, g: &Builder, bias: Option<Value>, ty: &Type) -> Result<Option<Value>> {
        match (self, bias) {
            (Self::Scale(_), None) => return Ok(None),
            (Self::Scale(factors), Some(bias)) => g.mul(bias, factors),
            (Self::Shift(terms), Some(bias)) => g.add(bias, terms),
            (Self::Shift(terms), None) => g.expand(terms, &ty.shape),
        }
        .map(Some)
    }
}
