//! GGUF's block formats, decoded by the graph so that the download stays packed.
//!
//! Every value here is a float32 matrix with one row for each block.

use std::ops::Range;

use webnnc_ir::{Builder, DType, Dim, Result, Tensor, Value, dims, ensure, error, volume};

use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[op("DequantizePacked", 29, 1..=1).lower(dequantize_packed)];

type Decode = fn(&Blocks) -> Result<Value>;

/// A format's name, the elements and the bytes in a block, and its decoding.
const FORMATS: &[(&str, usize, usize, Decode)] = &[
    ("q1_0", 128, 18, |b| b.times(b.lookup(b.fields(2..18, 1, 1)?, [-1.0, 1.0])?, b.half(0)?)),
    ("q2_0", 64, 18, |b| b.times(b.g.sub(b.fields(2..18, 2, 1)?, 1)?, b.half(0)?)),
    ("q4_0", 32, 18, |b| b.times(b.g.sub(b.fields(2..18, 4, 16)?, 8)?, b.half(0)?)),
    ("q4_1", 32, 20, |b| b.g.add(b.times(b.fields(4..20, 4, 16)?, b.half(0)?)?, b.half(2)?)),
    ("q5_0", 32, 22, |b| b.times(b.g.sub(five_bits(b, 2)?, 16)?, b.half(0)?)),
    ("q5_1", 32, 24, |b| b.g.add(b.times(five_bits(b, 4)?, b.half(0)?)?, b.half(2)?)),
    ("q8_0", 32, 34, |b| b.times(b.signed(2..34)?, b.half(0)?)),
    ("q8_1", 32, 36, |b| b.times(b.signed(4..36)?, b.half(0)?)),
    ("q2_k", 256, 84, q2_k),
    ("q3_k", 256, 110, q3_k),
    ("q4_k", 256, 144, |b| with_six_bit_scales(b, b.fields(16..144, 4, 32)?)),
    ("q5_k", 256, 176, |b| {
        with_six_bit_scales(b, b.join(b.fields(16..48, 1, 32)?, 4, b.fields(48..176, 4, 32)?)?)
    }),
    ("q6_k", 256, 210, q6_k),
    ("q8_k", 256, 292, |b| b.times(b.signed(4..260)?, b.single(0)?)),
    ("iq4_nl", 32, 18, |b| b.times(b.lookup(b.fields(2..18, 4, 16)?, IQ4_LEVELS)?, b.half(0)?)),
    ("iq4_xs", 256, 136, iq4_xs),
    ("tq1_0", 256, 54, tq1_0),
    ("tq2_0", 256, 66, |b| b.times(b.g.sub(b.fields(0..64, 2, 32)?, 1)?, b.half(64)?)),
    ("mxfp4", 32, 17, mxfp4),
    ("nvfp4", 64, 36, nvfp4),
];

const IQ4_LEVELS: [f64; 16] =
    [-127., -104., -83., -65., -49., -35., -22., -10., 1., 13., 25., 38., 53., 69., 89., 113.];

/// Twice each four-bit float. The scales that go with them are halved.
const FP4_LEVELS: [f64; 16] = [0., 1., 2., 3., 4., 6., 8., 12., 0., -1., -2., -3., -4., -6., -8., -12.];

fn dequantize_packed(g: &Builder, n: &Node) -> Result<Value> {
    let (x, format) = (n.input(0)?, n.required::<&str>("format")?);
    let shape: Vec<Dim> = n.required::<Vec<usize>>("shape")?.into_iter().map(Dim::from).collect();
    let Some(&(_, elements, bytes, decode)) =
        FORMATS.iter().find(|row| format.strip_prefix("gguf:") == Some(row.0))
    else {
        return Err(error!("webnnc cannot decode the format {format:?}")
            .with_help("quantize the model to a format that needs no codebook, such as gguf:q4_k"));
    };
    ensure!(
        shape.last().is_some_and(|last| last.modulo(elements) == 0),
        "`shape` is {shape:?}, but must end in a multiple of {elements}"
    );
    ensure!(g.dtype(x) == DType::U8, "the input is {}, but must be uint8", g.ty(x));
    let count = volume(&shape).div_floor(elements);
    g.require_shape("the input", g.shape(x), &[count * bytes])?;
    let decoded = decode(&Blocks { g, bytes: g.reshape(x, &dims![count, bytes])? })?;
    g.cast(g.reshape(decoded, &shape)?, n.dtype_attr("output_dtype")?.unwrap_or(DType::F32))
}

