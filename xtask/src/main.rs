//! The project's chores: `cargo xtask --help`.

mod check;
mod differential;
mod npm;

use anyhow::Result;
use clap::Parser;
use xtask::{cargo, setup};

#[derive(Parser)]
#[command(
    after_help = "Benchmarks: bench, bench-compile, bench-generate, bench-jax, bench-kernels, bench-shaders and bench-viewer"
)]
enum Task {
    /// Install the browsers and other hosts, ONNX's test data, and the linters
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
    Differential(differential::Differential),
    /// The benchmarks use the compiler's crates, so they are a program of their own
    #[command(external_subcommand)]
    Benchmark(Vec<String>),
}

fn main() -> Result<()> {
    let sh = xtask::shell()?;
    match Task::parse() {
        Task::Setup => setup::all(&sh),
        Task::Test { arguments } => check::test(&sh, &arguments),
        Task::Lint => check::lint(&sh),
        Task::Npm(npm) => npm.run(&sh),
        Task::TestNpm(tests) => tests.run(&sh),
        Task::Differential(differential) => differential.run(&sh),
        Task::Benchmark(arguments) => {
            // Its arguments are paths from where the user is.
            sh.change_dir(std::env::current_dir()?);
            let run = cargo(&sh).args(["run", "--quiet", "--locked", "--package", "webnnc-bench", "--"]);
            Ok(run.args(arguments).quiet().run()?)
        }
    }
}
