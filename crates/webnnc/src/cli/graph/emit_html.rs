//! `webnnc emit-html`.

use std::path::PathBuf;

use clap::Args;
use webnnc_format::document::{GraphFile, Lowered};
use webnnc_viewer::Picture;

use crate::cli::files::print;
use crate::error::Result;

/// Print an offline page that shows a graph as it is written
#[derive(Args)]
#[command(after_help = "Example:
  webnnc emit-html model.webnn > model.html")]
pub(in crate::cli) struct EmitHtml {
    /// A .webnn or GraphJson file. Its weights are not read
    path: PathBuf,
}

impl EmitHtml {
    pub fn run(self) -> Result<()> {
        let file = GraphFile::open(&self.path)?;
        let Lowered { graph, unbound } = file.lower(None)?;
        let file_name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let mut picture = Picture::of_graph(&graph, file.document.name.as_deref().unwrap_or(&file_name));
        picture.show_as_weights(&graph, |input| unbound.contains_key(input));
        Ok(print(|out| out.write_all(picture.to_html().as_bytes()))?)
    }
}
