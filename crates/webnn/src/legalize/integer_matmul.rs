//! Exact integer matrix products, from the float32 ones that WebNN has.
//!
//! The operands are split into digits and the inner axis into chunks, so that no float sum is rounded.

use itertools::iproduct;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Result, Type, Value};
use webnnc_opt::exact_product;

const BASE: i64 = 256;

/// A product of no more terms than this forms them all at once, in its own type.
const FEW_TERMS: i64 = 1 << 14;

pub(super) fn decompose(g: &Builder, op: &Matmul, ty: &Type) -> Result<Value> {
    let inner = g.shape(op.b)[g.rank(op.b) - 2];
    if (ty.volume() * inner).range().1 <= FEW_TERMS {
        let (a, b) = (g.unsqueeze(op.a, &[g.rank(op.a)])?, g.unsqueeze(op.b, &[g.rank(op.b) - 2])?);
        return g.reduce(ReduceKind::Sum, g.mul(a, b)?, &[ty.rank() - 1], false);
    }

    let (a, b) = (Digits::of(g, op.a)?, Digits::of(g, op.b)?);
    let largest_term = a.magnitude * b.magnitude;
    let dtype = if ty.dtype.bits() > 32 { DType::I64 } else { DType::I32 };
    // Places past the result's width would only wrap away.
    let places = (a.values.len() + b.values.len() - 1).min(ty.dtype.bytes_for(1));
    let sums = (0..places).rev().map(|place| {
        let pairs = iproduct!(0..a.values.len(), 0..b.values.len()).filter(|(i, j)| i + j == place);
        g.combine(
            BinaryKind::Add,
            pairs.map(|(i, j)| exact_product(g, [a.values[i], b.values[j]], largest_term, dtype)),
        )
    });
    let total = sums.reduce(|higher, sum| g.add(g.mul(higher?, BASE)?, sum?));
    g.cast(total.unwrap_or_else(|| g.full(ty, 0))?, ty.dtype)
}

/// An integer tensor as float32 digits, the least significant first.
struct Digits {
    values: Vec<Value>,
    /// No digit is further from zero.
    magnitude: i128,
}

impl Digits {
    fn of(g: &Builder, x: Value) -> Result<Self> {
        let mut magnitude = magnitude(g, x)?;
        if magnitude <= BASE.into() {
            return Ok(Self { values: vec![g.cast(x, DType::F32)?], magnitude });
        }
        if magnitude > u32::MAX.into() || (magnitude > i32::MAX.into() && g.dtype(x).bits() > 32) {
            g.note(format!("a large {} matrix product is exact while its operands fit in int32", g.dtype(x)));
        }
        magnitude = magnitude.min(1 << 31);
        let (mut rest, mut values) = (g.cast(x, DType::I32)?, Vec::new());
        while magnitude > BASE.into() {
            let higher = g.div(rest, BASE)?;
            values.push(g.cast(g.sub(rest, g.mul(higher, BASE)?)?, DType::F32)?);
            (rest, magnitude) = (higher, magnitude / i128::from(BASE));
        }
        values.push(g.cast(rest, DType::F32)?);
        Ok(Self { values, magnitude: BASE.into() })
    }
}

/// The least and the greatest value that an integer tensor can hold.
fn range(g: &Builder, x: Value) -> Result<(i128, i128)> {
    let of_type = g.dtype(x).integer_range().unwrap_or_default();
    let Some(constant) = g.as_constant(x).filter(|_| g.dtype(x) != DType::U64) else { return Ok(of_type) };
    let tensor = constant.tensor()?;
    let extremes = itertools::Itertools::minmax(tensor.elements::<i64>().iter().copied()).into_option();
    Ok(extremes.map_or(of_type, |(low, high)| (low.into(), high.into())))
}

/// How far from zero an integer tensor's elements can be.
fn magnitude(g: &Builder, x: Value) -> Result<i128> {
    let (low, high) = range(g, x)?;
    let source = match *g.op(x) {
        Op::Reshape(Reshape { input, .. }) | Op::Transpose(Transpose { input, .. }) => {
            Some(magnitude(g, input)?)
        }
        Op::Cast(Cast { input, data_type }) if data_type.holds(g.dtype(input)) => Some(magnitude(g, input)?),
        _ => None,
    };
    Ok(source.unwrap_or(high.max(-low)))
}
