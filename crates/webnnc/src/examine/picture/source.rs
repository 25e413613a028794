//! The picture of an ONNX file's own nodes, with those in its branches and loops.

use std::collections::HashMap;

use itertools::Itertools;
use webnnc_ir::{Constant, Graph, Node, NodeId, Type};
use webnnc_onnx::proto::{AttributeProto, AttributeType, GraphProto, NodeProto, TensorProto};
use webnnc_onnx::{Fate, Model, Survey, Surveyed, declared_type};
use webnnc_viewer::{AssumedSizes, Picture, Role, Step, flops, group_name, scope_of};

pub(super) fn picture(model: &Model, survey: &Survey, title: &str) -> Picture {
    let mut painter = Painter {
        model,
        graph: &survey.graph,
        sizes: AssumedSizes::of(&survey.graph),
        picture: Picture::new(title, &survey.graph),
        places: vec![HashMap::new()],
    };
    for (name, known) in &survey.tensors {
        painter.define(name, known.ty.as_ref(), known.weight.as_ref());
    }
    let is_weight =
        |node: &Surveyed| node.proto.output.iter().any(|name| survey.tensors[name].weight.is_some());
    painter.ports(&survey.inputs, Step::input);
    survey.nodes.iter().filter(|node| !is_weight(node)).for_each(|node| painter.main_node(node));
    painter.ports(&survey.outputs, Step::output);
    painter.picture
}

struct Painter<'a> {
    model: &'a Model,
    graph: &'a Graph,
    sizes: AssumedSizes,
    picture: Picture,
    /// Each name's place among the picture's tensors, for each graph that we are in, outermost first.
    places: Vec<HashMap<&'a str, usize>>,
}

/// What a node of the main graph became, together with the nodes in its subgraphs.
struct Lowering<'a> {
    fate: Fate,
    /// By the name of the ONNX node that each came from.
    operators: HashMap<&'a str, Vec<&'a Node>>,
    types: HashMap<&'a str, &'a Type>,
}

impl<'a> Painter<'a> {
    fn define(&mut self, name: &'a str, ty: Option<&Type>, weight: Option<&Constant>) -> usize {
        let place = self.picture.add_tensor(name, ty, weight);
        self.places.last_mut().expect("the main graph stays").insert(name, place);
        place
    }

    /// An empty name is an input or output that was left out.
    fn place(&self, name: &str) -> Option<usize> {
        self.places.iter().rev().find_map(|places| places.get(name).copied()).filter(|_| !name.is_empty())
    }

    fn ports(&mut self, names: &[String], step: fn(&str, usize) -> Step) {
        let steps = names.iter().filter_map(|name| Some(step(name, self.place(name)?))).collect_vec();
        self.picture.steps.extend(steps);
    }

    fn main_node(&mut self, node: &'a Surveyed) {
        let graph = self.graph;
        let results = |&id: &NodeId| (0..graph.node(id).types.len()).map(move |index| id.result(index));
        let typed = |value| Some((graph.name(value)?, graph.ty(value)));
        let operators = node.lowered.iter().map(|&id| graph.node(id));
        let mut lowering = Lowering {
            fate: node.fate,
            operators: operators.clone().into_group_map_by(|&operator| operator.origin.name()),
            types: node.lowered.iter().flat_map(results).filter_map(typed).collect(),
        };
        let mut step = self.node(&node.proto, own_scope(&node.proto), &mut lowering);
        // Whatever no inner node accounts for is its own, as the operators of a function's body are.
        let is_own = |operator: &&Node| lowering.operators.contains_key(operator.origin.name());
        let own = operators.filter(is_own).collect_vec();
        self.cost(&mut step, node.fate, &own);
        self.picture.steps.push(step);
    }

    /// Draws a node's subgraphs, and returns its own step, which gathers their results.
    fn node(&mut self, node: &'a NodeProto, mut scope: Vec<String>, lowering: &mut Lowering) -> Step {
        let numbered = |(index, name): (usize, &String)| Some((format!("#{index}"), self.place(name)?));
        let mut inputs = node.input.iter().enumerate().filter_map(numbered).collect_vec();
        let subgraphs =
            node.attribute.iter().filter_map(|each| Some((&each.name, each.g.as_deref()?))).collect_vec();
        if !subgraphs.is_empty() {
            scope.push(group_name(&node.op_type, name_of(node)));
            self.picture.subgraphs.push(scope.clone());
        }
        for (name, graph) in subgraphs {
            let results = self.subgraph(graph, node, [&scope, std::slice::from_ref(name)].concat(), lowering);
            inputs.extend(results.into_iter().map(|place| (name.clone(), place)));
        }
        Step {
            op: node.op_type.clone(),
            name: name_of(node).into(),
            scope,
            inputs,
            outputs: node.output.iter().filter_map(|name| self.place(name)).collect(),
            options: node.attribute.iter().map(|each| (each.name.clone(), text(each))).collect(),
            ..Step::default()
        }
    }

