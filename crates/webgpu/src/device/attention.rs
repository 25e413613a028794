//! Attention: in tiles for many queries, and a group of threads for each of a few.

use webnnc_ir::{DType, Dim, dims};
use webnnc_plan::Arm;
use webnnc_plan::task::Attention;

use super::team::{MOST_THREADS, Neighbours, Teams};
use super::{Planner, quads_in};
use crate::kernel::{Call, Work};

/// The queries of a group in `attention.wgsl`, and its threads.
const TILE: i64 = 32;
const TILE_THREADS: i32 = 64;

/// The columns of the values that one group gives.
const VALUE_SPAN: i64 = 64;

/// Up to this many queries would leave a tile nearly empty.
const FEW_QUERIES: i64 = 4;

/// The most keys that one group takes for such a query.
const KEY_SPAN: i64 = 2048;

struct Sizes {
    /// Of all the batch.
    heads: Dim,
    queries: Dim,
    keys: Dim,
    value_width: Dim,
    /// The operations for one query and one key.
    pair_cost: Dim,
}

impl Sizes {
    fn of(Attention { query, key, value, .. }: &Attention) -> Self {
        Self {
            heads: query.shape[0] * query.shape[1],
            queries: query.shape[2],
            keys: key.shape[2],
            value_width: value.shape[3],
            pair_cost: (key.shape[3] + VALUE_SPAN) * 2,
        }
    }

    fn value_spans(&self) -> Dim {
        self.value_width.div_ceil(VALUE_SPAN)
    }
}

pub(super) fn attention(planner: &mut Planner, task: &Attention) {
    let sizes = Sizes::of(task);
    planner.either(sizes.queries.at_least(FEW_QUERIES + 1), |planner, arm| match arm {
        Arm::Then => tiled(planner, task, &sizes),
        Arm::Otherwise => planner.either(Dim::int(KEY_SPAN).at_least(sizes.keys), |planner, arm| match arm {
            Arm::Then => {
                let (call, work) = thin(task, &sizes, Dim::ONE);
                call.write_quads("result", &task.result).dispatch(planner, work);
            }
            Arm::Otherwise => in_parts(planner, task, &sizes),
        }),
    });
}

/// A call with what `heads.wgsl` needs.
fn call(shader: &'static str, task: &Attention) -> Call {
    let Attention { query, key, value, zeroes_nan, .. } = task;
    Call::new(shader)
        .size("heads", query.shape[1])
        .size("sharing", query.shape[1].div_floor(key.shape[1]))
        .size("queries", query.shape[2])
        .size("keys", key.shape[2])
        .size("value_width", value.shape[3])
        .size("zeroes_nan", i32::from(*zeroes_nan))
}

fn scoring_call(shader: &'static str, task: &Attention) -> Call {
    let call = call(shader, task)
        .with_own_bindings()
        .size("key_width", task.key.shape[3])
        .read_quads("query", &task.query)
        .read_quads("key", &task.key)
        .read_quads("value", &task.value);
    match &task.mask {
        Some(mask) => call.flag("masked", true).read("mask", mask),
        None => call,
    }
}

fn tiled(planner: &mut Planner, task: &Attention, sizes: &Sizes) {
    let work = Work {
        threads: TILE_THREADS,
        groups: sizes.heads * sizes.queries.div_ceil(TILE) * sizes.value_spans(),
        thread_cost: sizes.keys * (sizes.pair_cost * TILE).div_floor(TILE_THREADS),
    };
    scoring_call("attention", task)
        .alias("Operand", DType::F32)
        .write_quads("result", &task.result)
        .dispatch(planner, work);
}

/// The call still lacks its results.
fn thin(task: &Attention, sizes: &Sizes, parts: Dim) -> (Call, Work) {
    let teams = Teams {
        count: sizes.heads * sizes.queries * parts * sizes.value_spans(),
        threads: MOST_THREADS,
        lanes: MOST_THREADS,
        neighbours: Neighbours::Lanes,
    };
    let call = teams.bind(scoring_call("thin_attention", task)).size("parts", parts).size("span", KEY_SPAN);
    (call, teams.work(sizes.keys.min(KEY_SPAN) * sizes.pair_cost))
}

fn in_parts(planner: &mut Planner, task: &Attention, sizes: &Sizes) {
    let lines = sizes.heads * sizes.queries;
    let parts = sizes.keys.div_ceil(KEY_SPAN);
    let sums = planner.allocate(DType::F32, &[lines, parts, sizes.value_width]);
    let tallies = planner.allocate(DType::I32, &dims![lines, parts, 2]);
    let (partial, work) = thin(task, sizes, parts);
    partial
        .flag("in_parts", true)
        .write_quads("part_sums", &sums)
        .write("part_tallies", &tallies)
        .dispatch(planner, work);
    call("merge_attention", task)
        .size("lines", lines)
        .size("parts", parts)
        .read_quads("part_sums", &sums)
        .read("part_tallies", &tallies)
        .write_quads("result", &task.result)
        .dispatch(planner, Work::for_each(lines * quads_in(sizes.value_width), parts * 100));
}
