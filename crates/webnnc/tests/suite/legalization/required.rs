//! `portable` against the types and ranks that the specification requires of every device.

use std::collections::HashMap;

use itertools::Itertools;
use webnnc_ir::op::signatures;
use webnnc_ir::{Graph, Op};
use webnnc_webnn::{Limits, Target};

use super::for_random_calls;
use crate::support::legalized;

/// By operator and operand.
type Required = HashMap<(&'static str, &'static str), Limits>;

fn required() -> Required {
    let mut required = Required::new();
    for line in include_str!("required.txt").lines().filter(|line| !line.starts_with('#')) {
        let (operators, operands, dtypes, least, greatest) = line.split(" | ").collect_tuple().unwrap();
        let dtypes = dtypes.split(' ').map(|name| name.parse().unwrap()).collect();
        let limits = Limits { dtypes, ranks: least.parse().unwrap()..=greatest.parse().unwrap() };
        let places = operators.split(' ').cartesian_product(operands.split(' '));
        required.extend(places.map(|place| (place, limits.clone())));
    }
    required
}

fn first_excess(required: &Required, graph: &Graph) -> Option<String> {
    graph.nodes().find_map(|(_, node)| {
        let mut tensors = Vec::new();
        node.op.for_each_operand(|name, value| tensors.push((name, graph.ty(value))));
        tensors.extend(node.types.iter().enumerate().map(|(index, ty)| match node.op {
            Op::Split(_) => ("outputs", ty),
            _ if node.op.returns_list() => (["output0", "output1", "output2"][index], ty),
            _ => ("output", ty),
        }));
        // Inputs and constants have no table, so they keep to what every device can reshape.
        let operator = if matches!(node.op, Op::Leaf(_)) { "reshape" } else { node.op.name() };
        let (name, ty) = tensors.into_iter().find(|&(name, ty)| !required[&(operator, name)].admits(ty))?;
        Some(format!("{} has {ty} as `{name}`", node.op.name()))
    })
}

#[test]
fn portable_admits_only_what_every_device_must() {
    let (required, portable) = (required(), Target::portable());
    for signature in signatures() {
        for parameter in signature.parameters.iter().filter(|parameter| parameter.is_operand) {
            assert!(required.contains_key(&(signature.name, parameter.name)), "{signature:?}");
        }
    }
    for ((operator, operand), limits) in required {
        let ours = portable.limits(operator, operand);
        let has_types = ours.dtypes.iter().all(|dtype| limits.dtypes.contains(dtype));
        let has_ranks = [ours.ranks.start(), ours.ranks.end()].iter().all(|rank| limits.ranks.contains(rank));
        assert!(has_types && has_ranks, "`{operand}` of {operator} is {ours:?}, past {limits:?}");
    }
}

#[test]
fn every_node_emitted_for_portable_runs_on_every_device() {
    let (required, portable) = (required(), Target::portable());
    for_random_calls(60, |graph, _| Ok(first_excess(&required, &*legalized(graph, &portable)?)));
}
