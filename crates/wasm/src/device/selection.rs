//! Choosing elements by their values.

use webnnc_plan::task;

use super::Planner;
use crate::kernels::select::*;

pub(super) fn top_k(planner: &mut Planner, task::TopK { input, largest, values, indices }: task::TopK) {
    let [rows, length] = input.shape[..] else { unreachable!("the task says so") };
    let count = values.shape[1];
    let arguments = TopKArguments {
        input: input.read(),
        values: values.written(),
        indices: indices.written(),
        length: length.into(),
        count: count.into(),
    };
    planner.dispatch(TopK { dtype: input.dtype, largest }, TopK::work(rows, length, count), arguments.list());
}

pub(super) fn nonzero(planner: &mut Planner, task::Nonzero { mask, positions }: task::Nonzero) {
    let arguments = NonzeroArguments {
        mask: mask.read(),
        positions: positions.written(),
        length: mask.volume().into(),
        count: positions.volume().into(),
    };
    planner.dispatch(Nonzero, Nonzero::work(), arguments.list());
}

pub(super) fn suppression(planner: &mut Planner, task: task::Suppression) {
    let [images, classes, count] = task.scores.shape[..] else { unreachable!("the operator says so") };
    let arguments = SuppressArguments {
        boxes: task.boxes.read(),
        scores: task.scores.read(),
        limit: task.limit.read(),
        overlap: task.overlap.read(),
        threshold: task.threshold.read(),
        kept: task.kept.written(),
        classes: classes.into(),
        count: count.into(),
    };
    planner.dispatch(Suppress, Suppress::work(images * classes, count), arguments.list());
}
