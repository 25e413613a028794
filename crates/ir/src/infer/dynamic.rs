//! The operators that only a dynamic graph holds.

use itertools::izip;

use super::{Check, Class};
use crate::op::*;
use crate::{DType, Dim, Result, Type, Value, ensure, invariant};

impl Check<'_> {
    pub(super) fn read_size(&self, op: &ReadSize) -> Result<Type> {
        self.exactly("input", op.input, DType::I64, &[])?;
        Ok(self.g.ty(op.input).clone())
    }

    pub(super) fn stretch(&self, op: &Stretch) -> Result<Type> {
        let input = self.g.ty(op.input);
        let can_fit = |(from, to): (&Dim, &Dim)| {
            [Dim::ONE, *to].iter().any(|size| from.equals(size).truth() != Some(false))
        };
        ensure!(
            izip!(&input.shape, &op.new_shape).all(can_fit),
            "{input} does not broadcast to {:?}",
            op.new_shape
        );
        Ok(Type::new(input.dtype, &op.new_shape))
    }

    pub(super) fn nonzero(&self, op: &Nonzero) -> Result<Type> {
        self.ranked::<1>("mask", op.mask, Class::Truth)?;
        Ok(Type::new(DType::I64, [op.count]))
    }

    pub(super) fn suppress(&self, op: &Suppress) -> Result<Type> {
        let (_, [batch, classes, count]) = self.ranked("scores", op.scores, Class::Float)?;
        self.same_dtype("scores", op.scores, DType::F32)?;
        self.exactly("boxes", op.boxes, DType::F32, &[batch, count, 4.into()])?;
        self.exactly("limit", op.limit, DType::I64, &[])?;
        self.exactly("overlap", op.overlap, DType::F32, &[])?;
        self.exactly("threshold", op.threshold, DType::F32, &[])?;
        Ok(Type::new(DType::I32, [batch, classes, count]))
    }

    /// The builder has worked out the types, so this only checks that passes keep the ports as they were.
    pub(super) fn control(
        &self,
        op: &Op,
        condition: Value,
        inputs: &[Value],
        types: &[Type],
    ) -> Result<Vec<Type>> {
        self.exactly("condition", condition, DType::Bool, &[])?;
        let declared =
            op.regions().iter().flat_map(|region| region.inputs().iter().map(|input| region.ty(input.value)));
        for (&given, declared) in izip!(inputs, declared) {
            let given = self.g.ty(given);
            invariant!(
                given.dtype == declared.dtype && given.rank() == declared.rank(),
                "{given} is not {declared}"
            );
        }
        Ok(types.to_vec())
    }
}
