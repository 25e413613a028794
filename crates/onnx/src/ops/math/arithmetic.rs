//! Arithmetic that WebNN has too.

use webnnc_ir::op::{BinaryKind, Remainder, RemainderKind, Unary, UnaryKind};
use webnnc_ir::{Builder, DType, Result, Value, ensure};

use crate::node::Node;
use crate::ops::{MANY, Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Abs", 1, 1..=1).direct(&["abs"]).lower(|g, n| g.abs(n.input(0)?)),
    op("Add", 1, 2..=2).direct(&["add"]).lower(|g, n| fold(g, n, BinaryKind::Add)),
    op("Ceil", 1, 1..=1).direct(&["ceil"]).lower(|g, n| g.ceil(n.input(0)?)),
    op("Cos", 7, 1..=1).direct(&["cos"]).lower(|g, n| g.cos(n.input(0)?)),
    op("Div", 1, 2..=2).direct(&["div"]).lower(|g, n| fold(g, n, BinaryKind::Div)),
    op("Erf", 9, 1..=1).direct(&["erf"]).lower(|g, n| through_floats(g, n.input(0)?, |x| g.erf(x))),
    op("Exp", 1, 1..=1).direct(&["exp"]).lower(|g, n| g.exp(n.input(0)?)),
    op("Floor", 1, 1..=1).direct(&["floor"]).lower(|g, n| g.floor(n.input(0)?)),
    op("Log", 1, 1..=1).direct(&["log"]).lower(|g, n| g.log(n.input(0)?)),
    op("Max", 1, 1..=MANY).direct(&["max"]).lower(|g, n| fold(g, n, BinaryKind::Max)),
    op("Mean", 1, 1..=MANY).lower(|g, n| g.div(fold(g, n, BinaryKind::Add)?, n.input_count())),
    op("Min", 1, 1..=MANY).direct(&["min"]).lower(|g, n| fold(g, n, BinaryKind::Min)),
    op("Mod", 10, 2..=2).lower(remainder),
    op("Mul", 1, 2..=2).direct(&["mul"]).lower(|g, n| fold(g, n, BinaryKind::Mul)),
    op("Neg", 1, 1..=1).direct(&["neg"]).lower(|g, n| g.neg(n.input(0)?)),
    op("Pow", 1, 2..=2).direct(&["pow"]).lower(pow),
    op("Reciprocal", 1, 1..=1).direct(&["reciprocal"]).lower(|g, n| g.reciprocal(n.input(0)?)),
    op("Round", 11, 1..=1).direct(&["roundEven"]).lower(|g, n| g.round_even(n.input(0)?)),
    op("Sign", 9, 1..=1).direct(&["sign"]).lower(|g, n| g.sign(n.input(0)?)),
    op("Sin", 7, 1..=1).direct(&["sin"]).lower(|g, n| g.sin(n.input(0)?)),
    op("Sqrt", 1, 1..=1).direct(&["sqrt"]).lower(|g, n| g.sqrt(n.input(0)?)),
    op("Sub", 1, 2..=2).direct(&["sub"]).lower(|g, n| fold(g, n, BinaryKind::Sub)),
    op("Sum", 1, 1..=MANY).direct(&["add"]).lower(|g, n| fold(g, n, BinaryKind::Add)),
    op("Tan", 7, 1..=1).direct(&["tan"]).lower(|g, n| g.push(Unary::new(UnaryKind::Tan, n.input(0)?))),
];

fn fold(g: &Builder, n: &Node, kind: BinaryKind) -> Result<Value> {
    g.combine(kind, n.variadic()?.into_iter().map(Ok))
}

fn remainder(g: &Builder, n: &Node) -> Result<Value> {
    let [a, b] = n.inputs()?;
    let kind = if n.attr_or("fmod", false)? { RemainderKind::Truncated } else { RemainderKind::Floored };
    g.push(Remainder::new(kind, a, b))
}

/// Applies a function of floats. Integers go through float64 and are truncated.
pub(crate) fn through_floats(
    g: &Builder,
    x: Value,
    apply: impl FnOnce(Value) -> Result<Value>,
) -> Result<Value> {
    if g.dtype(x).is_float() { apply(x) } else { g.cast(apply(g.cast(x, DType::F64)?)?, g.dtype(x)) }
}

/// Applies a formula of floats in at least float32, and rounds only its result.
pub(crate) fn in_full_precision(
    g: &Builder,
    x: Value,
    apply: impl FnOnce(Value) -> Result<Value>,
) -> Result<Value> {
    ensure!(g.dtype(x).is_float(), "the input is {}, but must be floats", g.ty(x));
    g.cast(apply(g.widened(x)?)?, g.dtype(x))
}

/// The result has the base's type, whatever the exponent's.
fn pow(g: &Builder, n: &Node) -> Result<Value> {
    let [base, exponent] = n.inputs()?;
    let dtype = g.dtype(base);
    let is_whole = !g.dtype(exponent).is_float()
        || g.as_scalar(exponent).is_some_and(|power| power.as_f64().fract() == 0.0);
    if dtype.is_float() || is_whole {
        return g.pow(base, g.cast(exponent, dtype)?);
    }
    through_floats(g, base, |base| g.pow(base, g.cast(exponent, g.dtype(base))?))
}
