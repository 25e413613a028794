//! `webnnc validate`.

use std::path::PathBuf;

use clap::Args;
use webnnc_format::document::GraphFile;
use webnnc_format::weights::Weights;

use crate::cli::output;
use crate::error::Result;

/// Check a graph's operators, options, types, shapes, names and weights
#[derive(Args)]
#[command(after_help = "Example:
  webnnc validate model.webnn --weights-manifest model.manifest.json")]
pub(in crate::cli) struct Validate {
    /// A .webnn or GraphJson file
    path: PathBuf,

    /// Check @weights against this manifest or .safetensors file [default: the weights with the graph's name, if any]
    #[arg(long, value_name = "FILE")]
    weights_manifest: Option<PathBuf>,
}

impl Validate {
    pub fn run(self) -> Result<()> {
        let file = GraphFile::open(&self.path)?;
        // A `model.weights` beside the graph may be another graph's.
        let has_own =
            file.needs_weights() && Weights::named_after(&self.path).iter().any(|path| path.exists());
        let weights = match &self.weights_manifest {
            Some(manifest) => Some(Weights::listed_in(manifest)?),
            None => has_own.then(|| Weights::beside(&self.path)).transpose()?,
        };
        file.validate(weights.as_ref())?;
        output::status("OK");
        Ok(())
    }
}
