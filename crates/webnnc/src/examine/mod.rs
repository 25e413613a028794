//! Taking a model as far towards a module as it goes, and keeping each stage to be looked at.

mod handover;
mod picture;

use std::path::Path;

use webnnc_format::document::GraphFile;
use webnnc_ir::Graph;
use webnnc_module::{BackendInfo, Form};
use webnnc_onnx::{Blockers, Model, Survey};
use webnnc_opt::expand_composite;

pub(crate) use self::handover::Handovers;
pub(crate) use self::picture::Snapshot;
use crate::error::{InFile, Result};
use crate::pipeline::{BACKENDS, Compiled, Pipeline, Share, Source};
use crate::{Options, source};

pub(crate) struct Examined {
    /// Absent for a `.webnn` or GraphJson file.
    pub onnx: Option<(Model, Survey)>,
    /// The graph as it was read, with its composites expanded: all of it, unless `is_whole` is false.
    pub graph: Graph,
    pub is_whole: bool,
    /// What `compile` makes of it.
    pub module: Result<Compiled, Blockers>,
    /// If there is no module, why each back end that was asked for cannot hold the model.
    refusals: Vec<(&'static BackendInfo, Blockers)>,
}

/// What one back end does with a model.
pub(crate) struct Verdict<'a> {
    pub backend: &'static BackendInfo,
    /// Its general case, or its part.
    pub graph: Option<&'a Graph>,
    /// Why it cannot hold the whole model, if it was asked to.
    pub blockers: &'a [webnnc_ir::Error],
}

/// Fails only if the model or the options cannot be read.
pub(crate) fn examine(path: &Path, options: &Options) -> Result<Examined> {
    let pipeline = options.pipeline()?;
    let build = |source: Source| {
        let module = pipeline.build(source);
        let refusals = if module.is_err() { refusals(&pipeline, source) } else { Vec::new() };
        (module, refusals)
    };
    if GraphFile::is_at(path) {
        let graph = source::open(path, options)?;
        let (module, refusals) = build(Source::Graph(&graph));
        return Ok(Examined { onnx: None, graph, is_whole: true, module, refusals });
    }
    let (model, import) = source::open_onnx(path, options)?;
    let survey = model.survey(&import, &expand_composite).in_file(path)?;
    let (module, refusals) = build(Source::Onnx(&model, &import));
    let is_whole = survey.blockers.errors.is_empty();
    let graph = if is_whole { model.import(&import).in_file(path)? } else { survey.graph.clone() };
    let graph = source::expanded(graph).in_file(path)?;
    Ok(Examined { onnx: Some((model, survey)), graph, is_whole, module, refusals })
}

fn refusals(pipeline: &Pipeline, source: Source) -> Vec<(&'static BackendInfo, Blockers)> {
    let alone = |&backend| Pipeline { backends: vec![backend], ..pipeline.clone() }.build(source);
    pipeline.backends.iter().filter_map(|backend| Some((backend.info, alone(backend).err()?))).collect()
}

impl Examined {
    pub fn survey(&self) -> Option<&Survey> {
        self.onnx.as_ref().map(|(_, survey)| survey)
    }

    /// One for each back end that there is.
    pub fn verdicts(&self) -> impl Iterator<Item = Verdict<'_>> {
        BACKENDS.iter().map(|registration| {
            let backend = registration.info;
            let share = self.shares().find(|share| share.backend.name == backend.name);
            let refusal = self.refusals.iter().find(|(own, _)| own.name == backend.name).map(|(_, why)| why);
            let blockers = share.and_then(|share| share.shortfall.as_ref()).or(refusal);
            Verdict {
                backend,
                graph: share.and_then(Share::graph),
                blockers: blockers.map_or(&[], |blockers| &blockers.errors),
            }
        })
    }

    pub fn shares(&self) -> impl Iterator<Item = &Share> {
        self.module.iter().flat_map(|module| &module.shares)
    }

    /// The share of the module's static back end.
    pub fn static_share(&self) -> Option<&Share> {
        self.shares().find(|share| share.backend.form == Form::Static)
    }

    /// The static back end's part and then the rest, if the model is split.
    pub fn parts(&self) -> Option<[&Graph; 2]> {
        let share = self.static_share()?;
        Some([share.graph()?, self.module.as_ref().ok()?.rest(share)?])
    }

    pub fn blockers(&self) -> &[webnnc_ir::Error] {
        self.module.as_ref().err().map_or(&[], |blockers| &blockers.errors)
    }
}
