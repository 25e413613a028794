//! Choosing elements by their values.

use webnnc_ir::op::{self, inverse_permutation};
use webnnc_ir::{DType, Result, Type};

use super::Lowering;
use super::layout::{as_rows, moved_last};
use crate::task::{Nonzero, Suppression, TopK};
use crate::{Device, View};

impl<D: Device> Lowering<'_, '_, D> {
    pub(super) fn top_k(&mut self, op: &op::TopK) -> Result<Vec<View>> {
        let input = self.view(op.input)?;
        let order = moved_last(input.rank(), &[op.axis]);
        let input = self.planner.contiguous(&input.permuted(&order));
        let shape = [&input.shape[..input.rank() - 1], &[op.k]].concat();
        let values = self.planner.allocate(input.dtype, &shape);
        let indices = self.planner.allocate(DType::I64, &shape);
        let task = TopK {
            input: as_rows(&input, 1),
            largest: op.largest,
            values: as_rows(&values, 1),
            indices: as_rows(&indices, 1),
        };
        self.planner.device.top_k(self.planner, task);
        Ok([values, indices].map(|result| result.permuted(&inverse_permutation(&order))).into())
    }

    pub(super) fn nonzero(&mut self, op: &op::Nonzero, ty: &Type) -> Result<View> {
        let mask = self.contiguous_view(op.mask)?;
        let positions = self.allocate(ty);
        self.planner.device.nonzero(self.planner, Nonzero { mask, positions: positions.clone() });
        Ok(positions)
    }

    pub(super) fn suppress(&mut self, op: &op::Suppress, ty: &Type) -> Result<View> {
        let kept = self.allocate(ty);
        let task = Suppression {
            boxes: self.contiguous_view(op.boxes)?,
            scores: self.contiguous_view(op.scores)?,
            limit: self.contiguous_view(op.limit)?,
            overlap: self.contiguous_view(op.overlap)?,
            threshold: self.contiguous_view(op.threshold)?,
            kept: kept.clone(),
        };
        self.planner.device.suppression(self.planner, task);
        Ok(kept)
    }
}
