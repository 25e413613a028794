//! Softmax and the norms.

use webnnc_ir::DType;
use webnnc_ir::op::BinaryKind;
use webnnc_plan::FormulaBuilder;
use webnnc_plan::task::{Norm, Normalization};

use super::Planner;
use super::team::{LaneLimits, MOST_THREADS, Neighbours, Teams, lanes_for};
use crate::kernel::{Call, Variant};

pub(super) fn normalization(planner: &mut Planner, task: Normalization) {
    let Normalization { norm, epsilon, input, scale, bias, result } = task;
    let [rows, length] = input.shape[..] else { unreachable!("the task says so") };
    let teams = Teams {
        count: rows,
        threads: MOST_THREADS,
        lanes: lanes_for(length, 16, LaneLimits { typical: 64, most: MOST_THREADS }),
        neighbours: Neighbours::Lanes,
    };
    let call = if norm == Norm::Softmax {
        Call::new("softmax").write_quads("result", &result)
    } else {
        let mut affine = FormulaBuilder::default();
        affine.accumulator(DType::F32);
        for (kind, parameter) in [(BinaryKind::Mul, scale), (BinaryKind::Add, bias)] {
            if let Some(parameter) = parameter {
                affine.combine(
                    kind,
                    parameter.reinterpreted(parameter.dtype, &[length]).broadcast(&result.shape),
                );
            }
        }
        Call::new("normalize")
            .variant(Variant::Subgroups, true)
            .flag("centred", norm == Norm::Layer)
            .read("epsilon", &planner.scalar(DType::F32, epsilon))
            .epilogue(affine.into_map(result))
    };
    teams
        .bind(call)
        .size("length", length)
        .read_quads("input", &input)
        .dispatch(planner, teams.work(length * 32));
}
