//! The tests and the linters.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::npm::TestNpm;
use crate::setup;

pub fn test(sh: &Shell, arguments: &[String]) -> Result<()> {
    setup::all(sh)?;
    cmd!(sh, "cargo test --locked --workspace {arguments...}").run()?;
    if arguments.is_empty() { TestNpm::default().run(sh) } else { Ok(()) }
}

pub fn lint(sh: &Shell) -> Result<()> {
    setup::all(sh)?;
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo clippy --locked --workspace --all-targets -- -D warnings").run()?;
    let fuzz = "--manifest-path=fuzz/Cargo.toml";
    cmd!(sh, "cargo fmt {fuzz} --check").run()?;
    cmd!(sh, "cargo clippy {fuzz} --no-default-features -- -D warnings").run()?;
    cmd!(sh, "node node_modules/eslint/bin/eslint.js --max-warnings 0").run()?;
    cmd!(sh, "node node_modules/typescript/bin/tsc").run()?;
    cmd!(sh, "node node_modules/typescript/bin/tsc -p npm").run()?;
    let python = setup::python(sh)?;
    cmd!(sh, "{python} -m ruff check").run()?;
    cmd!(sh, "{python} -m ruff format --check").run()?;
    Ok(cmd!(sh, "{python} -m mypy").run()?)
}
