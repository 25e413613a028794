//! Graphs inside graphs: the branches of an `if`, and the body of a `loop`.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::op::{Arg, Field, If, Loop, Op};
use crate::{Dim, Graph, Node, NodeId, Result, Symbol, bail, symbols};

/// A graph that gets its tensors as inputs, and sees the sizes of the graphs around it.
#[derive(Clone)]
pub struct Region {
    graph: Arc<Graph>,
    /// The sizes that it mentions and does not define.
    free: Vec<Dim>,
}

impl From<Graph> for Region {
    fn from(graph: Graph) -> Self {
        let mut mentioned = symbols(graph.guards().iter().flat_map(|guard| guard.condition.sides()));
        graph.nodes().for_each(|(_, node)| node.collect_symbols(&mut mentioned));
        let defined: BTreeSet<Symbol> = graph.nodes().flat_map(|(_, node)| node.op.defined_sizes()).collect();
        Self {
            free: mentioned.difference(&defined).map(|name| Dim::count(name)).collect(),
            graph: graph.into(),
        }
    }
}

impl std::ops::Deref for Region {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl PartialEq for Region {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.graph, &other.graph)
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{{\n{:?}}}", self.graph)
    }
}

impl Field for Region {
    fn to_arg(&self) -> Arg {
        Arg::Absent
    }

    fn from_arg(_: Arg) -> Result<Self> {
        bail!("a nested graph cannot be written here")
    }

    fn hash_field(&self, state: &mut impl Hasher) {
        Arc::as_ptr(&self.graph).hash(state);
    }

    /// Only shows the sizes. [`Graph::substitute`] changes them.
    fn dims_mut(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
        self.free.clone().iter_mut().for_each(visit);
    }
}

impl Op {
    pub fn regions(&self) -> &[Region] {
        match self {
            Self::If(If { branches, .. }) => branches,
            Self::Loop(Loop { body, .. }) => std::slice::from_ref(body),
            _ => &[],
        }
    }

    /// The regions, under the names that ONNX gives them.
    pub fn named_regions(&self) -> impl Iterator<Item = (&'static str, &Region)> {
        let names: &[_] = if let Self::If(_) = self { &["then_branch", "else_branch"] } else { &["body"] };
        names.iter().copied().zip(self.regions())
    }

    pub fn regions_mut(&mut self) -> &mut [Region] {
        match self {
            Self::If(If { branches, .. }) => branches,
            Self::Loop(Loop { body, .. }) => std::slice::from_mut(body),
            _ => &mut [],
        }
    }

    /// The sizes that have a value once the operator has run.
    pub fn defined_sizes(&self) -> impl Iterator<Item = Symbol> {
        let sizes = match self {
            Self::If(If { sizes, .. }) | Self::Loop(Loop { sizes, .. }) => &sizes[..],
            Self::ReadSize(op) => std::slice::from_ref(&op.size),
            _ => &[],
        };
        sizes.iter().filter_map(|size| size.as_symbol())
    }
}

impl Node {
    /// Adds the symbols in the node's arguments and types to `found`.
    pub fn collect_symbols(&self, found: &mut BTreeSet<Symbol>) {
        self.op.clone().dims_mut(&mut |dim| dim.collect_symbols(found));
        self.types.iter().flat_map(|ty| &ty.shape).for_each(|dim| dim.collect_symbols(found));
    }
}

impl Graph {
    /// Whether some operator has no place in a static graph.
    pub fn is_dynamic(&self) -> bool {
        self.nodes().any(|(_, node)| node.op.is_dynamic())
    }

    /// Checks that no node, here or in a region, uses a size before the node that defines it.
    pub fn check_order_of_sizes(&self) -> Result<()> {
        for graph in self.with_nested().into_iter().filter(|graph| graph.is_dynamic()) {
            let mut used = BTreeSet::new();
            for (_, node) in graph.nodes() {
                let early = node.op.defined_sizes().filter(|name| used.contains(name)).collect::<Vec<_>>();
                crate::invariant!(early.is_empty(), "the sizes {early:?} are used before they are known");
                node.collect_symbols(&mut used);
            }
        }
        Ok(())
    }

    /// This graph, and every graph inside it.
    pub fn with_nested(&self) -> Vec<&Self> {
        let regions = self.nodes().flat_map(|(_, node)| node.op.regions());
        std::iter::once(self).chain(regions.flat_map(|region| region.with_nested())).collect()
    }

    /// Replaces each region of this graph's own nodes with one that has the same ports, or is `None` if there are none.
    pub fn map_regions(&self, change: &mut dyn FnMut(NodeId, &Self) -> Result<Self>) -> Result<Option<Self>> {
        if self.nodes().all(|(_, node)| node.op.regions().is_empty()) {
            return Ok(None);
        }
        let mut graph = Self { nodes: boxcar::Vec::new(), ..self.clone() };
        for (id, node) in self.nodes() {
            let mut node = node.clone();
            for region in node.op.regions_mut() {
                *region = change(id, region)?.into();
                let is_new =
                    |note: &&crate::Note| graph.notes.iter().all(|known| known.message != note.message);
                let notes: Vec<_> = region.notes().iter().filter(is_new).cloned().collect();
                graph.notes.extend(notes);
            }
            graph.nodes.push(node);
        }
        Ok(Some(graph))
    }
}
