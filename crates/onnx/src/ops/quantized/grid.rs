//! The scales and zero points by which integers stand for real numbers.

use webnnc_ir::op::{DequantizeLinear, QuantizeLinear};
use webnnc_ir::{Builder, DType, Dim, Result, Stage, Value, ensure};

use crate::node::{self, Node};

/// `real = (integer - zero_point) · scale`. Both broadcast against the data from its last axis.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub scale: Value,
    pub zero_point: Option<Value>,
}

impl Grid {
    /// The scale at this input, and the zero point after it.
    pub fn read(n: &Node, index: usize) -> Result<Self> {
        Ok(Self { scale: n.required_numbers(index)?, zero_point: n.numbers(index + 1)? })
    }

    pub fn map(self, change: impl Fn(Value) -> Result<Value>) -> Result<Self> {
        Ok(Self { scale: change(self.scale)?, zero_point: self.zero_point.map(change).transpose()? })
    }

    pub fn with_precision(self, g: &Builder, dtype: DType) -> Result<Self> {
        Ok(Self { scale: g.cast(self.scale, dtype)?, ..self })
    }

    /// Gives a vector of parameters one entry for each position on an axis of `x`.
    pub fn along(self, g: &Builder, x: Value, axis: i64) -> Result<Self> {
        self.map(|parameter| {
            if g.ty(parameter).volume() == 1 {
                return Ok(parameter);
            }
            let axis = node::axis(axis, g.rank(x))?;
            let parameter = g.stretch(parameter, &[g.shape(x)[axis]])?;
            g.require_shape("a scale or zero point", g.shape(parameter), &[g.shape(x)[axis]])?;
            g.along_axis(parameter, axis, g.rank(x))
        })
    }

    /// Like [`Grid::along`], where parameters of a higher rank already broadcast against `x`.
    pub fn along_matrices(self, g: &Builder, x: Value, axis: i64) -> Result<Self> {
        if g.rank(self.scale) < 2 && self.zero_point.is_none_or(|points| g.rank(points) < 2) {
            return self.along(g, x, axis);
        }
        self.map(|parameter| g.fitted_to(parameter, g.shape(x)))
    }

    /// Quantizes to the zero point's type, or to `dtype` if there is none.
    pub fn quantize(self, g: &Builder, x: Value, dtype: DType) -> Result<Value> {
        let [scale, zero_point] = self.operands(g, x, dtype)?;
        g.push(QuantizeLinear::new(g.cast(x, g.dtype(scale))?, scale, zero_point))
    }

    pub fn dequantize(self, g: &Builder, x: Value) -> Result<Value> {
        let [scale, zero_point] = self.operands(g, x, g.dtype(x))?;
        g.push(DequantizeLinear::new(x, scale, zero_point))
    }

    /// Converts `x` with parameters that each cover `size` elements of an axis. The last block may be short.
    pub fn in_blocks(
        self,
        g: &Builder,
        x: Value,
        (axis, size): (usize, usize),
        convert: impl Fn(Self, Value) -> Result<Value>,
    ) -> Result<Value> {
        ensure!(size > 0, "`block_size` must be positive");
        let (mut shape, length) = (g.shape(x).to_vec(), g.shape(x)[axis]);
        shape[axis] = length.div_ceil(size);
        self.map(|parameter| {
            g.require_shape("a scale or zero point", g.shape(parameter), &shape).map(|()| x)
        })?;
        let missing = shape[axis] * size - length;
        if missing == 0 || shape[axis] == 1 {
            return convert(self, x);
        }
        let whole = settled(g, g.pad_axis(x, axis, [Dim::ZERO, missing], 0)?)?;
        g.narrow(convert(self, whole)?, axis, 0, length)
    }

    /// Repeats each parameter over its block, so that they broadcast against `x`.
    pub fn spread(self, g: &Builder, x: Value) -> Result<Self> {
        self.map(|parameter| {
            let rank = g.rank(x);
            let single = g.ty(parameter).volume() == 1;
            let mut spread = if single { g.reshape(parameter, &[])? } else { g.with_rank(parameter, rank)? };
            for (axis, (&blocks, &size)) in g.shape(spread).iter().zip(g.shape(x)).enumerate() {
                if blocks != 1 && blocks != size {
                    let mut shape = g.shape(spread).to_vec();
                    shape.insert(axis + 1, size.div_floor(blocks));
                    let repeated = g.expand(g.unsqueeze(spread, &[axis + 1])?, &shape)?;
                    shape.splice(axis..axis + 2, [size]);
                    spread = g.reshape(repeated, &shape)?;
                }
            }
            Ok(spread)
        })
    }

    /// Like [`Grid::dequantize`], for the values of floats of few bits.
    pub fn rescale(self, g: &Builder, x: Value) -> Result<Value> {
        let Self { scale, zero_point } = self.spread(g, x)?;
        let centred = zero_point.map_or(Ok(x), |zero_point| g.sub(x, zero_point))?;
        g.cast(g.mul(centred, g.cast(scale, g.dtype(x))?)?, g.dtype(scale))
    }

    /// The IR wants both parameters, with one shape and the rank of `x`.
    pub fn operands(self, g: &Builder, x: Value, dtype: DType) -> Result<[Value; 2]> {
        let ranked = |parameter| match g.ty(parameter).volume() {
            Dim::ONE => g.reshape(parameter, &vec![Dim::ONE; g.rank(x)]),
            _ => g.with_rank(parameter, g.rank(x)),
        };
        let scale = ranked(self.scale)?;
        let zero_point = ranked(self.zero_point.map_or_else(|| g.scalar(dtype, 0), Ok)?)?;
        let shape = g.broadcast(g.shape(scale), g.shape(zero_point))?;
        Ok([filled(g, scale, &shape)?, filled(g, zero_point, &shape)?])
    }
}

/// Expands a parameter, which stays a constant if it was one.
pub(crate) fn filled(g: &Builder, parameter: Value, shape: &[Dim]) -> Result<Value> {
    if g.shape(parameter) == shape { Ok(parameter) } else { settled(g, g.expand(parameter, shape)?) }
}

/// Folds what the builder would not because it grows: a quantized weight is known by its constant operands.
pub(crate) fn settled(g: &Builder, value: Value) -> Result<Value> {
    let is_pending = g.stage(value) == Stage::Compile && g.as_constant(value).is_none();
    if is_pending { g.constant(g.force(value, "a quantized weight")?) } else { Ok(value) }
}
