//! Picking and placing rows by index.

use itertools::chain;
use webnnc_ir::DType;
use webnnc_plan::{Argument, task};

use super::Planner;
use super::matrices::Matrix;
use crate::kernels::indexing::*;
use crate::kernels::lookup::{Lookup, LookupArguments};

pub(super) fn gather(planner: &mut Planner, task::Gather { input, indices, result, .. }: task::Gather) {
    let [outer, length, inner] = input.shape[..] else { unreachable!("the task says so") };
    let row_bytes = inner * input.width();
    let words = [DType::U8, DType::U16, DType::I32, DType::I64];
    let row = words.into_iter().find(|dtype| row_bytes == dtype.bytes_for(1) as i64);
    let arguments = GatherArguments {
        input: input.read(),
        indices: indices.read(),
        output: result.written(),
        length: length.into(),
        count: indices.volume().into(),
        row_bytes: row_bytes.into(),
    };
    let work = Gather::work(outer * indices.volume(), row_bytes);
    planner.dispatch(Gather { index: indices.dtype, row }, work, arguments.list());
}

pub(super) fn lookup(
    planner: &mut Planner,
    task::Lookup { table, indices, result, .. }: task::Lookup<Matrix>,
) {
    let table = table.packed(planner);
    let own_arguments = LookupArguments {
        words: table.words.read(),
        depth: table.depth().into(),
        columns: table.columns.into(),
        indices: indices.read(),
        target: result.written(),
    };
    let kernel = Lookup { encoding: table.encoding, index: indices.dtype };
    let work = Lookup::work(indices.volume(), &table);
    planner.dispatch(kernel, work, chain(own_arguments.list(), table.block_arguments()).collect());
}

pub(super) fn scatter(
    planner: &mut Planner,
    task::Scatter { matrix, rows, updates, reduction }: task::Scatter,
) {
    let [length, columns] = matrix.shape[..] else { unreachable!("the task says so") };
    let kernel = Scatter { dtype: matrix.dtype, index: rows.dtype, reduction };
    let arguments = ScatterArguments {
        matrix: Argument::Update(matrix),
        rows: rows.read(),
        updates: updates.read(),
        length: length.into(),
        count: rows.volume().into(),
        columns: columns.into(),
    };
    planner.dispatch(kernel, Scatter::work(length), arguments.list());
}

pub(super) fn index_check(planner: &mut Planner, task::IndexCheck { indices, size }: task::IndexCheck) {
    let arguments = CheckArguments { indices: indices.read(), size: size.into() };
    planner.dispatch(
        CheckIndices { index: indices.dtype },
        CheckIndices::work(indices.volume()),
        arguments.list(),
    );
}

pub(super) fn iota(planner: &mut Planner, task::Iota { result }: task::Iota) {
    planner.dispatch(Iota { dtype: result.dtype }, Iota::work(result.volume()), vec![result.written()]);
}
