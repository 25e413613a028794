//! Reductions and normalizations.

use super::{Check, Class};
use crate::op::*;
use crate::{DType, Dim, Result, Type, ensure};

impl Check<'_> {
    pub(super) fn reduce(&self, op: &Reduce) -> Result<Type> {
        let class = match op.kind {
            ReduceKind::Max | ReduceKind::Min => Class::Any,
            ReduceKind::L1 | ReduceKind::Product | ReduceKind::Sum | ReduceKind::SumSquare => Class::Wide,
            ReduceKind::L2 | ReduceKind::LogSum | ReduceKind::LogSumExp | ReduceKind::Mean => Class::Float,
        };
        let input = self.axes(self.operand("input", op.input, class)?, &op.axes)?;
        Ok(reduced(input, &op.axes, op.keep_dimensions))
    }

    pub(super) fn arg_min_max(&self, op: &ArgMinMax) -> Result<Type> {
        let input = self.along(op.input, op.axis, Class::Any)?;
        let dtype = op.output_data_type;
        ensure!(
            matches!(dtype, DType::I32 | DType::I64),
            "`outputDataType` must be int32 or int64, not {dtype}"
        );
        ensure!(input.shape[op.axis] != 0, "axis {} of {input} is empty", op.axis);
        Ok(reduced(input, &[op.axis], op.keep_dimensions).with_dtype(dtype))
    }

    pub(super) fn batch_normalization(&self, op: &BatchNormalization) -> Result<Type> {
        let input = self.along(op.input, op.axis, Class::Float)?;
        let operands = [
            ("mean", Some(op.mean)),
            ("variance", Some(op.variance)),
            ("scale", op.scale),
            ("bias", op.bias),
        ];
        for (name, value) in operands {
            self.exactly(name, value, input.dtype, &[input.shape[op.axis]])?;
        }
        Ok(input.clone())
    }

    pub(super) fn instance_normalization(&self, op: &InstanceNormalization) -> Result<Type> {
        let (dtype, shape) = self.ranked::<4>("input", op.input, Class::Float)?;
        let channels = shape[op.layout.channel_axis()];
        self.exactly("scale", op.scale, dtype, &[channels])?;
        self.exactly("bias", op.bias, dtype, &[channels])?;
        Ok(Type::new(dtype, shape))
    }

    pub(super) fn layer_normalization(&self, op: &LayerNormalization) -> Result<Type> {
        let input = self.axes(self.operand("input", op.input, Class::Float)?, &op.axes)?;
        let normalized = permuted(&input.shape, &op.axes);
        self.exactly("scale", op.scale, input.dtype, &normalized)?;
        self.exactly("bias", op.bias, input.dtype, &normalized)?;
        Ok(input.clone())
    }
}

fn reduced(input: &Type, axes: &[usize], keep: bool) -> Type {
    let size = |(axis, &size)| if axes.contains(&axis) { keep.then_some(Dim::ONE) } else { Some(size) };
    Type::new(input.dtype, input.shape.iter().enumerate().filter_map(size))
}
