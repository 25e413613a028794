//! Choosing elements by their values.

use webnnc_ir::{DType, Dim, MAX_SIZE, dims};
use webnnc_plan::task::{Nonzero, TopK};
use webnnc_plan::{Arm, View};

use super::Planner;
use super::reduction::Scan;
use crate::kernel::{Best, Call, Definition, Work};

/// How many sorted runs one pass joins.
const WAYS: i32 = 16;

/// Rows that are sorted in runs of one length.
#[derive(Clone)]
struct Runs {
    values: View,
    /// Where each value was at first. Runs of one element need none.
    origins: Option<View>,
    length: i64,
}

pub(super) fn top_k(planner: &mut Planner, task: &TopK) {
    merge_all(planner, task, &Runs { values: task.input.clone(), origins: None, length: 1 });
}

fn merge_all(planner: &mut Planner, task: &TopK, runs: &Runs) {
    let shape = &task.input.shape;
    let length = runs.length * i64::from(WAYS);
    let is_last = Dim::int(length).at_least(if length > MAX_SIZE { Dim::ZERO } else { shape[1] });
    planner.either(is_last, |planner, arm| {
        if arm == Arm::Then {
            return merge(planner, task, runs, &task.values, &task.indices);
        }
        let values = planner.allocate(task.input.dtype, shape);
        let origins = planner.allocate(DType::I64, shape);
        merge(planner, task, runs, &values, &origins);
        merge_all(planner, task, &Runs { values, origins: Some(origins), length });
    });
}

fn merge(planner: &mut Planner, task: &TopK, runs: &Runs, values: &View, origins: &View) {
    let [rows, length] = task.input.shape[..] else { unreachable!("the task says so") };
    let dtype = task.input.dtype;
    let call = Call::new("sort")
        .alias("Element", dtype)
        .define(Definition::Constant { name: "WAYS", value: WAYS })
        .define(Definition::Precedes { best: if task.largest { Best::Greatest } else { Best::Least }, dtype })
        .size("rows", rows)
        .size("length", length)
        .size("run", runs.length)
        .size("kept", task.values.shape[1])
        .read("values", &runs.values)
        .write("sorted_values", values)
        .write("sorted_origins", origins);
    let call = match &runs.origins {
        Some(origins) => call.read("origins", origins),
        None => call.flag("first_pass", true),
    };
    let search_cost = (runs.length.ilog2() as i32 + 1) * 16;
    call.dispatch(planner, Work::for_each(rows * length, WAYS * search_cost));
}

pub(super) fn nonzero(planner: &mut Planner, Nonzero { mask, positions }: Nonzero) {
    let length = mask.volume();
    let count = positions.volume();
    let ones = planner.cast(&mask.reinterpreted(DType::Bool, &dims![1, length, 1]), DType::I32);
    let counts = planner.allocate(DType::I32, &ones.shape);
    Scan { input: ones, result: counts.clone(), exclusive: false }.run(planner);
    Call::new("nonzero")
        .define(Definition::Cast { name: "as_result", from: DType::I32, to: positions.dtype })
        .size("length", length)
        .size("count", count)
        .read("counts", &counts.reinterpreted(DType::I32, &[length]))
        .write("result", &positions.reinterpreted(positions.dtype, &[count]))
        .dispatch(planner, Work::for_each(count, 256));
}
