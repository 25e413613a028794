//! Sizes to try a model at, for a user who has named none.

use webnnc_ir::{Bindings, Dim, Graph, Relation, Symbol};
use webnnc_viewer::AssumedSizes;

const CHANNELS: u64 = 3;
const IMAGE_SIDE: u64 = 224;
const LENGTH: u64 = 16;

/// The given sizes, and a usual one for each other dimension, changed where a guard demands another.
pub(super) fn complete(graph: &Graph, given: &Bindings) -> Bindings {
    let assumed = AssumedSizes::of(graph);
    let usual = |name| if assumed.is_batch(name) { 1 } else { image_size(graph, name).unwrap_or(LENGTH) };
    let mut sizes: Bindings = graph.symbols().into_iter().map(|name| (name.into(), usual(name))).collect();
    sizes.extend(given.clone());
    let equations =
        graph.guards().iter().map(|guard| guard.condition).filter(|rule| rule.relation == Relation::Equal);
    for rule in equations {
        let solution = |(unknown, formula): (Dim, Dim)| {
            let name = unknown.as_symbol().filter(|&name| !given.contains_key(name))?;
            let size = formula.substitute(&|name| Some(Dim::int(*sizes.get(name)? as i64))).as_usize()?;
            Some((name.to_owned(), size as u64))
        };
        let solved = [(rule.left, rule.right), (rule.right, rule.left)].into_iter().find_map(solution);
        sizes.extend(solved);
    }
    sizes
}

/// A usual size, if the dimension looks like an axis of an NCHW image.
fn image_size(graph: &Graph, name: Symbol) -> Option<u64> {
    graph.inputs().iter().find_map(|input| {
        match graph.shape(input.value).iter().map(|dim| dim.as_symbol()).collect::<Vec<_>>()[..] {
            [_, _, Some(height), Some(width)] if name == height || name == width => Some(IMAGE_SIDE),
            [_, Some(channels), _, _] if name == channels => Some(CHANNELS),
            _ => None,
        }
    })
}
