//! The part of a model that is compiled: all of it, or what lies between the tensors that the user names.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use webnnc_ir::{Builder, Dialect, Result, Stage, Tensor, Type, error};

use crate::binding::Binding;
use crate::import::Importer;
use crate::proto::NodeProto;
use crate::schedule::{defined, reads, schedule};
use crate::scope::Scope;
use crate::types::declared_type;
use crate::{ImportOptions, Model, literal};

/// A cut through more tensors than this helps nobody.
const MAX_SUGGESTED: usize = 32;

pub(crate) struct Cut<'a> {
    pub inputs: Vec<(&'a str, Result<Type>)>,
    /// The inputs that the user has given values to.
    pub fixed: Vec<(&'a str, Tensor)>,
    /// In an order in which they can be lowered.
    pub nodes: Vec<&'a NodeProto>,
    pub outputs: Vec<&'a str>,
}

impl<'a> Cut<'a> {
    pub fn new(model: &'a Model, options: &'a ImportOptions) -> Result<Self> {
        let [fed, mut outputs] = [&options.inputs, &options.outputs]
            .map(|names| names.iter().map(String::as_str).unique().collect_vec());
        fed.iter().chain(&outputs).try_for_each(|name| check_exists(model, name))?;
        if outputs.is_empty() {
            outputs = model.graph.output.iter().map(|output| output.name.as_str()).unique().collect();
        }
        let mut cut = Self::between(model, options, &fed, outputs)?;
        if options.inputs.is_empty() && options.outputs.is_empty() {
            return Ok(cut);
        }

        let needed: FxHashSet<&str> =
            cut.nodes.iter().flat_map(|node| reads(node)).chain(cut.outputs.iter().copied()).collect();
        if let Some(unused) = fed.iter().find(|name| !needed.contains(*name)) {
            return Err(error!("no output depends on the tensor {unused:?} in this cut")
                .with_help("leave it out of --inputs"));
        }
        // With only its end cut off, a model takes the inputs that it took before, where it can.
        cut.inputs.retain(|(name, ty)| {
            !fed.contains(name) && (needed.contains(name) || fed.is_empty() && ty.is_ok())
        });
        cut.inputs.splice(..0, fed.iter().map(|&name| (name, type_of(model, options, name))));
        Ok(cut)
    }

    fn between(
        model: &'a Model,
        options: &ImportOptions,
        fed: &[&str],
        outputs: Vec<&'a str>,
    ) -> Result<Self> {
        let mut inputs =
            model.inputs().map(|input| (input.name.as_str(), declared_type(input))).collect_vec();
        let mut fixed = Vec::new();
        for (name, text) in &options.values {
            let Some(place) = inputs.iter().position(|(known, _)| known == name) else {
                let names = inputs.iter().map(|(known, _)| format!("{known:?}")).join(", ");
                return Err(error!("--input-value: the model has no input {name:?} left to fix")
                    .with_help(format!("its inputs are {names}")));
            };
            let (name, ty) = inputs.remove(place);
            let tensor = ty.and_then(|ty| literal::parse(text, &options.pinned(&ty)));
            fixed.push((name, tensor.map_err(|error| error.about(format_args!("the value of {name:?}")))?));
        }
        Ok(Self { inputs, fixed, nodes: schedule(&model.graph.node, &outputs, fed)?, outputs })
    }

    /// The outputs of the largest part that lowered: the last tensors that no failed node had a part in.
    pub fn before_failures(&self, scope: &Scope) -> Vec<String> {
        let (mut spoiled, mut edge) = (FxHashSet::default(), Vec::new());
        for node in &self.nodes {
            let read = reads(node);
            let results = || node.output.iter().map(String::as_str).filter(|name| !name.is_empty());
            if results().any(|name| scope.has_failed(name)) || read.iter().any(|name| spoiled.contains(name))
            {
                spoiled.extend(results());
                edge.extend(read);
            }
        }
        if spoiled.is_empty() {
            return Vec::new();
        }
        // The page has the inputs already.
        spoiled.extend(self.inputs.iter().map(|&(name, _)| name));
        let is_computed = |name: &str| matches!(scope.bound(name), Some(Binding::Tensor(value)) if scope.builder().stage(value) == Stage::Run);
        let edge =
            edge.iter().chain(&self.outputs).filter(|name| !spoiled.contains(*name) && is_computed(name));
        let edge = edge.unique().map(|&name| name.to_owned()).collect_vec();
        if edge.len() <= MAX_SUGGESTED { edge } else { Vec::new() }
    }
}

fn check_exists(model: &Model, name: &str) -> Result<()> {
    let names = || defined(&model.graph).filter(|known| !known.is_empty());
    if names().contains(&name) {
        return Ok(());
    }
    let node = model.graph.node.iter().find(|node| node.name == name).and_then(|node| node.output.first());
    let similar = names().filter(|known| known.len().abs_diff(name.len()) <= 3);
    let nearest = similar.map(|known| (strsim::osa_distance(name, known), known)).min();
    let help = match (node, nearest) {
        (Some(result), _) => format!("that is a node, and its first result is the tensor {result:?}"),
        (_, Some((..=3, nearest))) => format!("did you mean {nearest:?}?"),
        _ => "name a tensor of the main graph, not one inside a function or subgraph".into(),
    };
    Err(error!("the model has no tensor {name:?}").with_help(help))
}

/// A tensor's type, from lowering what comes before it, or failing that, as the model declares it.
fn type_of(model: &Model, options: &ImportOptions, name: &str) -> Result<Type> {
    let g = Builder::new(Dialect::Extended);
    let importer = Importer::new(model, options, &g);
    let lowered =
        importer.main_graph(&Scope::main(&importer), &Cut::between(model, options, &[], vec![name])?)?;
    if let [port] = &lowered[..] {
        return Ok(g.ty(port.value).clone());
    }
    let declared =
        model.inputs().chain(model.hints()).find(|info| info.name == name && info.r#type.is_some());
    declared.map_or_else(
        || {
            Err(error!("the nodes before it cannot be compiled, and the model does not declare its type")
                .with_help("declare types with onnx.shape_inference, and save the model again"))
        },
        declared_type,
    )
}