struct Blocks<'a> {
    g: &'a Builder<'a>,
    bytes: Value,
}

impl Blocks<'_> {
    fn columns(&self, x: Value, range: Range<usize>) -> Result<Value> {
        self.g.narrow(x, 1, range.start, range.len())
    }

    fn unsigned(&self, range: Range<usize>) -> Result<Value> {
        self.g.cast(self.columns(self.bytes, range)?, DType::F32)
    }

    fn signed(&self, range: Range<usize>) -> Result<Value> {
        let (g, x) = (self.g, self.unsigned(range)?);
        g.select(g.lesser(x, 128)?, x, g.sub(x, 256)?)
    }

    /// The bits above the lowest `bits`, and those.
    fn cut(&self, x: Value, bits: i32) -> Result<(Value, Value)> {
        let high = self.g.floor(self.g.div(x, 1 << bits)?)?;
        Ok((high, self.g.sub(x, self.g.mul(high, 1 << bits)?)?))
    }

    /// The reverse of [`Blocks::cut`].
    fn join(&self, high: Value, bits: i32, low: Value) -> Result<Value> {
        self.g.add(self.g.mul(high, 1 << bits)?, low)
    }

    /// Repeats each run of bytes once for each factor, multiplied by it.
    fn planes(&self, range: Range<usize>, run: usize, factors: Vec<f32>) -> Result<Value> {
        let (g, runs) = (self.g, range.len() / run);
        let x = g.unflatten(self.unsigned(range)?, 1, &dims![runs, 1, run])?;
        g.flatten(g.mul(x, g.constant(Tensor::new([factors.len(), 1], factors))?)?, &[1])
    }

    /// Fields of a few bits. A run of bytes gives all its lowest fields, then all the next, and so on.
    fn fields(&self, range: Range<usize>, bits: i32, run: usize) -> Result<Value> {
        let shifts = (0..8 / bits).map(|field| 0.5_f32.powi(field * bits)).collect();
        Ok(self.cut(self.g.floor(self.planes(range, run, shifts)?)?, bits)?.1)
    }

    fn lookup(&self, codes: Value, table: impl IntoIterator<Item = f64>) -> Result<Value> {
        let table = self.g.constant(Tensor::vector(table.into_iter().collect()).cast(DType::F32))?;
        self.g.gather(table, self.g.cast(codes, DType::I32)?, 0)
    }

    /// The little-endian IEEE float in these bytes, which has this many bits of fraction.
    fn float(&self, range: Range<usize>, fraction_bits: i32) -> Result<Value> {
        let (g, byte) = (self.g, |at: usize| self.unsigned(at..at + 1));
        let exponent_bits = 8 * range.len() as i32 - 1 - fraction_bits;
        let top = self.join(byte(range.end - 1)?, 8, byte(range.end - 2)?)?;
        let (head, mut fraction) = self.cut(top, 15 - exponent_bits)?;
        for at in (range.start..range.end - 2).rev() {
            fraction = self.join(fraction, 8, byte(at)?)?;
        }
        let (sign, exponent) = self.cut(head, exponent_bits)?;
        let bias = (1 << (exponent_bits - 1)) - 1;
        let power = |exponent: i32| {
            if exponent > 2 * bias { f64::INFINITY } else { 2_f64.powi(exponent.max(1) - bias) }
        };
        let significand = g.add(g.min(exponent, 1)?, g.div(fraction, 1 << fraction_bits)?)?;
        let magnitude = g.mul(significand, self.lookup(exponent, (0..1 << exponent_bits).map(power))?)?;
        g.mul(magnitude, g.sub(1, g.mul(sign, 2)?)?)
    }

    fn half(&self, at: usize) -> Result<Value> {
        self.float(at..at + 2, 10)
    }

    fn single(&self, at: usize) -> Result<Value> {
        self.float(at..at + 4, 23)
    }

    /// Views `x` as equal parts, one for each column of `per_part`.
    fn parts(&self, x: Value, per_part: Value) -> Result<(Value, Value)> {
        let (g, count) = (self.g, self.g.shape(per_part)[1]);
        Ok((g.unflatten(x, 1, &[count, g.shape(x)[1].div_floor(count)])?, g.unsqueeze(per_part, &[2])?))
    }

    fn times(&self, x: Value, scales: Value) -> Result<Value> {
        let (x, scales) = self.parts(x, scales)?;
        self.g.flatten(self.g.mul(x, scales)?, &[1])
    }

    /// `codes · scales - minimums`, where each of the two is in units of a float16, from byte `at` on.
    fn affine(&self, codes: Value, (minimums, scales): (Value, Value), at: usize) -> Result<Value> {
        let scaled = self.times(codes, self.times(scales, self.half(at)?)?)?;
        let (scaled, minimums) = self.parts(scaled, self.times(minimums, self.half(at + 2)?)?)?;
        self.g.flatten(self.g.sub(scaled, minimums)?, &[1])
    }
}

