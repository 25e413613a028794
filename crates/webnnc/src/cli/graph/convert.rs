//! `webnnc convert-onnx`: the pipeline of `compile`, with a graph file at its end.

use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;
use webnnc_format::document::{Description, OWN_VERSION, Style};
use webnnc_ir::{Graph, error};
use webnnc_onnx::Model;
use webnnc_webnn::{LegalGraph, Ports, Quirk, Target, legalize};

use super::bounded::bounded;
use super::weights::add_weights;
use crate::cli::files::Files;
use crate::cli::flags::{DimFlags, parse_dims, read_dims};
use crate::cli::{model, output};
use crate::error::{InFile, Result};
use crate::{Error, Options, source};

/// `emit-js` and `compile` see to these. Here stages would need version 3 for open sizes, and other readers
/// of the file may have more memory.
const LEFT_TO_READERS: [Quirk; 2] = [Quirk::LongSums, Quirk::LargeWorkspace];

/// Convert an ONNX model to a .webnn or GraphJson graph, and its weights
#[derive(Args)]
#[command(
    after_help = "Example:\n  webnnc convert-onnx --input model.onnx --override-dim sequence_length=128"
)]
pub(in crate::cli) struct ConvertOnnx {
    /// The model's file, or hf:OWNER/REPO[/FILE][@REVISION] on the Hugging Face Hub
    #[arg(long, value_name = "FILE")]
    input: PathBuf,

    /// The graph to write, as GraphJson if it ends in .json [default: STEM.webnn]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The .weights or .safetensors file to write [default: STEM.weights]
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,

    /// The manifest to write, for a .weights file [default: STEM.manifest.json]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,

    /// Keep the weights in the graph
    #[arg(long)]
    inline_weights: bool,

    #[command(flatten)]
    dims: DimFlags,

    /// Accepted for webnn-graph's scripts. The graph is always optimised
    #[arg(long)]
    optimize: bool,

    /// Leave the dimensions that have no size open
    #[arg(long)]
    experimental_dynamic_inputs: bool,
}

impl ConvertOnnx {
    pub fn run(mut self) -> Result<()> {
        let name = model::name(&self.input)?;
        let path = |given: &Option<PathBuf>, extension| {
            given.clone().unwrap_or_else(|| name.with_added_extension(extension))
        };
        self.input = model::fetch(&self.input)?;
        let model = Model::open(&self.input).in_file(&self.input)?;
        let options = self.options(&model)?;
        let graph = source::open(&self.input, &options).map_err(|error| self.explained(error, &options))?;
        let (legal, Description { mut document, tensors, renamed }) = self.describe(&graph, &options)?;
        if legal.outputs().is_empty() {
            let error = error!("every output is empty, and WebNN has no empty tensors");
            return Err(error.with_help("give it other sizes, or use `webnnc compile`")).in_file(&self.input);
        }
        document.name = Some(model.graph().name.clone()).filter(|name| !name.is_empty());

        let mut files = Files::default();
        if !self.inline_weights {
            let (weights, manifest) = (path(&self.weights, "weights"), path(&self.manifest, "manifest.json"));
            add_weights(&mut files, &tensors, &weights, &manifest)?;
        }
        let path = path(&self.output, "webnn");
        let is_json = path.extension().is_some_and(|extension| extension == "json");
        files.add(&path, |out| if is_json { document.write_json(out) } else { write!(out, "{document}") })?;
        let written = files.paths().map(Path::display).join(", ");
        files.commit()?;

        print_notes(&legal, &renamed);
        if document.version == OWN_VERSION {
            output::note(
                "the open dimensions need version 3, which only webnnc reads; pin them for version 1",
            );
        }
        output::status(format_args!("wrote {written}"));
        Ok(())
    }

