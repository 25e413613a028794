//! The commands that move tensors between a graph, a weights file and a folder.

use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;
use webnnc_format::document::GraphFile;
use webnnc_format::weights::{self, Folder, Manifest, Tensors, Weights, is_safetensors, tensor_file};
use webnnc_ir::Buffer;

use crate::cli::files::{Files, write_file};
use crate::cli::output;
use crate::error::{InFile, Result};

/// List a folder's NAME.bin and NAME.meta.json files in a manifest
#[derive(Args)]
#[command(after_help = "Example:
  webnnc create-manifest --input-dir tensors --output model.manifest.json")]
pub(in crate::cli) struct CreateManifest {
    /// The folder of tensors
    #[arg(long, value_name = "DIR")]
    input_dir: PathBuf,

    /// The manifest to write
    #[arg(long, value_name = "FILE")]
    output: PathBuf,

    /// The byte order to record. No bytes are swapped
    #[arg(long, default_value = "little", value_parser = ["little", "big"])]
    endianness: String,
}

impl CreateManifest {
    pub fn run(self) -> Result<()> {
        let mut manifest = Folder(&self.input_dir).manifest()?;
        manifest.endianness = self.endianness;
        Ok(write_file(&self.output, |out| manifest.write(out))?)
    }
}

/// Join a folder's NAME.bin files into one weights file
#[derive(Args)]
#[command(after_help = "Example:
  webnnc pack-weights --manifest model.manifest.json --input-dir tensors --output model.weights")]
pub(in crate::cli) struct PackWeights {
    /// The manifest that lists the tensors
    #[arg(long, value_name = "FILE")]
    manifest: PathBuf,

    /// The folder of tensors
    #[arg(long, value_name = "DIR")]
    input_dir: PathBuf,

    /// The .weights or .safetensors file to write
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

impl PackWeights {
    pub fn run(self) -> Result<()> {
        let (manifest, folder) = (Manifest::read(&self.manifest)?, Folder(&self.input_dir));
        Ok(write_file(&self.output, |out| match is_safetensors(&self.output) {
            true => weights::write_safetensors(out, &folder.tensors(&manifest)?),
            false => folder.pack(&manifest, out),
        })?)
    }
}

#[derive(Args)]
struct WeightsFlags {
    /// A .weights or .safetensors file
    #[arg(long, value_name = "FILE")]
    weights: PathBuf,

    /// The manifest of a .weights file [default: the one beside it]
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
}

impl WeightsFlags {
    fn open(&self) -> Result<Weights> {
        Ok(Weights::open(&self.weights, self.manifest.as_deref())?)
    }
}

/// Write each tensor of a weights file as NAME.bin
#[derive(Args)]
#[command(after_help = "Example:
  webnnc unpack-weights --weights model.safetensors --output-dir tensors")]
pub(in crate::cli) struct UnpackWeights {
    #[command(flatten)]
    from: WeightsFlags,

    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
}

impl UnpackWeights {
    pub fn run(self) -> Result<()> {
        let mut files = Files::default();
        add_tensor_files(&mut files, &self.output_dir, self.from.open()?.contents())
            .in_file(&self.from.weights)?;
        Ok(files.commit()?)
    }
}

/// Move a graph's @bytes constants to a weights file
#[derive(Args)]
#[command(after_help = "Example:
  webnnc extract-weights --input inline.json --output-dir tensors \\
    --weights model.weights --manifest model.manifest.json --output-graph model.json")]
pub(in crate::cli) struct ExtractWeights {
    /// A .webnn or GraphJson file
    #[arg(long, value_name = "FILE")]
    input: PathBuf,

    /// Each tensor is also written to DIR/tensors/NAME.bin
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,

    /// The .weights or .safetensors file to write
    #[arg(long, value_name = "FILE")]
    weights: PathBuf,

    /// The manifest to write, for a .weights file
    #[arg(long, value_name = "FILE")]
    manifest: PathBuf,

    /// The GraphJson file to write
    #[arg(long, value_name = "FILE")]
    output_graph: PathBuf,
}

impl ExtractWeights {
    pub fn run(self) -> Result<()> {
        let GraphFile { source, mut document } = GraphFile::open(&self.input)?;
        let kept = document.weight_keys().count();
        document.sort();
        let tensors = document.extract_weights().map_err(|error| source.explain(error))?;
        let contents =
            tensors.iter().map(|(key, constant)| Ok((key.as_str(), constant.tensor()?.bytes().clone())));

        let mut files = Files::default();
        add_tensor_files(
            &mut files,
            &self.output_dir.join("tensors"),
            contents.collect::<Result<Vec<_>>>()?,
        )?;
        add_weights(&mut files, &tensors, &self.weights, &self.manifest)?;
        files.add(&self.output_graph, |out| document.write_json(out))?;
        files.commit()?;
        if kept > 0 {
            output::note(format_args!(
                "{kept} constants were @weights already, and are not in the new weights file"
            ));
        }
        output::status(format_args!("wrote {}", self.output_graph.display()));
        Ok(())
    }
}

/// Copy a weights file's tensors into its graph, as @bytes
#[derive(Args)]
#[command(after_help = "Example:
  webnnc inline-weights --input model.json --weights model.safetensors --output inline.json")]
pub(in crate::cli) struct InlineWeights {
    /// A .webnn or GraphJson file
    #[arg(long, value_name = "FILE")]
    input: PathBuf,

    #[command(flatten)]
    from: WeightsFlags,

    /// The GraphJson file to write
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

impl InlineWeights {
    pub fn run(self) -> Result<()> {
        let GraphFile { source, mut document } = GraphFile::open(&self.input)?;
        document.sort();
        document.inline_weights(&self.from.open()?).map_err(|error| source.explain(error))?;
        write_file(&self.output, |out| document.write_json(out))?;
        output::status(format_args!("wrote {}", self.output.display()));
        Ok(())
    }
}

/// Checks every name before it makes the folder.
fn add_tensor_files<'a>(
    files: &mut Files,
    folder: &Path,
    contents: impl IntoIterator<Item = (&'a str, Buffer)>,
) -> webnnc_ir::Result<()> {
    let named: Vec<_> =
        contents.into_iter().map(|(key, bytes)| tensor_file(key).map(|name| (name, bytes))).try_collect()?;
    for (name, bytes) in named {
        files.add(&folder.join(name), |out| out.write_all(&bytes))?;
        bytes.release();
    }
    Ok(())
}

/// The extension chooses the format, and safetensors has no manifest.
pub(super) fn add_weights(files: &mut Files, tensors: &Tensors, path: &Path, manifest: &Path) -> Result<()> {
    if is_safetensors(path) {
        return Ok(files.add(path, |out| weights::write_safetensors(out, tensors))?);
    }
    files.add(path, |out| weights::write_packed(out, tensors))?;
    Ok(files.add(manifest, |out| Manifest::of(tensors).write(out))?)
}
