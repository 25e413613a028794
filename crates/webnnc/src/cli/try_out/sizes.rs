//! Sizes to try a model at, for a user who has named none.

use webnnc_ir::{Bindings, Dim, Relation, Symbol};
use webnnc_viewer::AssumedSizes;

use crate::verify::reference::Reference;

const CHANNELS: u64 = 3;
const IMAGE_SIDE: u64 = 224;
const LENGTH: u64 = 16;

/// The given sizes, and a usual one for each other dimension, changed where a guard demands another.
pub(super) fn complete(model: &Reference, given: &Bindings) -> Bindings {
    let graph = &model.graphs[0];
    let assumed = AssumedSizes::of(graph);
    let usual = |name| if assumed.is_batch(name) { 1 } else { image_size(model, name).unwrap_or(LENGTH) };
    let mut sizes: Bindings = model.symbols().into_iter().map(|name| (name.into(), usual(name))).collect();
    sizes.extend(given.clone());
    let equations =
        graph.guards().iter().map(|guard| guard.condition).filter(|rule| rule.relation == Relation::Equal);
    for rule in equations {
        let solution = |(unknown, formula): (Dim, Dim)| {
            let name =
                unknown.as_symbol().filter(|&name| sizes.contains_key(name) && !given.contains_key(name))?;
            let size = formula.substitute(&|name| Some(Dim::int(*sizes.get(name)? as i64))).as_usize()?;
            Some((name.to_owned(), size as u64))
        };
        let solved = [(rule.left, rule.right), (rule.right, rule.left)].into_iter().find_map(solution);
        sizes.extend(solved);
    }
    sizes
}

/// A usual size, if the dimension looks like an axis of an NCHW image.
fn image_size(model: &Reference, name: Symbol) -> Option<u64> {
    model.inputs.values().find_map(|ty| {
        match ty.shape.iter().map(|dim| dim.as_symbol()).collect::<Vec<_>>()[..] {
            [_, _, Some(height), Some(width)] if name == height || name == width => Some(IMAGE_SIDE),
            [_, Some(channels), _, _] if name == channels => Some(CHANNELS),
            _ => None,
        }
    })
}
