//! A model's picture for the viewer, at one of its stages.

mod source;

use std::collections::{HashMap, HashSet};

use clap::ValueEnum;
use itertools::Itertools;
use webnnc_viewer::{Backend, Part, Picture, Placement, Step};

use super::{Examined, Handovers};
use crate::pipeline::Compiled;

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
        let module = self.module.as_ref().ok().filter(|_| stage == Snapshot::Compiled);
        let grouped = |mut picture, source: Option<Picture>| {
            source.into_iter().for_each(|source| group_like(&mut picture, source));
            picture
        };
        let (mut picture, shown) = match (module.map(|module| compiled(module, title)), source) {
            (Some((picture, shown)), source) => (grouped(picture, source), shown),
            (_, Some(source)) if stage == Snapshot::Source || !self.is_whole => {
                (source, "ONNX, as in the file")
            }
            (_, source) => {
                (grouped(Picture::of_graph(&self.graph, title), source), "WebNN, before optimisation")
            }
        };
        picture.facts.insert(0, ("Operators".into(), shown.into()));
        picture.adopt_strays();
        self.blockers().iter().for_each(|error| picture.block(error));
        picture
    }
}

/// What runs where the browser has WebNN, and whose operators those are.
fn compiled(module: &Compiled, title: &str) -> (Picture, &'static str) {
    let webnn = module.webnn.as_deref();
    let Some(wasm) = module.wasm_rest.as_ref().or(module.wasm.first().filter(|_| webnn.is_none())) else {
        return (Picture::of_graph(webnn.expect("a module has a back end"), title), "WebNN, as compiled");
    };
    let handovers = Handovers::of(wasm);
    let on_webnn = |_| Some(Placement { backend: Backend::WebNN, reason: String::new() });
    let on_wasm = |id| {
        module.description.beyond_webnn.as_ref()?;
        let reason = handovers.behind(id).map(|at| format!("From the {} on: {}", at.origin, at.reason));
        Some(Placement { backend: Backend::Wasm, reason: reason.unwrap_or_default() })
    };
    let first = webnn.map(|graph| Part { graph, placement: &on_webnn });
    let picture = Picture::of_parts(first.as_slice(), &Part { graph: wasm, placement: &on_wasm }, title);
    (picture, if first.is_some() { "WebNN and WebAssembly, as compiled" } else { "WebAssembly, as compiled" })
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
