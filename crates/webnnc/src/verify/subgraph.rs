//! A part of a graph as a graph of its own, with the tensors to run it on.

use std::collections::{BTreeSet, HashMap};

use webnnc_ir::op::Leaf;
use webnnc_ir::{Builder, Graph, NamedTensors, NodeId, Op, Port, Result, Symbol, Tensor, Value};

/// The name of a subgraph's first output.
pub(crate) const RESULT: &str = "result";

pub(crate) struct Subgraph {
    pub graph: Graph,
    pub inputs: NamedTensors,
    /// The operators of the whole graph that it holds, in order.
    pub nodes: Vec<NodeId>,
}

impl Subgraph {
    /// What `outputs` need. Each value for which `given` has a tensor becomes an input, unless its size is
    /// known only at run time: the nodes that read it name that size, so what defines it must stay.
    pub fn new(whole: &Graph, outputs: &[Value], given: &dyn Fn(Value) -> Option<Tensor>) -> Result<Self> {
        let g = Builder::in_place_of(whole, whole.dialect()).keeping_nodes();
        let definers: HashMap<Symbol, NodeId> = whole
            .nodes()
            .flat_map(|(id, node)| node.op.defined_sizes().map(move |name| (name, id)))
            .collect();
        let (mut inputs, mut moved) = (NamedTensors::new(), HashMap::new());
        let (mut pending, mut kept) = (outputs.to_vec(), BTreeSet::new());
        while let Some(value) = pending.pop() {
            let node = whole.node(value.node());
            let may_be_given = whole.ty(value).sizes().is_some() && node.op.defined_sizes().next().is_none();
            match given(value).filter(|_| may_be_given) {
                Some(_) if moved.contains_key(&value) => {}
                Some(tensor) => {
                    let name = format!("x{}", inputs.len());
                    moved.insert(value, g.input(&name, tensor.ty())?);
                    inputs.insert(name, tensor);
                }
                None if kept.insert(value.node()) => {
                    let mut sizes = BTreeSet::new();
                    node.collect_symbols(&mut sizes);
                    pending.extend(
                        sizes.iter().filter_map(|name| definers.get(name)).map(|&id| Value::from(id)),
                    );
                    pending.extend(node.op.operands());
                }
                None => {}
            }
        }
        for &id in &kept {
            let node = whole.node(id);
            debug_assert!(!matches!(node.op, Op::Leaf(Leaf::Input { .. })), "every input is given");
            g.set_origin(node.origin.clone());
            let results = g.push_all(node.op.map_operands(|operand| moved[&operand]))?;
            moved.extend(results.into_iter().enumerate().map(|(index, value)| (id.result(index), value)));
        }
        let port = |(index, value): (usize, &Value)| Port {
            name: if index == 0 { RESULT.into() } else { format!("other{index}") },
            value: moved[value],
        };
        let nodes = kept.into_iter().filter(|&id| !matches!(whole.node(id).op, Op::Leaf(_))).collect();
        Ok(Self { graph: g.finish(outputs.iter().enumerate().map(port).collect()), inputs, nodes })
    }
}
