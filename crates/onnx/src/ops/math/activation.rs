//! Activation functions.

use std::f64::consts::FRAC_2_PI;

use webnnc_ir::op::{ArgKind, ArgMinMax, Clamp, Elu, HardSigmoid, LeakyRelu, Prelu, Unary, UnaryKind};
use webnnc_ir::{Builder, DType, Result, Value, ensure};

use super::arithmetic::{in_full_precision, through_floats};
use super::elementary::expm1;
use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Celu", 12, 1..=1).lower(celu),
    op("Clip", 1, 1..=3).direct(&["clamp"]).lower(clip),
    op("Elu", 1, 1..=1)
        .direct(&["elu"])
        .lower(|g, n| g.push(Elu { input: n.input(0)?, alpha: n.attr_or("alpha", 1.0)? })),
    op("GeGLU", 29, 2..=2).lower(|g, n| gated(g, n, gelu)),
    op("Gelu", 20, 1..=1).direct(&["gelu"]).lower(|g, n| gelu(g, n, n.input(0)?)),
    op("Hardmax", 1, 1..=1).lower(|g, n| along_axis(g, n, hardmax)),
    op("HardSigmoid", 1, 1..=1).direct(&["hardSigmoid"]).lower(hard_sigmoid),
    op("HardSwish", 14, 1..=1)
        .direct(&["hardSwish"])
        .lower(|g, n| g.push(Unary::new(UnaryKind::HardSwish, n.input(0)?))),
    op("LeakyRelu", 1, 1..=1).direct(&["leakyRelu"]).lower(leaky_relu),
    op("LogSoftmax", 1, 1..=1).lower(|g, n| along_axis(g, n, log_softmax)),
    op("Mish", 18, 1..=1).lower(|g, n| g.mul(n.input(0)?, g.tanh(g.softplus(n.input(0)?)?)?)),
    op("PRelu", 1, 2..=2).direct(&["prelu"]).lower(prelu),
    op("Relu", 1, 1..=1).direct(&["relu"]).lower(|g, n| g.relu(n.input(0)?)),
    op("Selu", 1, 1..=1).lower(selu),
    op("Shrink", 9, 1..=1).lower(shrink),
    op("Sigmoid", 1, 1..=1).direct(&["sigmoid"]).lower(|g, n| g.sigmoid(n.input(0)?)),
    op("Softmax", 1, 1..=1)
        .direct(&["softmax"])
        .lower(|g, n| along_axis(g, n, |g, x, axis| g.softmax(x, axis))),
    op("Softplus", 1, 1..=1).direct(&["softplus"]).lower(|g, n| g.softplus(n.input(0)?)),
    op("Softsign", 1, 1..=1)
        .direct(&["softsign"])
        .lower(|g, n| g.push(Unary::new(UnaryKind::Softsign, n.input(0)?))),
    op("SwiGLU", 28, 2..=2).lower(|g, n| gated(g, n, swish)),
    op("Swish", 24, 1..=1).lower(|g, n| swish(g, n, n.input(0)?)),
    op("Tanh", 1, 1..=1).direct(&["tanh"]).lower(|g, n| g.tanh(n.input(0)?)),
    op("ThresholdedRelu", 1, 1..=1)
        .lower(|g, n| g.select(g.greater(n.input(0)?, n.attr_or("alpha", 1.0)?)?, n.input(0)?, 0)),
];

fn celu(g: &Builder, n: &Node) -> Result<Value> {
    let alpha = n.attr_or("alpha", 1.0)?;
    ensure!(alpha != 0.0, "`alpha` must not be zero");
    in_full_precision(g, n.input(0)?, |x| {
        let scaled = g.div(x, alpha)?;
        let curve = if alpha > 0.0 { g.push(Elu::new(scaled))? } else { expm1(g, scaled)? };
        g.select(g.greater(x, 0)?, x, g.mul(curve, alpha)?)
    })
}

fn selu(g: &Builder, n: &Node) -> Result<Value> {
    let (alpha, gamma) = if n.opset < 6 { (1.6732, 1.0507) } else { (1.673_263_2, 1.050_701) };
    g.mul(g.push(Elu { input: n.input(0)?, alpha: n.attr_or("alpha", alpha)? })?, n.attr_or("gamma", gamma)?)
}

fn shrink(g: &Builder, n: &Node) -> Result<Value> {
    let (bias, threshold) = (n.attr_or("bias", 0.0)?, n.attr_or("lambd", 0.5)?);
    through_floats(g, n.input(0)?, |x| {
        let above = g.select(g.greater(x, threshold)?, g.sub(x, bias)?, 0)?;
        g.select(g.lesser(x, -threshold)?, g.add(x, bias)?, above)
    })
}

