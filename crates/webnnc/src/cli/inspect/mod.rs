//! `webnnc inspect`.

mod report;
mod text;

use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;
use webnnc_onnx::shell_word;

use self::report::Report;
use super::flags::CompileFlags;
use super::output;
use super::suggestion::{OwnFlags, compile_command};
use crate::Options;
use crate::error::Result;
use crate::examine::{Examined, examine};

/// Say whether a model will compile, what it becomes, and what to run next
#[derive(Args)]
#[command(after_help = "Example:\n  webnnc inspect model.onnx --json")]
pub(super) struct Inspect {
    /// The model's file, or hf:OWNER/REPO[/FILE][@REVISION] on the Hugging Face Hub
    model: PathBuf,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: CompileFlags,
}

const OWN_FLAGS: OwnFlags = OwnFlags { switches: &["--json"], with_values: &[] };

impl Inspect {
    pub fn run(self) -> Result<()> {
        let (file, name) = (super::model::fetch(&self.model)?, super::model::name(&self.model)?);
        let options = self.flags.options()?;
        let examined = examine(&file, &options)?;
        let mut report = Report::new(&file, &examined);
        report.command = remedy(&examined, &report, &options)
            .map(|flags| compile_command("inspect", &OWN_FLAGS, &Path::new("dist").join(name), flags));
        if self.json {
            output::json(&report);
        } else {
            output::line(text::render(&report, &examined));
        }
        Ok(())
    }
}

/// The further flags with which the model, or failing that its first part, compiles.
fn remedy(examined: &Examined, report: &Report, options: &Options) -> Option<Vec<String>> {
    let Err(blockers) = &examined.module else { return Some(Vec::new()) };
    let unpinned =
        report.dimensions.iter().filter(|dimension| dimension.must_pin).map(|dimension| dimension.name);
    let unpinned = unpinned.collect_vec();
    if blockers.errors.iter().all(|error| unpinned.iter().any(|name| report::asks_to_pin(error, name))) {
        return Some(unpinned.iter().map(|name| format!("--override-dim {}=N", shell_word(name))).collect());
    }
    let names = blockers.cut.iter().map(|name| name.replace(',', r"\,")).join(",");
    (!names.is_empty() && options.outputs.is_empty())
        .then(|| vec![format!("--outputs {}", shell_word(&names))])
}
