//! Taking a model as far towards a module as it goes, and keeping each stage to be looked at.

mod handover;
mod picture;

use std::path::Path;

use webnnc_format::document::GraphFile;
use webnnc_ir::Graph;
use webnnc_module::check_interface;
use webnnc_onnx::{Blockers, Model, Survey};
use webnnc_opt::expand_composite;
use webnnc_webnn::{LegalGraph, Ports};

pub(crate) use self::handover::Handovers;
pub(crate) use self::picture::Snapshot;
use crate::error::{InFile, Result};
use crate::pipeline::{Compiled, Source};
use crate::{Options, source};

pub(crate) struct Examined {
    /// Absent for a `.webnn` or GraphJson file.
    pub onnx: Option<(Model, Survey)>,
    /// The graph as it was read, with its composites expanded: all of it, unless `is_whole` is false.
    pub graph: Graph,
    pub is_whole: bool,
    /// The whole model on WebNN, whether or not that back end was asked for.
    pub webnn: Result<LegalGraph, Blockers>,
    /// What `compile` makes of it.
    pub module: Result<Compiled, Blockers>,
}

/// Fails only if the model or the options cannot be read.
pub(crate) fn examine(path: &Path, options: &Options) -> Result<Examined> {
    let pipeline = options.pipeline()?;
    let for_webnn = |graph: &Graph, module: &Result<Compiled, Blockers>| match module {
        Ok(Compiled { webnn: Some(legal), description, .. }) if description.beyond_webnn.is_none() => {
            Ok(legal.clone())
        }
        _ => {
            let legal = pipeline.for_webnn(graph, Ports::Converted)?;
            check_interface(legal.declared())?;
            Ok(legal)
        }
    };
    if GraphFile::is_at(path) {
        let graph = source::open(path, options)?;
        let module = pipeline.build(Source::Graph(&graph));
        return Ok(Examined { onnx: None, webnn: for_webnn(&graph, &module), module, graph, is_whole: true });
    }
    let (model, import) = source::open_onnx(path, options)?;
    let survey = model.survey(&import, &expand_composite).in_file(path)?;
    let module = pipeline.build(Source::Onnx(&model, &import));
    let is_whole = survey.blockers.errors.is_empty();
    let graph = if is_whole { model.import(&import).in_file(path)? } else { survey.graph.clone() };
    let webnn = if is_whole { for_webnn(&graph, &module) } else { Err(survey.blockers.clone()) };
    let graph = source::expanded(graph).in_file(path)?;
    Ok(Examined { onnx: Some((model, survey)), graph, is_whole, webnn, module })
}

impl Examined {
    pub fn survey(&self) -> Option<&Survey> {
        self.onnx.as_ref().map(|(_, survey)| survey)
    }

    /// WebAssembly's general case, if the module has that back end.
    pub fn wasm(&self) -> Option<&Graph> {
        self.module.as_ref().ok()?.wasm.first()
    }

    /// WebNN's part and then WebAssembly's, if they share the model.
    pub fn parts(&self) -> Option<[&Graph; 2]> {
        let module = self.module.as_ref().ok()?;
        Some([module.webnn.as_deref()?, module.wasm_rest.as_ref()?])
    }

    /// Whether the module has WebNN, for all of the model or a part.
    pub fn uses_webnn(&self) -> bool {
        self.module.as_ref().is_ok_and(|module| module.webnn.is_some())
    }

    pub fn blockers(&self) -> &[webnnc_ir::Error] {
        self.module.as_ref().err().map_or(&[], |blockers| &blockers.errors)
    }
}
