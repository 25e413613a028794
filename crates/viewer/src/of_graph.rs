//! The picture of a graph in the IR. Weights are drawn inside the nodes that read them.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::{Arg, Leaf, Op};
use webnnc_ir::{Graph, Node, NodeId, Value};

use crate::{AssumedSizes, Picture, Placement, Role, Step, flops, group_name, scope_of};

/// One of the graphs that run in turn as a model.
pub struct Part<'a> {
    pub graph: &'a Graph,
    /// Where a node runs, together with its branches or body.
    pub placement: &'a dyn Fn(NodeId) -> Option<Placement>,
}

/// Where a branch or a body is drawn. The default is the main graph.
#[derive(Default)]
struct Inside {
    scope: Vec<String>,
    /// The scope in its owner's name, which the names of its nodes tend to repeat.
    around: Vec<String>,
    /// The places of the tensors that its inputs start as.
    arguments: Vec<usize>,
    /// The places of the inputs and outputs of earlier parts, by name.
    earlier: FxHashMap<String, usize>,
}

impl Inside {
    fn scope_of(&self, own: &[String]) -> Vec<String> {
        let shared = own.iter().zip(&self.around).take_while(|(inner, outer)| inner == outer).count();
        [&self.scope, &own[shared..]].concat()
    }
}

impl Picture {
    pub fn of_graph(graph: &Graph, title: &str) -> Self {
        Self::of_parts(&[], &Part { graph, placement: &|_| None }, title)
    }

    /// An input of one part may be an input or an output of an earlier one, with the same name.
    pub fn of_parts(earlier: &[Part], last: &Part, title: &str) -> Self {
        let (mut picture, mut main) = (Self::new(title, last.graph), Inside::default());
        for part in earlier.iter().chain([last]) {
            let places = picture.draw(part, &AssumedSizes::of(part.graph), &main);
            let ports = part.graph.inputs().iter().chain(part.graph.outputs());
            main.earlier.extend(ports.map(|port| (port.name.clone(), places[&port.value])));
        }
        let outputs =
            last.graph.outputs().iter().map(|port| Step::output(&port.name, main.earlier[&port.name]));
        picture.steps.extend(outputs);
        picture.adopt_strays();
        picture
    }

    /// Adds a graph's nodes, and returns each value's place among the tensors.
    fn draw(&mut self, part: &Part, sizes: &AssumedSizes, inside: &Inside) -> FxHashMap<Value, usize> {
        let (graph, mut places, mut arguments) =
            (part.graph, FxHashMap::default(), inside.arguments.iter().copied());
        for (id, node) in graph.nodes() {
            if let Op::Leaf(Leaf::Input { name, .. }) = &node.op
                && let Some(&place) = inside.earlier.get(&**name)
            {
                places.insert(id.into(), place);
                continue;
            }
            let outputs = (self.tensors.len()..).take(node.types.len()).collect_vec();
            for (index, &place) in outputs.iter().enumerate() {
                let value = id.result(index);
                places.insert(value, place);
                let name = graph.name(value).unwrap_or_default();
                self.add_tensor(name, Some(graph.ty(value)), graph.as_constant(value));
            }
            let step = match &node.op {
                Op::Leaf(Leaf::Constant(_)) => continue,
                Op::Leaf(Leaf::Input { name, .. }) if inside.scope.is_empty() => {
                    Step::input(name, outputs[0])
                }
                Op::Leaf(Leaf::Input { name, .. }) => {
                    let name = graph.name(id.into()).unwrap_or(name);
                    Step {
                        scope: inside.scope.clone(),
                        ..Step::parameter(name, outputs[0], arguments.next())
                    }
                }
                _ => {
                    let (step, placement) = (operator(graph, node, &places, sizes), (part.placement)(id));
                    let mut step = Step { outputs, scope: inside.scope_of(&step.scope), placement, ..step };
                    self.draw_regions(node, &mut step, sizes);
                    step
                }
            };
            self.steps.push(step);
        }
        places
    }

    /// Draws a node's branches or body as groups, whose results its own step then gathers.
    fn draw_regions(&mut self, node: &Node, step: &mut Step, sizes: &AssumedSizes) {
        if node.op.regions().is_empty() {
            return;
        }
        step.scope.push(group_name(node.origin.operator(), node.origin.name()));
        self.subgraphs.push(step.scope.clone());
        step.options.retain(|(name, _)| !["branches", "body", "types"].contains(&name.as_str()));
        step.flops = Some(0.0);
        // The first operand is the condition.
        let mut arguments = step.inputs.split_off(1).into_iter().map(|(_, place)| place);
        for (name, region) in node.op.named_regions() {
            let inside = Inside {
                scope: [&step.scope[..], &[name.into()]].concat(),
                around: scope_of(node.origin.name()),
                arguments: arguments.by_ref().take(region.inputs().len()).collect(),
                earlier: FxHashMap::default(),
            };
            let places =
                self.draw(&Part { graph: region, placement: &|_| step.placement.clone() }, sizes, &inside);
            step.inputs.extend(region.outputs().iter().map(|port| (name.into(), places[&port.value])));
            self.subgraphs.push(inside.scope);
        }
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
