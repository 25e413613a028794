//! Gathering and scattering.

use super::movement::resized;
use super::{Check, Class};
use crate::op::Gather;
use crate::{Result, Type, Value, ensure};

impl Check<'_> {
    pub(super) fn gather(&self, op: &Gather) -> Result<Type> {
        let input = self.along(op.input, op.axis, Class::Any)?;
        let indices = self.operand("indices", op.indices, Class::Index)?;
        let shape = [&input.shape[..op.axis], &indices.shape, &input.shape[op.axis + 1..]].concat();
        picked(input, shape)
    }

    pub(super) fn gather_elements(&self, input: Value, indices: Value, axis: usize) -> Result<Type> {
        let input = self.along(input, axis, Class::Any)?;
        let indices = self.at_least_rank("indices", indices, input.rank(), Class::Index)?;
        self.g.require_shape(
            "`indices`",
            &indices.shape,
            &resized(input, axis, indices.shape[axis]).shape,
        )?;
        picked(input, indices.shape.clone())
    }

    pub(super) fn gather_nd(&self, input: Value, indices: Value) -> Result<Type> {
        let input = self.at_least_rank("input", input, 1, Class::Any)?;
        let indices = self.at_least_rank("indices", indices, 1, Class::Index)?;
        let (outer, depth) = indices.shape.split_at(indices.rank() - 1);
        let depth = self.g.known_size(depth[0], "the last size of `indices`")?;
        ensure!((1..=input.rank()).contains(&depth), "indices of length {depth} cannot address {input}");
        picked(input, [outer, &input.shape[depth..]].concat())
    }

    /// `updates` must have the type that gathering at the same indices would give.
    pub(super) fn scatter(&self, input: Value, updates: Value, gathered: Type) -> Result<Type> {
        self.exactly("updates", updates, gathered.dtype, &gathered.shape)?;
        Ok(self.g.ty(input).clone())
    }
}

fn picked(input: &Type, shape: Vec<crate::Dim>) -> Result<Type> {
    let result = Type { dtype: input.dtype, shape };
    ensure!(!input.is_empty() || result.is_empty(), "no index is in range of the empty {input}");
    Ok(result)
}
