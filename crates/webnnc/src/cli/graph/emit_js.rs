//! `webnnc emit-js`.

use std::path::PathBuf;

use clap::Args;
use webnnc_format::document::{GraphFile, Lowered};
use webnnc_webnn::Target;
use webnnc_webnn::emit::{Expanded, build_graph_module};

use crate::cli::files::print;
use crate::cli::output;
use crate::error::Result;

/// Print a module with buildGraph(context, weights) and WeightsFile
#[derive(Args)]
#[command(after_help = "Example:
  webnnc emit-js model.webnn > build-graph.js")]
pub(in crate::cli) struct EmitJs {
    /// A .webnn or GraphJson file. Its weights are not read
    path: PathBuf,
}

impl EmitJs {
    pub fn run(self) -> Result<()> {
        let file = GraphFile::open(&self.path)?;
        let Lowered { graph, unbound } = file.lower(None)?;
        // No optimisation: it would rearrange weights, and these stay as they are in their file.
        let explain = |error| file.source.explain(error);
        let expanded = Expanded::new(&graph, &unbound, &Target::portable()).map_err(explain)?;
        let script = build_graph_module(&expanded, &unbound).map_err(explain)?;
        expanded.graph().notes().iter().for_each(|note| output::note(&note.message));
        Ok(print(|out| out.write_all(script.as_bytes()))?)
    }
}
