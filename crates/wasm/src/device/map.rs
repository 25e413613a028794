//! Formulas, as kernels of their own and as epilogues.

use itertools::chain;
use webnnc_ir::{Dim, volume};
use webnnc_plan::{Argument, View, task};

use super::Planner;
use crate::kernels::formula::cost;
use crate::kernels::map::{Access, Map, Stride};

/// A formula that costs this much is worth a copy that lets it use vectors.
const COSTLY: usize = 20;

/// Rows shorter than this, as in an RGB image, would cost more to find than to compute.
const SHORT_ROW: i64 = 4;

pub(super) fn map(planner: &mut Planner, mut task: task::Map) {
    let last = task.result.rank() - 1;
    if last > 0 && task.result.shape[last].range().1 < SHORT_ROW {
        task.operands = task.operands.iter().map(View::transposed).collect();
        task.result = task.result.transposed();
    } else if cost(&task.formula) >= COSTLY {
        for operand in &mut task.operands {
            if !operand.is_dense_along(last) && operand.step(last) != 0 {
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
