//! The command line. Not part of the library's interface.

mod browser;
#[cfg(unix)]
mod bus_error;
mod compile;
mod completions;
mod export;
mod files;
mod flags;
mod graph;
mod inspect;
mod limits;
mod locate;
mod model;
mod ops;
mod output;
mod progress;
mod run;
mod suggestion;
mod trial;
mod try_out;
mod verify;
mod view;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use webnnc_ir::input_files;

use crate::error::Result;

/// Compiles ONNX models to WebNN, the browser's neural-network API
#[derive(Parser)]
#[command(name = "webnnc", version, max_term_width = 100)]
#[command(after_help = "Example:\n  webnnc compile hf:Xenova/all-MiniLM-L6-v2")]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Accepted for webnn-graph's scripts, and without effect
    #[arg(long, global = true, hide = true)]
    debug: bool,
}

#[derive(Subcommand)]
enum Command {
    Compile(compile::Compile),
    Try(try_out::Try),
    Inspect(inspect::Inspect),
    View(view::View),
    Verify(verify::Verify),
    Limits(limits::Limits),
    Run(run::Run),
    ExportOnnx(export::ExportOnnx),
    Ops(ops::Ops),
    #[command(flatten)]
    Graph(graph::Command),
    Completions(completions::Completions),
    #[command(hide = true)]
    Locate(locate::Locate),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Compile(command) => command.run(),
            Self::Try(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::View(command) => command.run(),
            Self::Verify(command) => command.run(),
            Self::Limits(command) => command.run(),
            Self::Run(command) => command.run(),
            Self::ExportOnnx(command) => command.run(),
            Self::Ops(command) => command.run(),
            Self::Graph(command) => command.run(),
            Self::Completions(command) => command.run(),
            Self::Locate(command) => command.run(),
        }
    }
}

/// Exits with 0 on success, 1 on an error, and 2 on wrong usage.
pub fn main() -> ExitCode {
    input_files::track();
    #[cfg(unix)]
    bus_error::report_truncated_inputs();
    // An input that changed is the likely cause of whatever else went wrong.
    let result = Cli::parse().command.run();
    match result.map_err(|error| input_files::check_unchanged().err().map_or(error, Into::into)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::error(&error);
            ExitCode::FAILURE
        }
    }
}
