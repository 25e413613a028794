//! Sizes to try a model at, for a user who has named none.

use itertools::{Itertools, iproduct};
use webnnc_ir::{Bindings, Dim, Graph, Symbol};
use webnnc_viewer::AssumedSizes;

use super::reference::Reference;

const CHANNELS: u64 = 3;
const IMAGE_SIDE: u64 = 224;
const LENGTH: u64 = 16;

/// Lengths that models of sound and of lines of text tend to want, where a rule shows only as they run.
const OTHER_LENGTHS: [u64; 7] = [512, 256, 48, 32, 1024, 4000, 16_000];

/// The most sets of sizes that are offered.
const MOST_CANDIDATES: usize = 48;

/// Sizes for every dimension that break none of the model's known rules, the most usual first. If there are none, it
/// gives the usual ones, so that the caller's error names a rule.
pub(crate) fn candidates(model: &Reference, given: &Bindings) -> impl Iterator<Item = Bindings> {
    let assumed = AssumedSizes::of(&model.graphs[0]);
    let free = model.symbols().into_iter().filter(|&name| !given.contains_key(name)).collect_vec();
    let lengths = free.iter().copied().filter(|&name| !assumed.is_batch(name)).collect_vec();
    let usual_size =
        |name| if assumed.is_batch(name) { 1 } else { image_size(model, name).unwrap_or(LENGTH) };
    let usual: Bindings =
        free.iter().map(|&name| (name.into(), usual_size(name))).chain(given.clone()).collect();

    // One length changes. The others stay, or are batches after all.
    let varied = |(length, name, are_batches): (u64, &Symbol, bool)| {
        let mut sizes = usual.clone();
        sizes.extend(lengths.iter().filter(|_| are_batches).map(|&other| (other.into(), 1)));
        sizes.insert((*name).into(), length);
        sizes
    };
    let variations = iproduct!(OTHER_LENGTHS, &lengths, [false, true]).map(varied);
    let starts = [usual.clone()].into_iter().chain(variations).unique().take(MOST_CANDIDATES).collect_vec();
    let mend = move |start: Bindings| {
        model.graphs.iter().find_map(|graph| mended(model, graph, &free, start.clone()))
    };
    starts.into_iter().filter_map(mend).chain([usual]).unique()
}

/// Changes one size at a time, each as little as it can, until no rule of the graph is broken.
fn mended(model: &Reference, graph: &Graph, free: &[Symbol], mut sizes: Bindings) -> Option<Bindings> {
    loop {
        let broken = broken_rules(model, graph, &sizes);
        if broken.is_empty() {
            return Some(sizes);
        }
        let sides = broken.iter().flatten().filter_map(|side| Some(side.as_usize()? as u64));
        let values = (1..=64).chain((72..=1024).step_by(8)).chain(sides).unique().collect_vec();
        let change = |(&name, &value): (&Symbol, &u64)| {
            let mut changed = sizes.clone();
            changed.insert(name.into(), value);
            ((broken_rules(model, graph, &changed).len(), value.abs_diff(sizes[name])), changed)
        };
        let ((remaining, _), best) = iproduct!(free, &values).map(change).min_by_key(|&(cost, _)| cost)?;
        if remaining >= broken.len() {
            return None;
        }
        sizes = best;
    }
}

/// The two sides of each, at these sizes.
fn broken_rules(model: &Reference, graph: &Graph, sizes: &Bindings) -> Vec<[Dim; 2]> {
    let sizes = model.sizes_in(graph, sizes);
    let known = |side: Dim| side.substitute(&|name| Some(Dim::int(*sizes.get(name)? as i64)));
    let rules = graph.guards().iter().map(|guard| guard.condition.map(known));
    rules.filter(|rule| rule.truth() == Some(false)).map(|rule| rule.sides()).collect()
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
