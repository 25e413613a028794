//! Taking a model as far towards a module as it goes, and keeping each stage to be looked at.

mod picture;

use std::path::Path;

use webnnc_format::document::GraphFile;
use webnnc_ir::Graph;
use webnnc_module::check_interface;
use webnnc_onnx::{Blockers, Model, Survey};
use webnnc_opt::expand_composite;
use webnnc_webnn::{LegalGraph, Ports};

pub(crate) use self::picture::Snapshot;
use crate::error::{InFile, Result};
use crate::{Error, Options, pipeline, source};

pub(crate) struct Examined {
    /// Absent for a `.webnn` or GraphJson file.
    pub onnx: Option<(Model, Survey)>,
    /// The graph as it was read, with its composites expanded: all of it, unless `is_whole` is false.
    pub graph: Graph,
    pub is_whole: bool,
    pub compiled: Result<LegalGraph, Blockers>,
}

/// Fails only if the model or the options cannot be read.
pub(crate) fn examine(path: &Path, options: &Options) -> Result<Examined> {
    options.target()?;
    let compile = |graph: &Graph| {
        let legal =
            pipeline::prepare(path, graph, options, Ports::Converted).map_err(Error::into_problems)?;
        check_interface(legal.declared())?;
        Ok(legal)
    };
    if GraphFile::is_at(path) {
        let graph = source::open(path, options)?;
        return Ok(Examined { onnx: None, compiled: compile(&graph), graph, is_whole: true });
    }
    let (model, import) = source::open_onnx(path, options)?;
    let survey = model.survey(&import, &expand_composite).in_file(path)?;
    let is_whole = survey.blockers.errors.is_empty();
    let graph = if is_whole { model.import(&import).in_file(path)? } else { survey.graph.clone() };
    let compiled = if is_whole { compile(&graph) } else { Err(survey.blockers.clone()) };
    let graph = source::expanded(graph).in_file(path)?;
    Ok(Examined { onnx: Some((model, survey)), graph, is_whole, compiled })
}

impl Examined {
    pub fn survey(&self) -> Option<&Survey> {
        self.onnx.as_ref().map(|(_, survey)| survey)
    }

    pub fn blockers(&self) -> &[webnnc_ir::Error] {
        self.compiled.as_ref().err().map_or(&[], |blockers| &blockers.errors)
    }
}
