//! Flags that several commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::PossibleValuesParser;
use itertools::Itertools;
use webnnc_ir::input_files::read_text;
use webnnc_ir::{Bindings, Context, MAX_SIZE, error};
use webnnc_opt::{Compression, Tuning};

use crate::error::{InFile, Result};
use crate::pipeline::{BACKENDS, Registration, backends_named};
use crate::{Backend, Options};

#[derive(Args)]
pub(super) struct DimFlags {
    /// Pin a dimension at compile time (repeatable)
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim)]
    override_dim: Vec<(String, u64)>,

    /// Pin the dimensions in a JSON file: {"NAME": N}, flat or under "freeDimensionOverrides"
    #[arg(long, value_name = "FILE")]
    override_dims_file: Option<PathBuf>,
}

impl DimFlags {
    pub fn options(&self) -> Result<Options> {
        let shared_dims = self.override_dims_file.as_deref().map(read_dims).transpose()?.unwrap_or_default();
        Ok(Options { dims: self.override_dim.iter().cloned().collect(), shared_dims, ..Options::default() })
    }
}

#[derive(Args)]
pub(super) struct CompileFlags {
    #[command(flatten)]
    dims: DimFlags,

    /// Start an ONNX model at these tensors, each NAME or NAME=float32[n,3] (`\,` is a comma in a name)
    #[arg(long, value_name = "TENSOR,...")]
    inputs: Vec<String>,

    /// End an ONNX model at these tensors
    #[arg(long, value_name = "TENSOR,...")]
    outputs: Vec<String>,

    /// Fix a small input at compile time, such as sr=16000 (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_value)]
    input_value: Vec<(String, String)>,

    /// The back ends that the module gets [default: all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = backend_names())]
    pub backend: Vec<String>,

    /// `portable` for any device, or a file with one device's opSupportLimits()
    #[arg(long, value_name = "portable|LIMITS.json", default_value = "portable")]
    target: PathBuf,

    /// Store weights in fewer bits (lossy)
    #[arg(long, value_name = "TYPE", value_parser = ["f16", "int8", "int4"])]
    compress: Option<String>,

    /// Compute in float16 where that is safe, for GPUs and NPUs (lossy)
    #[arg(long, value_name = "TYPE", value_parser = ["f16"])]
    precision: Option<String>,

    /// Let a WebNN device expand quantized weights on every run, up to 400 MB
    #[arg(long)]
    keep_quantized: bool,
}

impl CompileFlags {
    pub fn options(&self) -> Result<Options> {
        let limits = (self.target != Path::new("portable")).then(|| self.target.clone());
        Ok(Options {
            limits,
            chosen_backends: (!self.backend.is_empty()).then(|| chosen_backends(&self.backend)),
            tuning: Tuning {
                compression: self.compress.as_deref().map(|name| match name {
                    "f16" => Compression::Float16,
                    "int8" => Compression::Int8,
                    _ => Compression::Int4,
                }),
                computes_in_float16: self.precision.is_some(),
                keeps_weights_quantized: self.keep_quantized,
            },
            inputs: tensor_names(&self.inputs),
            outputs: tensor_names(&self.outputs),
            values: self.input_value.clone(),
            ..self.dims.options()?
        })
    }
}

/// What `--backend` calls WebNN and WebAssembly together.
const BOTH: &str = "both";

fn backend_names() -> PossibleValuesParser {
    PossibleValuesParser::new(BACKENDS.iter().map(|backend| backend.info.name).chain([BOTH]))
}

fn chosen_backends(names: &[String]) -> Vec<&'static Registration> {
    let pair = names.iter().filter(|name| *name == BOTH).flat_map(|_| Backend::Both.list());
    backends_named(
        &names.iter().map(String::as_str).chain(pair.map(|backend| backend.info.name)).collect_vec(),
    )
}

/// Splits at commas, apart from escaped ones and those in the brackets of a type.
fn tensor_names(lists: &[String]) -> Vec<String> {
    let is_in_type = |name: &str| {
        let ty = name.rsplit_once('=').and_then(|(_, ty)| ty.split_once('['));
        ty.is_some_and(|(dtype, sizes)| dtype.chars().all(char::is_alphanumeric) && !sizes.contains(']'))
    };
    let join = |name: String, more: String| match name.strip_suffix('\\') {
        Some(start) => Ok(format!("{start},{more}")),
        None if is_in_type(&name) => Ok(format!("{name},{more}")),
        None => Err((name, more)),
    };
    lists.iter().flat_map(|list| list.split(',').map(String::from).coalesce(join)).collect()
}

fn parse_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.rsplit_once('=').ok_or("expected NAME=VALUE, such as sr=16000")?;
    Ok((name.into(), value.into()))
}

/// A name may hold `=` itself, so the size is what follows the last one.
pub(super) fn parse_dim(text: &str) -> Result<(String, u64), String> {
    let (name, size) = text.rsplit_once('=').ok_or("expected NAME=N, such as batch_size=1")?;
    let size = size.trim().parse().ok().filter(|&size| size <= MAX_SIZE as u64);
    Ok((name.into(), size.ok_or(format!("the size must be a whole number from 0 to {MAX_SIZE}"))?))
}

pub(super) fn read_dims(file: &Path) -> Result<Bindings> {
    parse_dims(&read_text(file)?).in_file(file)
}

pub(super) fn parse_dims(json: &str) -> webnnc_ir::Result<Bindings> {
    let help = r#"write it as {"batch_size": 1, "sequence_length": 128}"#;
    let document: serde_json::Value =
        serde_json::from_str(json).context(|| "it is not JSON").map_err(|e| e.with_help(help))?;
    let sizes = document.get("freeDimensionOverrides").unwrap_or(&document).as_object();
    let size = |(name, size): (&String, &serde_json::Value)| {
        let whole =
            size.as_f64().filter(|size| size.fract() == 0.0 && (0.0..=MAX_SIZE as f64).contains(size));
        Ok((
            name.clone(),
            whole
                .ok_or_else(|| error!("the size of {name:?} is {size}, not a whole number").with_help(help))?
                as u64,
        ))
    };
    sizes.ok_or_else(|| error!("it is not a JSON object").with_help(help))?.iter().map(size).collect()
}
