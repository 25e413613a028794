//! Time to the first result and of each run, and memory, beside the peers.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use xshell::Shell;

use super::gpu::GpuOptions;
use super::site::Site;
use super::{
    Backend, Cases, chart, figure, geometric_mean, header, in_turns, litert, median, ratio, release_build,
    row,
};

/// Past this, an engine's speed means nothing. Quantized models come near it.
pub const MAX_ERROR: f64 = 0.05;

/// Time inference beside ONNX Runtime Web and LiteRT.js
#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    cases: Cases,

    #[arg(long, value_enum, default_value = "wasm")]
    backend: Backend,

    /// The cases that LiteRT.js runs too, beside the WebAssembly back end
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    litert: Vec<String>,

    #[command(flatten)]
    gpu: GpuOptions,
}

#[derive(Deserialize)]
struct Timing {
    first: f64,
    run: f64,
    error: f64,
}

/// An engine's medians. Those of one that failed, or did not take part, are NaN.
#[derive(Clone, Copy)]
struct Figures {
    run: f64,
    first: f64,
    megabytes: f64,
}

/// Ours, and two peers'.
fn compare(sh: &Shell, site: &Site, rounds: usize, engines: [Option<&str>; 3]) -> Result<[Figures; 3]> {
    let measure = |engine: &str| {
        let (Timing { first, run, error }, bytes) =
            site.call(sh, "inference", json!({ "engine": engine }))?;
        ensure!(error <= MAX_ERROR, "its relative error is {error}");
        Ok(Figures { run, first, megabytes: bytes / 1e6 })
    };
    let results = in_turns(rounds, engines, |&mut engine| match engine.map(measure).transpose() {
        Err(error) if engine != engines[0] => {
            eprintln!("{}: {error}", engine.unwrap_or_default());
            Ok(None)
        }
        figures => figures,
    })?;
    Ok(results.map(|rounds| {
        let of = |pick: fn(&Figures) -> f64| median(rounds.iter().flatten().map(pick));
        Figures {
            run: of(|each| each.run),
            first: of(|each| each.first),
            megabytes: of(|each| each.megabytes),
        }
    }))
}

/// One figure of our engine and of its peers.
fn columns(backend: Backend, [ours, second, third]: [Figures; 3]) -> Vec<(f64, Vec<f64>)> {
    match backend {
        Backend::Wasm => vec![
            (ours.run, vec![second.run]),
            (ours.first, vec![second.first]),
            (ours.megabytes, vec![second.megabytes]),
        ],
        _ => {
            vec![(ours.run, vec![second.run, third.run]), (ours.first, vec![second.first, third.first])]
        }
    }
}

impl Bench {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let (marker, titles) = match self.backend {
            Backend::Wasm => ("wasm", "Model|Run|ORT|Ratio|First result|ORT|Ratio|Memory|ORT|Ratio"),
            Backend::Webnn => {
                ("webnn", "Model|Run|ORT Wasm|ORT WebNN|Ratio|First result|ORT Wasm|ORT WebNN|Ratio")
            }
            Backend::Webgpu => return self.gpu.bench_runs(sh, &self.cases),
        };
        let webnnc = release_build(sh)?;
        let titles: Vec<&str> = titles.split('|').collect();
        let (mut table, mut beside_litert) =
            (header(&titles), header(&["Model", "Run", "LiteRT.js", "Ratio"]));
        let mut ratios: Vec<(String, Vec<f64>)> = Vec::new();
        for case in self.cases.list(sh)? {
            let site = Site::new(sh, &webnnc, &case, &case.pinning())?;
            let has_litert = self.backend == Backend::Wasm && self.litert.contains(&case.name);
            let third = match self.backend {
                Backend::Wasm => {
                    has_litert.then(|| litert::install(sh, &site).map(|()| "litert")).transpose()?
                }
                _ => Some("ort-webnn"),
            };
            let figures = compare(sh, &site, self.cases.rounds, [Some(marker), Some("ort-wasm"), third])?;
            if has_litert {
                let [ours, _, theirs] = figures.map(|each| each.run);
                beside_litert +=
                    &row(&[case.name.clone(), figure(ours), figure(theirs), ratio(theirs / ours)]);
            }
            let (mut cells, mut gains) = (vec![case.name.clone()], Vec::new());
            for (ours, peers) in columns(self.backend, figures) {
                let gain = peers.iter().copied().fold(f64::NAN, f64::min) / ours;
                cells.extend([ours].into_iter().chain(peers).map(figure).chain([ratio(gain)]));
                gains.push(gain);
            }
            eprint!("{}", row(&cells));
            table += &row(&cells);
            ratios.push((case.name, gains));
        }

        let compared = ratios.iter().filter(|(_, gains)| gains[0].is_finite()).count();
        let summary = |name: &str, summarize: fn(Vec<f64>) -> f64| {
            let mut columns = (0..).map(|column| ratios.iter().map(|(_, gains)| gains[column]).collect());
            let cell = |title: &&str| match *title {
                "Model" => format!("{name} of {compared}"),
                "Ratio" => columns.next().map(summarize).map(ratio).unwrap_or_default(),
                _ => String::new(),
            };
            row(&titles.iter().map(cell).collect::<Vec<_>>())
        };
        table += &(summary("Geometric mean", geometric_mean) + &summary("Median", median));
        if self.cases.write && self.backend == Backend::Wasm {
            let pairs: Vec<_> =
                ratios.into_iter().map(|(name, gains)| (name, [gains[0], gains[1]])).collect();
            sh.write_file("docs/performance.svg", chart::bars(["Run", "First result"], &pairs))?;
        }
        if !self.litert.is_empty() {
            self.cases.publish(sh, "litert", &beside_litert)?;
        }
        self.cases.publish(sh, marker, &table)
    }
}
