//! `webnnc compile`.

use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;

use super::flags::CompileFlags;
use super::output;
use crate::Report;
use crate::error::Result;

/// Compile a model into an ES module and weights
#[derive(Args)]
#[command(after_help = "Example:\n  webnnc compile model.onnx -o public/model --override-dim batch_size=1")]
pub(super) struct Compile {
    /// The model's file
    model: PathBuf,

    /// The folder for model.js, model.d.ts and the weights
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    #[command(flatten)]
    flags: CompileFlags,
}

impl Compile {
    pub fn run(self) -> Result<()> {
        let report = crate::compile(&self.model, &self.output, &self.flags.options()?)?;
        print_notes(&report);
        if !report.open_dims.is_empty() {
            let names = report.open_dims.iter().map(|name| format!("{name:?}")).join(", ");
            output::note(format_args!("load({{ dims }}) needs a size for {names}"));
        }
        let (script, weights) = (output::size(report.script_bytes), output::size(report.weight_bytes));
        output::line(format_args!(
            "wrote {} ({script}) and {weights} of weights",
            self.output.join("model.js").display()
        ));
        Ok(())
    }
}

pub(super) fn print_notes(report: &Report) {
    report.notes.iter().for_each(output::note);
}