fn swish(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    g.mul(x, g.sigmoid(g.mul(x, n.attr_or("alpha", 1.0)?)?)?)
}

/// The second input, times an activation of the first.
fn gated(g: &Builder, n: &Node, activation: fn(&Builder, &Node, Value) -> Result<Value>) -> Result<Value> {
    let [gate, x] = n.inputs()?;
    g.require_shape("`B`", g.shape(x), g.shape(gate))?;
    in_full_precision(g, gate, |gate| g.mul(activation(g, n, gate)?, g.widened(x)?))
}

fn hardmax(g: &Builder, x: Value, axis: usize) -> Result<Value> {
    let first = g.push(ArgMinMax { keep_dimensions: true, ..ArgMinMax::new(ArgKind::Max, x, axis) })?;
    let positions = g.coordinates(DType::I32, g.shape(x), axis)?;
    g.cast(g.equal(positions, first)?, g.dtype(x))
}

fn clip(g: &Builder, n: &Node) -> Result<Value> {
    let (x, low, high) = (n.input(0)?, n.optional(1)?, n.optional(2)?);
    let [min_value, max_value] = [low, high].map(|bound| g.as_scalar(bound?));
    let all_known = min_value.is_some() == low.is_some() && max_value.is_some() == high.is_some();
    if all_known && min_value.zip(max_value).is_none_or(|(low, high)| low.as_f64() <= high.as_f64()) {
        return g.push(Clamp { input: x, min_value, max_value });
    }
    // In this order, `max` wins where the bounds cross.
    let raised = low.map_or(Ok(x), |low| g.max(x, g.reshape(low, &[])?))?;
    high.map_or(Ok(raised), |high| g.min(raised, g.reshape(high, &[])?))
}

/// GELU of `x`, in the form that the node's `approximate` attribute names.
pub(crate) fn gelu(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    if n.choice("approximate", &[("none", false), ("tanh", true)])? { tanh_gelu(g, x) } else { g.gelu(x) }
}

pub(crate) fn tanh_gelu(g: &Builder, x: Value) -> Result<Value> {
    let slope = FRAC_2_PI.sqrt();
    let quadratic = g.mul(g.mul(x, x)?, 0.044715 * slope)?;
    let inner = g.mul(x, g.add(quadratic, slope)?)?;
    g.mul(g.mul(x, 0.5)?, g.add(g.tanh(inner)?, 1)?)
}

fn hard_sigmoid(g: &Builder, n: &Node) -> Result<Value> {
    g.push(HardSigmoid { input: n.input(0)?, alpha: n.attr_or("alpha", 0.2)?, beta: n.attr_or("beta", 0.5)? })
}

fn leaky_relu(g: &Builder, n: &Node) -> Result<Value> {
    g.push(LeakyRelu { input: n.input(0)?, alpha: n.attr_or("alpha", 0.01)? })
}

fn prelu(g: &Builder, n: &Node) -> Result<Value> {
    let [x, mut slope] = n.inputs()?;
    // Before broadcasting existed, a vector held one slope for each channel.
    if n.opset < 7
        && let (&[_, channels, ..], &[slopes]) = (g.shape(x), g.shape(slope))
        && g.truth(slopes.equals(channels)) != Some(false)
    {
        slope = g.along_axis(slope, 1, g.rank(x))?;
    }
    g.push(Prelu::new(x, g.fitted_to(slope, g.shape(x))?))
}

/// Applies a member of the softmax family. Before opset 13 they worked on all axes from `axis` on.
pub(crate) fn along_axis(
    g: &Builder,
    n: &Node,
    apply: fn(&Builder, Value, usize) -> Result<Value>,
) -> Result<Value> {
    let x = n.input(0)?;
    let axis = n.axis(x, if n.opset < 13 { 1 } else { -1 })?;
    if n.opset >= 13 || axis + 1 == g.rank(x) {
        return apply(g, x, axis);
    }
    g.reshape(apply(g, g.flatten(x, &[axis])?, 1)?, g.shape(x))
}

pub(crate) fn log_softmax(g: &Builder, x: Value, axis: usize) -> Result<Value> {
    let shifted = g.sub(x, g.max_over(x, &[axis])?)?;
    let total = g.sum_over(g.exp(shifted)?, &[axis])?;
    g.sub(shifted, g.log(total)?)
}
