//! A model's picture for the viewer, at one of its stages.

use std::collections::HashMap;

use clap::ValueEnum;
use itertools::Itertools;
use webnnc_onnx::proto::{AttributeProto, AttributeType, NodeProto};
use webnnc_onnx::{Fate, Survey, Surveyed};
use webnnc_viewer::{Picture, Role, Step, TensorInfo, flops, scope_of};

use super::Examined;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Snapshot {
    /// The file's own nodes
    Source,
    /// WebNN operators, before optimisation
    Imported,
    /// What the browser is given
    Compiled,
}

impl Examined {
    /// The picture at `stage` or, if the model is blocked before that, at the last whole one.
    pub fn picture(&self, title: &str, stage: Snapshot) -> Picture {
        let (mut picture, shown) = match (&self.compiled, self.survey()) {
            (Ok(legal), _) if stage == Snapshot::Compiled => {
                (Picture::of_graph(legal, title), "WebNN, as compiled")
            }
            (_, Some(survey)) if stage == Snapshot::Source || !self.is_whole => {
                (of_survey(survey, title), "ONNX, as in the file")
            }
            _ => (Picture::of_graph(&self.graph, title), "WebNN, before optimisation"),
        };
        picture.facts.insert(0, ("Operators".into(), shown.into()));
        let nodes = self.survey().into_iter().flat_map(|survey| &survey.nodes);
        let scopes: HashMap<&str, _> =
            nodes.filter_map(|node| Some((node.origin.name(), recorded_scope(&node.proto)?))).collect();
        for step in picture.steps.iter_mut().filter(|step| !matches!(step.role, Role::Input | Role::Output)) {
            if let Some(scope) = scopes.get(step.name.as_str()) {
                step.scope.clone_from(scope);
            }
        }
        picture.adopt_strays();
        self.blockers().iter().for_each(|error| picture.block(error));
        picture
    }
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

fn of_survey(survey: &Survey, title: &str) -> Picture {
    let mut picture = Picture::new(title, &survey.graph);
    let tensors = survey.tensors.iter();
    picture.tensors = tensors
        .map(|(name, known)| TensorInfo::new(name, known.ty.as_ref(), known.weight.as_ref()))
        .collect();
    let place = |name: &String| survey.tensors.get_index_of(name).filter(|_| !name.is_empty());
    let is_weight =
        |node: &Surveyed| node.proto.output.iter().any(|name| survey.tensors[name].weight.is_some());
    let operator = |node: &Surveyed| {
        let becomes = node.lowered.iter().map(|&id| survey.graph.node(id).op.name()).unique().join(", ");
        let becomes = match node.fate {
            Fate::Direct | Fate::Decomposed => Some(becomes),
            Fate::Folded => Some("nothing: it is folded".into()),
            Fate::Blocked | Fate::Unchecked => None,
        };
        let attributes =
            node.proto.attribute.iter().map(|attribute| (attribute.name.clone(), text(attribute)));
        let inputs = node
            .reads
            .iter()
            .enumerate()
            .filter_map(|(index, name)| Some((format!("#{index}"), place(name)?)));
        Step {
            role: if node.fate == Fate::Unchecked { Role::Unchecked } else { Role::Operator },
            op: node.proto.op_type.clone(),
            name: node.origin.name().into(),
            scope: scope_of(node.origin.name()),
            inputs: inputs.collect(),
            outputs: node.proto.output.iter().filter_map(place).collect(),
            options: attributes.chain(becomes.map(|text| ("becomes".into(), text))).collect(),
            flops: node.lowered.iter().map(|&id| flops(&survey.graph, survey.graph.node(id))).sum(),
            ..Step::default()
        }
    };
    picture.steps.extend(survey.inputs.iter().filter_map(|name| Some(Step::input(name, place(name)?))));
    picture.steps.extend(survey.nodes.iter().filter(|node| !is_weight(node)).map(operator));
    picture.steps.extend(survey.outputs.iter().filter_map(|name| Some(Step::output(name, place(name)?))));
    picture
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
