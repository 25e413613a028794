//! The GPU as a device of the planner. For each task it chooses shaders, and gives them their tensors and sizes.

mod attention;
mod indexing;
mod map;
mod matrix;
mod normalization;
mod product;
mod reduction;
mod selection;
mod team;
mod window;

use webnnc_ir::{DType, Dim};
use webnnc_opt::Tuning;
use webnnc_plan::task::*;
use webnnc_plan::{Device, Operator, View};

use self::matrix::Matrix;
use crate::kernel::Kernel;

/// One group of threads takes each row of a norm. A longer row is better spread over many.
const LONGEST_NORM: i64 = 1 << 20;

pub(crate) struct Gpu {
    /// Whether products by float16 weights may be computed in that type.
    computes_in_float16: bool,
}

impl Gpu {
    pub fn new(tuning: &Tuning) -> Self {
        Self { computes_in_float16: tuning.computes_in_float16 }
    }
}

pub(crate) type Planner<'a> = webnnc_plan::Planner<'a, Gpu>;

fn quads_in(length: Dim) -> Dim {
    length.div_ceil(4)
}

/// The same bits as integers, for a kernel that only moves them. A GPU may change a NaN or a subnormal.
fn as_integers(view: &View) -> View {
    let dtype = match view.dtype {
        DType::F32 => DType::U32,
        DType::F16 | DType::BF16 => DType::U16,
        other => other,
    };
    View { dtype, ..view.clone() }
}

impl Device for Gpu {
    type Kernel = Kernel;
    type Matrix = Matrix;

    const DISPATCHES_ARE_COSTLY: bool = true;

    fn kernel_name(kernel: &Kernel) -> &'static str {
        kernel.shader
    }

    fn accepts(&self, operator: Operator) -> bool {
        match operator {
            Operator::Attention { dtype, key_width, value_width } => {
                dtype == DType::F32 && key_width > 0 && value_width > 0
            }
            Operator::Normalization { length, .. } => length.range().0 <= LONGEST_NORM,
            Operator::IntegerProduct { .. } => true,
        }
    }

    fn pack(&self, planner: &mut Planner, matrices: &View) -> Matrix {
        matrix::pack(planner, matrices)
    }

    fn pack_weight(&self, planner: &mut Planner, weight: &StoredMatrix) -> Option<Matrix> {
        matrix::pack_weight(planner, weight, self)
    }

    fn pack_integers(&self, planner: &mut Planner, integers: &IntegerMatrix) -> Matrix {
        matrix::pack_integers(planner, integers)
    }

    fn map(&self, planner: &mut Planner, task: Map) {
        map::map(planner, task);
    }

    fn maps(&self, planner: &mut Planner, tasks: Vec<Map>) {
        map::maps(planner, tasks);
    }

    fn product(&self, planner: &mut Planner, task: Product<Matrix>) {
        product::product(planner, task);
    }

    fn convolution(&self, planner: &mut Planner, task: Convolution<Matrix>) {
        product::convolution(planner, task);
    }

    fn window(&self, planner: &mut Planner, task: Window) {
        window::window(planner, task);
    }

    fn reduction(&self, planner: &mut Planner, task: Reduction) {
        reduction::reduction(planner, task);
    }

    fn normalization(&self, planner: &mut Planner, task: Normalization) {
        normalization::normalization(planner, task);
    }

    fn attention(&self, planner: &mut Planner, task: Attention) {
        attention::attention(planner, &task);
    }

    fn gather(&self, planner: &mut Planner, task: Gather) {
        indexing::gather(planner, task);
    }

    fn lookup(&self, planner: &mut Planner, task: Lookup<Matrix>) {
        indexing::lookup(planner, task);
    }

    fn scatter(&self, planner: &mut Planner, task: Scatter) {
        indexing::scatter(planner, task);
    }

    fn index_check(&self, planner: &mut Planner, task: IndexCheck) {
        indexing::index_check(planner, task);
    }

    fn iota(&self, planner: &mut Planner, task: Iota) {
        map::iota(planner, task);
    }

    fn top_k(&self, planner: &mut Planner, task: TopK) {
        selection::top_k(planner, &task);
    }

    fn nonzero(&self, planner: &mut Planner, task: Nonzero) {
        selection::nonzero(planner, task);
    }

    fn suppression(&self, _: &mut Planner, _: Suppression) {
        unreachable!("a graph with this operator is refused");
    }
}
