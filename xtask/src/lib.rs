//! What the tasks and the benchmarks share.

pub mod setup;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

/// The folder of the benchmark's archive, if this program runs from one. It is laid out as the workspace is.
pub fn pack() -> Option<&'static Path> {
    static PACK: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os("WEBNNC_PACK").map(PathBuf::from));
    PACK.as_deref()
}

pub fn workspace() -> &'static Path {
    let checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace");
    pack().unwrap_or_else(checkout)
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
