//! The processor as a device of the planner. For each task it chooses a kernel, and gives that its arguments.

mod attention;
mod indexing;
mod map;
mod matrices;
mod product;
mod reduction;
mod selection;
mod stencil;
mod window;

use webnnc_ir::DType;
use webnnc_plan::task::*;
use webnnc_plan::{Device, Operator, View};

use self::matrices::Matrix;
use crate::kernels::Kernel;

pub(crate) struct Cpu;

type Planner<'a> = webnnc_plan::Planner<'a, Cpu>;

impl Device for Cpu {
    type Kernel = Kernel;
    type Matrix = Matrix;

    fn kernel_name(kernel: &Kernel) -> &'static str {
        kernel.name()
    }

    fn accepts(&self, operator: Operator) -> bool {
        let fills_vectors = |width: usize| width > 0 && width.is_multiple_of(4);
        match operator {
            Operator::Attention { dtype, key_width, value_width } => {
                dtype == DType::F32 && fills_vectors(key_width) && fills_vectors(value_width)
            }
            Operator::Normalization { dtype, .. } => dtype != DType::F64,
            // The bytes are packed in whole words.
            Operator::IntegerProduct { depth } => depth.is_multiple_of(4),
        }
    }

    fn pack(&self, planner: &mut Planner, matrices: &View) -> Matrix {
        // Only a product knows whether it has enough rows to repay packing.
        if planner.is_in_set_up() {
            Matrix::Packed(matrices::pack(planner, matrices))
        } else {
            Matrix::Loose(matrices.clone())
        }
    }

    fn pack_weight(&self, planner: &mut Planner, weight: &StoredMatrix) -> Option<Matrix> {
        matrices::pack_weight(planner, weight).map(Matrix::Packed)
    }

    fn pack_integers(&self, planner: &mut Planner, integers: &IntegerMatrix) -> Matrix {
        Matrix::Packed(matrices::pack_integers(planner, integers))
    }

    fn prefers_planes(&self, channels: Channels, geometry: &Geometry) -> bool {
        stencil::is_better(channels, geometry)
    }

    fn stencil(&self, planner: &mut Planner, task: Stencil) {
        stencil::stencil(planner, task);
    }

    fn map(&self, planner: &mut Planner, task: Map) {
        map::map(planner, task);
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
        reduction::normalization(planner, task);
    }

    fn attention(&self, planner: &mut Planner, task: Attention) {
        attention::attention(planner, task);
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
        indexing::iota(planner, task);
    }

    fn top_k(&self, planner: &mut Planner, task: TopK) {
        selection::top_k(planner, task);
    }

    fn nonzero(&self, planner: &mut Planner, task: Nonzero) {
        selection::nonzero(planner, task);
    }

    fn suppression(&self, planner: &mut Planner, task: Suppression) {
        selection::suppression(planner, task);
    }
}
