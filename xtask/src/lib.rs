//! What the tasks and the benchmarks share.

pub mod setup;

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Where everything that is fetched goes.
pub fn tools() -> PathBuf {
    std::env::var_os("WEBNNC_TOOLS").map_or_else(|| workspace().join("target/tools"), PathBuf::from)
}

/// A shell in the workspace.
pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(workspace());
    Ok(sh)
}

/// Cargo as a user would start it. `cargo run` has described this package in the environment, and a build script that
/// watches those variables, as `ring`'s does, would run again and have all that depends on it rebuilt.
pub fn cargo(sh: &Shell) -> Cmd<'_> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let inherited =
        names.filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"));
    inherited.fold(cmd!(sh, "cargo"), Cmd::env_remove)
}
