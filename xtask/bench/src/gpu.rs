//! WebGPU beside ONNX Runtime Web's: the times, and all that can be counted without a real GPU.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use xshell::Shell;

use super::inference::MAX_ERROR;
use super::site::Site;
use super::{Cases, figure, geometric_mean, header, in_turns, median, pack, ratio, release_build, row};

const ENGINES: [&str; 2] = ["webgpu", "ort-webgpu"];

#[derive(clap::Args)]
#[command(next_help_heading = "With --backend webgpu")]
pub struct GpuOptions {
    /// Run on Node.js and Dawn, and not in a browser
    #[arg(long)]
    dawn: bool,

    /// Give no dispatch any work. That leaves the cost of the script, the browser and the round trips
    #[arg(long)]
    empty_gpu: bool,

    /// Run nothing, but write a .tar.xz that runs these cases offline on Linux with Vulkan, with random weights
    #[arg(long, value_name = "FILE")]
    pack: Option<PathBuf>,
}

/// The work is that of one run or token.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    dispatches: f64,
    readbacks: f64,
    bound_bytes: f64,
    pipelines: f64,
    most_bytes: f64,
    adapter: String,
}

/// The answer of either script.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    first: f64,
    run: f64,
    error: f64,
    rate: f64,
    tokens: Vec<u32>,
    counts: Option<Counts>,
}

/// One figure, of which less is better.
struct Column {
    title: &'static str,
    pick: fn(&Answer, &Counts) -> f64,
    has_ratio: bool,
}

const DISPATCHES: Column =
    Column { title: "Dispatches", pick: |_, counts| counts.dispatches, has_ratio: true };
const READBACKS: Column = Column { title: "Readbacks", pick: |_, counts| counts.readbacks, has_ratio: false };

const OF_RUNS: &[Column] = &[
    Column { title: "Run", pick: |answer, _| answer.run, has_ratio: true },
    Column { title: "First result", pick: |answer, _| answer.first, has_ratio: false },
    DISPATCHES,
    READBACKS,
    Column { title: "Pipelines", pick: |_, counts| counts.pipelines, has_ratio: false },
    Column { title: "GPU memory", pick: |_, counts| counts.most_bytes / 1e6, has_ratio: true },
];

const OF_TOKENS: &[Column] = &[
    Column { title: "Token", pick: |answer, _| 1000.0 / answer.rate, has_ratio: true },
    DISPATCHES,
    READBACKS,
    Column { title: "MB read", pick: |_, counts| counts.bound_bytes / 1e6, has_ratio: false },
];

/// A cell has our figure, and the peer's in brackets.
struct Table {
    columns: &'static [Column],
    text: String,
    /// By column.
    ratios: Vec<Vec<f64>>,
    adapters: BTreeSet<String>,
}

impl Table {
    fn new(columns: &'static [Column], more_titles: &[&str]) -> Self {
        let own = columns.iter().flat_map(|column| [Some(column.title), column.has_ratio.then_some("Ratio")]);
        let titles: Vec<&str> = ["Model"].into_iter().chain(own.flatten()).collect();
        let text = header(&[&titles, more_titles].concat());
        Self { columns, text, ratios: vec![Vec::new(); columns.len()], adapters: BTreeSet::new() }
    }

    fn add(&mut self, name: String, rounds: &[Vec<Answer>; 2], more_cells: &[String]) {
        let mut cells = vec![name];
        for (column, ratios) in self.columns.iter().zip(&mut self.ratios) {
            let pick = |answer: &Answer| Some((column.pick)(answer, answer.counts.as_ref()?));
            let [ours, theirs] = rounds.each_ref().map(|answers| median(answers.iter().filter_map(pick)));
            let shown = |value: f64| if value.fract() == 0.0 { value.to_string() } else { figure(value) };
            cells.push(format!("{} ({})", shown(ours), shown(theirs)));
            cells.extend(column.has_ratio.then(|| ratio(theirs / ours)));
            ratios.push(theirs / ours);
        }
        let counts = rounds.iter().flatten().filter_map(|answer| answer.counts.as_ref());
        self.adapters.extend(counts.map(|counts| counts.adapter.clone()));
        let line = row(&[&cells, more_cells].concat());
        eprint!("{line}");
        self.text += &line;
    }

    fn finish(self, options: &GpuOptions) -> String {
        let mut means = vec!["Geometric mean".to_string()];
        for (column, ratios) in self.columns.iter().zip(self.ratios) {
            means.push(String::new());
            means.extend(column.has_ratio.then(|| ratio(geometric_mean(ratios))));
        }
        let adapters = Vec::from_iter(self.adapters).join(" and ");
        let work = if options.empty_gpu { ", and no dispatch had any work" } else { "" };
        format!("{}{}\nThe adapter was {adapters}{work}.\n", self.text, row(&means))
    }
}

impl GpuOptions {
    /// An engine that fails has an answer with no counts.
    fn compare(
        &self,
        sh: &Shell,
        site: &Site,
        rounds: usize,
        script: &str,
        job: &Json,
    ) -> Result<[Vec<Answer>; 2]> {
        let measure = |engine: &str| {
            let mut job = job.clone();
            job["engine"] = engine.into();
            job["emptyGpu"] = self.empty_gpu.into();
            let answer: Answer =
                if self.dawn { site.call_on_dawn(sh, script, job)? } else { site.call(sh, script, job)?.0 };
            ensure!(answer.error <= MAX_ERROR, "its relative error is {}", answer.error);
            Ok(answer)
        };
        in_turns(rounds, ENGINES, |engine| {
            Ok(measure(engine).inspect_err(|error| eprintln!("{engine}: {error}")).unwrap_or_default())
        })
    }

    pub fn bench_runs(&self, sh: &Shell, cases: &Cases) -> Result<()> {
        if let Some(archive) = &self.pack {
            return pack::write(sh, &cases.list(sh)?, "bench", archive);
        }
        let webnnc = release_build(sh)?;
        let mut table = Table::new(OF_RUNS, &[]);
        for case in cases.list(sh)? {
            let site = Site::new(sh, &webnnc, &case, &case.pinning())?;
            table.add(case.name, &self.compare(sh, &site, cases.rounds, "inference", &json!({}))?, &[]);
        }
        cases.publish(sh, "webgpu", &table.finish(self))
    }

    pub fn bench_tokens(&self, sh: &Shell, cases: &Cases, prompt: &[u32], count: usize) -> Result<()> {
        if let Some(archive) = &self.pack {
            return pack::write(sh, &cases.list(sh)?, "bench-generate", archive);
        }
        let webnnc = release_build(sh)?;
        let mut table = Table::new(OF_TOKENS, &["MB of weights", "Same tokens"]);
        for case in cases.list(sh)? {
            // A dispatch binds a whole cache, so one that the text fills keeps the bytes near those that are read.
            let site = Site::new(sh, &webnnc, &case, &[format!("--kv-cache={}", prompt.len() + count)])?;
            let job = json!({ "prompt": prompt, "maxTokens": count });
            let rounds = self.compare(sh, &site, cases.rounds, "generation", &job)?;
            let [ours, theirs] = rounds.each_ref().map(|answers| &answers[0].tokens);
            let same = ours.iter().zip(theirs).take_while(|(a, b)| a == b).count();
            let same = if self.empty_gpu { figure(f64::NAN) } else { format!("{same} of {count}") };
            table.add(case.name, &rounds, &[figure(site.weight_bytes(sh)? as f64 / 1e6), same]);
        }
        cases.publish(sh, "webgpu-generation", &table.finish(self))
    }
}
