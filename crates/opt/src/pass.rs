//! Named passes, and the one loop that runs a table of them.

use std::borrow::Cow;
use std::cell::LazyCell;

use webnnc_ir::{Graph, Result};

use crate::exactness::ExactValues;

/// A step from one graph to the next. `C` holds the settings of the table that it stands in.
pub struct Pass<C> {
    /// What `--print-after` calls it. No two passes share a name, even in different tables.
    pub name: &'static str,
    /// Gives `None` if it finds nothing to do, which saves a copy of the graph.
    pub run: fn(&Graph, &C) -> Result<Option<Graph>>,
}

impl<C> Pass<C> {
    /// Runs the pass on the graphs inside a graph, and then on that.
    fn apply(&self, graph: &Graph, settings: &C) -> Result<Option<Graph>> {
        let exact = LazyCell::new(|| ExactValues::of(graph));
        let inside = graph.map_regions(&mut |owner, region| {
            let region = region.clone().with_exact_outputs(|output| exact.has_region_output(owner, output));
            Ok(self.apply(&region, settings)?.unwrap_or(region))
        })?;
        Ok((self.run)(inside.as_ref().unwrap_or(graph), settings)?.or(inside))
    }
}

/// Shown each pass's name and the graph after it, changed or not.
pub type Observer<'a> = dyn FnMut(&'static str, &Graph) + 'a;

/// Runs the passes in order.
pub fn run_passes<C>(
    passes: &[Pass<C>],
    graph: &Graph,
    settings: &C,
    observe: &mut Observer,
) -> Result<Graph> {
    let mut graph = Cow::Borrowed(graph);
    for pass in passes {
        if let Some(next) = pass.apply(&graph, settings)? {
            graph = Cow::Owned(next);
        }
        observe(pass.name, &graph);
    }
    Ok(graph.into_owned())
}
