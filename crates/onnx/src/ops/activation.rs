//! Activation functions.

use std::f64::consts::FRAC_2_PI;

use webnnc_ir::op::{Clamp, Elu, HardSigmoid, LeakyRelu, Prelu, Unary, UnaryKind};
use webnnc_ir::{Builder, Result, Value};

use super::{Operator, op};
use crate::node::Node;

pub(super) const OPERATORS: &[Operator] = &[
    op("Clip", 1, 1..=3).direct(&["clamp"]).lower(clip),
    op("Elu", 1, 1..=1)
        .direct(&["elu"])
        .lower(|g, n| g.push(Elu { input: n.input(0)?, alpha: n.attr_or("alpha", 1.0)? })),
    op("Gelu", 20, 1..=1).direct(&["gelu"]).lower(|g, n| gelu(g, n, n.input(0)?)),
    op("HardSigmoid", 1, 1..=1).direct(&["hardSigmoid"]).lower(hard_sigmoid),
    op("HardSwish", 14, 1..=1)
        .direct(&["hardSwish"])
        .lower(|g, n| g.push(Unary::new(UnaryKind::HardSwish, n.input(0)?))),
    op("LeakyRelu", 1, 1..=1).direct(&["leakyRelu"]).lower(leaky_relu),
    op("LogSoftmax", 1, 1..=1).lower(|g, n| along_axis(g, n, log_softmax)),
    op("PRelu", 1, 2..=2).direct(&["prelu"]).lower(prelu),
    op("Relu", 1, 1..=1).direct(&["relu"]).lower(|g, n| g.relu(n.input(0)?)),
    op("Sigmoid", 1, 1..=1).direct(&["sigmoid"]).lower(|g, n| g.sigmoid(n.input(0)?)),
    op("Softmax", 1, 1..=1)
        .direct(&["softmax"])
        .lower(|g, n| along_axis(g, n, |g, x, axis| g.softmax(x, axis))),
    op("Softplus", 1, 1..=1).direct(&["softplus"]).lower(|g, n| g.softplus(n.input(0)?)),
    op("Softsign", 1, 1..=1)
        .direct(&["softsign"])
        .lower(|g, n| g.push(Unary::new(UnaryKind::Softsign, n.input(0)?))),
    op("Tanh", 1, 1..=1).direct(&["tanh"]).lower(|g, n| g.tanh(n.input(0)?)),
];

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
pub(super) fn gelu(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    if n.choice("approximate", &[("none", false), ("tanh", true)])? { tanh_gelu(g, x) } else { g.gelu(x) }
}

pub(super) fn tanh_gelu(g: &Builder, x: Value) -> Result<Value> {
    let slope = FRAC_2_PI.sqrt();
    let inner = g.mul(x, g.add(g.mul(g.mul(x, x)?, 0.044715 * slope)?, slope)?)?;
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
    if n.opset < 7 && g.rank(slope) == 1 && g.shape(x).get(1) == g.shape(slope).first() {
        slope = g.along_axis(slope, 1, g.rank(x))?;
    }
    g.require_broadcast_to(g.shape(slope), g.shape(x))?;
    g.push(Prelu::new(x, slope))
}

/// Applies a member of the softmax family. Before opset 13 they worked on all axes from `axis` on.
pub(super) fn along_axis(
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

pub(super) fn log_softmax(g: &Builder, x: Value, axis: usize) -> Result<Value> {
    let shifted = g.sub(x, g.max_over(x, &[axis])?)?;
    g.sub(shifted, g.log(g.sum_over(g.exp(shifted)?, &[axis])?)?)
}
