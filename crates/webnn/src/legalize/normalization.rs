//! Normalizations and biases, in the forms that Core ML takes.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Result, Value};

use super::ranks::as_rows;

/// Spells out an operator whose parameters are not the constants that they usually are.
pub(super) fn without_computed_parameters(g: &Builder, op: &Op) -> Result<Option<Value>> {
    let is_computed = |value| g.as_constant(value).is_none();
    // A dequantized bias is part of an int8 kernel.
    let is_separate = |bias| is_computed(bias) && !matches!(g.op(bias), Op::DequantizeLinear(_));
    let add_bias =
        |unbiased, bias, layout: Layout| g.add(unbiased, g.along_axis(bias, layout.channel_axis(), 4)?);
    Ok(Some(match op {
        Op::BatchNormalization(norm) if op.operands().into_iter().skip(1).any(is_computed) => {
            batch_normalization(g, norm)?
        }
        Op::Conv2d(conv @ Conv2d { bias: Some(bias), .. }) if is_separate(*bias) => {
            add_bias(g.push(Conv2d { bias: None, ..conv.clone() })?, *bias, conv.input_layout)?
        }
        Op::ConvTranspose2d(conv @ ConvTranspose2d { bias: Some(bias), .. }) if is_separate(*bias) => {
            add_bias(g.push(ConvTranspose2d { bias: None, ..conv.clone() })?, *bias, conv.input_layout)?
        }
        _ => return Ok(None),
    }))
}

fn batch_normalization(g: &Builder, op: &BatchNormalization) -> Result<Value> {
    let per_channel = |vector| g.along_axis(vector, op.axis, g.rank(op.input));
    let centred = g.sub(op.input, per_channel(op.mean)?)?;
    let deviation = g.sqrt(g.add(op.variance, op.epsilon)?)?;
    let normalized = g.div(centred, per_channel(deviation)?)?;
    g.affine(normalized, op.scale.map(per_channel).transpose()?, op.bias.map(per_channel).transpose()?)
}

pub(super) fn is_consecutive(axes: &[usize]) -> bool {
    axes.iter().tuple_windows().all(|(&axis, &next)| next == axis + 1)
}

/// Normalizes the rows of a matrix, whatever the input's rank and axes.
pub(super) fn by_rows(g: &Builder, op: &LayerNormalization) -> Result<Value> {
    in_rows(g, op, |rows| g.push(rows))
}

/// Has `normalize` do the same work on the rows of a matrix.
pub(super) fn in_rows(
    g: &Builder,
    op: &LayerNormalization,
    normalize: impl FnOnce(LayerNormalization) -> Result<Value>,
) -> Result<Value> {
    let (input, order) = as_rows(g, op.input, &op.axes)?;
    let flat = |parameter: Option<Value>| parameter.map(|parameter| g.flatten(parameter, &[])).transpose();
    let (scale, bias) = (flat(op.scale)?, flat(op.bias)?);
    let rows = normalize(LayerNormalization { input, axes: vec![1], scale, bias, ..*op })?;
    let transposed = g.reshape(rows, &permuted(g.shape(op.input), &order))?;
    g.transpose(transposed, &inverse_permutation(&order))
}
