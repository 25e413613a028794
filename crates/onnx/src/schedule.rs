//! Which nodes the outputs need, and in what order. Files are not always sorted.

use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::{Result, error};

use crate::model::weight_names;
use crate::proto::{GraphProto, NodeProto};
use crate::scope::origin;

/// The nodes that `wanted` depends on, in the file's order as far as that is topological.
/// The `given` tensors need no node.
pub(crate) fn schedule<'a>(
    nodes: &'a [NodeProto],
    wanted: &[&str],
    given: &[&str],
) -> Result<Vec<&'a NodeProto>> {
    let mut producers = FxHashMap::default();
    for (index, node) in nodes.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name.as_str(), index).is_some() {
                return Err(error!("another node also produces {name:?}").at(&origin(node)));
            }
        }
    }
    producers.retain(|name, _| !given.contains(name));
    let produced_by =
        |names: &[&str]| names.iter().filter_map(|name| producers.get(name).copied()).collect::<Vec<_>>();
    let needs: Vec<Vec<usize>> = nodes.iter().map(|node| produced_by(&reads(node))).collect();

    let mut is_live = vec![false; nodes.len()];
    let mut pending = produced_by(wanted);
    while let Some(index) = pending.pop() {
        if !std::mem::replace(&mut is_live[index], true) {
            pending.extend(&needs[index]);
        }
    }

    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        Unseen,
        Open,
        Done,
    }
    let (mut marks, mut order) = (vec![Mark::Unseen; nodes.len()], Vec::new());
    // Each entry is a node and how many of its needs are met. A stack of our own cannot overflow.
    let mut stack: Vec<(usize, usize)> =
        (0..nodes.len()).rev().filter(|&index| is_live[index]).map(|index| (index, 0)).collect();
    while let Some((index, met)) = stack.pop() {
        match (marks[index], met) {
            (Mark::Done, _) => continue,
            (Mark::Open, 0) => {
                return Err(error!("the graph has a cycle through this node")
                    .with_help("the file is not valid ONNX: download or export it again")
                    .at(&origin(&nodes[index])));
            }
            _ => marks[index] = Mark::Open,
        }
        match needs[index].get(met) {
            Some(&needed) => stack.extend([(index, met + 1), (needed, 0)]),
            None => {
                marks[index] = Mark::Done;
                order.push(&nodes[index]);
            }
        }
    }
    Ok(order)
}

/// A node's inputs, and the outer names that its subgraphs use.
pub(crate) fn reads(node: &NodeProto) -> Vec<&str> {
    let subgraphs = node.attribute.iter().filter_map(|attribute| attribute.g.as_deref());
    node.input.iter().map(String::as_str).chain(subgraphs.flat_map(captures)).collect()
}

/// The names of a graph's own tensors.
pub(crate) fn defined(graph: &GraphProto) -> impl Iterator<Item = &str> {
    (graph.input.iter().map(|input| input.name.as_str()))
        .chain(weight_names(graph))
        .chain(graph.node.iter().flat_map(|node| &node.output).map(String::as_str))
}

/// The names that a subgraph takes from the graphs around it.
pub(crate) fn captures(graph: &GraphProto) -> Vec<&str> {
    let defined: FxHashSet<&str> = defined(graph).chain([""]).collect();
    let used =
        graph.node.iter().flat_map(reads).chain(graph.output.iter().map(|output| output.name.as_str()));
    used.filter(|name| !defined.contains(name)).collect()
}
