//! A part of a graph as a graph of its own, with the tensors to run it on.

use std::collections::{BTreeSet, HashMap};

use webnnc_ir::op::Leaf;
use webnnc_ir::{Builder, Graph, NamedTensors, NodeId, Op, Port, Result, Tensor, Value};

/// The name of a subgraph's first output.
pub(crate) const RESULT: &str = "result";

pub(crate) struct Subgraph {
    pub graph: Graph,
    pub inputs: NamedTensors,
    /// The operators of the whole graph that it holds, in order.
    pub nodes: Vec<NodeId>,
}

impl Subgraph {
    /// What `outputs` need. Each value for which `given` has a tensor becomes an input.
    pub fn new(whole: &Graph, outputs: &[Value], given: &dyn Fn(Value) -> Option<Tensor>) -> Result<Self> {
        let g = Builder::verbatim(whole.dialect());
        let (mut inputs, mut moved) = (NamedTensors::new(), HashMap::new());
        let (mut pending, mut kept) = (outputs.to_vec(), BTreeSet::new());
        while let Some(value) = pending.pop() {
            match given(value) {
                Some(_) if moved.contains_key(&value) => {}
                Some(tensor) => {
                    let name = format!("x{}", inputs.len());
                    moved.insert(value, g.input(&name, tensor.ty())?);
                    inputs.insert(name, tensor);
                }
                None if kept.insert(value.node()) => pending.extend(whole.op(value).operands()),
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
