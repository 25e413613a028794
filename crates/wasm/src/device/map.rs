//! Formulas, as kernels of their own and as epilogues.

use itertools::{Itertools, chain};
use webnnc_ir::{Dim, volume};
use webnnc_plan::{Argument, View, task};

use super::Planner;
use crate::kernels::formula::cost;
use crate::kernels::map::{Access, Map, Stride};
use crate::kernels::transpose::{OuterAxis, Transpose, TransposeArguments};

/// A formula that costs this much is worth a copy that lets it use vectors.
const COSTLY: usize = 20;

/// Rows shorter than this, as in an RGB image, would cost more to find than to compute.
const SHORT_ROW: i64 = 4;

pub(super) fn map(planner: &mut Planner, mut task: task::Map) {
    let last = task.result.rank() - 1;
    let is_copy = task.formula.terms.len() == 1 && task.result.is_dense_along(last);
    if let Some(axis) = task.operands.first().and_then(swapped_axis).filter(|_| is_copy) {
        return transpose(planner, &task.operands[0], &task.result, axis);
    }
    if last > 0 && task.result.shape[last].range().1 < SHORT_ROW {
        task.operands = task.operands.iter().map(View::transposed).collect();
        task.result = task.result.transposed();
    } else if task.result.is_dense_along(last) {
        let is_costly = cost(&task.formula) >= COSTLY;
        for operand in &mut task.operands {
            let is_strided = !operand.is_dense_along(last) && operand.step(last) != 0;
            if is_strided && (is_costly || swapped_axis(operand).is_some()) {
                *operand = planner.contiguous(operand);
            }
        }
    }
    let shape = task.result.shape.clone();
    let (&length, outer) = shape.split_last().expect("one axis stays");
    let Bound { map, arguments } = bind(task);
    let work = map.work(volume(outer), length);
    let sizes = outer.iter().skip(1).chain([&length]).map(Argument::from);
    planner.dispatch(map, work, chain(sizes, arguments).collect());
}

/// The dense axis of a view of 32-bit elements, if that is not its last and both are long enough for vectors.
fn swapped_axis(view: &View) -> Option<usize> {
    let last = view.rank() - 1;
    let is_long = |axis: usize| view.shape[axis].range().1 >= SHORT_ROW;
    let is_strided = view.width() == 4 && is_long(last) && !view.is_dense_along(last) && view.step(last) != 0;
    (0..last).find(|&axis| is_strided && is_long(axis) && view.is_dense_along(axis))
}

fn transpose(planner: &mut Planner, source: &View, target: &View, row_axis: usize) {
    let last = source.rank() - 1;
    let [rows, columns] = [row_axis, last].map(|axis| source.shape[axis]);
    let own_arguments = TransposeArguments {
        source: source.read(),
        column_stride: source.step(last).into(),
        target: target.written(),
        row_stride: target.step(row_axis).into(),
        rows: rows.into(),
        columns: columns.into(),
    };
    let outer_axis = |axis: usize| OuterAxis {
        size: source.shape[axis],
        source_stride: source.step(axis),
        target_stride: target.step(axis),
    };
    let outer_axes = (0..last).filter(|&axis| axis != row_axis).map(outer_axis).collect_vec();
    let kernel = Transpose { outer_rank: outer_axes.len() };
    let work = Transpose::work(outer_axes.iter().map(|axis| axis.size).product(), rows, columns);
    let outer_arguments = outer_axes.into_iter().flat_map(OuterAxis::list).map(Argument::from);
    planner.dispatch(kernel, work, chain(own_arguments.list(), outer_arguments).collect());
}

/// A formula as a kernel sees it, and the arguments that go with it.
pub(super) struct Bound {
    pub map: Map,
    pub arguments: Vec<Argument>,
}

pub(super) fn bind(task::Map { formula, operands, result }: task::Map) -> Bound {
    let mut accesses = Vec::new();
    let mut arguments = Vec::new();
    for address in chain(operands.iter().map(View::read), [result.written()]) {
        let view = address.view().expect("it is an address").clone();
        arguments.push(address);
        let strides: Vec<Stride> = (0..view.rank()).map(|axis| stride(&view, axis)).collect();
        let given = (0..view.rank()).filter(|&axis| strides[axis] == Stride::Given);
        arguments.extend(given.map(|axis| Argument::from(view.step(axis))));
        accesses.push(Access { dtype: view.dtype, strides });
    }
    Bound { map: Map { formula, operands: accesses }, arguments }
}

fn stride(view: &View, axis: usize) -> Stride {
    let is_last = axis + 1 == view.rank();
    match view.step(axis) {
        Dim::ZERO if view.shape[axis] != 1 || !is_last => Stride::Zero,
        _ if is_last && view.is_dense_along(axis) => Stride::Unit,
        _ => Stride::Given,
    }
}
