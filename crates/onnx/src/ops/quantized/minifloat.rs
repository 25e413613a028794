//! Floats of 8 and 4 bits. No back end has them, so a tensor of them is held as its values in float32.

use webnnc_ir::{Builder, DType, Result, Tensor, Type, Value, dims, unsupported};

use crate::binding::Binding;
use crate::node::Node;
use crate::ops::Operator;

/// The operators that only move elements, and so work on the values.
const MOVERS: [&str; 11] = [
    "Concat",
    "Expand",
    "Flatten",
    "Gather",
    "GatherElements",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
];
const MEASURERS: [&str; 2] = ["Shape", "Size"];

/// Which codes are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Specials {
    None,
    /// The greatest exponent is for infinities and NaNs.
    Ieee,
    /// The greatest magnitude is NaN.
    TopNan,
    /// What would be −0 is NaN.
    NegativeZeroNan,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Minifloat {
    bits: u32,
    mantissa_bits: u32,
    bias: i32,
    specials: Specials,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Minifloats {
    pub format: Minifloat,
    pub values: Value,
}

/// What becomes of a number that is too large.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Overflow {
    Saturates,
    /// Before opset 24, an infinity still became NaN in the formats without −0.
    SaturatesAsOfOld,
    IsNotFinite,
}

impl Overflow {
    pub fn of(n: &Node) -> Result<Self> {
        Ok(match n.attr_since(19, "saturate", true)? {
            true if n.opset < 24 => Self::SaturatesAsOfOld,
            true => Self::Saturates,
            false => Self::IsNotFinite,
        })
    }
}

impl Minifloat {
    pub const E4M3: Self = Self { bits: 8, mantissa_bits: 3, bias: 7, specials: Specials::TopNan };
    pub const E2M1: Self = Self { bits: 4, mantissa_bits: 1, bias: 1, specials: Specials::None };
    const E5M2: Self = Self { bits: 8, mantissa_bits: 2, bias: 15, specials: Specials::Ieee };
    /// Powers of two, with no sign and no zero, which serve as scales.
    const E8M0: Self = Self { bits: 8, mantissa_bits: 0, bias: 127, specials: Specials::TopNan };

    /// By its `TensorProto.DataType`.
    pub fn of(code: i64) -> Option<Self> {
        let unsigned_zero =
            |format: Self| Self { bias: format.bias + 1, specials: Specials::NegativeZeroNan, ..format };
        match code {
            17 => Some(Self::E4M3),
            18 => Some(unsigned_zero(Self::E4M3)),
            19 => Some(Self::E5M2),
            20 => Some(unsigned_zero(Self::E5M2)),
            23 => Some(Self::E2M1),
            24 => Some(Self::E8M0),
            _ => None,
        }
    }

    /// The integers that are stored as these are.
    pub fn code_type(self) -> DType {
        if self.bits == 4 { DType::U4 } else { DType::U8 }
    }

    fn value_of(self, code: u8) -> f32 {
        if self == Self::E8M0 {
            return if code == u8::MAX { f32::NAN } else { 2_f64.powi(i32::from(code) - self.bias) as f32 };
        }
        let sign_bit = 1_u8 << (self.bits - 1);
        let magnitude = code & (sign_bit - 1);
        let steps = 1_u8 << self.mantissa_bits;
        let exponent = i32::from(magnitude / steps);
        let fraction = f32::from(magnitude % steps) / f32::from(steps);
        let value = match self.specials {
            Specials::Ieee if magnitude == sign_bit - steps => f32::INFINITY,
            Specials::Ieee if magnitude > sign_bit - steps => f32::NAN,
            Specials::TopNan if magnitude == sign_bit - 1 => f32::NAN,
            Specials::NegativeZeroNan if code == sign_bit => f32::NAN,
            _ if exponent == 0 => fraction * 2_f32.powi(1 - self.bias),
            _ => (1.0 + fraction) * 2_f32.powi(exponent - self.bias),
        };
        if code & sign_bit == 0 { value } else { -value }
    }

    fn largest(self) -> f64 {
        let positive = (0..1 << (self.bits - 1)).map(|code| self.value_of(code));
        positive.filter(|value| value.is_finite()).fold(0.0, f32::max).into()
    }

