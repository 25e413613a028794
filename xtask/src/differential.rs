//! The long run of the differential test.

use std::path::{PathBuf, absolute};

use anyhow::Result;
use xshell::Shell;
use xtask::{cargo, setup};

/// Compare random models with onnxruntime, in the evaluator and on each back end
#[derive(clap::Args)]
pub struct Differential {
    #[arg(long, default_value_t = 5000)]
    cases: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Start each model with a recipe whose name matches this regular expression
    #[arg(long, default_value = "")]
    only: String,
    /// Run only on the engines whose names contain this, such as WebGPU
    #[arg(long, default_value = "")]
    engine: String,
    /// Compile for these limits, and not for `portable`
    #[arg(long, value_name = "LIMITS.json")]
    target: Option<PathBuf>,
}

impl Differential {
    pub fn run(self, sh: &Shell) -> Result<()> {
        setup::python(sh)?;
        setup::vulkan(sh)?;
        let test = cargo(sh)
            .args(["test", "--locked", "--workspace", "--test", "suite", "differential", "--", "--nocapture"])
            .env("WEBNNC_DIFFERENTIAL_CASES", self.cases.to_string())
            .env("WEBNNC_DIFFERENTIAL_SEED", self.seed.to_string())
            .env("WEBNNC_DIFFERENTIAL_ONLY", self.only)
            .env("WEBNNC_DIFFERENTIAL_ENGINE", self.engine)
            .envs(self.target.map(absolute).transpose()?.map(|file| ("WEBNNC_DIFFERENTIAL_TARGET", file)));
        Ok(test.run()?)
    }
}
