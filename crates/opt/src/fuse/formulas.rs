//! Functions that exporters spell out, and that WebNN has whole or that have a shorter form.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};
use std::sync::LazyLock;

use webnnc_ir::op::*;
use webnnc_ir::{Builder, Result, Type, Value};

use crate::pattern::{Pattern, apply};

type Fusion = fn(&Builder, &Op) -> Result<Option<Value>>;

pub(crate) fn fuse(g: &Builder, op: &Op, ty: &Type) -> Result<Option<Value>> {
    const FUSIONS: [Fusion; 6] =
        [gelu, tanh_gelu, hard_swish, times_inverse_rms, layer_normalization, rms_normalization];
    if !ty.dtype.is_float()
        || !matches!(op, Op::Binary(Binary { kind: BinaryKind::Mul | BinaryKind::Div, .. }))
    {
        return Ok(None);
    }
    let fused = FUSIONS.iter().filter_map(|fusion| fusion(g, op).transpose()).next().transpose()?;
    // A constant of one element but a high rank could have broadcast the result.
    Ok(fused.filter(|&fused| g.ty(fused) == ty))
}

fn x() -> Pattern {
    Pattern::Any(0)
}

fn gelu(g: &Builder, op: &Op) -> Result<Option<Value>> {
    static GELU: LazyLock<Pattern> =
        LazyLock::new(|| x() * (apply("erf", (x() / SQRT_2) | (x() * FRAC_1_SQRT_2)) + 1.0) * 0.5);
    GELU.find(g, op).map(|[x]| g.gelu(x)).transpose()
}

/// `(1 + tanh y) / 2` is `sigmoid 2y`, which saves a third of the steps. WebNN's `gelu` is another function.
fn tanh_gelu(g: &Builder, op: &Op) -> Result<Option<Value>> {
    const CUBIC: f64 = 0.044715;
    static GELU: LazyLock<Pattern> = LazyLock::new(|| {
        x() * (apply("tanh", (x() + x() * x() * x() * CUBIC) * FRAC_2_PI.sqrt()) + 1.0) * 0.5
    });
    let Some([x]) = GELU.find(g, op) else { return Ok(None) };
    let slope = 2.0 * FRAC_2_PI.sqrt();
    let quadratic = g.add(g.mul(g.mul(x, x)?, CUBIC * slope)?, slope)?;
    let gate = g.sigmoid(g.mul(x, quadratic)?)?;
    g.mul(x, gate).map(Some)
}

fn hard_swish(g: &Builder, op: &Op) -> Result<Option<Value>> {
    static SWISH: LazyLock<Pattern> = LazyLock::new(|| x() * apply("hardSigmoid", x()).named(1));
    let Some([x, gate]) = SWISH.find(g, op) else { return Ok(None) };
    let is_standard = matches!(g.op(gate), Op::HardSigmoid(gate) if (gate.alpha * 6.0 - 1.0).abs() < 1e-6 && gate.beta == 0.5);
    is_standard.then(|| g.push(Unary::new(UnaryKind::HardSwish, x))).transpose()
}

/// `sqrt(mean(y²) + ε)`, with the mean in slot 1 and ε in slot 2.
fn root_mean_square(y: Pattern) -> Pattern {
    apply("sqrt", apply("reduceMean", y.clone() * y).named(1) + Pattern::Any(2))
}

/// The axes of a mean that keeps its dimensions.
fn kept_axes<'a>(g: &'a Builder, mean: Value) -> Option<&'a [usize]> {
    match g.op(mean) {
        Op::Reduce(Reduce { axes, keep_dimensions: true, .. }) => Some(axes),
        _ => None,
    }
}

/// Its scale and bias are folded in afterwards, like any other operator's.
fn layer_normalization(g: &Builder, op: &Op) -> Result<Option<Value>> {
    static NORM: LazyLock<Pattern> = LazyLock::new(|| {
        let centred = || x() - apply("reduceMean", x()).named(3);
        centred() / root_mean_square(centred())
    });
    let Some([x, variance, epsilon, mean]) = NORM.find(g, op) else { return Ok(None) };
    let Some((axes, epsilon)) =
        kept_axes(g, mean).filter(|&axes| kept_axes(g, variance) == Some(axes)).zip(g.as_scalar(epsilon))
    else {
        return Ok(None);
    };
    g.push(LayerNormalization { epsilon: epsilon.as_f64(), ..LayerNormalization::new(x, axes.to_vec()) })
        .map(Some)
}

/// Its scale is folded in afterwards, like any other operator's.
fn rms_normalization(g: &Builder, op: &Op) -> Result<Option<Value>> {
    static NORM: LazyLock<Pattern> = LazyLock::new(|| x() / root_mean_square(x()));
    let Some([x, mean_square, epsilon]) = NORM.find(g, op) else { return Ok(None) };
    let Some((axes, epsilon)) = kept_axes(g, mean_square).zip(g.as_scalar(epsilon)) else { return Ok(None) };
    g.push(RmsNormalization { epsilon: epsilon.as_f64(), ..RmsNormalization::new(x, axes.to_vec()) })
        .map(Some)
}

/// PyTorch takes a reciprocal and a product, where the normalizations above divide.
fn times_inverse_rms(g: &Builder, op: &Op) -> Result<Option<Value>> {
    static NORM: LazyLock<Pattern> = LazyLock::new(|| {
        let size = || root_mean_square(x()).named(3);
        x() * ((Pattern::Number(1.0) / size()) | apply("reciprocal", size()))
    });
    NORM.find(g, op).map(|[x, _, _, size]| g.div(x, size)).transpose()
}
