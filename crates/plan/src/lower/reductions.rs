//! Folds, searches and running sums along axes.

use itertools::Itertools;
use webnnc_ir::op::{ArgMinMax, BinaryKind, CumulativeSum, Reduce, ReduceKind};
use webnnc_ir::{Result, Type, Value, internal};

use super::Lowering;
use super::layout::{around, moved_last};
use crate::task::{Reduction, ReductionKind};
use crate::{Device, View};

impl<D: Device> Lowering<'_, '_, D> {
    pub(super) fn reduce(&mut self, op: &Reduce, ty: &Type) -> Result<View> {
        let kind = match op.kind {
            ReduceKind::Sum => ReductionKind::Fold(BinaryKind::Add),
            ReduceKind::Product => ReductionKind::Fold(BinaryKind::Mul),
            ReduceKind::Max => ReductionKind::Fold(BinaryKind::Max),
            ReduceKind::Min => ReductionKind::Fold(BinaryKind::Min),
            ReduceKind::Mean => ReductionKind::Mean,
            other => return Err(internal!("the passes have left a reduction of the kind {other:?}")),
        };
        self.reduction(kind, op.input, &op.axes, ty)
    }

    pub(super) fn position_of_extreme(&mut self, op: &ArgMinMax, ty: &Type) -> Result<View> {
        self.reduction(ReductionKind::Position(op.kind, ty.dtype), op.input, &[op.axis], ty)
    }

    pub(super) fn running_sum(&mut self, op: &CumulativeSum, ty: &Type) -> Result<View> {
        let &CumulativeSum { input, axis, exclusive, reversed } = op;
        self.reduction(ReductionKind::RunningSum { exclusive, reversed }, input, &[axis], ty)
    }

    fn reduction(&mut self, kind: ReductionKind, input: Value, axes: &[usize], ty: &Type) -> Result<View> {
        let input = self.view(input)?;
        let result = self.allocate(ty);
        let axes = axes.iter().copied().sorted().collect_vec();
        let are_neighbours = axes.iter().tuple_windows().all(|(a, b)| a + 1 == *b);
        let (arranged, first) = match axes.first() {
            Some(&first) if are_neighbours => (input, first),
            _ => (input.permuted(&moved_last(input.rank(), &axes)), input.rank() - axes.len()),
        };
        let input = around(&self.planner.contiguous(&arranged), first..first + axes.len());
        self.planner.device.reduction(self.planner, Reduction { kind, input, result: result.clone() });
        Ok(result)
    }
}