    /// Says so if the model is fine, and only more than a graph file can hold.
    fn explained(&self, error: Error, options: &Options) -> Error {
        let is_program = source::open_onnx(&self.input, options)
            .is_ok_and(|(model, import)| model.import_program(&import).is_ok());
        if is_program {
            output::note(
                "a graph file holds one static WebNN graph, and this model is more than that; \
                 `webnnc compile` takes it as it is",
            );
        }
        error
    }

    /// Optimising may multiply open dimensions together, and a file that others can read matters more.
    fn describe(&self, graph: &Graph, options: &Options) -> Result<(LegalGraph, Description)> {
        let style = Style { inline_weights: self.inline_weights, portable_names: true };
        let describe =
            |legal| Description::new(&bounded(&legal)?, style).map(|description| (legal, description));
        let is_portable = |(_, description): &(_, Description)| description.document.version < OWN_VERSION;
        let mut pipeline = options.pipeline()?;
        pipeline.target = LEFT_TO_READERS.into_iter().fold(pipeline.target, Target::without);
        let optimised = pipeline.for_webnn(graph, Ports::Declared).and_then(describe).in_file(&self.input)?;
        if is_portable(&optimised) {
            return Ok(optimised);
        }
        let plain = legalize(graph, &pipeline.target, Ports::Declared).and_then(describe);
        Ok(plain.ok().filter(is_portable).unwrap_or(optimised))
    }

    /// Sizes come from the flags, or else from `STEM.dims.json`; then from the metadata; then a batch is 1.
    fn options(&self, model: &Model) -> Result<Options> {
        let (open, mut options) = (model.dimensions(), self.dims.options()?);
        // Scripts pass one set of flags for many models, so a name that this one lacks is no error.
        for name in options.dims.keys().filter(|name| !open.contains(name.as_str())) {
            output::note(format_args!("the inputs have no dimension {name:?}"));
        }
        let sizes = &mut options.shared_dims;
        sizes.append(&mut options.dims);
        let sidecar = self.input.with_extension("dims.json");
        if sizes.is_empty() && sidecar.exists() {
            *sizes = read_dims(&sidecar)?;
        }
        let metadata = model.header().metadata_props.iter();
        for entry in metadata.filter(|entry| entry.key.eq_ignore_ascii_case("freeDimensionOverrides")) {
            let listed = parse_dims(&entry.value).map_err(|error| error.about("its freeDimensionOverrides"));
            listed
                .in_file(&self.input)?
                .into_iter()
                .for_each(|(name, size)| _ = sizes.entry(name).or_insert(size));
        }
        if self.experimental_dynamic_inputs {
            return Ok(options);
        }
        for name in open
            .iter()
            .filter(|name| ["batch_size", "batch", "n", "b"].contains(&name.to_lowercase().as_str()))
        {
            sizes.entry((*name).into()).or_insert(1);
        }
        let missing = open.into_iter().filter(|name| !sizes.contains_key(*name)).collect_vec();
        if missing.is_empty() {
            return Ok(options);
        }
        let flags = missing.iter().map(|name| format!("--override-dim {name}=N")).join(" ");
        let error = error!(
            "the inputs need a size for {}",
            missing.iter().map(|name| format!("{name:?}")).join(", ")
        );
        Err(error.with_help(format!("give {flags}, or --experimental-dynamic-inputs"))).in_file(&self.input)
    }
}

fn print_notes(legal: &LegalGraph, renamed: &[(String, String)]) {
    legal.notes().iter().for_each(|note| output::note(&note.message));
    let declared = legal.declared();
    for (name, ty) in declared.inputs.iter().chain(&declared.outputs).filter(|(_, ty)| ty.is_empty()) {
        output::note(format_args!("{name:?} is left out: it is {ty}, and WebNN has no empty tensors"));
    }
    if !renamed.is_empty() {
        let shown = renamed.iter().take(3).map(|(old, new)| format!("{old:?} is {new}")).join(", ");
        let more = if renamed.len() > 3 { ", and so on" } else { "" };
        output::note(format_args!("inputs and outputs are renamed to identifiers: {shown}{more}"));
    }
}
