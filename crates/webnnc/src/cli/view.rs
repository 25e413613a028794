//! `webnnc view`.

use std::path::PathBuf;

use clap::Args;
use webnnc_ir::Context;

use super::files::write_file;
use super::flags::CompileFlags;
use super::output;
use crate::error::Result;
use crate::examine::{Snapshot, examine};

/// Show a model's graph in the browser, as one HTML file that works offline
#[derive(Args)]
#[command(after_help = "Examples:
  webnnc view model.onnx
  webnnc view model.onnx --stage source -o model.html")]
pub(super) struct View {
    /// The model's file, or hf:OWNER/REPO[/FILE][@REVISION] on the Hugging Face Hub
    model: PathBuf,

    /// Write the page here, and do not open it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Which graph to show. A blocked model is shown at the last stage that it reaches
    #[arg(long, value_enum, default_value_t = Snapshot::Compiled)]
    stage: Snapshot,

    #[command(flatten)]
    flags: CompileFlags,
}

impl View {
    pub fn run(mut self) -> Result<()> {
        self.model = super::model::fetch(&self.model)?;
        let examined = examine(&self.model, &self.flags.options()?)?;
        let title = self.model.file_name().unwrap_or_default().to_string_lossy();
        let page = examined.picture(&title, self.stage).to_html();
        if examined.compiled.is_err() {
            output::note("the model does not compile, and the page shows what blocks it in red");
        }
        let path = self.output.clone().map_or_else(lasting_file, Ok)?;
        write_file(&path, |out| out.write_all(page.as_bytes()))?;
        output::status(format_args!("wrote {}", path.display()));
        if self.output.is_none() {
            let opened = opener::open_browser(&path).context(|| "cannot start a browser");
            opened
                .map_err(|error| error.with_help("open the file yourself, or name a browser in BROWSER"))?;
        }
        Ok(())
    }
}

/// A temporary file that outlives us, since the browser reads it later.
fn lasting_file() -> webnnc_ir::Result<PathBuf> {
    let file = tempfile::Builder::new().prefix("webnnc-").suffix(".html").disable_cleanup(true).tempfile();
    Ok(file.context(|| "cannot make a temporary file")?.path().into())
}
