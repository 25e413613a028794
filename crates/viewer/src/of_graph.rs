//! The picture of a graph in the IR. Weights are drawn inside the nodes that read them.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::{Arg, Leaf, Op};
use webnnc_ir::{Graph, Node, Value};

use crate::{AssumedSizes, Picture, Role, Step, TensorInfo, flops, scope_of};

impl Picture {
    pub fn of_graph(graph: &Graph, title: &str) -> Self {
        let mut picture = Self::new(title, graph);
        let sizes = AssumedSizes::of(graph);
        let mut places: FxHashMap<Value, usize> = FxHashMap::default();
        for (id, node) in graph.nodes() {
            let outputs = (picture.tensors.len()..).take(node.types.len()).collect_vec();
            for (index, &place) in outputs.iter().enumerate() {
                let value = id.result(index);
                places.insert(value, place);
                let name = graph.name(value).unwrap_or_default();
                picture.tensors.push(TensorInfo::new(name, Some(graph.ty(value)), graph.as_constant(value)));
            }
            match &node.op {
                Op::Leaf(Leaf::Constant(_)) => {}
                Op::Leaf(Leaf::Input { name, .. }) => picture.steps.push(Step::input(name, outputs[0])),
                _ => picture.steps.push(Step { outputs, ..operator(graph, node, &places, &sizes) }),
            }
        }
        picture
            .steps
            .extend(graph.outputs().iter().map(|port| Step::output(&port.name, places[&port.value])));
        picture.adopt_strays();
        picture
    }

    /// Moves each unscoped step that only prepares weights, such as by dequantizing, beside its reader.
    pub fn adopt_strays(&mut self) {
        let mut is_fed = vec![false; self.tensors.len()];
        for step in &self.steps {
            let fed = step.role == Role::Input || step.inputs.iter().any(|&(_, tensor)| is_fed[tensor]);
            step.outputs.iter().for_each(|&tensor| is_fed[tensor] = fed);
        }
        let mut read_in: FxHashMap<usize, Vec<String>> = FxHashMap::default();
        for step in self.steps.iter_mut().rev() {
            let result = step.outputs.first().filter(|&&tensor| step.scope.is_empty() && !is_fed[tensor]);
            if let Some(scope) = result.and_then(|tensor| read_in.remove(tensor)) {
                step.scope = scope;
            }
            let prepared = step.inputs.iter().filter(|&&(_, tensor)| !is_fed[tensor]);
            read_in.extend(prepared.map(|&(_, tensor)| (tensor, step.scope.clone())));
        }
    }
}

fn operator(graph: &Graph, node: &Node, places: &FxHashMap<Value, usize>, sizes: &AssumedSizes) -> Step {
    let mut inputs = Vec::new();
    node.op.for_each_operand(|name, value| inputs.push((name.to_owned(), places[&value])));
    let literals = node.op.arguments().into_iter().filter(|(parameter, _)| !parameter.is_operand);
    let options = match &node.op {
        Op::Leaf(Leaf::Dims { values, .. }) => vec![("values".into(), format!("{values:?}"))],
        _ => literals.map(|(parameter, arg)| (parameter.name.to_owned(), text(&arg))).collect(),
    };
    Step {
        op: node.op.name().into(),
        name: node.origin.name().into(),
        scope: scope_of(node.origin.name()),
        origin: (!node.origin.is_unknown()).then(|| node.origin.operator().into()),
        inputs,
        options,
        flops: Some(flops(graph, node, sizes)),
        ..Step::default()
    }
}

fn text(arg: &Arg) -> String {
    match arg {
        Arg::Absent | Arg::Operand(_) => String::new(),
        Arg::Size(size) => size.to_string(),
        Arg::Number(number) => format!("{number:?}"),
        Arg::Bool(flag) => flag.to_string(),
        Arg::Word(word) => word.clone(),
        Arg::List(items) => format!("[{}]", items.iter().map(text).join(", ")),
    }
}
