//! Attention: in tiles for many queries, and directly for few.

use itertools::chain;
use webnnc_ir::Dim;
use webnnc_plan::{Argument, Arm, View, task};

use super::Planner;
use crate::kernels::attention::{Attention, AttentionArguments, Method, Strides};

/// Up to this many queries do not repay packing the keys and values.
const FEW_QUERIES: i64 = 4;

pub(super) fn attention(planner: &mut Planner, task: task::Attention) {
    let has_many_queries = task.query.shape[2].at_least(FEW_QUERIES + 1);
    planner.either(has_many_queries, |planner, arm| {
        dispatch(planner, &task, if arm == Arm::Then { Method::Tiled } else { Method::Direct });
    });
}

fn dispatch(planner: &mut Planner, task: &task::Attention, method: Method) {
    let task::Attention { query, key, value, mask, zeroes_nan, result } = task;
    let [batch, heads, queries, _] = query.shape[..] else { unreachable!("the task says so") };
    let [_, key_heads, keys, _] = key.shape[..] else { unreachable!("the task says so") };
    let [key_strides, value_strides] = match method {
        Method::Tiled => [key.clone(), value.transposed()].map(|matrices| packed(planner, &matrices)),
        Method::Direct => [key, value].map(|rows| strides(planner.with_dense_rows(rows).read())),
    };
    let absent = || Strides { address: 0.into(), batch: 0.into(), head: 0.into(), row: 0.into() };
    let operands = [
        strides(query.read()),
        key_strides,
        value_strides,
        mask.as_ref().map_or_else(absent, |mask| strides(mask.read())),
        strides(result.written()),
    ];

    let width = |view: &View| view.shape[3].as_int().expect("the device accepts only known widths") as i32;
    let kernel = Attention {
        key_width: width(query),
        value_width: width(value),
        has_mask: mask.is_some(),
        zeroes_nan: *zeroes_nan,
        method,
    };
    let counts = AttentionArguments { heads, group: heads.div_floor(key_heads), queries, keys };
    let work = kernel.work(batch, counts);
    let arguments =
        chain(counts.list().into_iter().map(Argument::from), operands.into_iter().flat_map(Strides::list));
    planner.dispatch(kernel, work, arguments.collect());
}

fn strides(address: Argument) -> Strides<Argument> {
    let view = address.view().expect("it is an address");
    let [batch, head, row] = [0, 1, 2].map(|axis| view.step(axis).into());
    Strides { address, batch, head, row }
}

/// `matrices` is `[batch, heads, columns, depth]`.
fn packed(planner: &mut Planner, matrices: &View) -> Strides<Argument> {
    let packed = super::matrices::packed(planner, matrices);
    let head = packed.matrix_bytes();
    Strides {
        address: packed.words.read(),
        batch: (head * matrices.shape[1]).into(),
        head: head.into(),
        row: Dim::ZERO.into(),
    }
}
