//! From a model to a module: open, optimise, legalize, emit.

use std::path::Path;

use webnnc_ir::Graph;
use webnnc_opt::{CachedDecoder, Settings};
use webnnc_webnn::emit as js;
use webnnc_webnn::{LegalGraph, Legalizer, Ports};

use crate::error::{InFile, Result};
use crate::{Error, Options, source};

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
    /// The dimensions that `load()` needs sizes for.
    pub open_dims: Vec<String>,
    /// The steps that are exact only within some range or precision, in words.
    pub notes: Vec<String>,
}

/// Compiles a model into `model.js`, `model.d.ts` and weight files in the folder `output`.
///
/// # Errors
///
/// If the model cannot be read, if WebNN cannot express it, or if the output cannot be written.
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
    let (model, output) = (model.as_ref(), output.as_ref());
    let graph = source::open(model, options)?;
    match options.kv_cache {
        Some(tokens) => emit_generator(model, &graph, tokens, output, options),
        None if options.module.state.is_empty() => emit(model, &graph, output, options),
        None => emit(
            model,
            &webnnc_opt::with_state(&graph, &options.module.state).in_file(model)?,
            output,
            options,
        ),
    }
}

fn emit_generator(
    model: &Path,
    graph: &Graph,
    tokens: usize,
    output: &Path,
    options: &Options,
) -> Result<Report> {
    if !options.module.state.is_empty() {
        return Err(webnnc_ir::error!("a text generator manages its own state, so it takes no other").into());
    }
    let CachedDecoder { graph, state, fills_from_start } =
        webnnc_opt::with_fixed_cache(graph, tokens).in_file(model)?;
    let graph = webnnc_opt::with_state(&graph, &state).in_file(model)?;
    let mut options = options.clone();
    (options.module.state, options.module.cache) = (state, Some(js::Cache { tokens, fills_from_start }));
    Ok(Report { open_dims: Vec::new(), ..emit(model, &graph, output, &options)? })
}

/// The graph as a device will compute it, lossy choices included.
pub(crate) fn optimised(model: &Path, graph: &Graph, options: &Options) -> Result<Graph> {
    let settings = Settings { layout: options.target()?.preferred_layout(), tuning: options.tuning };
    let observe = &mut |pass, graph: &Graph| options.after_pass(pass, graph);
    observe(IMPORT, graph);
    webnnc_opt::run_passes(webnnc_opt::PASSES, graph, &settings, observe).in_file(model)
}

/// Optimises and legalizes a graph that came from the file `model`.
pub(crate) fn prepare(model: &Path, graph: &Graph, options: &Options, ports: Ports) -> Result<LegalGraph> {
    let graph = optimised(model, graph, options)?;
    let legalizer = Legalizer::new(options.target()?, ports, options.tuning);
    legalizer.run(&graph, &mut |pass, graph| options.after_pass(pass, graph)).in_file(model)
}

/// What stands for the front end among the passes' names.
const IMPORT: &str = "import";

/// Every step after which the graph can be printed, in order.
pub(crate) fn pass_names() -> impl Iterator<Item = &'static str> {
    let shared = webnnc_opt::PASSES.iter().map(|pass| pass.name);
    [IMPORT].into_iter().chain(shared).chain(webnnc_webnn::PASSES.iter().map(|pass| pass.name))
}

/// The part of [`compile`] that follows opening the model.
pub(crate) fn emit(model: &Path, graph: &Graph, output: &Path, options: &Options) -> Result<Report> {
    let legal = prepare(model, graph, options, Ports::Converted)?;
    let size = js::write_module(&legal, output, &options.module).in_file(model)?;
    Ok(Report {
        script_bytes: size.script_bytes,
        weight_bytes: size.weight_bytes,
        weight_files: size.weight_files,
        open_dims: graph.symbols().into_iter().map(String::from).collect(),
        notes: legal.notes().iter().map(|note| note.message.clone()).collect(),
    })
}
