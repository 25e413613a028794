//! Passes over the IR: those that suit any back end.

mod compress;
mod decoder;
mod exactness;
mod expand;
mod fuse;
mod layout;
pub mod partition;
mod pass;
mod pattern;
mod precision;
mod quantized;
mod rows;
mod simplify;
mod state;

pub use compress::Compression;
pub use decoder::{Decoder, FixedStep, GrowingStep};
pub use exactness::{Exactness, exactness, rewrite_with_exactness};
pub use expand::{exact_product, expand, expand_composite};
pub use pass::{Observer, Pass, run_passes};
pub use simplify::{drop_empty_parts, merge_reshapes, uniform};
pub use state::with_state;
use webnnc_ir::op::Layout;
use webnnc_ir::{Builder, Graph, Op, Result, Type, Value};

use crate::fuse::{attention, formulas, linear, projection, scales};
use crate::layout::Filters;
use crate::quantized::shape_for_kernels;
use crate::simplify::simplify;

/// The passes that every back end starts from, in order. The last two are lossy, and run only on request.
pub const PASSES: &[Pass<Settings>] = &[
    // Whole formulas are found before later passes move their constants elsewhere.
    Pass { name: "simplify", run: |graph, _| rewrite(graph, &[&simplify, &formulas::fuse]).map(Some) },
    Pass { name: "prune-rows", run: |graph, _| rows::prune(graph) },
    Pass { name: "fuse", run: |graph, _| fuse_products(graph).map(Some) },
    Pass { name: "layout", run: |graph, settings| choose_layouts(graph, settings.layout).map(Some) },
    Pass {
        name: "float16",
        run: |graph, settings| {
            settings.tuning.computes_in_float16.then(|| precision::lower_to_float16(graph)).transpose()
        },
    },
    Pass {
        name: "compress",
        run: |graph, settings| {
            settings.tuning.compression.map(|compression| compress::compress(graph, compression)).transpose()
        },
    },
];

/// What [`PASSES`] are told.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The layout that images are brought into.
    pub layout: Layout,
    pub tuning: Tuning,
}

/// The choices that trade accuracy, download size, memory and speed against each other.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    pub compression: Option<Compression>,
    pub computes_in_float16: bool,
    /// Leaves quantized weights for the device to expand on every run.
    pub keeps_weights_quantized: bool,
}

impl Tuning {
    pub fn is_lossy(self) -> bool {
        self.compression.is_some() || self.computes_in_float16
    }
}

/// Runs [`PASSES`] with no lossy choice: the result computes the same, with less work.
pub fn optimise(graph: &Graph, layout: Layout) -> Result<Graph> {
    run_passes(PASSES, graph, &Settings { layout, tuning: Tuning::default() }, &mut |_, _| {})
}

fn fuse_products(graph: &Graph) -> Result<Graph> {
    rewrite_with_exactness(graph, &|g, op, types, exactness| {
        let attention = |g: &Builder, op: &Op, ty: &Type| attention::fuse(g, op, ty, exactness);
        let scales = |g: &Builder, op: &Op, ty: &Type| scales::fold(g, op, ty, exactness);
        first_answer(g, op, types, &[&simplify, &shape_for_kernels, &linear::to_gemm, &attention, &scales])
    })
}

fn choose_layouts(graph: &Graph, preferred: Layout) -> Result<Graph> {
    rewrite_with_exactness(graph, &|g, op, types, exactness| {
        let reorder = |g: &Builder, op: &Op, ty: &Type| projection::reorder(g, op, ty, exactness);
        let convert = |g: &Builder, op: &Op, _: &Type| layout::convert(g, preferred, Filters::Follow, op);
        match first_answer(g, op, types, &[&simplify, &shape_for_kernels, &reorder, &convert])? {
            None => layout::sink(g, op, types),
            replacement => Ok(replacement),
        }
    })
}

/// Brings an optimised graph's images into another layout, and leaves its weights as other back ends have them.
pub fn with_image_layout(graph: &Graph, wanted: Layout) -> Result<Graph> {
    let convert = |g: &Builder, op: &Op, _: &Type| layout::convert(g, wanted, Filters::Stay, op);
    let rule =
        |g: &Builder, op: &Op, types: &[Type]| match first_answer(g, op, types, &[&simplify, &convert])? {
            None => layout::sink(g, op, types),
            replacement => Ok(replacement),
        };
    let g = Builder::succeeding(graph, graph.dialect()).keeping_weights().with_rule(&rule);
    let outputs = graph.replay(&g, |_, op| g.push_all(op))?;
    Ok(g.finish(outputs))
}

/// Hands quantized weights to a module's loader, which expands them once.
pub fn expand_in_loader(graph: &Graph, tuning: Tuning) -> Result<Graph> {
    quantized::expand_in_loader(graph, !tuning.keeps_weights_quantized)
}

/// Offered an operator with one result, and that result's type.
type Step<'a> = &'a dyn Fn(&Builder, &Op, &Type) -> Result<Option<Value>>;

fn rewrite(graph: &Graph, steps: &[Step]) -> Result<Graph> {
    graph.rewrite(&|g, op, types| first_answer(g, op, types, steps))
}

/// Offers a node to each step in turn, until one has a replacement.
fn first_answer(g: &Builder, op: &Op, types: &[Type], steps: &[Step]) -> Result<Option<Vec<Value>>> {
    let answers = steps.iter().filter(|_| !op.returns_list()).map(|step| step(g, op, &types[0]));
    let replacement = answers.filter_map(Result::transpose).next().transpose()?;
    Ok(replacement.map(|value| vec![value]))
}
