//! Operators that rearrange a tensor.

use itertools::izip;

use super::{Check, Class};
use crate::op::*;
use crate::{Dim, Result, Type, bail, ensure, volume};

impl Check<'_> {
    pub(super) fn reshape(&self, op: &Reshape) -> Result<Type> {
        let (input, shape) = (self.g.ty(op.input), &op.new_shape);
        self.g
            .unify(input.volume(), volume(shape), || format!("{input} does not fit the shape {shape:?}"))?;
        Ok(Type::new(input.dtype, shape))
    }

    pub(super) fn expand(&self, op: &Expand) -> Result<Type> {
        self.g.require_broadcast_to(self.g.shape(op.input), &op.new_shape)?;
        Ok(Type::new(self.g.dtype(op.input), &op.new_shape))
    }

    pub(super) fn transpose(&self, op: &Transpose) -> Result<Type> {
        let input = self.axes(self.g.ty(op.input), &op.permutation)?;
        one_per_axis("permutation", op.permutation.len(), input)?;
        Ok(Type::new(input.dtype, permuted(&input.shape, &op.permutation)))
    }

    pub(super) fn slice(&self, op: &Slice) -> Result<Type> {
        let input = self.g.ty(op.input);
        one_per_axis("starts", op.starts.len(), input)?;
        one_per_axis("sizes", op.sizes.len(), input)?;
        if !op.strides.is_empty() {
            one_per_axis("strides", op.strides.len(), input)?;
        }
        ensure!(!op.strides.contains(&0), "`strides` must be positive");
        self.non_negative("starts", &op.starts)?;
        for (size, &start, &span) in izip!(&input.shape, &op.starts, &op.sizes) {
            let failure =
                || format!("`starts` {:?} and `sizes` {:?} reach outside {input}", op.starts, op.sizes);
            self.g.require(size.at_least(start + span), failure)?;
        }
        Ok(Type::new(
            input.dtype,
            op.sizes.iter().enumerate().map(|(axis, span)| span.div_ceil(op.stride(axis))),
        ))
    }

    pub(super) fn split(&self, op: &Split) -> Result<Vec<Type>> {
        let input = self.along(op.input, op.axis, Class::Any)?;
        let failure = || format!("`splits` {:?} do not add up to axis {} of {input}", op.splits, op.axis);
        ensure!(!op.splits.is_empty(), "{}", failure());
        self.g.unify(op.splits.iter().copied().sum(), input.shape[op.axis], failure)?;
        Ok(op.splits.iter().map(|&size| resized(input, op.axis, size)).collect())
    }

    pub(super) fn concat(&self, op: &Concat) -> Result<Type> {
        let Some((&first, rest)) = op.inputs.split_first() else { bail!("there is nothing to concatenate") };
        let mut joined = self.along(first, op.axis, Class::Any)?.clone();
        for &next in rest {
            let next = self.g.ty(next);
            let failure = || format!("cannot join {} and {next} on axis {}", self.g.ty(first), op.axis);
            ensure!(next.dtype == joined.dtype && next.rank() == joined.rank(), "{}", failure());
            for (axis, (size, &other)) in joined.shape.iter_mut().zip(&next.shape).enumerate() {
                *size = if axis == op.axis { *size + other } else { self.g.unify(*size, other, failure)? };
            }
        }
        Ok(joined)
    }

    pub(super) fn tile(&self, op: &Tile) -> Result<Type> {
        let input = self.g.ty(op.input);
        one_per_axis("repetitions", op.repetitions.len(), input)?;
        Ok(Type::new(input.dtype, input.shape.iter().zip(&op.repetitions).map(|(&size, count)| size * count)))
    }

    pub(super) fn pad(&self, op: &Pad) -> Result<Type> {
        let input = self.g.ty(op.input);
        for (name, padding) in
            [("beginningPadding", &op.beginning_padding), ("endingPadding", &op.ending_padding)]
        {
            one_per_axis(name, padding.len(), input)?;
            self.non_negative(name, padding)?;
            for (size, &amount) in input.shape.iter().zip(padding).filter(|(_, amount)| **amount != 0) {
                let needed = match op.mode {
                    PadMode::Constant => Dim::ZERO,
                    PadMode::Edge => Dim::ONE,
                    PadMode::Reflection => amount + 1,
                };
                let failure =
                    || format!("`{name}` {padding:?} is too wide for {} padding of {input}", op.mode);
                self.g.require(size.at_least(needed), failure)?;
            }
        }
        let sizes = izip!(&input.shape, &op.beginning_padding, &op.ending_padding);
        Ok(Type::new(input.dtype, sizes.map(|(&size, before, after)| size + before + after)))
    }
}

fn one_per_axis(name: &str, count: usize, input: &Type) -> Result<()> {
    ensure!(count == input.rank(), "`{name}` has {count} items, but {input} has rank {}", input.rank());
    Ok(())
}

pub(super) fn resized(ty: &Type, axis: usize, size: Dim) -> Type {
    let mut ty = ty.clone();
    ty.shape[axis] = size;
    ty
}