fn five_bits(b: &Blocks, at: usize) -> Result<Value> {
    b.join(b.fields(at..at + 4, 1, 1)?, 4, b.fields(at + 4..at + 20, 4, 16)?)
}

fn q2_k(b: &Blocks) -> Result<Value> {
    b.affine(b.fields(16..80, 2, 32)?, b.cut(b.unsigned(0..16)?, 4)?, 80)
}

fn q3_k(b: &Blocks) -> Result<Value> {
    let codes = b.g.sub(b.join(b.fields(0..32, 1, 32)?, 2, b.fields(32..96, 2, 32)?)?, 4)?;
    let scales = b.g.sub(b.join(b.fields(104..108, 2, 4)?, 4, b.fields(96..104, 4, 8)?)?, 32)?;
    b.times(codes, b.times(scales, b.half(108)?)?)
}

/// Eight bytes hold the first four scales and minimums, and the top bits of the other four.
fn with_six_bit_scales(b: &Blocks, codes: Value) -> Result<Value> {
    let (top_bits, first) = b.cut(b.unsigned(4..12)?, 6)?;
    let second = b.join(top_bits, 4, b.fields(12..16, 4, 4)?)?;
    let all =
        |range: Range<usize>| b.g.concat(&[b.columns(first, range.clone())?, b.columns(second, range)?], 1);
    b.affine(codes, (all(4..8)?, all(0..4)?), 0)
}

fn q6_k(b: &Blocks) -> Result<Value> {
    let codes = b.g.sub(b.join(b.fields(128..192, 2, 32)?, 4, b.fields(0..128, 4, 64)?)?, 32)?;
    b.times(codes, b.times(b.signed(192..208)?, b.half(208)?)?)
}

fn iq4_xs(b: &Blocks) -> Result<Value> {
    let scales = b.g.sub(b.join(b.fields(2..4, 2, 1)?, 4, b.fields(4..8, 4, 1)?)?, 32)?;
    b.times(b.lookup(b.fields(8..136, 4, 16)?, IQ4_LEVELS)?, b.times(scales, b.half(0)?)?)
}

/// A byte is a fraction of 256, whose ternary digits are the codes.
fn tq1_0(b: &Blocks) -> Result<Value> {
    let shifted = |range: Range<usize>, digits| {
        b.planes(range.clone(), range.len(), (0..digits).map(|digit| 3_f32.powi(digit)).collect())
    };
    let (_, fractions) =
        b.cut(b.g.concat(&[shifted(0..32, 5)?, shifted(32..48, 5)?, shifted(48..52, 4)?], 1)?, 8)?;
    let (codes, _) = b.cut(b.g.mul(fractions, 3)?, 8)?;
    b.times(b.g.sub(codes, 1)?, b.half(52)?)
}

fn mxfp4(b: &Blocks) -> Result<Value> {
    let scale = b.lookup(b.unsigned(0..1)?, (0..256).map(|exponent| 2_f64.powi(exponent - 128)))?;
    b.times(b.lookup(b.fields(1..17, 4, 16)?, FP4_LEVELS)?, scale)
}

/// Its scales are unsigned, with four bits of exponent and three of fraction.
fn nvfp4(b: &Blocks) -> Result<Value> {
    let scale = |code: i32| match ((code >> 3) & 15, f64::from(code & 7)) {
        _ if code == 127 => 0.0,
        (0, fraction) => fraction / 1024.0,
        (exponent, fraction) => (8.0 + fraction) * 2_f64.powi(exponent - 11),
    };
    b.times(b.lookup(b.fields(4..36, 4, 8)?, FP4_LEVELS)?, b.lookup(b.unsigned(0..4)?, (0..256).map(scale))?)
}
