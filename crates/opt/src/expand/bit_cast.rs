//! Reading the bits of one type as another. WebNN cannot, so floats are taken apart by arithmetic.

use std::f64::consts::LOG2_E;

use webnnc_ir::op::BitCast;
use webnnc_ir::{Builder, DType, Result, Stage, Tensor, Value, error};

pub(super) fn expand(g: &Builder, op: &BitCast) -> Result<Value> {
    let (x, from, to) = (op.input, g.dtype(op.input), op.data_type);
    if from == to || !(from.is_float() || to.is_float()) {
        return g.cast(x, to);
    }
    if g.stage(x) == Stage::Compile {
        let tensor = g.force(x, "the input")?;
        return g.constant(Tensor::from_bytes(to, tensor.shape(), tensor.bytes().clone())?);
    }
    g.note("BitCast keeps no NaN's sign or payload, and a device may flush subnormal floats to zero");
    let bits = if from.is_float() { Format::of(from)?.encode(g, x)? } else { x };
    g.cast(if to.is_float() { Format::of(to)?.decode(g, bits)? } else { bits }, to)
}

/// The layout of a binary floating-point type.
struct Format {
    /// The signed integer type of the same width.
    word: DType,
    fraction_bits: i32,
    bias: i32,
}

impl Format {
    fn of(dtype: DType) -> Result<Self> {
        match dtype {
            DType::F32 => Ok(Self { word: DType::I32, fraction_bits: 23, bias: 127 }),
            DType::F16 => Ok(Self { word: DType::I16, fraction_bits: 10, bias: 15 }),
            DType::BF16 => Ok(Self { word: DType::I16, fraction_bits: 7, bias: 127 }),
            _ => Err(error!("WebNN has no {dtype}, so a graph cannot hold its bits")
                .with_help("export the model with float32 there")),
        }
    }

    /// The lowest bit of the exponent.
    fn unit(&self) -> i32 {
        1 << self.fraction_bits
    }

    fn sign_bit(&self) -> i32 {
        -1 << (self.word.bits() - 1)
    }

    fn infinity(&self) -> i32 {
        (2 * self.bias + 1) * self.unit()
    }

    /// Exactly the power of two that starts each binade of normal numbers, counted from the lowest.
    fn power(&self, g: &Builder, binade: Value) -> Result<Value> {
        let powers = (1 - self.bias..=self.bias).map(|exponent| f64::from(exponent).exp2() as f32);
        g.gather(g.constant(Tensor::vector(powers.collect()))?, binade, 0)
    }

    fn encode(&self, g: &Builder, x: Value) -> Result<Value> {
        let x = g.cast(x, DType::F32)?;
        let size = g.select(g.lesser(g.abs(x)?, f64::INFINITY)?, g.abs(x)?, 1)?;
        // The logarithm is inexact, but rounds to the right binade or to the next.
        let normal = g.max(size, f64::from(1 - self.bias).exp2())?;
        let log2 = g.mul(g.log(normal)?, LOG2_E)?;
        let exponent = g.min(g.round_even(log2)?, self.bias)?;
        let guess = g.add(g.cast(exponent, DType::I32)?, self.bias - 1)?;
        let is_too_high = g.lesser(normal, self.power(g, guess)?)?;
        let binade = g.sub(guess, g.cast(is_too_high, DType::I32)?)?;

        let significand = g.mul(g.div(size, self.power(g, binade)?)?, self.unit())?;
        let finite = g.add(g.mul(binade, self.unit())?, g.cast(significand, DType::I32)?)?;
        let magnitude = g.select(g.is_infinite(x)?, self.infinity(), finite)?;
        let is_negative = g.or(g.lesser(x, 0)?, g.lesser(g.div(1, x)?, 0)?)?;
        let bits = g.select(is_negative, g.add(magnitude, self.sign_bit())?, magnitude)?;
        g.select(g.is_nan(x)?, self.infinity() + self.unit() / 2, bits)
    }

    fn decode(&self, g: &Builder, bits: Value) -> Result<Value> {
        let bits = g.cast(g.cast(bits, self.word)?, DType::I32)?;
        let is_negative = g.lesser(bits, 0)?;
        let magnitude = g.select(is_negative, g.sub(bits, self.sign_bit())?, bits)?;
        let binade = g.clamp(g.sub(g.div(magnitude, self.unit())?, 1)?, 0, 2 * self.bias - 1)?;
        let significand = g.cast(g.sub(magnitude, g.mul(binade, self.unit())?)?, DType::F32)?;
        // The bits of infinity read as the first power of two that is too large.
        let size = g.mul(g.div(significand, self.unit())?, self.power(g, binade)?)?;
        let size = g.select(g.greater(magnitude, self.infinity())?, f64::NAN, size)?;
        g.select(is_negative, g.mul(size, -1)?, size)
    }
}
