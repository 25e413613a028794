//! `webnnc limits`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use webnnc_webnn::Target;

use super::browser::BrowserFlags;
use super::files::{print, write_file};
use super::output;
use crate::error::Result;

/// Ask a browser what its device supports, for --target
#[derive(Args)]
#[command(after_help = "Example:
  webnnc limits --device gpu -o gpu.json
  webnnc compile model.onnx -o public/model --target gpu.json")]
pub(super) struct Limits {
    #[command(flatten)]
    browser: BrowserFlags,

    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Limits {
    pub fn run(self) -> Result<()> {
        let json = format!("{:#}", self.browser.launch()?.limits(&self.browser.device)?);
        Target::from_json(&json).map_err(|error| error.about("the browser's answer"))?;
        let write = |out: &mut dyn Write| writeln!(out, "{json}");
        let Some(path) = &self.output else { return Ok(print(write)?) };
        write_file(path, write)?;
        output::status(format_args!("wrote {}", path.display()));
        Ok(())
    }
}
