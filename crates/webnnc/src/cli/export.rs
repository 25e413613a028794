//! `webnnc export-onnx`.

use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;
use webnnc_onnx::Export;

use super::files::Files;
use super::flags::DimFlags;
use super::output;
use crate::error::{InFile, Result};
use crate::source;

/// Write a .webnn or GraphJson graph as an ONNX model
#[derive(Args)]
#[command(after_help = "Example:\n  webnnc export-onnx model.webnn -o model.onnx")]
pub(super) struct ExportOnnx {
    /// The graph's file, with its weights beside it
    graph: PathBuf,

    /// The model to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Put the weights in FILE.data, as happens anyway past 2 GB
    #[arg(long)]
    external_data: bool,

    #[command(flatten)]
    dims: DimFlags,
}

impl ExportOnnx {
    pub fn run(self) -> Result<()> {
        let graph = source::open(&self.graph, &self.dims.options()?)?;
        let graph = source::expanded(graph).in_file(&self.graph)?;
        let (mut export, mut files) = (Export::new(&graph).in_file(&self.graph)?, Files::default());
        if self.external_data || export.needs_external_data() {
            let name = format!("{}.data", self.output.file_name().unwrap_or_default().display());
            files.add(&self.output.with_file_name(&name), |out| export.write_external_data(&name, out))?;
        }
        files.add(&self.output, |out| export.write_model(out))?;
        let written = files.paths().map(|path| path.display()).join(" and ");
        files.commit()?;
        if !written.is_empty() {
            output::line(format_args!("wrote {written}"));
        }
        Ok(())
    }
}
