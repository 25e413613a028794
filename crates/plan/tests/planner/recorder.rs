//! A device that gives each task one dispatch, whose kernel is the task's name.

use itertools::chain;
use webnnc_ir::{DType, Dim};
use webnnc_plan::task::*;
use webnnc_plan::{Argument, Device, Launch, Operator, Planner, View};

pub struct Recorder {
    /// Whether it has kernels for the operators that can also be formulas.
    pub accepts: bool,
}

fn record<'a>(
    planner: &mut Planner<Recorder>,
    name: &'static str,
    reads: impl IntoIterator<Item = &'a View>,
    writes: impl IntoIterator<Item = &'a View>,
) {
    let arguments = chain(reads.into_iter().map(View::read), writes.into_iter().map(View::written));
    planner.dispatch(name, launch(), arguments.collect());
}

fn launch() -> Launch {
    Launch { sizes: Vec::new(), operations: Dim::ZERO }
}

impl Device for Recorder {
    type Kernel = &'static str;
    type Matrix = View;

    fn kernel_name(kernel: &&'static str) -> &'static str {
        kernel
    }

    fn accepts(&self, _: Operator) -> bool {
        self.accepts
    }

    fn pack(&self, planner: &mut Planner<Self>, matrices: &View) -> View {
        let packed = planner.allocate(matrices.dtype, &matrices.shape);
        record(planner, "pack", [matrices], [&packed]);
        packed
    }

    fn pack_weight(&self, planner: &mut Planner<Self>, weight: &StoredMatrix) -> Option<View> {
        let packed = planner.allocate(DType::U8, &weight.elements.shape);
        record(planner, "pack weight", [&weight.elements], [&packed]);
        Some(packed)
    }

    fn pack_integers(&self, _: &mut Planner<Self>, integers: &IntegerMatrix) -> View {
        integers.bytes.clone()
    }

    fn map(&self, planner: &mut Planner<Self>, task: Map) {
        record(planner, "map", &task.operands, [&task.result]);
    }

    fn product(&self, planner: &mut Planner<Self>, Product { left, right, epilogue }: Product<View>) {
        record(planner, "product", chain([&left, &right], &epilogue.operands), [&epilogue.result]);
    }

    fn convolution(&self, planner: &mut Planner<Self>, task: Convolution<View>) {
        let reads = chain([&task.image, &task.filter], &task.epilogue.operands);
        record(planner, "convolution", reads, [&task.epilogue.result]);
    }

    fn window(&self, planner: &mut Planner<Self>, task: Window) {
        let reads = chain!([&task.image], &task.weights, &task.epilogue.operands);
        record(planner, "window", reads, [&task.epilogue.result]);
    }

    fn reduction(&self, planner: &mut Planner<Self>, task: Reduction) {
        record(planner, "reduction", [&task.input], [&task.result]);
    }

    fn normalization(&self, planner: &mut Planner<Self>, task: Normalization) {
        record(planner, "normalization", chain!([&task.input], &task.scale, &task.bias), [&task.result]);
    }

    fn attention(&self, planner: &mut Planner<Self>, task: Attention) {
        record(
            planner,
            "attention",
            chain([&task.query, &task.key, &task.value], &task.mask),
            [&task.result],
        );
    }

    fn gather(&self, planner: &mut Planner<Self>, task: Gather) {
        record(planner, "gather", [&task.input, &task.indices], [&task.result]);
    }

    fn lookup(&self, planner: &mut Planner<Self>, task: Lookup<View>) {
        record(planner, "lookup", [&task.table, &task.indices], [&task.result]);
    }

    fn scatter(&self, planner: &mut Planner<Self>, task: Scatter) {
        planner.dispatch(
            "scatter",
            launch(),
            vec![task.rows.read(), task.updates.read(), Argument::Update(task.matrix)],
        );
    }

    fn index_check(&self, planner: &mut Planner<Self>, task: IndexCheck) {
        record(planner, "index check", [&task.indices], []);
    }

    fn iota(&self, planner: &mut Planner<Self>, task: Iota) {
        record(planner, "iota", [], [&task.result]);
    }

    fn top_k(&self, planner: &mut Planner<Self>, task: TopK) {
        record(planner, "top k", [&task.input], [&task.values, &task.indices]);
    }

    fn nonzero(&self, planner: &mut Planner<Self>, task: Nonzero) {
        record(planner, "nonzero", [&task.mask], [&task.positions]);
    }

    fn suppression(&self, planner: &mut Planner<Self>, task: Suppression) {
        let reads = [&task.boxes, &task.scores, &task.limit, &task.overlap, &task.threshold];
        record(planner, "suppression", reads, [&task.kept]);
    }
}
