//! Operators that rearrange elements, where a view alone does not do.

use itertools::izip;
use webnnc_ir::Result;
use webnnc_ir::op::{Pad, Stretch};

use super::Lowering;
use crate::schedule::GuardKind;
use crate::{Device, View};

/// The order of axes that puts these last.
pub(super) fn moved_last(rank: usize, axes: &[usize]) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect()
}

/// A contiguous view as `[outer, length, inner]`, where the middle axis stands for these.
pub(super) fn around(view: &View, axes: std::ops::Range<usize>) -> View {
    let parts = [&view.shape[..axes.start], &view.shape[axes.clone()], &view.shape[axes.end..]];
    view.reinterpreted(view.dtype, &parts.map(webnnc_ir::volume))
}

/// A contiguous view as a matrix, whose rows are its last `count` axes.
pub(super) fn as_rows(view: &View, count: usize) -> View {
    let (outer, inner) = view.shape.split_at(view.rank() - count);
    view.reinterpreted(view.dtype, &[outer, inner].map(webnnc_ir::volume))
}

impl<D: Device> Lowering<'_, '_, D> {
    /// An axis whose size turns out to be 1 gets a stride of 0.
    pub(super) fn stretch(&mut self, op: &Stretch) -> Result<View> {
        let mut view = self.view(op.input)?;
        let origin = self.planner.origin.clone();
        for (size, stride, &goal) in izip!(&mut view.shape, &mut view.strides, &op.new_shape) {
            if *size == goal {
                continue;
            }
            let fits = ((*size - 1) * (*size - goal)).equals(0);
            if !fits.is_proven() {
                self.planner.guard(fits, &format!("{size} is 1 or {goal}"), &origin, GuardKind::Rule);
            }
            *stride = *stride * (*size - 1).clamp(0, 1);
            *size = goal;
        }
        Ok(self.planner.with_dense_rows(&view))
    }

    pub(super) fn pad(&mut self, op: &Pad) -> Result<View> {
        let input = self.view(op.input)?;
        let filler = self.planner.scalar(input.dtype, op.value);
        Ok(self.planner.pad(&input, &op.beginning_padding, &op.ending_padding, &filler))
    }
}
