//! Picking and placing rows by index.

use webnnc_ir::{DType, Dim};
use webnnc_plan::View;
use webnnc_plan::task::{Gather, IndexCheck, Lookup, Scatter, TopK};

use super::matrix::{Matrix, OCTET};
use super::{Planner, as_integers, quads_in, selection};
use crate::kernel::{Call, Definition, Work};

/// Reading an index, and moving a few elements.
const MOVE_COST: i64 = 32;

pub(super) fn gather(planner: &mut Planner, Gather { input, indices, result, checks }: Gather) {
    let [outer, length, inner] = input.shape[..] else { unreachable!("the task says so") };
    let rows = outer * indices.volume();
    Call::new("gather")
        .moving(planner, rows * quads_in(inner))
        .size("rows", rows)
        .size("count", indices.volume())
        .size("length", length)
        .size("inner", inner)
        .checking(checks)
        .indices(&indices)
        .read_quads("input", &as_integers(&input))
        .write_quads("result", &as_integers(&result.reinterpreted(result.dtype, &[rows, inner])))
        .dispatch(planner, Work::for_each(rows * quads_in(inner), MOVE_COST));
}

pub(super) fn lookup(planner: &mut Planner, Lookup { table, indices, result, checks }: Lookup<Matrix>) {
    let count = indices.volume();
    table
        .bind(Call::new("lookup"), OCTET)
        .checking(checks)
        .size("count", count)
        .indices(&indices)
        .write_quads("result", &result.reinterpreted(result.dtype, &[count, table.depth()]))
        .dispatch(planner, Work::for_each(count * table.depth().div_ceil(OCTET), MOVE_COST * 2));
}

/// Sorting brings the updates of a row together, so that one thread can apply them in their order.
pub(super) fn scatter(planner: &mut Planner, Scatter { matrix, rows, updates, reduction }: Scatter) {
    let [length, columns] = matrix.shape[..] else { unreachable!("the task says so") };
    let count = rows.volume();
    let places = planner.allocate(DType::I32, &[count]);
    Call::new("place")
        .size("count", count)
        .size("length", length)
        .indices(&rows)
        .write("result", &places)
        .dispatch(planner, Work::for_each(count, MOVE_COST));

    let sorted = planner.allocate(DType::I32, &[count]);
    let origins = planner.allocate(DType::I64, &[count]);
    let as_row = |view: &View| view.broadcast(&[Dim::ONE, count]);
    let sort =
        TopK { input: as_row(&places), largest: false, values: as_row(&sorted), indices: as_row(&origins) };
    selection::top_k(planner, &sort);

    let call = Call::new("scatter").size("count", count).size("columns", columns);
    let (call, matrix, updates) = match reduction {
        Some(kind) => {
            let combine = Definition::Combine { kind, dtype: matrix.dtype };
            (call.flag("reduces", true).define(combine).read_quads("matrix", &matrix), matrix, updates)
        }
        None => (call, as_integers(&matrix), as_integers(&updates)),
    };
    call.define(Definition::QuadAlias { name: "Elements", dtype: matrix.dtype })
        .read("rows", &sorted)
        .read("origins", &origins)
        .read_quads("updates", &updates)
        .write_quads("result", &matrix)
        .dispatch(planner, Work::for_each(count * quads_in(columns), MOVE_COST * 2));
}

pub(super) fn index_check(planner: &mut Planner, IndexCheck { indices, size }: IndexCheck) {
    Call::new("index_check")
        .size("count", indices.volume())
        .size("size", size)
        .indices(&indices)
        .checking(true)
        .dispatch(planner, Work::for_each(indices.volume(), MOVE_COST));
}
