//! The part of a model that is compiled: all of it, or what lies between the tensors that the user names.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use webnnc_ir::{Builder, Dialect, Dim, Result, Stage, Tensor, Type, error, is_made_up};

use crate::binding::Binding;
use crate::import::Importer;
use crate::proto::NodeProto;
use crate::schedule::{defined, reads, schedule};
use crate::scope::Scope;
use crate::types::{declared_type, parse_type, type_advice};
use crate::{ImportOptions, Model, literal};

/// A cut through more tensors than this helps nobody.
const MAX_SUGGESTED: usize = 32;

pub(crate) struct Cut<'a> {
    pub inputs: Vec<(&'a str, Result<Type>)>,
    /// The inputs with a default that do not become constants.
    pub overridable: Vec<&'a str>,
    /// The inputs that the user has given values to.
    pub fixed: Vec<(&'a str, Tensor)>,
    /// In an order in which they can be lowered.
    pub nodes: Vec<&'a NodeProto>,
    pub outputs: Vec<&'a str>,
}

impl<'a> Cut<'a> {
    pub fn new(model: &'a Model, options: &'a ImportOptions) -> Result<Self> {
        Self::overriding(model, options, &model.overridable_inputs(options))
    }

    /// Of the inputs with a default, keeps those that are named.
    pub fn overriding(model: &'a Model, options: &'a ImportOptions, overridable: &[&str]) -> Result<Self> {
        let typed: Vec<_> = options.inputs.iter().map(|input| split_type(model, input)).try_collect()?;
        let typed = typed.into_iter().unique_by(|&(name, _)| name).collect_vec();
        let fed = typed.iter().map(|&(name, _)| name).collect_vec();
        let mut outputs = options.outputs.iter().map(String::as_str).unique().collect_vec();
        fed.iter().chain(&outputs).try_for_each(|name| check_exists(model, name))?;
        if outputs.is_empty() {
            outputs = model.graph.output.iter().map(|output| output.name.as_str()).unique().collect();
        }
        let mut cut = Self::between(model, options, overridable, &fed, outputs)?;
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
        let with_type = |(name, given): (_, Option<_>)| {
            (name, given.map_or_else(|| type_of(model, options, overridable, name), Ok))
        };
        cut.inputs.splice(..0, typed.into_iter().map(with_type));
        Ok(cut)
    }

    fn between(
        model: &'a Model,
        options: &ImportOptions,
        overridable: &[&str],
        fed: &[&str],
        outputs: Vec<&'a str>,
    ) -> Result<Self> {
        let mut inputs =
            model.inputs().map(|input| (input.name.as_str(), declared_type(input))).collect_vec();
        let mut defaulted = model.defaulted_inputs();
        inputs.extend(defaulted.iter().map(|input| (input.name, Ok(input.ty.clone()))));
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
        let constants = defaulted.extract_if(.., |input| !overridable.contains(&input.name)).collect_vec();
        inputs.retain(|&(name, _)| constants.iter().all(|constant| constant.name != name));
        let overridable = defaulted.iter().map(|input| input.name).collect();
        Ok(Self { inputs, overridable, fixed, nodes: schedule(&model.graph.node, &outputs, fed)?, outputs })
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

/// Reads `NAME` or `NAME=TYPE`. A name may hold `=` itself, so the model's names decide.
fn split_type<'a>(model: &Model, text: &'a str) -> Result<(&'a str, Option<Type>)> {
    match text.rsplit_once('=').filter(|_| !defined(&model.graph).contains(&text)) {
        Some((name, ty)) => {
            Ok((name, Some(parse_type(ty).map_err(|error| error.with_help(type_advice(name)))?)))
        }
        None => Ok((text, None)),
    }
}

/// A tensor's type, from lowering what comes before it, or failing that, as the model declares it.
fn type_of(model: &Model, options: &ImportOptions, overridable: &[&str], name: &str) -> Result<Type> {
    let before = Cut::between(model, options, overridable, &[], vec![name])?;
    let lowered = |g: Builder| -> Result<Option<Type>> {
        let importer = Importer::new(model, options, &g);
        let ports = importer.main_graph(&Scope::main(&importer), &before)?;
        Ok(ports.first().map(|port| g.ty(port.value).clone()))
    };
    if let Some(ty) = lowered(Builder::new(Dialect::Extended))? {
        return Ok(ty);
    }
    let info = model.inputs().chain(model.hints()).find(|info| info.name == name && info.r#type.is_some());
    let declared = info.map(declared_type);
    if let Some(Ok(ty)) = declared {
        return Ok(ty);
    }
    let Some(mut ty) = lowered(Builder::new(Dialect::Extended).with_dynamic(Default::default()))? else {
        let error = error!("the nodes before it cannot be compiled, and the model does not declare its type");
        return declared.unwrap_or_else(|| Err(error.with_help(type_advice(name))));
    };
    for (axis, size) in ty.shape.iter_mut().enumerate().filter(|(_, size)| size.as_int().is_none()) {
        if size.as_symbol().is_none_or(is_made_up) {
            *size = Dim::symbol(&format!("{name}_dim{axis}"));
        }
    }
    Ok(ty)
}
