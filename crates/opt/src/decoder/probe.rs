//! Computing one value of a graph at compile time, with stand-ins for what it would read at run time.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dim, Graph, NodeId, Result, Symbol, Tensor, Type, Value};

pub(super) struct Probe<'a> {
    pub graph: &'a Graph,
    pub sizes: &'a [(Symbol, usize)],
    /// The nodes whose results are stand-ins, beside the inputs.
    pub is_given: &'a dyn Fn(NodeId) -> bool,
}

impl Probe<'_> {
    /// What a value needs, in topological order.
    pub fn nodes(&self, value: Value) -> Vec<NodeId> {
        let (mut pending, mut found) = (vec![value.node()], FxHashSet::default());
        while let Some(id) = pending.pop() {
            if found.insert(id) && !(self.is_given)(id) {
                self.graph.node(id).op.for_each_operand(|_, operand| pending.push(operand.node()));
            }
        }
        found.into_iter().sorted().collect()
    }

    pub fn sized(&self, size: Dim) -> Dim {
        size.substitute(&|name| {
            self.sizes.iter().find(|(known, _)| *known == name).map(|&(_, size)| size.into())
        })
    }

    /// `stand_in` gets the name of an input, or none for a given node.
    pub fn run(
        &self,
        value: Value,
        stand_in: impl Fn(&Builder, Option<&str>, &Type) -> Result<Value>,
    ) -> Result<Tensor> {
        let g = Builder::new(self.graph.dialect());
        let mut replaced: FxHashMap<NodeId, Vec<Value>> = FxHashMap::default();
        for id in self.nodes(value) {
            let node = self.graph.node(id);
            let stand_ins = |name| {
                node.types
                    .iter()
                    .map(|ty| stand_in(&g, name, &ty.map_dims(|size| self.sized(size))))
                    .try_collect()
            };
            let results = match &node.op {
                _ if (self.is_given)(id) => stand_ins(None)?,
                Op::Leaf(Leaf::Input { name, .. }) => stand_ins(Some(name))?,
                op => {
                    let mut op = op.map_operands(|operand| replaced[&operand.node()][operand.index()]);
                    op.dims_mut(&mut |size| *size = self.sized(*size));
                    crate::partition::push_static(&g, op)?
                }
            };
            replaced.insert(id, results);
        }
        g.force(replaced[&value.node()][value.index()], "a probe")
    }
}
