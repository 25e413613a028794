//! The normalizations that WebNN has too.

use itertools::Itertools;
use webnnc_ir::op::{BatchNormalization, InstanceNormalization, LayerNormalization};
use webnnc_ir::{Builder, DType, Result, Value, ensure, error};

use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("BatchNormalization", 1, 5..=5).direct(&["batchNormalization"]).lower_many(5, batch_normalization),
    op("InstanceNormalization", 1, 3..=3).direct(&["instanceNormalization"]).lower(instance_normalization),
    op("LayerNormalization", 1, 2..=3).direct(&["layerNormalization"]).lower_many(3, layer_normalization),
];

fn batch_normalization(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let [x, scale, bias, mean, variance] = n.inputs()?;
    let (epsilon, momentum) = (n.attr_or("epsilon", 1e-5)?, n.attr_or("momentum", 0.9)?);
    if n.opset < 7 {
        n.attr::<bool>("is_test")?;
    }
    if n.opset < 14 && (1..5).any(|index| n.has_output(index)) {
        return Err(error!("its extra outputs are for training")
            .with_help("look for a version of the model that was exported for inference"));
    }
    // Statistics that are not spatial have one entry for each element of a sample.
    let per_element = n.opset < 9 && !n.attr_or("spatial", true)?;
    ensure!(g.rank(x) >= 1, "the input must have a batch axis");
    let input = if per_element || g.rank(x) == 1 { g.flatten(x, &[1])? } else { x };
    let vector = |value| g.cast(g.flatten(value, &[])?, g.dtype(x));
    let normalize = |mean, variance| {
        let (scale, bias) = (Some(vector(scale)?), Some(vector(bias)?));
        let op = BatchNormalization::new(input, vector(mean)?, vector(variance)?);
        g.reshape(g.push(BatchNormalization { scale, bias, epsilon, ..op })?, g.shape(x))
    };
    if !n.attr_since(14, "training_mode", false)? {
        return Ok(vec![normalize(mean, variance)?]);
    }

    let (batch_mean, batch_variance) =
        moments(g, input, &(0..g.rank(input)).filter(|&axis| axis != 1).collect_vec())?;
    let running = |old, new| {
        let new = g.cast(g.flatten(new, &[])?, g.dtype(old))?;
        g.add(g.mul(old, momentum)?, g.mul(new, 1.0 - momentum)?)
    };
    Ok(vec![
        normalize(batch_mean, batch_variance)?,
        running(mean, batch_mean)?,
        running(variance, batch_variance)?,
    ])
}

/// The mean and the variance over some axes, which are kept.
pub(crate) fn moments(g: &Builder, x: Value, axes: &[usize]) -> Result<(Value, Value)> {
    let offset = g.common_offset(x, axes)?;
    let shifted = g.sub(x, offset)?;
    let mean = g.mean_over(shifted, axes)?;
    let centred = g.sub(shifted, mean)?;
    Ok((g.add(mean, offset)?, g.mean_over(g.mul(centred, centred)?, axes)?))
}

fn instance_normalization(g: &Builder, n: &Node) -> Result<Value> {
    let [x, scale, bias] = n.inputs()?;
    ensure!(g.rank(x) >= 3, "the input is {}, but must have at least rank 3", g.ty(x));
    let input = g.flatten(x, &[1, 2, g.rank(x) - 1])?;
    let (scale, bias, epsilon) = (Some(scale), Some(bias), n.attr_or("epsilon", 1e-5)?);
    g.reshape(
        g.push(InstanceNormalization { scale, bias, epsilon, ..InstanceNormalization::new(input) })?,
        g.shape(x),
    )
}

/// Standard from opset 17. ONNX Runtime's optimiser writes the same operator into older models.
fn layer_normalization(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, epsilon) = (n.input(0)?, n.attr_or("epsilon", 1e-5)?);
    let (axis, stash) = (n.axis(x, -1)?, n.dtype_attr("stash_type")?.unwrap_or(DType::F32));
    let mut results = vec![layer_norm(g, x, axis, n.optional(1)?, n.optional(2)?, epsilon)?];
    if n.output_count() > 1 {
        let (mean, variance) = moments(g, g.cast(x, stash)?, &(axis..g.rank(x)).collect_vec())?;
        results.extend([mean, g.reciprocal(g.sqrt(g.add(variance, epsilon)?)?)?]);
    }
    Ok(results)
}

/// Normalizes over the axes from `axis` on. `scale` and `bias` may have any shape that broadcasts to `x`.
pub(crate) fn layer_norm(
    g: &Builder,
    x: Value,
    axis: usize,
    scale: Option<Value>,
    bias: Option<Value>,
    epsilon: f64,
) -> Result<Value> {
    let plain = LayerNormalization { epsilon, ..LayerNormalization::new(x, (axis..g.rank(x)).collect()) };
    let fitted = |parameter: Option<Value>| parameter.map(|each| g.fitted_to(each, g.shape(x))).transpose();
    let (scale, bias) = (fitted(scale)?, fitted(bias)?);
    if scale.into_iter().chain(bias).all(|parameter| g.shape(parameter) == &g.shape(x)[axis..]) {
        g.push(LayerNormalization { scale, bias, ..plain })
    } else {
        g.affine(g.push(plain)?, scale, bias)
    }
}
