//! The tests and the linters.

use std::thread;

use anyhow::Result;
use xshell::{Shell, cmd};
use xtask::{cargo, setup};

use crate::npm::TestNpm;

/// Setting up mostly waits for the network, so a build that needs none of it runs meanwhile.
fn set_up_during(build: impl FnOnce() -> Result<()>) -> Result<()> {
    thread::scope(|scope| {
        let setting_up = scope.spawn(|| setup::all(&xtask::shell()?));
        let built = build();
        setting_up.join().expect("setting up does not panic").and(built)
    })
}

pub fn build_tests(sh: &Shell) -> Result<()> {
    set_up_during(|| Ok(cargo(sh).args(["test", "--locked", "--workspace", "--no-run"]).run()?))
}

pub fn test(sh: &Shell, arguments: &[String]) -> Result<()> {
    build_tests(sh)?;
    cargo(sh).args(["test", "--locked", "--workspace"]).args(arguments).run()?;
    if arguments.is_empty() { TestNpm::default().run(sh) } else { Ok(()) }
}

pub fn lint(sh: &Shell) -> Result<()> {
    cargo(sh).args(["fmt", "--all", "--check"]).run()?;
    let everything = ["--locked", "--workspace", "--all-targets", "--features=webnnc-fuzz/targets"];
    set_up_during(|| Ok(cargo(sh).arg("clippy").args(everything).args(["--", "-D", "warnings"]).run()?))?;
    cmd!(sh, "node node_modules/eslint/bin/eslint.js --max-warnings 0").run()?;
    cmd!(sh, "node node_modules/typescript/bin/tsc").run()?;
    cmd!(sh, "node node_modules/typescript/bin/tsc -p npm").run()?;
    let python = setup::python(sh)?;
    cmd!(sh, "{python} -m ruff check").run()?;
    cmd!(sh, "{python} -m ruff format --check").run()?;
    Ok(cmd!(sh, "{python} -m mypy").run()?)
}