    /// Draws a branch or a body in `scope`, and returns the places of its results.
    fn subgraph(
        &mut self,
        graph: &'a GraphProto,
        owner: &NodeProto,
        scope: Vec<String>,
        lowering: &mut Lowering,
    ) -> Vec<usize> {
        // The owner's last inputs are the arguments: an old `Scan` has one of its own before them.
        let arguments = &owner.input[owner.input.len().saturating_sub(graph.input.len())..];
        let arguments = arguments.iter().map(|name| self.place(name)).collect_vec();
        self.places.push(HashMap::new());
        self.define_all(graph, lowering);
        for (index, input) in graph.input.iter().enumerate() {
            let Some(place) = self.place(&input.name) else { continue };
            let step = Step::parameter(&input.name, place, arguments.get(index).copied().flatten());
            self.picture.steps.push(Step { scope: scope.clone(), ..step });
        }
        let around = own_scope(owner);
        for node in graph.node.iter().filter(|node| stored_by(node).is_none()) {
            let own = own_scope(node);
            let shared = own.iter().zip(&around).take_while(|(inner, outer)| inner == outer).count();
            let mut step = self.node(node, [&scope, &own[shared..]].concat(), lowering);
            let operators = lowering.operators.remove(name_of(node)).unwrap_or_default();
            let fate = match lowering.fate {
                Fate::Blocked | Fate::Unchecked => Fate::Unchecked,
                _ if operators.is_empty() => Fate::Folded,
                _ => Fate::Decomposed,
            };
            self.cost(&mut step, fate, &operators);
            self.picture.steps.push(step);
        }
        let results = graph.output.iter().filter_map(|output| self.place(&output.name)).collect();
        self.places.pop();
        self.picture.subgraphs.push(scope);
        results
    }

    /// Adds a subgraph's own tensors.
    fn define_all(&mut self, graph: &'a GraphProto, lowering: &Lowering) {
        let initializers = graph.initializer.iter().map(|proto| (&*proto.name, proto));
        let stored: HashMap<_, _> = initializers.chain(graph.node.iter().filter_map(stored_by)).collect();
        let infos = graph.input.iter().chain(&graph.value_info).chain(&graph.output);
        let declared: HashMap<_, _> =
            infos.filter_map(|info| Some((&*info.name, declared_type(info).ok()?))).collect();
        let names = (graph.input.iter().map(|input| &input.name))
            .chain(graph.initializer.iter().map(|proto| &proto.name))
            .chain(graph.node.iter().flat_map(|node| &node.output));
        for name in names.map(String::as_str).unique() {
            match stored.get(name).and_then(|proto| self.model.tensor(proto).ok()) {
                Some(tensor) => self.define(name, Some(&tensor.ty()), Some(&tensor.into())),
                None => self.define(name, lowering.types.get(name).copied().or(declared.get(name)), None),
            };
        }
    }

    /// Says what a step becomes and what that costs, if lowering got that far.
    fn cost(&self, step: &mut Step, fate: Fate, operators: &[&Node]) {
        if fate == Fate::Unchecked {
            step.role = Role::Unchecked;
        }
        if matches!(fate, Fate::Blocked | Fate::Unchecked) {
            return;
        }
        let becomes = match operators {
            [] => "nothing: it is folded".into(),
            _ => operators.iter().map(|node| node.op.name()).unique().join(", "),
        };
        step.options.push(("becomes".into(), becomes));
        step.flops = Some(operators.iter().map(|node| flops(self.graph, node, &self.sizes)).sum());
    }
}

/// As in errors, a node without a name goes by its first output's.
fn name_of(node: &NodeProto) -> &str {
    std::iter::once(&node.name).chain(&node.output).find(|name| !name.is_empty()).map_or("", |name| name)
}

/// The name and contents of the tensor that a `Constant` holds.
fn stored_by(node: &NodeProto) -> Option<(&str, &TensorProto)> {
    let tensor = node.attribute.first().filter(|_| node.op_type == "Constant")?.t.as_deref()?;
    Some((node.output.first()?, tensor))
}

fn own_scope(node: &NodeProto) -> Vec<String> {
    recorded_scope(node).unwrap_or_else(|| scope_of(name_of(node)))
}

/// PyTorch's newer exporter lists a node's modules in its metadata: `['', 'vit', 'vit.layer.0', 'add']`.
fn recorded_scope(node: &NodeProto) -> Option<Vec<String>> {
    let entry = node.metadata_props.iter().find(|entry| entry.key == "pkg.torch.onnx.name_scopes")?;
    let modules = entry.value.split('\'').skip(1).step_by(2).collect_vec();
    let own_name = |(outer, inner): (&&str, &&str)| {
        inner.strip_prefix(outer).unwrap_or(inner).trim_start_matches('.').to_owned()
    };
    Some(modules.split_last()?.1.iter().tuple_windows().map(own_name).collect())
}

fn text(attribute: &AttributeProto) -> String {
    let full = match attribute.r#type() {
        AttributeType::Float => attribute.f().to_string(),
        AttributeType::Int => attribute.i().to_string(),
        AttributeType::String => String::from_utf8_lossy(attribute.s()).into(),
        AttributeType::Floats => format!("{:?}", attribute.floats),
        AttributeType::Ints => format!("{:?}", attribute.ints),
        AttributeType::Strings => {
            attribute.strings.iter().map(|bytes| String::from_utf8_lossy(bytes)).join(", ")
        }
        AttributeType::Graph => {
            format!("a graph of {} nodes", attribute.g.as_ref().map_or(0, |graph| graph.node.len()))
        }
        other => format!("({other:?})"),
    };
    full.char_indices().nth(200).map(|(end, _)| format!("{}…", &full[..end])).unwrap_or(full)
}
