//! How soon a model's viewer can be used.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use webnnc_browser::Browser;
use xshell::{Shell, cmd};

use super::{header, median, release_build, row};
use xtask::{setup, workspace};

const ROUNDS: usize = 5;
const PAGE: &str = "target/bench-viewer.html";

/// Time writing a model's viewer, opening it in a fresh browser, and a search that opens a layer
#[derive(clap::Args)]
pub struct BenchViewer {
    /// A model with a matrix product in it
    model: PathBuf,
}

impl BenchViewer {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let (webnnc, browser) = (release_build(sh)?, setup::browser(sh)?);
        let model = std::path::absolute(self.model)?;
        let rounds = (0..ROUNDS).map(|_| round(sh, &webnnc, &model, &browser)).collect::<Result<Vec<_>>>()?;

        let mut table = header(&["Step", &format!("Median of {ROUNDS}")]);
        for (index, step) in ["`webnnc view`", "Page drawn", "Search, to its node drawn"].iter().enumerate() {
            let time = median(rounds.iter().map(|round| round[index]));
            table += &row(&[step.to_string(), format!("{time:.0} ms")]);
        }
        println!("{table}");
        Ok(())
    }
}

/// Each step's milliseconds.
fn round(sh: &Shell, webnnc: &Path, model: &Path, browser: &Path) -> Result<[f64; 3]> {
    let started = Instant::now();
    cmd!(sh, "{webnnc} view {model} -o {PAGE}").quiet().run()?;
    let writing = started.elapsed().as_secs_f64() * 1e3;
    let script = "return (await import(base + 'xtask/bench-viewer.js')).measure(base + argument);";
    let times = Browser::launch(browser)?.script(workspace(), script, PAGE.into())?;
    let [load, search] = serde_json::from_value(times)?;
    Ok([writing, load, search])
}
