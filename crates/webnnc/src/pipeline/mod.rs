//! From a model to a module: import, optimise, hand to each back end, write.

mod backends;
mod build;
mod compiled;
mod describe;
mod generator;
mod parallel;

use std::path::Path;

use webnnc_ir::Graph;
use webnnc_module::BackendInfo;

pub(crate) use self::backends::{BACKENDS, named as backends_named};
pub use self::backends::{Backend, Registration};
pub use self::build::{Pipeline, Source};
pub use self::compiled::{Compiled, Share};
use crate::error::{InFile, Result};
use crate::{Error, Options, source};

/// What one back end costs a visitor.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Cost {
    /// The scripts and kernels that it downloads, before compression. The weights come on top.
    pub code_bytes: u64,
    /// What the weights take in the browser, as the back end holds them.
    pub weight_memory: u64,
    /// The most that a run's tensors take beside them, if that is known.
    pub run_memory: Option<u64>,
}

/// What [`compile`] wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The size of `model.js`.
    pub script_bytes: u64,
    /// The size of all weight files together.
    pub weight_bytes: u64,
    /// How many weight files there are.
    pub weight_files: usize,
    /// The dimensions that are left open, for `load()` or `run()` to give sizes to.
    pub open_dims: Vec<String>,
    /// The steps that are exact only within some range or precision, in words.
    pub notes: Vec<String>,
    /// What WebNN costs, if the module has that back end.
    pub webnn: Option<Cost>,
    /// What WebGPU costs, if the module has that back end. Its memory is the GPU's.
    pub webgpu: Option<Cost>,
    /// What WebAssembly costs, if the module has that back end.
    pub wasm: Option<Cost>,
    /// Each back end that holds some of the model.
    pub(crate) costs: Vec<(&'static BackendInfo, Cost)>,
}

/// Compiles a model into `model.js`, `model.d.ts`, and the files that they name, in the folder `output`.
///
/// # Errors
///
/// If the model cannot be read, if no chosen back end can express it, or if the output cannot be written.
/// Earlier output in the folder is then left as it was.
///
/// # Examples
///
/// ```
/// use webnnc::{Options, compile};
///
/// # let folder = tempfile::tempdir()?;
/// # let (model, output) = ("tests/cases/conv_asymmetric_pads/model.onnx", folder.path());
/// let report = compile(model, output, &Options::new())?;
/// assert!(report.open_dims.is_empty());
///
/// let error = compile(model, output, &Options::new().dim("batch", 1)).unwrap_err();
/// assert!(error.to_string().contains(r#"the model has no dimension "batch""#));
/// assert_eq!(output.join("model.js").metadata()?.len(), report.script_bytes);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn compile(
    model: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &Options,
) -> Result<Report, Error> {
    let model = model.as_ref();
    let output = output.as_ref();
    let pipeline = options.pipeline()?;
    let compiled = if webnnc_format::document::GraphFile::is_at(model) {
        pipeline.build(Source::Graph(&source::open(model, options)?))
    } else {
        let (onnx, import) = source::open_onnx(model, options)?;
        pipeline.build(Source::Onnx(&onnx, &import))
    };
    compiled.in_file(model)?.write(output, &options.module).in_file(model)
}

/// The graph as a device will compute it, lossy choices included.
pub(crate) fn optimised(model: &Path, graph: &Graph, options: &Options) -> Result<Graph> {
    options.pipeline()?.optimise(graph).in_file(model)
}

/// What stands for the front end among the passes' names.
const IMPORT: &str = "import";

/// Every step after which the graph can be printed, in order.
pub(crate) fn pass_names() -> impl Iterator<Item = &'static str> {
    let shared = webnnc_opt::PASSES.iter().map(|pass| pass.name);
    [IMPORT].into_iter().chain(shared).chain(BACKENDS.iter().flat_map(|backend| (backend.info.passes)()))
}

/// Like [`compile`], for a graph that came from the file `model`.
pub(crate) fn emit(model: &Path, graph: &Graph, output: &Path, options: &Options) -> Result<Report> {
    options
        .pipeline()?
        .build(Source::Graph(graph))
        .in_file(model)?
        .write(output, &options.module)
        .in_file(model)
}
