//! Passes over the IR: those that make a graph faster, and those that make it fit a target.

mod legalize;
mod simplify;

pub use legalize::{Ports, legalize};
use webnnc_ir::{Builder, Graph, Op, Result, Target, Type, Value};

/// Rewrites a graph into one that computes the same, with less work.
pub fn optimise(graph: &Graph, _target: &Target) -> Result<Graph> {
    rewrite(graph, &[&simplify::simplify])
}

/// Offered an operator with one result, and that result's type.
type Step<'a> = &'a dyn Fn(&Builder, &Op, &Type) -> Result<Option<Value>>;

/// Offers every node to each step in turn, until one has a replacement.
fn rewrite(graph: &Graph, steps: &[Step]) -> Result<Graph> {
    graph.rewrite(&|g, op, types| {
        let answers = steps.iter().filter(|_| !op.returns_list()).map(|step| step(g, op, &types[0]));
        Ok(answers.filter_map(Result::transpose).next().transpose()?.map(|value| vec![value]))
    })
}
