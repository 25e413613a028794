//! What becomes of each node of a model, whether or not the whole compiles. For reports and pictures.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::Leaf;
use webnnc_ir::{Constant, Graph, NodeId, Op, Origin, Result, Rule, Type, Value};

use crate::cut::Cut;
use crate::proto::NodeProto;
use crate::schedule::reads;
use crate::scope::origin;
use crate::types::declared_type;
use crate::{Blockers, ImportOptions, Model};

pub struct Survey {
    /// As much as could be lowered. Each tensor that has a value is an output.
    pub graph: Graph,
    /// Without errors if the whole model lowers.
    pub blockers: Blockers,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// The main graph's nodes that the outputs need, in order.
    pub nodes: Vec<Surveyed>,
    /// Each tensor that those read or give.
    pub tensors: IndexMap<String, Known>,
}

pub struct Surveyed {
    pub proto: NodeProto,
    pub origin: Origin,
    /// Its inputs, and then what its subgraphs take from outside.
    pub reads: Vec<String>,
    pub fate: Fate,
    /// The operators in [`Survey::graph`] that it was the first to need.
    pub lowered: Vec<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// One WebNN operator, reshapes aside.
    Direct,
    Decomposed,
    /// Nothing of it is left to run.
    Folded,
    Blocked,
    /// It needs the result of a blocked node.
    Unchecked,
}

pub struct Known {
    pub ty: Option<Type>,
    /// The contents, if the file stores them.
    pub weight: Option<Constant>,
}

impl Model {
    /// `expand` writes composites out, so that the survey tells what each node becomes in WebNN.
    pub fn survey(&self, options: &ImportOptions, expand: &Rule) -> Result<Survey> {
        let cut = Cut::new(self, options)?;
        let (graph, blockers) = self.lower_every_tensor(options, &cut, expand);
        let values: FxHashMap<&str, Value> =
            graph.outputs().iter().map(|port| (&*port.name, port.value)).collect();
        let blocked: FxHashSet<&Origin> = blockers.errors.iter().filter_map(|error| error.origin()).collect();
        let is_real = |name: &String| match values.get(name.as_str()).map(|&value| graph.op(value)) {
            Some(Op::Leaf(Leaf::Input { name, .. })) => cut.inputs.iter().any(|(input, _)| **input == **name),
            op => op.is_some(),
        };

        let mut claimed = FxHashSet::default();
        let survey_node = |&proto: &&NodeProto| {
            let results = proto.output.iter().filter_map(|name| values.get(name.as_str()).copied());
            let (origin, lowered) = (origin(proto), claim(&graph, results.collect(), &mut claimed));
            let fate =
                match lowered.iter().filter(|&&id| !matches!(graph.node(id).op, Op::Reshape(_))).count() {
                    _ if blocked.contains(&origin) => Fate::Blocked,
                    _ if !blockers.errors.is_empty() && !proto.output.iter().any(is_real) => Fate::Unchecked,
                    _ if lowered.is_empty() => Fate::Folded,
                    0 | 1 => Fate::Direct,
                    _ => Fate::Decomposed,
                };
            let reads = reads(proto).into_iter().map(Into::into).collect();
            Surveyed { proto: proto.clone(), origin, reads, fate, lowered }
        };
        let nodes = cut.nodes.iter().map(survey_node).collect();
        let tensors = self.known_tensors(&cut, &graph, &values);
        let inputs = cut.inputs.iter().map(|&(name, _)| name.into()).collect();
        let outputs = cut.outputs.iter().map(|&name| name.into()).collect();
        Ok(Survey { graph, blockers, inputs, outputs, nodes, tensors })
    }

    fn known_tensors(
        &self,
        cut: &Cut,
        graph: &Graph,
        values: &FxHashMap<&str, Value>,
    ) -> IndexMap<String, Known> {
        let initializers: FxHashMap<&str, _> =
            self.graph.initializer.iter().map(|proto| (&*proto.name, proto)).collect();
        let hints: FxHashMap<&str, _> = self.hints().map(|info| (&*info.name, info)).collect();
        let constants =
            cut.nodes.iter().filter(|node| node.op_type == "Constant").flat_map(|node| &node.output);
        let stored: FxHashSet<&str> =
            constants.map(String::as_str).chain(initializers.keys().copied()).collect();
        let known = |name: &str| match values.get(name) {
            Some(&value) => Known {
                ty: Some(graph.ty(value).clone()),
                weight: graph.as_constant(value).filter(|_| stored.contains(name)).cloned(),
            },
            // Only blocked nodes touch it.
            None => {
                let weight = initializers.get(name).and_then(|proto| self.storage.tensor(proto).ok());
                let hinted = || declared_type(hints.get(name)?).ok();
                Known {
                    ty: weight.as_ref().map(|tensor| tensor.ty()).or_else(hinted),
                    weight: weight.map(Into::into),
                }
            }
        };
        let touched = cut
            .nodes
            .iter()
            .flat_map(|node| reads(node).into_iter().chain(node.output.iter().map(String::as_str)));
        let names =
            cut.inputs.iter().map(|&(name, _)| name).chain(touched).chain(cut.outputs.iter().copied());
        let mut tensors = IndexMap::new();
        for name in names {
            tensors.entry(name.to_owned()).or_insert_with(|| known(name));
        }
        tensors
    }
}

/// The operators behind `pending` that no earlier node has claimed.
fn claim(graph: &Graph, mut pending: Vec<Value>, claimed: &mut FxHashSet<NodeId>) -> Vec<NodeId> {
    let mut own = Vec::new();
    while let Some(value) = pending.pop() {
        if !matches!(graph.op(value), Op::Leaf(_)) && claimed.insert(value.node()) {
            own.push(value.node());
            pending.extend(graph.op(value).operands());
        }
    }
    own.sort_unstable();
    own
}
