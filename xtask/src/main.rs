//! The project's chores: `cargo xtask --help`.

mod bench;
mod check;
mod differential;
mod npm;
mod setup;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
enum Task {
    /// Install a browser with WebNN, Firefox, ONNX's test data, and the linters
    Setup,
    /// Set up, and run every test
    Test {
        /// Passed to `cargo test`. With any, the npm package's tests are left out
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Set up, and run the formatters, linters and type checkers
    Lint,
    Npm(npm::Npm),
    TestNpm(npm::TestNpm),
    Bench(bench::inference::Bench),
    BenchCompile(bench::compile::BenchCompile),
    BenchGenerate(bench::generate::BenchGenerate),
    BenchKernels(bench::kernels::BenchKernels),
    Differential(differential::Differential),
    BenchViewer(bench::viewer::BenchViewer),
}

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Where everything that is fetched goes.
fn tools() -> PathBuf {
    std::env::var_os("WEBNNC_TOOLS").map_or_else(|| workspace().join("target/tools"), PathBuf::from)
}

fn main() -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(workspace());
    match Task::parse() {
        Task::Setup => setup::all(&sh),
        Task::Test { arguments } => check::test(&sh, &arguments),
        Task::Lint => check::lint(&sh),
        Task::Npm(npm) => npm.run(&sh),
        Task::TestNpm(tests) => tests.run(&sh),
        Task::Differential(differential) => differential.run(&sh),
        Task::Bench(bench) => bench.run(&sh),
        Task::BenchCompile(bench) => bench.run(&sh),
        Task::BenchGenerate(bench) => bench.run(&sh),
        Task::BenchKernels(bench) => bench.run(&sh),
        Task::BenchViewer(bench) => bench.run(&sh),
    }
}