    /// The values of stored codes. It is a lookup, so a large weight is downloaded as it is and expanded later.
    pub fn decode(self, g: &Builder, codes: Tensor) -> Result<Value> {
        let bytes = Tensor::from_bytes(DType::U8, [codes.bytes().len()], codes.bytes().clone())?;
        let Type { shape, .. } = codes.ty();
        g.reshape(g.narrow(self.decode_bytes(g, g.constant(bytes)?)?, 0, 0, codes.len())?, &shape)
    }

    /// The values in some bytes, as a vector. The low half of a byte comes first.
    pub fn decode_bytes(self, g: &Builder, bytes: Value) -> Result<Value> {
        let in_byte = |byte: u8| if self.bits == 4 { vec![byte & 15, byte >> 4] } else { vec![byte] };
        let table = Tensor::vector((0..=u8::MAX).flat_map(in_byte).map(|code| self.value_of(code)).collect());
        let table = g.reshape(g.constant(table)?, &dims![256, 8 / self.bits as usize])?;
        g.flatten(g.gather(table, g.cast(g.flatten(bytes, &[])?, DType::I32)?, 0)?, &[])
    }

    /// The nearest values of this format, with ties to even.
    pub fn round(self, g: &Builder, x: Value, overflow: Overflow) -> Result<Minifloats> {
        if self == Self::E8M0 {
            return Err(unsupported!("webnnc reads float8e8m0, but does not round to it")
                .with_help("look for a variant of the model whose scales are stored"));
        }
        let x = if g.dtype(x) == DType::F64 { x } else { g.cast(x, DType::F32)? };
        // The power of two at or below each magnitude, by bisection: a logarithm would not be exact.
        let mut power = g.scalar(g.dtype(x), 2_f64.powi(1 - self.bias))?;
        for bit in (0..self.bits - 1 - self.mantissa_bits).rev() {
            let higher = g.mul(power, 2_f64.powi(1 << bit))?;
            power = g.select(g.greater_or_equal(g.abs(x)?, higher)?, higher, power)?;
        }
        let step = g.mul(power, 0.5_f64.powi(self.mantissa_bits as i32))?;
        let nearest = g.mul(g.round_even(g.div(x, step)?)?, step)?;

        let largest = self.largest();
        let [above, below] = match (self.specials, overflow) {
            (Specials::None, _) | (_, Overflow::Saturates | Overflow::SaturatesAsOfOld) => {
                [largest, -largest]
            }
            (Specials::Ieee, _) => [f64::INFINITY, f64::NEG_INFINITY],
            _ => [f64::NAN; 2],
        };
        let mut values = g.select(g.greater(nearest, largest)?, above, nearest)?;
        values = g.select(g.lesser(nearest, -largest)?, below, values)?;
        if self.specials == Specials::NegativeZeroNan {
            values = g.select(g.equal(values, 0)?, 0, values)?;
            if overflow == Overflow::SaturatesAsOfOld {
                values = g.select(g.is_infinite(x)?, f64::NAN, values)?;
            }
        } else if self.specials == Specials::None {
            values = g.select(g.is_nan(x)?, largest, values)?;
        }
        Ok(Minifloats { format: self, values: g.cast(values, DType::F32)? })
    }

    /// Lowers an operator that [`is_moved_by`] accepts.
    pub fn moved(self, g: &Builder, operator: &Operator, n: &mut Node) -> Result<Vec<Binding>> {
        for index in 0..n.input_count() {
            if n.minifloat(index) == Some(self) {
                n.set_input(index, n.required_numbers(index)?);
            }
        }
        let results = operator.apply(g, n)?;
        if MEASURERS.contains(&operator.name) {
            return Ok(results);
        }
        let wrap = |result: &Binding| Ok(Minifloats { format: self, values: result.tensor("a result")? });
        results.iter().map(|result| wrap(result).map(Binding::Minifloats)).collect()
    }
}

pub(crate) fn is_moved_by(operator: &Operator) -> bool {
    MOVERS.contains(&operator.name) || MEASURERS.contains(&operator.name)
}
