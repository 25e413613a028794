//! A fused chain of element-wise operators, computed in registers.

use std::f64::consts::FRAC_1_SQRT_2;

use webnnc_ir::op::*;
use webnnc_ir::{DType, Value};
use webnnc_plan::{Formula, Term};

use super::element::{self, lanewise, narrow};
use super::math;
use crate::lang::*;

/// Roughly the instructions for one element.
pub(crate) fn cost(formula: &Formula) -> usize {
    use UnaryKind::*;
    let cost = |(term, _): &(Term, _)| match term {
        Term::Apply(Op::Binary(Binary { kind: BinaryKind::Pow, .. })) => 100,
        Term::Apply(Op::Unary(Unary {
            kind: Cos | Erf | Exp | Gelu | Log | Sigmoid | Sin | Softplus | Tan | Tanh,
            ..
        })) => 20,
        _ => 1,
    };
    formula.terms.iter().map(cost).sum()
}

/// Whether four elements can be computed at a time.
pub(super) fn has_vector_form(formula: &Formula) -> bool {
    formula.terms.iter().all(|(term, dtype)| {
        element::has_vector(*dtype)
            && match term {
                Term::Apply(Op::Binary(Binary { kind: BinaryKind::Div | BinaryKind::Pow, .. })) => {
                    dtype.is_float()
                }
                Term::Apply(Op::Remainder(_) | Op::Bitwise(_)) => false,
                _ => true,
            }
    })
}

/// `read` gives the value of a term that is not an operator.
pub(super) fn compute(formula: &Formula, mut read: impl FnMut(&Term, DType) -> Val) -> Val {
    let mut values: Vec<Val> = Vec::new();
    for (term, dtype) in &formula.terms {
        values.push(match term {
            Term::Apply(op) => {
                let number = |operand: Value| operand.node().index();
                let (_, from) = formula.terms[number(op.operands()[0])];
                apply(op, &|operand| values[number(operand)], from, *dtype)
            }
            leaf => read(leaf, *dtype),
        });
    }
    values.pop().expect("a formula has terms")
}

/// `from` is the first operand's type.
fn apply(op: &Op, value: &dyn Fn(Value) -> Val, from: DType, to: DType) -> Val {
    let x = value(op.operands()[0]);
    let result = match *op {
        Op::Unary(Unary { kind, .. }) => unary(kind, x),
        Op::Binary(Binary { kind, b, .. }) => binary(kind, x, value(b)),
        Op::Compare(Compare { kind, b, .. }) => return truth(compare(kind, x, value(b))),
        Op::Logical(Logical { kind, b, .. }) => return truth(logical(kind, x.ne(0), value(b).ne(0))),
        Op::Predicate(Predicate { kind, .. }) => return truth(predicate(kind, x)),
        Op::Where(Where { true_value, false_value, .. }) => {
            return x.ne(0).select(value(true_value), value(false_value));
        }
        Op::Cast(_) => return cast(x, from, to),
        Op::BitCast(_) => return bit_cast(x, from, to),
        Op::Clamp(Clamp { min_value, max_value, .. }) => {
            let bound = |bound: Option<Number>| literal(bound?, to, x.ty);
            let raised = bound(min_value).map_or(x, |low| x.at_least(low));
            return bound(max_value).map_or(raised, |high| raised.at_most(high));
        }
        Op::Elu(Elu { alpha, .. }) => x.gt(0).select(x, elementary(x, "expm1", math::exp_minus_one) * alpha),
        Op::HardSigmoid(HardSigmoid { alpha, beta, .. }) => (x * alpha + beta).clamp(0, 1),
        Op::LeakyRelu(LeakyRelu { alpha, .. }) => x.lt(0).select(x * alpha, x),
        Op::Linear(Linear { alpha, beta, .. }) => x * alpha + beta,
        Op::Prelu(Prelu { slope, .. }) => x.lt(0).select(x * value(slope), x),
        Op::Remainder(Remainder { kind, b, .. }) => remainder(kind, x, value(b)),
        Op::Bitwise(Bitwise { kind, b, .. }) => bitwise(kind, x, value(b), to),
        _ => unreachable!("{} is not element-wise", op.name()),
    };
    narrow(to, result)
}

