//! Opening a model, whatever its format.

use std::collections::BTreeSet;
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_format::document::GraphFile;
use webnnc_format::weights::Weights;
use webnnc_ir::{Bindings, Graph, Symbol, Type, error};
use webnnc_onnx::{ImportOptions, Model, Overridable};

use crate::Options;
use crate::error::{InFile, Result};

/// The model's graph, with the dimensions that the options pin. A graph has no defaults, so those of an ONNX
/// model become constants.
pub(crate) fn open(path: &Path, options: &Options) -> Result<Graph> {
    if GraphFile::is_at(path) {
        if !options.inputs.is_empty() || !options.outputs.is_empty() {
            let error = error!("only an ONNX model can be cut with --inputs and --outputs");
            return Err(error.with_help("edit the graph's own inputs and outputs")).in_file(path);
        }
        if !options.values.is_empty() {
            let error = error!("only an ONNX model takes --input-value");
            return Err(error.with_help("make the input a constant in the graph")).in_file(path);
        }
        let graph = open_graph(path)?;
        let dims = pinned(options, &graph.symbols(), &BTreeSet::new()).in_file(path)?;
        return if dims.is_empty() { Ok(graph) } else { graph.bind(&dims).in_file(path) };
    }
    let (model, import) = open_onnx(path, options)?;
    model.import(&ImportOptions { overridable: Overridable::Never, ..import }).in_file(path)
}

/// The graph in WebNN's operators alone, as files and reports show it.
pub(crate) fn expanded(graph: Graph) -> webnnc_ir::Result<Graph> {
    let has_composites = graph.nodes().any(|(_, node)| node.op.is_composite());
    if has_composites { graph.rewrite(&webnnc_opt::expand_composite) } else { Ok(graph) }
}

pub(crate) fn open_onnx(path: &Path, options: &Options) -> Result<(Model, ImportOptions)> {
    let model = Model::open(path).in_file(path)?;
    let dims = pinned(options, &model.dimensions(), &model.hinted_dimensions()).in_file(path)?;
    let Options { inputs, outputs, values, .. } = options.clone();
    let overridable = match options.kv_cache {
        Some(_) => Overridable::Never,
        None if options.is_static() => Overridable::InStaticGraph,
        None => Overridable::InProgram,
    };
    Ok((model, ImportOptions { dims, inputs, outputs, values, overridable }))
}

/// The inputs that a model declares.
pub(crate) struct DeclaredInputs {
    pub required: IndexMap<String, Type>,
    /// Those with a default, and listed weights.
    pub initialized: IndexMap<String, Type>,
}

impl DeclaredInputs {
    pub fn get(&self, name: &str) -> Option<&Type> {
        self.required.get(name).or_else(|| self.initialized.get(name))
    }
}

/// Does not lower an ONNX model's nodes.
pub(crate) fn declared_inputs(path: &Path) -> Result<DeclaredInputs> {
    if GraphFile::is_at(path) {
        let required = open_graph(path)?.interface().inputs;
        return Ok(DeclaredInputs { required, initialized: IndexMap::new() });
    }
    let model = Model::open(path).in_file(path)?;
    let required = model.input_types().in_file(path)?.into_iter().collect();
    Ok(DeclaredInputs { required, initialized: model.initialized_input_types() })
}

/// A `.webnn` or GraphJson file, as it is written, with the weights beside it.
fn open_graph(path: &Path) -> Result<Graph> {
    let file = GraphFile::open(path)?;
    let weights = file.needs_weights().then(|| Weights::beside(path)).transpose()?;
    Ok(file.lower(weights.as_ref())?.graph)
}

/// A name that the model never uses is most likely mistyped, so it is an error.
fn pinned(
    options: &Options,
    open: &BTreeSet<Symbol>,
    hinted: &BTreeSet<Symbol>,
) -> webnnc_ir::Result<Bindings> {
    if let Some(unknown) =
        options.dims.keys().find(|name| !open.contains(name.as_str()) && !hinted.contains(name.as_str()))
    {
        let help = match open.iter().map(|name| format!("{name:?}")).join(", ") {
            none if none.is_empty() => "its sizes are all fixed, so leave out --override-dim".into(),
            names => format!("its dimensions are {names}"),
        };
        return Err(error!("the model has no dimension {unknown:?}").with_help(help));
    }
    Ok(options.shared_dims.clone().into_iter().chain(options.dims.clone()).collect())
}
