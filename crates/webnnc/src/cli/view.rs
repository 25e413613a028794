//! `webnnc view`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde::Deserialize;
use webnnc_ir::{Context, error};
use webnnc_viewer::{Measurement, Picture};

use super::files::write_file;
use super::flags::CompileFlags;
use super::output;
use crate::error::{InFile, Result};
use crate::examine::{Snapshot, examine};

/// Show a model's graph in the browser, as one HTML file that works offline
#[derive(Args)]
#[command(after_help = "Examples:
  webnnc view model.onnx
  webnnc view model.onnx --stage source -o model.html
  webnnc view model.onnx --profile profile.json")]
pub(super) struct View {
    /// The model's file, or hf:OWNER/REPO[/FILE][@REVISION] on the Hugging Face Hub
    model: PathBuf,

    /// Write the page here, and do not open it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Which graph to show. A blocked model is shown at the last stage that it reaches
    #[arg(long, value_enum, default_value_t = Snapshot::Compiled)]
    stage: Snapshot,

    /// Shade by measured times: FILE is what `verify --profile --json` printed
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,

    #[command(flatten)]
    flags: CompileFlags,
}

impl View {
    pub fn run(self) -> Result<()> {
        let profile = self.profile.as_deref().map(Profile::read).transpose()?;
        let examined = examine(&super::model::fetch(&self.model)?, &self.flags.options()?)?;
        let mut picture = examined.picture(&super::model::title(&self.model), self.stage);
        if let Some(profile) = profile {
            profile.add_to(&mut picture)?;
        }
        let page = picture.to_html();
        if examined.module.is_err() {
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

/// The times in a report of `verify`.
struct Profile<'a> {
    path: &'a Path,
    runs: Vec<Vec<Measurement>>,
}

impl<'a> Profile<'a> {
    const HELP: &'static str = "write it with `webnnc verify MODEL --profile --json > FILE`";

    fn read(path: &'a Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Report {
            runs: Vec<Run>,
        }
        #[derive(Deserialize)]
        struct Run {
            profile: Option<Vec<Measurement>>,
        }

        let text = webnnc_ir::input_files::read_text(path)?;
        let report = serde_json::from_str(&text).context(|| "this is not a report of `verify`");
        let report: Report = report.map_err(|error| error.with_help(Self::HELP)).in_file(path)?;
        let runs = report.runs.into_iter().filter_map(|run| run.profile).filter(|times| !times.is_empty());
        let runs: Vec<_> = runs.collect();
        if runs.is_empty() {
            return Err(error!("this report holds no profile").with_help(Self::HELP)).in_file(path);
        }
        Ok(Self { path, runs })
    }

    fn add_to(&self, picture: &mut Picture) -> Result<()> {
        let strays = picture.add_profile(&self.runs);
        let Some(first) = strays.first() else { return Ok(()) };
        if picture.steps.iter().all(|step| step.timing.is_none()) {
            let error = error!("the model has none of this profile's nodes, such as {first:?}");
            return Err(error.with_help("profile the same model, with the same flags")).in_file(self.path);
        }
        let count = strays.len();
        output::note(format_args!("the picture lacks {count} of the profile's nodes, such as {first:?}"));
        Ok(())
    }
}

/// A temporary file that outlives us, since the browser reads it later.
fn lasting_file() -> webnnc_ir::Result<PathBuf> {
    let file = tempfile::Builder::new().prefix("webnnc-").suffix(".html").disable_cleanup(true).tempfile();
    Ok(file.context(|| "cannot make a temporary file")?.path().into())
}
