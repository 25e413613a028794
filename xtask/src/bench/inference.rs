//! Time to the first result and of each run, beside ONNX Runtime Web.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use xshell::Shell;

use super::site::Site;
use super::{Cases, chart, geometric_mean, header, in_turns, median, release_build, row};

const ROUNDS: usize = 3;

/// Past this, an engine's speed means nothing. Quantized models come near it.
const MAX_ERROR: f64 = 0.05;

/// Time inference beside ONNX Runtime Web, on WebNN and on WebAssembly
#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    cases: Cases,
}

#[derive(Deserialize)]
struct Timing {
    first: f64,
    run: f64,
    error: f64,
}

impl Bench {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let webnnc = release_build(sh)?;
        let mut table = header(&[
            "Model",
            "First result",
            "ORT WebNN",
            "ORT Wasm",
            "Ratio",
            "Run",
            "ORT WebNN",
            "ORT Wasm",
            "Ratio",
        ]);
        let mut ratios = Vec::new();
        for case in self.cases.list(sh)? {
            let site = Site::new(sh, &webnnc, &case, &case.pinning())?;
            let time = |engine| {
                let timing: Timing =
                    site.call(sh, "inference", json!({ "engine": engine, "model": site.model }))?;
                ensure!(timing.error <= MAX_ERROR, "its relative error is {}", timing.error);
                Ok(timing)
            };
            let engines =
                in_turns(ROUNDS, ["webnnc", "ort-webnn", "ort-wasm"], |engine| match time(*engine) {
                    Err(error) if *engine != "webnnc" => {
                        eprintln!("{} on {engine}: {error}", case.name);
                        Ok(None)
                    }
                    timing => timing.map(Some),
                })?
                .map(|rounds| rounds.into_iter().collect::<Option<Vec<Timing>>>());

            let mut cells = vec![case.name.clone()];
            let pair = [|timing: &Timing| timing.first, |timing: &Timing| timing.run].map(|figure| {
                let times = engines.each_ref().map(|rounds| {
                    rounds.as_ref().map_or(f64::NAN, |rounds| median(rounds.iter().map(figure)))
                });
                let ratio = times[1].min(times[2]) / times[0];
                cells.extend(
                    times.map(|time| if time.is_nan() { "fails".into() } else { format!("{time:.0}") }),
                );
                cells.push(format!("**{ratio:.2}×**"));
                ratio
            });
            eprint!("{}", row(&cells));
            table += &row(&cells);
            ratios.push((case.name, pair));
        }
        let mean = |figure: usize| {
            geometric_mean(ratios.iter().map(|(_, pair)| pair[figure]).filter(|ratio| ratio.is_finite()))
        };
        table += &format!("| Geometric mean | | | | **{:.2}×** | | | | **{:.2}×** |\n", mean(0), mean(1));
        if self.cases.write {
            sh.write_file("docs/performance.svg", chart::bars(["First result", "Run"], &ratios))?;
        }
        self.cases.publish(sh, "inference", &table)
    }
}
