//! Products and activations that ONNX Runtime's optimiser has fused. We take them apart again.

use webnnc_ir::op::{Elu, HardSigmoid, LeakyRelu, Unary, UnaryKind};
use webnnc_ir::{Builder, DType, Result, Value, bail, ensure};

use crate::node::Node;
use crate::ops::math::activation::tanh_gelu;
use crate::ops::math::linalg::{gemm, matmul};
use crate::ops::nn::conv::conv;
use crate::ops::nn::heads::{share, sizes};
use crate::ops::nn::pool::largest_in_windows;
use crate::ops::{Operator, microsoft};

pub(super) const OPERATORS: &[Operator] = &[
    microsoft("BiasAdd", 3..=3).lower(|g, n| g.add(biased(g, n)?, n.input(2)?)),
    microsoft("BiasGelu", 2..=2).lower(|g, n| g.gelu(biased(g, n)?)),
    microsoft("BiasSplitGelu", 2..=2).lower(bias_split_gelu),
    microsoft("FastGelu", 1..=2).lower(|g, n| tanh_gelu(g, biased(g, n)?)),
    microsoft("FusedConv", 2..=4).lower(fused_conv),
    microsoft("FusedGemm", 2..=3).lower(fused_gemm),
    microsoft("FusedMatMul", 2..=2).lower(fused_matmul),
    microsoft("Gelu", 1..=1).direct(&["gelu"]).lower(|g, n| g.gelu(n.input(0)?)),
    microsoft("NhwcConv", 2..=3).lower(nhwc_conv),
    microsoft("NhwcFusedConv", 2..=4).lower(nhwc_conv),
    microsoft("NhwcMaxPool", 1..=1)
        .lower(|g, n| channels_last(g, n.input(0)?, |x| largest_in_windows(g, n, x))),
    microsoft("QuickGelu", 1..=1).lower(quick_gelu),
    microsoft("ScaledSiLU", 1..=2).lower(scaled_silu),
    microsoft("TransposeMatMul", 2..=2).lower(fused_matmul),
];

fn biased(g: &Builder, n: &Node) -> Result<Value> {
    g.affine(n.input(0)?, None, n.optional(1)?)
}

fn scaled(g: &Builder, x: Value, factor: f64) -> Result<Value> {
    if factor == 1.0 { Ok(x) } else { g.mul(x, factor) }
}

fn bias_split_gelu(g: &Builder, n: &Node) -> Result<Value> {
    let x = biased(g, n)?;
    let half = share(g, sizes::<3>(g, x, "X")?[2], 2, "the last size of `X`")?;
    let halves = g.split(x, 2, &[half, half])?;
    g.mul(halves[0], g.gelu(halves[1])?)
}

fn quick_gelu(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    g.mul(x, g.sigmoid(scaled(g, x, n.attr_or("alpha", 1.702)?)?)?)
}

fn fused_conv(g: &Builder, n: &Node) -> Result<Value> {
    let sum = g.affine(conv(g, n, n.input(0)?, n.input(1)?, n.optional(2)?)?, None, n.optional(3)?)?;
    activate(g, n, sum, &n.attr_or("activation_params", Vec::new())?)
}

/// Applies an operator that wants the channels first.
fn channels_last(g: &Builder, x: Value, apply: impl Fn(Value) -> Result<Value>) -> Result<Value> {
    ensure!(g.rank(x) >= 3, "the input is {}, but must have at least rank 3", g.ty(x));
    let last = g.rank(x) - 1;
    g.move_axis(apply(g.move_axis(x, last, 1)?)?, 1, last)
}

fn nhwc_conv(g: &Builder, n: &Node) -> Result<Value> {
    let mut filter = n.input(1)?;
    // Only the fused form keeps the standard layout of filters.
    if n.op_type() == "NhwcConv" && g.rank(filter) >= 3 {
        filter = g.move_axis(filter, g.rank(filter) - 1, 1)?;
    }
    let y = channels_last(g, n.input(0)?, |x| conv(g, n, x, filter, n.optional(2)?))?;
    activate(g, n, g.affine(y, None, n.optional(3)?)?, &n.attr_or("activation_params", Vec::new())?)
}

fn scaled_silu(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let alpha = g.scalar(DType::F32, n.attr_or("alpha", 1.0)?)?;
    let wide = g.widened(x)?;
    let factor = g.cast(g.reshape(n.optional(1)?.unwrap_or(alpha), &[])?, g.dtype(wide))?;
    let z = g.cast(g.mul(wide, factor)?, g.dtype(x))?;
    g.mul(z, g.sigmoid(z)?)
}

fn fused_gemm(g: &Builder, n: &Node) -> Result<Value> {
    let parameters = ["activation_alpha", "activation_beta", "activation_gamma"].map(|name| n.attr(name));
    let parameters: Vec<f64> = parameters.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
    activate(g, n, gemm(g, n, n.input(0)?, n.input(1)?, n.optional(2)?)?, &parameters)
}

/// Applies the operator that the attribute `activation` names, given its attributes in order.
fn activate(g: &Builder, n: &Node, x: Value, parameters: &[f64]) -> Result<Value> {
    match (n.attr_or("activation", "")?, parameters) {
        ("", _) => Ok(x),
        ("Relu", _) => g.relu(x),
        ("Sigmoid", _) => g.sigmoid(x),
        ("Tanh", _) => g.tanh(x),
        ("Softplus", _) => g.softplus(x),
        ("Softsign", _) => g.push(Unary::new(UnaryKind::Softsign, x)),
        ("HardSwish", _) => g.push(Unary::new(UnaryKind::HardSwish, x)),
        ("Clip", &[low, high]) => g.clamp(x, low, high),
        ("Elu", &[alpha]) => g.push(Elu { input: x, alpha }),
        ("HardSigmoid", &[alpha, beta]) => g.push(HardSigmoid { input: x, alpha, beta }),
        ("LeakyRelu", &[alpha]) => g.push(LeakyRelu { input: x, alpha }),
        ("ParametricSoftplus", &[alpha, beta]) => g.mul(g.softplus(g.mul(x, beta)?)?, alpha),
        ("ScaledTanh", &[alpha, beta]) => g.mul(g.tanh(g.mul(x, beta)?)?, alpha),
        ("Selu", &[alpha, gamma]) => g.mul(g.push(Elu { input: x, alpha })?, gamma),
        ("ThresholdedRelu", &[alpha]) => g.select(g.greater(x, alpha)?, x, 0),
        (name, _) => bail!("there is no activation {name:?} with {} parameters", parameters.len()),
    }
}

fn fused_matmul(g: &Builder, n: &Node) -> Result<Value> {
    let operand = |index, rotates, transposes| {
        let mut x = n.input(index)?;
        // The rows come before the batch.
        if n.attr_or(rotates, false)? {
            ensure!(g.rank(x) >= 3, "`{rotates}` needs a batch, which {} lacks", g.ty(x));
            x = g.move_axis(x, 0, g.rank(x) - 2)?;
        }
        if n.attr_or(transposes, false)? && g.rank(x) > 1 { g.transpose_matrices(x) } else { Ok(x) }
    };
    let product = matmul(g, operand(0, "transBatchA", "transA")?, operand(1, "transBatchB", "transB")?)?;
    scaled(g, product, n.attr_or("alpha", 1.0)?)
}
