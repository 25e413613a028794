//! What the user can choose about a compilation.

use std::path::{Path, PathBuf};

use webnnc_format::js::ModuleOptions;
use webnnc_ir::{Bindings, Context, Target};

use crate::error::{InFile, Result};

/// How to compile. The defaults give a module that is exact and runs on any WebNN device.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) dims: Bindings,
    /// Sizes from a file that may serve several models, so that names this one lacks are no error.
    pub(crate) shared_dims: Bindings,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<String>,
    pub(crate) limits: Option<PathBuf>,
    pub(crate) module: ModuleOptions,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pins a dimension. Those left open get their sizes in the module's `load()`.
    pub fn dim(mut self, name: impl Into<String>, size: u32) -> Self {
        self.dims.insert(name.into(), size.into());
        self
    }

    /// Cuts an ONNX model at these tensors, which become inputs. Of the model's own inputs, only those that
    /// are still needed stay.
    pub fn inputs(mut self, tensors: impl IntoIterator<Item: Into<String>>) -> Self {
        self.inputs = tensors.into_iter().map(Into::into).collect();
        self
    }

    /// Cuts an ONNX model at these tensors, which replace its outputs.
    pub fn outputs(mut self, tensors: impl IntoIterator<Item: Into<String>>) -> Self {
        self.outputs = tensors.into_iter().map(Into::into).collect();
        self
    }

    /// Compiles for one device, given a file with the JSON of its `MLContext.opSupportLimits()`.
    pub fn target_limits(mut self, file: impl Into<PathBuf>) -> Self {
        self.limits = Some(file.into());
        self
    }

    pub(crate) fn target(&self) -> Result<Target> {
        let Some(file) = &self.limits else { return Ok(Target::portable()) };
        Target::from_json(&read_text(file)?).in_file(file)
    }
}

/// A UTF-8 file, without the byte order mark that some editors add.
pub(crate) fn read_text(file: &Path) -> Result<String> {
    let text = std::fs::read_to_string(file).context(|| format!("cannot read {}", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
