//! Time to the first result and of each run, beside ONNX Runtime Web.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use xshell::Shell;

use super::site::Site;
use super::{Cases, chart, geometric_mean, header, release_build, row};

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
            let ours = time("webnnc")?;
            let peers = ["ort-webnn", "ort-wasm"].map(|engine| {
                time(engine).inspect_err(|error| eprintln!("{} on {engine}: {error}", case.name)).ok()
            });

            let mut cells = vec![case.name.clone()];
            let pair =
                [|timing: &Timing| timing.first, |timing: &Timing| timing.run].map(|figure| {
                    let ratio = peers.iter().flatten().map(figure).fold(f64::NAN, f64::min) / figure(&ours);
                    let all = [Some(&ours)].into_iter().chain(peers.iter().map(Option::as_ref));
                    cells.extend(all.map(|timing| {
                        timing.map_or("fails".into(), |timing| format!("{:.0}", figure(timing)))
                    }));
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
