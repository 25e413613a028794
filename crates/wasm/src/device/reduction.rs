//! Reductions, and the norms that are made of them.

use webnnc_ir::DType;
use webnnc_plan::View;
use webnnc_plan::task::{Normalization, Reduction, ReductionKind};

use super::Planner;
use crate::kernels::normalize::{Normalize, NormalizeArguments};
use crate::kernels::reduce::{Reduce, ReduceArguments, Walk};

pub(super) fn reduction(planner: &mut Planner, Reduction { kind, input, result }: Reduction) {
    let [outer, length, inner] = input.shape[..] else { unreachable!("the task says so") };
    let has_vectors =
        input.dtype == DType::F32 && matches!(kind, ReductionKind::Fold(_) | ReductionKind::Mean);
    let walk = match has_vectors {
        true if inner == 1 => Walk::Rows,
        true => Walk::Columns,
        false => Walk::Elements,
    };
    let kernel = Reduce { dtype: input.dtype, kind, walk };
    let work = kernel.work(outer, length, inner);
    let arguments = ReduceArguments {
        input: input.read(),
        output: result.written(),
        length: length.into(),
        inner: inner.into(),
    };
    planner.dispatch(kernel, work, arguments.list());
}

pub(super) fn normalization(planner: &mut Planner, task: Normalization) {
    let Normalization { norm, epsilon, input, scale, bias, result } = task;
    let [rows, length] = input.shape[..] else { unreachable!("the task says so") };
    let kernel =
        Normalize { norm, epsilon: epsilon.to_bits(), has_scale: scale.is_some(), has_bias: bias.is_some() };
    let work = kernel.work(rows, length);
    let arguments = NormalizeArguments {
        input: input.read(),
        output: result.written(),
        length: length.into(),
        scale: scale.as_ref().map_or(0.into(), View::read),
        bias: bias.as_ref().map_or(0.into(), View::read),
    };
    planner.dispatch(kernel, work, arguments.list());
}
