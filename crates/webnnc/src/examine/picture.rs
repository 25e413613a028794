//! A model's picture for the viewer, at one of its stages.

mod source;

use std::collections::{HashMap, HashSet};

use clap::ValueEnum;
use itertools::Itertools;
use webnnc_onnx::Blockers;
use webnnc_viewer::{Part, Picture, Placement, Step};

use super::{Examined, Handovers};
use crate::pipeline::{Compiled, Share};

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
            if let Some(source) = source {
                absorb_missing(&mut picture, &source);
                group_like(&mut picture, source);
            }
            picture
        };
        let (mut picture, shown) = match (module.map(|module| compiled(module, title)), source) {
            (Some((picture, shown)), source) => (grouped(picture, source), shown),
            (_, Some(source)) if stage == Snapshot::Source || !self.is_whole => {
                (source, "ONNX, as in the file".into())
            }
            (_, source) => {
                (grouped(Picture::of_graph(&self.graph, title), source), "WebNN, before optimisation".into())
            }
        };
        picture.facts.insert(0, ("Operators".into(), shown));
        picture.adopt_strays();
        self.blockers().iter().for_each(|error| picture.block(error));
        picture.advice = self.module.as_ref().err().and_then(Blockers::advice);
        picture
    }
}

/// What runs in a browser that has every back end and asks for the first, and whose operators those are.
fn compiled(module: &Compiled, title: &str) -> (Picture, String) {
    let first = module.shares.iter().find(|share| share.prepared.is_some()).unwrap_or(module.last());
    let graph = first.graph().expect("the last back end holds the model");
    if module.shares[0].shortfall.is_none() {
        return (Picture::of_graph(graph, title), format!("{}, as compiled", first.backend.title));
    }
    let rest = module.rest(first);
    let shown: Vec<&Share> = std::iter::once(first).chain(rest.map(|_| module.last())).collect();
    let last_graph = rest.unwrap_or(graph);
    let handovers = Handovers::of(last_graph);
    let in_first = |_| Some(Placement { backend: 0, reason: String::new() });
    let in_last = |id| {
        let reason = handovers.behind(id).map(|at| format!("From the {} on: {}", at.origin, at.reason));
        Some(Placement { backend: shown.len() - 1, reason: reason.unwrap_or_default() })
    };
    let earlier = rest.map(|_| Part { graph, placement: &in_first });
    let mut picture =
        Picture::of_parts(earlier.as_slice(), &Part { graph: last_graph, placement: &in_last }, title);
    picture.backends = shown.iter().map(|share| share.backend.title).collect();
    let operators = format!("{}, as compiled", picture.backends.join(" and "));
    (picture, operators)
}

/// Lists each node of the source that has no step of its own with the first step that it leads to.
fn absorb_missing(picture: &mut Picture, source: &Picture) {
    let named = |(place, step): (usize, &Step)| ((step.is_operator(), step.name.clone()), place);
    let places: HashMap<_, _> = picture.steps.iter().enumerate().map(named).collect();
    let mut hosts: HashMap<usize, usize> = HashMap::new();
    for node in source.steps.iter().rev() {
        let own = places.get(&(node.is_operator(), node.name.clone())).copied();
        let Some(host) = own.or_else(|| node.outputs.iter().find_map(|tensor| hosts.get(tensor).copied()))
        else {
            continue;
        };
        if own.is_none() && node.is_operator() {
            picture.steps[host].absorbed.insert(0, (node.op.clone(), node.name.clone()));
        }
        hosts.extend(node.inputs.iter().map(|&(_, tensor)| (tensor, host)));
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