/// The nearest value that the type has. NaN is none.
fn literal(number: Number, dtype: DType, ty: Ty) -> Option<Val> {
    (!number.as_f64().is_nan()).then(|| match dtype.integer_range() {
        Some((low, high)) => ty.of(number.as_i128().clamp(low, high) as i64),
        None => ty.of(number.as_f64()),
    })
}

fn truth(comparison: Val) -> Val {
    if comparison.ty.is_vector() { -comparison } else { comparison }
}

/// float64 is rare in models, and takes the host's function.
fn elementary(x: Val, host: &'static str, in_float32: fn(Val) -> Val) -> Val {
    if x.ty == F64 { import(host, &[x]) } else { lanewise(x, in_float32) }
}

fn unary(kind: UnaryKind, x: Val) -> Val {
    let one = x.ty.of(1);
    let is_float64 = x.ty == F64;
    match kind {
        UnaryKind::Abs => x.abs(),
        UnaryKind::Ceil => x.ceil(),
        UnaryKind::Floor => x.floor(),
        UnaryKind::Identity => x,
        UnaryKind::Neg => -x,
        UnaryKind::Reciprocal => one / x,
        UnaryKind::Relu => x.at_least(0),
        UnaryKind::RoundEven => x.round_even(),
        UnaryKind::Sign => x.gt(0).select(one, x.lt(0).select(x.ty.of(-1), x.abs())),
        UnaryKind::Softsign => x / (x.abs() + 1),
        UnaryKind::Sqrt => x.sqrt(),
        UnaryKind::HardSwish => x * (x + 3).clamp(0, 6) / 6,
        UnaryKind::Cos => elementary(x, "cos", math::cos),
        UnaryKind::Exp => elementary(x, "exp", math::exp),
        UnaryKind::Log => elementary(x, "log", math::log),
        UnaryKind::Sin => elementary(x, "sin", math::sin),
        UnaryKind::Tan => elementary(x, "tan", |x| math::sin(x) / math::cos(x)),
        UnaryKind::Tanh => elementary(x, "tanh", math::tanh),
        UnaryKind::Erf if is_float64 => math::erf_in_float64(x),
        UnaryKind::Gelu if is_float64 => x * (math::erf_in_float64(x * FRAC_1_SQRT_2) + 1) * 0.5,
        UnaryKind::Sigmoid if is_float64 => one / (import("exp", &[-x]) + 1),
        UnaryKind::Softplus if is_float64 => x.max(0) + import("log1p", &[import("exp", &[-x.abs()])]),
        UnaryKind::Erf => lanewise(x, math::erf),
        UnaryKind::Gelu => lanewise(x, math::gelu),
        UnaryKind::Sigmoid => lanewise(x, math::sigmoid),
        UnaryKind::Softplus => lanewise(x, math::softplus),
    }
}

pub(super) fn binary(kind: BinaryKind, a: Val, b: Val) -> Val {
    match kind {
        BinaryKind::Add => a + b,
        BinaryKind::Sub => a - b,
        BinaryKind::Mul => a * b,
        BinaryKind::Max => a.max(b),
        BinaryKind::Min => a.min(b),
        BinaryKind::Div if a.ty.is_float() => a / b,
        // The instruction traps on 0, and on the lowest integer over -1. For both, the product is the answer.
        BinaryKind::Div => would_trap(b).select(a * b, a / safe_divisor(b)),
        BinaryKind::Pow => match a.ty {
            F32x4 => math::pow(a, b),
            F32 => math::pow(a.splat(), b.splat()).lane(0),
            // JavaScript alone has 1 to the power of NaN or infinity as NaN.
            F64 => {
                (a.eq(1) | (a.eq(-1) & b.abs().eq(f64::INFINITY))).select(F64.of(1), import("pow", &[a, b]))
            }
            _ => integer_power(a, b),
        },
    }
}

fn would_trap(divisor: Val) -> Val {
    if matches!(divisor.ty, U32 | U64) { divisor.eq(0) } else { divisor.eq(0) | divisor.eq(-1) }
}

