//! What the user can choose about a compilation.

use std::path::PathBuf;

use webnnc_ir::input_files::read_text;
use webnnc_ir::{Bindings, Graph};
use webnnc_module::{Form, ModuleOptions};
use webnnc_opt::{Compression, Tuning};
use webnnc_webnn::Target;

use crate::error::{InFile, Result};
use crate::pipeline::{Backend, Pipeline, Registration};

/// How to compile. The defaults give a module that is exact and runs in any browser.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) dims: Bindings,
    /// Sizes from a file that may serve several models, so that names this one lacks are no error.
    pub(crate) shared_dims: Bindings,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<String>,
    pub(crate) values: Vec<(String, String)>,
    pub(crate) limits: Option<PathBuf>,
    pub(crate) tuning: Tuning,
    /// All of them, unless some are chosen.
    pub(crate) chosen_backends: Option<Vec<&'static Registration>>,
    pub(crate) state: Vec<(String, String)>,
    /// Whether the back ends that can do so time their kernels.
    pub(crate) profiles: bool,
    pub(crate) kv_cache: Option<usize>,
    pub(crate) module: ModuleOptions,
    pub(crate) print_after: Option<PrintAfter>,
}

/// The passes whose results are wanted, and what to do with each.
#[derive(Clone, Debug)]
pub struct PrintAfter {
    pub passes: Vec<&'static str>,
    pub print: fn(&str, &Graph),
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
    /// are still needed stay. `"NAME=float32[batch,3]"` gives one a type.
    pub fn inputs(mut self, tensors: impl IntoIterator<Item: Into<String>>) -> Self {
        self.inputs = tensors.into_iter().map(Into::into).collect();
        self
    }

    /// Cuts an ONNX model at these tensors, which replace its outputs.
    pub fn outputs(mut self, tensors: impl IntoIterator<Item: Into<String>>) -> Self {
        self.outputs = tensors.into_iter().map(Into::into).collect();
        self
    }

    /// Fixes a small input of an ONNX model at compile time: `16000`, `true`, or `0.667,1,0.8`.
    pub fn input_value(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.values.push((name.into(), value.to_string()));
        self
    }

    /// Compiles for one device, given a file with the JSON of its `MLContext.opSupportLimits()`.
    pub fn target_limits(mut self, file: impl Into<PathBuf>) -> Self {
        self.limits = Some(file.into());
        self
    }

    /// Feeds an output to an input of the next run, on the device, starting from zeros.
    pub fn state(mut self, output: impl Into<String>, input: impl Into<String>) -> Self {
        self.state.push((output.into(), input.into()));
        self
    }

    /// Turns a Hugging Face decoder into a text generator, with a cache of this many tokens.
    pub fn kv_cache(mut self, tokens: usize) -> Self {
        self.kv_cache = Some(tokens);
        self
    }

    /// Stores the weights in fewer bits. This changes the results.
    pub fn compress(mut self, compression: Compression) -> Self {
        self.tuning.compression = Some(compression);
        self
    }

    /// Computes in float16, apart from the steps that are prone to overflow. This changes the results.
    pub fn compute_in_float16(mut self) -> Self {
        self.tuning.computes_in_float16 = true;
        self
    }

    /// Leaves quantized weights for a WebNN device to expand on every run, if they come to at most 400 MB as
    /// floats. That costs time, and whether it saves memory depends on the device.
    pub fn keep_weights_quantized(mut self) -> Self {
        self.tuning.keeps_weights_quantized = true;
        self
    }

    /// Sets the most that one weight file holds. The default is 24,000,000 bytes.
    pub fn shard_size(mut self, bytes: std::num::NonZeroUsize) -> Self {
        self.module.shard_bytes = bytes.get();
        self
    }

    /// Chooses the back ends. The default is all of them.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.chosen_backends = Some(backend.list());
        self
    }

    pub(crate) fn backends(&self) -> Vec<&'static Registration> {
        self.chosen_backends.clone().unwrap_or_else(|| Backend::All.list())
    }

    /// Whether the module must be one static graph, having no back end that could run anything else.
    pub(crate) fn is_static(&self) -> bool {
        self.backends().iter().all(|backend| backend.info.form == Form::Static)
    }

    pub(crate) fn pipeline(&self) -> Result<Pipeline> {
        Ok(Pipeline {
            target: self.target()?,
            tuning: self.tuning,
            backends: self.backends(),
            state: self.state.clone(),
            kv_cache: self.kv_cache,
            profiles: self.profiles,
            print_after: self.print_after.clone(),
        })
    }

    pub(crate) fn target(&self) -> Result<Target> {
        let Some(file) = &self.limits else { return Ok(Target::portable()) };
        Target::from_json(&read_text(file)?).in_file(file)
    }
}
