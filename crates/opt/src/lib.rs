//! Passes over the IR: those that suit any back end.

mod compress;
mod decoder;
mod fuse;
mod layout;
mod pattern;
mod precision;
mod quantized;
mod rows;
mod simplify;
mod state;

pub use compress::Compression;
pub use decoder::{CachedDecoder, with_fixed_cache};
pub use simplify::{drop_empty_parts, merge_reshapes, uniform};
pub use state::with_state;
use webnnc_ir::op::Layout;
use webnnc_ir::{Builder, Graph, Op, Result, Type, Value};

/// Rewrites a graph into one that computes the same, with less work.
pub fn optimise(graph: &Graph, preferred: Layout) -> Result<Graph> {
    use fuse::{attention, formulas, linear, projection, scales};
    use quantized::shape_for_kernels;
    use simplify::simplify;

    // Whole formulas are found before later steps move their constants elsewhere.
    let graph = rows::prune(&rewrite(graph, &[&simplify, &formulas::fuse], None)?)?;
    let graph = rewrite(
        &graph,
        &[&simplify, &shape_for_kernels, &linear::to_gemm, &attention::fuse, &scales::fold],
        None,
    )?;
    let convert = |g: &Builder, op: &Op, _: &Type| layout::convert(g, preferred, op);
    rewrite(&graph, &[&simplify, &shape_for_kernels, &projection::reorder, &convert], Some(layout::sink))
}

/// The choices that trade accuracy, download size, memory and speed against each other.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    pub compression: Option<Compression>,
    pub computes_in_float16: bool,
    /// Leaves quantized weights for the device to expand on every run, which saves memory.
    pub keeps_weights_quantized: bool,
}

/// Applies the lossy choices. The evaluator runs the result as a device would.
pub fn approximate(graph: Graph, tuning: Tuning) -> Result<Graph> {
    let graph = if tuning.computes_in_float16 { precision::lower_to_float16(&graph)? } else { graph };
    match tuning.compression {
        Some(compression) => compress::compress(&graph, compression),
        None => Ok(graph),
    }
}

/// Hands quantized weights to a module's loader, which expands them once.
pub fn expand_in_loader(graph: &Graph, tuning: Tuning) -> Result<Graph> {
    quantized::expand_in_loader(graph, !tuning.keeps_weights_quantized)
}

/// Offered an operator with one result, and that result's type.
type Step<'a> = &'a dyn Fn(&Builder, &Op, &Type) -> Result<Option<Value>>;

/// Offered any operator, after the steps.
type LastStep = fn(&Builder, &Op, &[Type]) -> Result<Option<Vec<Value>>>;

/// Offers every node to each step in turn, until one has a replacement.
fn rewrite(graph: &Graph, steps: &[Step], last: Option<LastStep>) -> Result<Graph> {
    graph.rewrite(&|g, op, types| {
        let answers = steps.iter().filter(|_| !op.returns_list()).map(|step| step(g, op, &types[0]));
        match answers.filter_map(Result::transpose).next() {
            Some(replacement) => Ok(Some(vec![replacement?])),
            None => last.map_or(Ok(None), |step| step(g, op, types)),
        }
    })
}
