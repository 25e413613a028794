//! Validation and type inference for every operator, after the WebNN specification.

mod composite;
mod dynamic;
mod elementwise;
mod indexing;
mod movement;
mod normalize;
mod recurrent;
mod spatial;

use itertools::Itertools;

pub use spatial::window_count;

use crate::op::{If, Leaf, Loop, Op};
use crate::{Builder, DType, Dialect, Dim, MAX_SIZE, Result, Type, Value, bail, ensure, error};

/// Far above any real model's rank. It bounds the cost of a node.
const MAX_RANK: usize = 32;

/// Checks `op`, puts its options in canonical form, and returns the types of its results.
pub(crate) fn result_types(g: &Builder, op: &mut Op) -> Result<Vec<Type>> {
    let check = Check { g };
    ensure!(!(op.is_composite() && check.is_strict()), "WebNN has no such operator");
    let types = match op {
        Op::TopK(op) => check.top_k(op)?,
        Op::Fail(op) => op.types.clone(),
        Op::If(If { condition, inputs, types, .. }) | Op::Loop(Loop { condition, inputs, types, .. }) => {
            let (condition, inputs, types) = (*condition, inputs.clone(), types.clone());
            check.control(op, condition, &inputs, &types)?
        }
        Op::Split(op) => check.split(op)?,
        Op::Gru(op) => check.gru(op)?,
        Op::Lstm(op) => check.lstm(op)?,
        Op::LstmCell(op) => check.lstm_cell(op)?,
        _ => vec![check.single(op)?],
    };
    types.iter().try_for_each(|ty| check.representable(ty))?;
    Ok(types)
}

/// The element types that an operator takes. The extended dialect lifts WebNN's limits among integers.
#[derive(Clone, Copy)]
enum Class {
    Any,
    Number,
    Float,
    Integer,
    /// int8 and uint8.
    Byte,
    Signed,
    /// Floats, and integers of at least 32 bits.
    Wide,
    Index,
    Truth,
    Quantized,
}

struct Check<'a> {
    g: &'a Builder<'a>,
}