fn safe_divisor(divisor: Val) -> Val {
    would_trap(divisor).select(divisor.ty.of(1), divisor)
}

/// By repeated squaring. A negative power is the real one, truncated.
fn integer_power(base: Val, exponent: Val) -> Val {
    let power = var(base.ty.of(1));
    let square = var(base);
    let rest = var(exponent);
    repeat_while(
        || rest.gt(0),
        || {
            power.set((rest & 1).eq(0).select(power, power * square));
            square.set(square * square);
            rest.set(rest >> 1);
        },
    );
    when(exponent.lt(0), || power.set(import("pow", &[base.to(F64), exponent.to(F64)]).to(base.ty)));
    power
}

fn remainder(kind: RemainderKind, a: Val, b: Val) -> Val {
    let truncated = if a.ty.is_float() {
        import("remainder", &[a.to(F64), b.to(F64)]).to(a.ty)
    } else {
        a % safe_divisor(b)
    };
    let has_wrong_sign = || truncated.ne(0) & (truncated.lt(0) ^ b.lt(0));
    match kind {
        RemainderKind::Truncated => truncated,
        // Even a zero has the divisor's sign.
        RemainderKind::Floored if a.ty.is_float() => {
            let magnitude = has_wrong_sign().select(truncated + b, truncated);
            magnitude.combine(if a.ty == F32 { I::F32Copysign } else { I::F64Copysign }, b)
        }
        RemainderKind::Floored => has_wrong_sign().select(truncated + b, truncated),
    }
}

fn bitwise(kind: BitwiseKind, a: Val, b: Val, dtype: DType) -> Val {
    // The instructions take the count modulo the register's width.
    let is_within = || b.ge(0) & b.lt(dtype.bits() as i32);
    match kind {
        BitwiseKind::And => a & b,
        BitwiseKind::Or => a | b,
        BitwiseKind::Xor => a ^ b,
        BitwiseKind::ShiftLeft => is_within().select(a << b, 0),
        BitwiseKind::ShiftRight => is_within().select(a >> b, a.lt(0).select(a.ty.of(-1), 0)),
    }
}

fn compare(kind: CompareKind, a: Val, b: Val) -> Val {
    match kind {
        CompareKind::Equal => a.eq(b),
        CompareKind::NotEqual => a.ne(b),
        CompareKind::Greater => a.gt(b),
        CompareKind::GreaterOrEqual => a.ge(b),
        CompareKind::Lesser => a.lt(b),
        CompareKind::LesserOrEqual => a.le(b),
    }
}

fn logical(kind: LogicalKind, a: Val, b: Val) -> Val {
    match kind {
        LogicalKind::And => a & b,
        LogicalKind::Or => a | b,
        LogicalKind::Xor => a ^ b,
    }
}

fn predicate(kind: PredicateKind, x: Val) -> Val {
    match kind {
        PredicateKind::Not => x.eq(0),
        PredicateKind::IsInfinite if x.ty.is_float() => x.abs().eq(f64::INFINITY),
        PredicateKind::IsNaN | PredicateKind::IsInfinite => x.is_nan(),
    }
}

/// Integers wrap, floats truncate and saturate, and only zero is false.
fn cast(x: Val, from: DType, to: DType) -> Val {
    let ty = if x.ty.is_vector() { element::scalar(to).vector() } else { element::scalar(to) };
    match to.integer_range() {
        _ if to == DType::Bool => truth(x.ne(0)),
        _ if from == DType::Bool => truth(x.ne(0)).to(ty),
        Some((low, high)) if from.is_float() && to.bits() < 32 => x.to(ty).clamp(low as i64, high as i64),
        _ if to.holds(from) => x.to(ty),
        _ => narrow(to, x.to(ty)),
    }
}

fn bit_cast(x: Val, from: DType, to: DType) -> Val {
    let bits = element::to_bits(from, x).bits();
    let ty = if x.ty.is_vector() { element::scalar(to).vector() } else { element::scalar(to) };
    match to {
        DType::F16 | DType::BF16 => element::from_bits(to, bits),
        _ => narrow(to, bits.bits_as(ty)),
    }
}
