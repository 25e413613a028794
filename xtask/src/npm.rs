//! Packing and testing the npm package.

use std::env::consts::EXE_SUFFIX;
use std::path::{PathBuf, absolute};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};
use xtask::{cargo, setup, workspace};

use crate::check::build_tests;

/// Pack the npm package, and this platform's binary, into target/npm
#[derive(clap::Args)]
pub struct Npm {
    /// Pack this binary, and not a new release build
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

impl Npm {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let binary = match self.binary {
            Some(binary) => absolute(binary)?,
            None => {
                cargo(sh).args(["build", "--locked", "--release", "--bin", "webnnc"]).run()?;
                built(sh, "release")?
            }
        };
        sh.remove_path("target/npm")?;
        cmd!(sh, "node npm/pack.js {binary} target/npm").run().context("packing needs Node.js and npm")
    }
}

/// Test the npm package as its user would, with the debug binary
#[derive(clap::Args, Default)]
pub struct TestNpm {
    /// Files of npm/test, such as ort.test.js [default: all]
    files: Vec<String>,
}

impl TestNpm {
    pub fn run(self, sh: &Shell) -> Result<()> {
        // That gives the binary too, so it is not built a second time with other features.
        build_tests(sh)?;
        let binary = built(sh, "debug")?;
        let python = setup::python(sh)?;
        let files = self.files;
        let tests = cmd!(sh, "node npm/test/run.js {binary} {python} {files...}");
        Ok(tests
            .env("WEBNNC_BROWSER", setup::browser(sh)?)
            .env("WEBNNC_FIREFOX", setup::firefox(sh)?)
            .env("WEBNNC_WEBKIT", setup::webkit(sh)?)
            .env("WEBNNC_ARM_NODE", setup::arm_node(sh)?)
            .env("WEBNNC_DENO", workspace().join("node_modules/deno/bin.cjs"))
            .run()?)
    }
}

fn built(sh: &Shell, profile: &str) -> Result<PathBuf> {
    let metadata: serde_json::Value =
        serde_json::from_str(&cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?)?;
    let target = metadata["target_directory"].as_str().context("cargo names no target folder")?;
    Ok(workspace().join(target).join(profile).join(format!("webnnc{EXE_SUFFIX}")))
}