impl<'a> Check<'a> {
    fn single(&self, op: &mut Op) -> Result<Type> {
        match op {
            Op::Leaf(leaf) => leaf_type(leaf),
            Op::Unary(op) => self.unary(op),
            Op::Binary(op) => self.broadcast(op.a, op.b, Class::Number),
            Op::Compare(op) => Ok(self.broadcast(op.a, op.b, Class::Any)?.with_dtype(self.truth())),
            Op::Logical(op) => self.broadcast(op.a, op.b, Class::Truth),
            Op::Predicate(op) => self.predicate(op),
            Op::Where(op) => self.select(op),
            Op::Cast(op) => Ok(self.g.ty(op.input).with_dtype(op.data_type)),
            Op::Clamp(op) => self.clamp(op),
            Op::Elu(op) => self.operand("input", op.input, Class::Float).cloned(),
            Op::HardSigmoid(op) => self.operand("input", op.input, Class::Float).cloned(),
            Op::LeakyRelu(op) => self.operand("input", op.input, Class::Float).cloned(),
            Op::Linear(op) => self.operand("input", op.input, Class::Float).cloned(),
            Op::Prelu(op) => self.broadcast(op.input, op.slope, Class::Signed),
            Op::QuantizeLinear(op) => self.quantize(op),
            Op::DequantizeLinear(op) => self.dequantize(op),
            Op::Reduce(op) => self.reduce(op),
            Op::ArgMinMax(op) => self.arg_min_max(op),
            Op::CumulativeSum(op) => self.along(op.input, op.axis, Class::Wide).cloned(),
            Op::Softmax(op) => self.along(op.input, op.axis, Class::Float).cloned(),
            Op::BatchNormalization(op) => self.batch_normalization(op),
            Op::InstanceNormalization(op) => self.instance_normalization(op),
            Op::LayerNormalization(op) => self.layer_normalization(op),
            Op::Matmul(op) => self.matmul(op),
            Op::Gemm(op) => self.gemm(op),
            Op::Conv2d(op) => self.conv2d(op),
            Op::ConvTranspose2d(op) => self.conv_transpose2d(op),
            Op::Pool2d(op) => self.pool2d(op),
            Op::Resample2d(op) => self.resample2d(op),
            Op::Reshape(op) => self.reshape(op),
            Op::Expand(op) => self.expand(op),
            Op::Transpose(op) => self.transpose(op),
            Op::Reverse(op) => self.axes(self.g.ty(op.input), &op.axes).cloned(),
            Op::Slice(op) => self.slice(op),
            Op::Concat(op) => self.concat(op),
            Op::Tile(op) => self.tile(op),
            Op::Pad(op) => self.pad(op),
            Op::Triangular(op) => self.at_least_rank("input", op.input, 2, Class::Any).cloned(),
            Op::Gather(op) => self.gather(op),
            Op::GatherElements(op) => self.gather_elements(op.input, op.indices, op.axis),
            Op::GatherND(op) => self.gather_nd(op.input, op.indices),
            Op::ScatterElements(op) => {
                self.scatter(op.input, op.updates, self.gather_elements(op.input, op.indices, op.axis)?)
            }
            Op::ScatterND(op) => self.scatter(op.input, op.updates, self.gather_nd(op.input, op.indices)?),
            Op::GruCell(op) => self.gru_cell(op),
            Op::Remainder(op) => self.broadcast(op.a, op.b, Class::Number),
            Op::Bitwise(op) => self.broadcast(op.a, op.b, Class::Integer),
            Op::BitCast(op) => self.bit_cast(op),
            Op::ScatterRows(op) => self.scatter_rows(op),
            Op::IntegerMatmul(op) => self.integer_matmul(op),
            Op::RmsNormalization(op) => self.rms_normalization(op),
            Op::Attention(op) => self.attention(op),
            Op::ReadSize(op) => self.read_size(op),
            Op::Stretch(op) => self.stretch(op),
            Op::CheckIndices(op) => self.operand("indices", op.indices, Class::Index).cloned(),
            Op::Nonzero(op) => self.nonzero(op),
            Op::Suppress(op) => self.suppress(op),
            Op::Random(op) => Ok(Type::new(DType::F32, &op.shape)),
            Op::Split(_)
            | Op::Gru(_)
            | Op::Lstm(_)
            | Op::LstmCell(_)
            | Op::TopK(_)
            | Op::If(_)
            | Op::Loop(_)
            | Op::Fail(_) => {
                bail!("it has several results")
            }
        }
    }

    fn is_strict(&self) -> bool {
        self.g.dialect() == Dialect::WebNN
    }

    fn truth(&self) -> DType {
        self.g.dialect().truth()
    }

    fn admits(&self, class: Class, dtype: DType) -> bool {
        use DType::*;
        match class {
            Class::Any => true,
            Class::Float => dtype.is_float(),
            Class::Truth => dtype == self.truth(),
            Class::Signed if self.is_strict() => !dtype.is_unsigned(),
            Class::Wide if self.is_strict() => dtype.is_float() || dtype.bits() >= 32,
            Class::Number | Class::Signed | Class::Wide => dtype != Bool,
            Class::Index if self.is_strict() => matches!(dtype, I32 | U32 | I64),
            Class::Quantized if self.is_strict() => dtype.is_integer() && dtype.bits() <= 32,
            Class::Index | Class::Quantized | Class::Integer => dtype.is_integer(),
            Class::Byte => matches!(dtype, I8 | U8),
        }
    }

