//! A model's picture for the viewer, at one of its stages.

mod source;

use std::collections::{HashMap, HashSet};

use clap::ValueEnum;
use itertools::Itertools;
use webnnc_viewer::{Picture, Step};

use super::Examined;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Snapshot {
    /// The file's own nodes
    Source,
    /// WebNN operators, before optimisation
    Imported,
    /// What the browser is given
    Compiled,
}

impl Examined {
    /// The picture at `stage` or, if the model is blocked before that, at the last whole one.
    pub fn picture(&self, title: &str, stage: Snapshot) -> Picture {
        let source = self.onnx.as_ref().map(|(model, survey)| source::picture(model, survey, title));
        let of_graph = |graph, source: Option<Picture>| {
            let mut picture = Picture::of_graph(graph, title);
            source.into_iter().for_each(|source| group_like(&mut picture, source));
            picture
        };
        let mut reason = None;
        let module = self.module.as_ref().ok().filter(|_| stage == Snapshot::Compiled);
        let compiled = module.and_then(|module| match (&self.webnn, self.wasm()) {
            (Ok(legal), _) if self.uses_webnn() => Some((&**legal, "WebNN, as compiled")),
            (_, wasm) => {
                reason = module.description.beyond_webnn.clone();
                wasm.zip(Some("WebAssembly, as compiled"))
            }
        });
        let (mut picture, shown) = match (compiled, source) {
            (Some((graph, shown)), source) => (of_graph(graph, source), shown),
            (_, Some(source)) if stage == Snapshot::Source || !self.is_whole => {
                (source, "ONNX, as in the file")
            }
            (_, source) => (of_graph(&self.graph, source), "WebNN, before optimisation"),
        };
        picture.facts.insert(0, ("Operators".into(), shown.into()));
        picture.facts.extend(reason.map(|reason| ("Why not WebNN".into(), reason)));
        picture.adopt_strays();
        self.blockers().iter().for_each(|error| picture.block(error));
        picture
    }
}

/// Puts each step in the group of the node that it came from. Where a name occurs in two branches, a
/// step does not tell which it came from, and so that node's branches are not drawn as groups.
fn group_like(picture: &mut Picture, source: Picture) {
    let nodes = source.steps.iter().filter(|step| step.is_operator());
    let scopes: HashMap<&str, Vec<_>> = nodes.map(|node| (&*node.name, &node.scope[..])).into_group_map();
    let subgraphs: HashSet<&[String]> = source.subgraphs.iter().map(Vec::as_slice).collect();
    let outermost =
        |scope: &[String]| (1..=scope.len()).find_map(|end| subgraphs.get(&scope[..end]).copied());
    let namesakes = scopes.values().filter(|scopes| !scopes.iter().all_equal()).flatten();
    let unclear: HashSet<_> = namesakes.filter_map(|scope| outermost(scope)).collect();
    // Real branches and loops are groups already.
    let is_drawn = |step: &Step| picture.subgraphs.iter().any(|scope| step.scope.starts_with(scope));
    for step in picture.steps.iter_mut().filter(|step| step.is_operator() && !is_drawn(step)) {
        let Some(&[scope, ..]) = scopes.get(&*step.name).map(Vec::as_slice) else { continue };
        if outermost(scope).is_none_or(|owner| !unclear.contains(owner)) {
            step.scope = scope.into();
        }
    }
    picture.subgraphs.extend(source.subgraphs);
}
