//! The discrete Fourier transform along the last axis, as matrix products.
//!
//! The graph computes the roots of unity itself, so no matrix of them is downloaded.

use std::f64::consts::TAU;

use webnnc_ir::{Builder, DType, Dim, Result, Value, bail, dims};

/// Up to this length one matrix product beats the transposes that splitting needs.
const DIRECT: i64 = 512;

/// The longest transform by one matrix, which is how a length is done that is prime or still open.
const MAX_DIRECT: i64 = 4096;

#[derive(Clone, Copy)]
pub(super) struct Complex {
    pub real: Value,
    /// Missing where it is zero.
    pub imaginary: Option<Value>,
}

impl Complex {
    /// Reads ONNX's layout, where the last axis holds one part or both.
    pub fn unpack(g: &Builder, x: Value) -> Result<Self> {
        let Some(&parts) = g.shape(x).last() else { bail!("a signal cannot be a scalar") };
        let part = |index| g.pick(x, g.rank(x) - 1, index);
        let is_real = g.decide(parts.equals(1), "the size of the last axis")?;
        let failure = || format!("the last axis of {} must have size 1, for real numbers, or 2", g.ty(x));
        g.require(parts.equals(if is_real { 1 } else { 2 }), failure)?;
        Ok(Self { real: part(0)?, imaginary: (!is_real).then(|| part(1)).transpose()? })
    }

    pub fn pack(self, g: &Builder) -> Result<Value> {
        g.stack(&[self.real].into_iter().chain(self.imaginary).collect::<Vec<_>>(), g.rank(self.real))
    }

    /// Applies a real linear map.
    pub fn map(self, f: impl Fn(Value) -> Result<Value>) -> Result<Self> {
        Ok(Self { real: f(self.real)?, imaginary: self.imaginary.map(f).transpose()? })
    }

    /// The complex product that follows from a real one, with a factor given as its two parts.
    fn times(
        self,
        g: &Builder,
        [real, imaginary]: [Value; 2],
        product: impl Fn(Value, Value) -> Result<Value>,
    ) -> Result<Self> {
        let (mut a, mut b) = (product(self.real, real)?, product(self.real, imaginary)?);
        if let Some(own) = self.imaginary {
            (a, b) = (g.sub(a, product(own, imaginary)?)?, g.add(b, product(own, real)?)?);
        }
        Ok(Self { real: a, imaginary: Some(b) })
    }
}

/// The transform in one direction, without the inverse's division by the length.
pub(super) struct Fourier<'a> {
    pub g: &'a Builder<'a>,
    pub inverse: bool,
}

impl Fourier<'_> {
    /// The first `bins` results for a signal that is cut, or padded with zeros, to `length`.
    pub fn transform(&self, x: Complex, length: Dim, bins: Dim) -> Result<Complex> {
        let (g, last) = (self.g, self.g.rank(x.real) - 1);
        let (outer, given) = (&g.shape(x.real)[..last], g.shape(x.real)[last].min(length));
        let rows = x.map(|x| g.flatten(g.narrow(x, last, 0, given)?, &[last]))?;
        let spectrum = match length.as_int().and_then(factors) {
            Some(factors) => {
                let padded = rows.map(|x| g.pad_axis(x, 1, [Dim::ZERO, length - given], 0))?;
                self.in_two_stages(padded, factors)?.map(|x| g.narrow(x, 1, 0, bins))?
            }
            None => {
                g.require(Dim::int(MAX_DIRECT).at_least(length), || {
                    format!(
                        "the transform's length has the prime factor {length}, past the limit of {MAX_DIRECT}"
                    )
                })?;
                rows.times(g, self.roots(g.dtype(x.real), [given, bins], length)?, |a, b| g.matmul(a, b))?
            }
        };
        spectrum.map(|x| g.reshape(x, &[outer, &[bins]].concat()))
    }

    /// Cooley and Tukey's step: a length of `p · q` is transforms of length `p`, a twist, and ones of length `q`.
    fn in_two_stages(&self, rows: Complex, [p, q]: [Dim; 2]) -> Result<Complex> {
        let (g, dtype) = (self.g, self.g.dtype(rows.real));
        let columns = rows.map(|x| g.transpose_matrices(g.unflatten(x, 1, &[p, q])?))?;
        let twisted =
            self.transform(columns, p, p)?.times(g, self.roots(dtype, [q, p], p * q)?, |a, b| g.mul(a, b))?;
        let spectrum = self.transform(twisted.map(|x| g.transpose_matrices(x))?, q, q)?;
        spectrum.map(|x| g.flatten(g.transpose_matrices(x)?, &[1]))
    }

    /// The two parts of `ω^(row · column)`. Whole turns come off in integers, where that is exact.
    fn roots(&self, dtype: DType, [rows, columns]: [Dim; 2], order: Dim) -> Result<[Value; 2]> {
        let (g, shape) = (self.g, dims![rows, columns]);
        let powers = g.mul(g.coordinates(DType::I32, &shape, 0)?, g.coordinates(DType::I32, &shape, 1)?)?;
        let turns = g.div(g.add(powers, order.div_floor(2))?, order)?;
        let reduced = g.sub(powers, g.mul(turns, order)?)?;
        let fraction = g.div(g.cast(reduced, dtype)?, order)?;
        let angles = g.mul(fraction, if self.inverse { TAU } else { -TAU })?;
        Ok([g.cos(angles)?, g.sin(angles)?])
    }
}

/// The most even way to split a length, if it is worth splitting and can be.
fn factors(length: i64) -> Option<[Dim; 2]> {
    let smaller =
        (length > DIRECT).then(|| (2..=length.isqrt()).rev().find(|factor| length % factor == 0))??;
    Some([smaller, length / smaller].map(Dim::int))
}
