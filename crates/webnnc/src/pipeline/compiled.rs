//! A model that is ready to be written as a module.

#![allow(missing_docs, reason = "it is public only for our own tests")]

use std::path::{Path, PathBuf};

use itertools::{Itertools, izip};
use webnnc_ir::{Graph, Result, unsupported};
use webnnc_module::{
    BackendInfo, Contribution, Description, Emitted, ModuleOptions, ModuleWriter, Prepared, Rest, WeightTable,
};
use webnnc_onnx::Blockers;

use super::build::Whole;
use super::{Cost, Report, parallel};

pub struct Compiled {
    pub description: Description,
    /// One for each back end that was asked for. The last holds the whole model.
    pub shares: Vec<Share>,
}

/// What one back end runs of a model.
pub struct Share {
    pub backend: &'static BackendInfo,
    /// The whole model, or with a shortfall, its first part or nothing.
    pub prepared: Option<Box<dyn Prepared>>,
    /// Why it cannot hold the whole model.
    pub shortfall: Option<Blockers>,
    /// If it holds a part, the place of what it leaves among the last back end's rests.
    pub rest: Option<usize>,
}

impl Share {
    pub(super) fn of(backend: &'static BackendInfo, attempt: Result<Whole, Blockers>) -> Self {
        match attempt {
            Ok(Whole { prepared, .. }) => {
                Self { backend, prepared: Some(prepared), shortfall: None, rest: None }
            }
            Err(blockers) => Self { backend, prepared: None, shortfall: Some(blockers), rest: None },
        }
    }

    /// Its general case.
    pub fn graph(&self) -> Option<&Graph> {
        self.prepared.as_ref().map(|prepared| prepared.graphs().cases[0])
    }

    pub fn is_part(&self) -> bool {
        self.rest.is_some()
    }

    /// The first reason why it cannot hold the whole model.
    fn reason(&self) -> Option<String> {
        let title = self.backend.title;
        Some(match self.shortfall.as_ref()?.errors.first() {
            Some(error) if let Some(origin) = error.origin() => {
                format!("{title} cannot hold the {origin}: {}", error.message())
            }
            Some(error) => format!("{title} cannot hold the model: {}", error.message()),
            None => format!("{title} cannot hold the model"),
        })
    }
}

impl Compiled {
    /// The back end that holds the whole model, and runs what others leave.
    pub fn last(&self) -> &Share {
        self.shares.last().expect("a module has a back end")
    }

    /// What the last back end runs after another's part.
    pub fn rest(&self, share: &Share) -> Option<&Graph> {
        Some(self.last().prepared.as_ref()?.graphs().rest[share.rest?])
    }

    fn prepared(&self) -> impl Iterator<Item = &dyn Prepared> {
        self.shares.iter().filter_map(|share| share.prepared.as_deref())
    }

    /// What each share adds to the module.
    fn emit(&self, weights: &WeightTable) -> Result<Vec<Option<Emitted>>> {
        let emit =
            |share: &Share| share.prepared.as_ref().map(|prepared| prepared.emit(&self.description, weights));
        parallel::map(&self.shares, emit).into_iter().map(Option::transpose).collect()
    }

    /// Leaves out the last back end if it can never load the model, and the parts that need it, and says why.
    fn drop_what_overflows(&self, emitted: &mut [Option<Emitted>]) -> Result<Option<String>> {
        let Some(last) = emitted.last_mut().and_then(|last| last.take_if(|own| own.overflow.is_some()))
        else {
            return Ok(None);
        };
        for (_, part) in izip!(&self.shares, &mut *emitted).filter(|(share, _)| share.is_part()) {
            *part = None;
        }
        let reason = format!(
            "{} cannot hold the model: {}",
            self.last().backend.title,
            last.overflow.unwrap_or_default()
        );
        if emitted.iter().all(Option::is_none) {
            let help = "make it smaller with --compress or a shorter --kv-cache, or compile it for WebGPU";
            return Err(unsupported!("{reason}").with_help(help));
        }
        Ok(Some(reason))
    }

    pub fn write(&self, folder: &Path, options: &ModuleOptions) -> Result<Report> {
        let requests: Vec<_> = self.prepared().map(Prepared::constants).try_collect()?;
        let (writer, mut emitted) =
            ModuleWriter::new(folder, options, &self.description, &requests, |weights| self.emit(weights))?;

        let mut reasons = self.shares.iter().map(Share::reason).collect_vec();
        let mut notes = self.notes();
        if let Some(overflow) = self.drop_what_overflows(&mut emitted)? {
            notes.retain(|note| !note.starts_with(self.last().backend.title));
            notes.push(format!("{overflow}. Only visitors with another back end can load it, where it fits"));
            *reasons.last_mut().expect("a module has a back end") = Some(overflow);
        }
        let contributions =
            izip!(&self.shares, &emitted, &reasons).map(|(share, emitted, reason)| Contribution {
                backend: share.backend,
                emitted: emitted.as_ref(),
                shortfall: reason.as_deref(),
                rest: emitted
                    .as_ref()
                    .and(share.rest)
                    .map(|part| Rest { backend: self.last().backend, part }),
            });
        let size = writer.finish(&contributions.collect_vec())?;

        let costs =
            izip!(&self.shares, &emitted, size.code_bytes).filter_map(|(share, emitted, code_bytes)| {
                let &Emitted { weight_memory, run_memory, .. } = emitted.as_ref()?;
                Some((share.backend, Cost { code_bytes, weight_memory, run_memory }))
            });
        let costs = costs.collect_vec();
        let cost_of = |name| costs.iter().find(|(backend, _)| backend.name == name).map(|&(_, cost)| cost);
        let open_dims = self.description.sizes().names().map(String::from).collect();
        Ok(Report {
            script_bytes: size.script_bytes,
            weight_bytes: size.weight_bytes,
            weight_files: size.weight_files,
            open_dims: if self.description.generation.is_some() { Vec::new() } else { open_dims },
            notes: notes.into_iter().chain(size.commonjs_manifest.map(commonjs_note)).collect(),
            webnn: cost_of("webnn"),
            webgpu: cost_of("webgpu"),
            wasm: cost_of("wasm"),
            costs,
        })
    }

    fn notes(&self) -> Vec<String> {
        let shortfalls = self.shares.iter().filter_map(|share| {
            let extent = if share.is_part() { "a part of this model" } else { "this model" };
            Some(format!("{} runs {extent}, since {}", self.last().backend.title, share.reason()?))
        });
        let graphs = self.prepared().flat_map(|prepared| prepared.graphs().all());
        shortfalls.chain(graphs.flat_map(Graph::notes).map(|note| note.message.clone())).unique().collect()
    }
}

fn commonjs_note(manifest: PathBuf) -> String {
    let effect = "makes Node.js and webpack take model.js for CommonJS";
    format!("{} {effect}: compile into a folder that holds none of your own scripts", manifest.display())
}
