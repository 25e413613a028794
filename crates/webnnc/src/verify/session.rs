//! Compiling graphs and running them in one browser.

use std::path::Path;

use tempfile::TempDir;
use webnnc_browser::{Browser, Request};
use webnnc_ir::{Bindings, Context, Graph, NamedTensors, Result, error};

use super::reference::RANDOM_SEED;
use crate::{Options, pipeline};

pub(crate) struct Session<'a> {
    pub browser: Browser,
    /// Its name.
    pub backend: &'static str,
    pub device: &'a str,
    /// The file that the graphs come from.
    pub model: &'a Path,
    pub options: Options,
}

pub(crate) fn scratch_folder() -> Result<TempDir> {
    tempfile::tempdir().context(|| "cannot make a temporary folder")
}

impl Session<'_> {
    /// Compiles and runs a graph whose inputs' sizes are all known.
    pub fn run(&mut self, graph: &Graph, inputs: &NamedTensors) -> Result<NamedTensors> {
        let (folder, sizes) = (scratch_folder()?, Bindings::new());
        pipeline::emit(self.model, graph, folder.path(), &self.options).map_err(|cause| error!("{cause}"))?;
        let request = Request {
            backend: self.backend,
            device: self.device,
            seed: Some(RANDOM_SEED),
            ..Request::new(folder.path(), &sizes, inputs)
        };
        Ok(self.browser.run(request)?.outputs)
    }
}