    fn operand(&self, name: &str, value: Value, class: Class) -> Result<&'a Type> {
        let ty = self.g.ty(value);
        if !self.admits(class, ty.dtype) {
            let offered = DType::ALL.iter().filter(|dtype| !self.is_strict() || dtype.is_webnn());
            let allowed = offered.filter(|&&dtype| self.admits(class, dtype)).join(", ");
            bail!("`{name}` is {}, but must be one of {allowed}", ty.dtype);
        }
        Ok(ty)
    }

    fn ranked<const RANK: usize>(
        &self,
        name: &str,
        value: Value,
        class: Class,
    ) -> Result<(DType, [Dim; RANK])> {
        let ty = self.operand(name, value, class)?;
        let shape =
            ty.shape[..].try_into().map_err(|_| error!("`{name}` is {ty}, but must have rank {RANK}"))?;
        Ok((ty.dtype, shape))
    }

    fn at_least_rank(&self, name: &str, value: Value, rank: usize, class: Class) -> Result<&'a Type> {
        let ty = self.operand(name, value, class)?;
        ensure!(ty.rank() >= rank, "`{name}` is {ty}, but must have at least rank {rank}");
        Ok(ty)
    }

    fn along(&self, input: Value, axis: usize, class: Class) -> Result<&'a Type> {
        self.axes(self.operand("input", input, class)?, &[axis])
    }

    fn axes(&self, ty: &'a Type, axes: &[usize]) -> Result<&'a Type> {
        for (index, axis) in axes.iter().enumerate() {
            ensure!(*axis < ty.rank(), "axis {axis} is out of range for {ty}");
            ensure!(!axes[..index].contains(axis), "axis {axis} appears twice");
        }
        Ok(ty)
    }

    fn same_dtype(&self, name: &str, value: Value, dtype: DType) -> Result<&'a Type> {
        let ty = self.g.ty(value);
        ensure!(ty.dtype == dtype, "`{name}` is {}, but must be {dtype}", ty.dtype);
        Ok(ty)
    }

    /// Checks an operand, if present, whose type follows from the others.
    fn exactly(
        &self,
        name: &str,
        value: impl Into<Option<Value>>,
        dtype: DType,
        shape: &[Dim],
    ) -> Result<()> {
        let Some(value) = value.into() else { return Ok(()) };
        self.g.require_shape(&format!("`{name}`"), &self.same_dtype(name, value, dtype)?.shape, shape)
    }

    fn non_negative(&self, name: &str, dims: &[Dim]) -> Result<()> {
        dims.iter()
            .try_for_each(|dim| self.g.require(dim.at_least(0), || format!("`{name}` {dims:?} is negative")))
    }

    fn representable(&self, ty: &Type) -> Result<()> {
        ensure!(!self.is_strict() || ty.dtype.is_webnn(), "WebNN has no type {}", ty.dtype);
        ensure!(ty.rank() <= MAX_RANK, "rank {} is above the limit of {MAX_RANK}", ty.rank());
        let least = i64::from(self.is_strict());
        for dim in &ty.shape {
            ensure!(dim.is_defined(), "a size overflows or divides by zero");
            ensure!(dim.range().1 >= least, "the result would be {ty}, but sizes must be at least {least}");
            // WebNN itself turns away what a static graph gets wrong.
            if self.g.may_be_dynamic() && dim.range().0 < 0 {
                self.g.require(dim.at_least(0), || format!("the result would be {ty}"))?;
            }
        }
        let known = ty.shape.iter().filter_map(|dim| dim.as_int());
        let elements = known.fold(1, |count: i64, size| count.saturating_mul(size.max(1)));
        ensure!(elements <= MAX_SIZE, "{ty} is past WebNN's limit of {MAX_SIZE} elements");
        Ok(())
    }
}

fn leaf_type(leaf: &Leaf) -> Result<Type> {
    Ok(match leaf {
        Leaf::Input { ty, .. } => ty.clone(),
        Leaf::Constant(constant) => constant.ty().clone(),
        Leaf::Iota { dtype, length } => Type::new(*dtype, [length]),
        Leaf::Dims { ty, values } => {
            ensure!(ty.volume().as_usize() == Some(values.len()), "{values:?} does not fill {ty}");
            ensure!(values.iter().all(|dim| dim.is_defined()), "a size overflows or divides by zero");
            ty.clone()
        }
    })
}
