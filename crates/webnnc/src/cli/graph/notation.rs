//! `webnnc parse` and `webnnc serialize`, which change the notation and check only the syntax.

use std::path::PathBuf;

use clap::Args;
use webnnc_format::document::GraphFile;

use crate::cli::files::print;
use crate::error::Result;

/// Print a .webnn graph as GraphJson
#[derive(Args)]
#[command(after_help = "Example:
  webnnc parse model.webnn > model.json")]
pub(in crate::cli) struct Parse {
    /// The graph's file
    path: PathBuf,
}

impl Parse {
    pub fn run(self) -> Result<()> {
        let mut document = GraphFile::open(&self.path)?.document;
        document.sort();
        Ok(print(|out| document.write_json(out).and_then(|()| writeln!(out)))?)
    }
}

/// Print a GraphJson graph as .webnn text
#[derive(Args)]
#[command(after_help = "Example:
  webnnc serialize model.json > model.webnn")]
pub(in crate::cli) struct Serialize {
    /// The graph's file
    path: PathBuf,

    /// Mark the graph as @quantized
    #[arg(long)]
    quantized: bool,
}

impl Serialize {
    pub fn run(self) -> Result<()> {
        let mut document = GraphFile::open(&self.path)?.document;
        document.quantized |= self.quantized;
        document.sort();
        document.name_outputs();
        Ok(print(|out| write!(out, "{document}"))?)
    }
}
