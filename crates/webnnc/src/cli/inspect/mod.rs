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

impl Inspect {
    pub fn run(self) -> Result<()> {
        let (file, name) = (super::model::fetch(&self.model)?, super::model::name(&self.model)?);
        let options = self.flags.options()?;
        let examined = examine(&file, &options)?;
        let mut report = Report::new(&file, &examined);
        report.command = remedy(&examined, &report, &options).map(|flags| compile_command(&name, flags));
        if self.json {
            output::json(&report);
        } else {
            output::line(text::render(&report, &examined));
        }
        Ok(())
    }
}

/// Our own arguments suit `compile` too, so they carry over as the user wrote them.
fn compile_command(name: &Path, flags: Vec<String>) -> String {
    let given = std::env::args_os().skip_while(|word| word != "inspect").skip(1);
    let given = given.filter(|word| word != "--json").map(|word| quoted(&word.to_string_lossy()));
    let folder = Path::new("dist").join(name);
    let ours = ["-o".into(), quoted(&folder.to_string_lossy())].into_iter().chain(flags).collect_vec();
    let mut words = given.collect_vec();
    let end_of_flags = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end_of_flags..end_of_flags, ours);
    format!("webnnc compile {}", words.join(" "))
}

fn quoted(word: &str) -> String {
    word.split('=').map(shell_word).join("=")
}

/// The further flags with which the model, or failing that its first part, compiles.
fn remedy(examined: &Examined, report: &Report, options: &Options) -> Option<Vec<String>> {
    let Err(blockers) = &examined.compiled else { return Some(Vec::new()) };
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
