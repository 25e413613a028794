//! Benchmarks beside the peers. Each takes folders in ONNX's test layout, and rewrites its own table in
//! the manual's performance page.

mod chart;
mod compile;
mod generate;
mod gpu;
mod inference;
mod jax;
mod kernels;
mod limits;
mod litert;
mod memory;
mod pack;
mod radv;
mod shaders;
mod site;
mod stand_ins;
mod viewer;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use xshell::Shell;
use xtask::{cargo, workspace};

const PAGE: &str = "docs/performance.md";

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Benchmark {
    Bench(inference::Bench),
    BenchCompile(compile::BenchCompile),
    BenchGenerate(generate::BenchGenerate),
    BenchJax(jax::BenchJax),
    BenchKernels(kernels::BenchKernels),
    BenchShaders(shaders::BenchShaders),
    BenchViewer(viewer::BenchViewer),
    /// Make up the weights of an archive's cases
    #[command(hide = true)]
    MakeWeights(Cases),
}

fn main() -> Result<()> {
    let sh = xtask::shell()?;
    match Benchmark::parse() {
        Benchmark::Bench(bench) => bench.run(&sh),
        Benchmark::BenchCompile(bench) => bench.run(&sh),
        Benchmark::BenchGenerate(bench) => bench.run(&sh),
        Benchmark::BenchJax(bench) => bench.run(&sh),
        Benchmark::BenchKernels(bench) => bench.run(&sh),
        Benchmark::BenchShaders(bench) => bench.run(&sh),
        Benchmark::BenchViewer(bench) => bench.run(&sh),
        Benchmark::MakeWeights(cases) => cases.list(&sh)?.iter().try_for_each(stand_ins::make_weights),
    }
}

#[derive(clap::Args)]
pub struct Cases {
    /// Folders that hold `model.onnx`, or folders of such folders. `model.dims.json` sizes open dimensions
    #[arg(required = true)]
    folders: Vec<PathBuf>,

    /// How often each figure is measured. The table has the median
    #[arg(long, default_value_t = 3)]
    rounds: usize,

    /// Put the table in docs/performance.md, as well as printing it
    #[arg(long)]
    write: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Backend {
    Wasm,
    Webgpu,
    Webnn,
}

pub struct Case {
    pub name: String,
    pub folder: PathBuf,
}

impl Case {
    pub fn model(&self) -> PathBuf {
        self.folder.join("model.onnx")
    }

    pub fn dims_file(&self) -> Option<PathBuf> {
        Some(self.folder.join("model.dims.json")).filter(|file| file.exists())
    }

    /// The flags that pin its dimensions, which `webnn-graph` takes too.
    pub fn pinning(&self) -> Vec<String> {
        self.dims_file().map(|file| format!("--override-dims-file={}", file.display())).into_iter().collect()
    }
}

impl Cases {
    pub fn list(&self, sh: &Shell) -> Result<Vec<Case>> {
        let is_case = |folder: &Path| folder.join("model.onnx").exists();
        let mut folders = Vec::new();
        for folder in &self.folders {
            let folder = std::path::absolute(folder)?;
            folders.extend(if is_case(&folder) { vec![folder] } else { sh.read_dir(folder)? });
        }
        let case = |folder: PathBuf| Case {
            name: folder.file_name().unwrap_or_default().display().to_string(),
            folder,
        };
        let cases: Vec<Case> = folders.into_iter().filter(|folder| is_case(folder)).map(case).collect();
        anyhow::ensure!(!cases.is_empty(), "found no model.onnx");
        Ok(cases)
    }

    /// Prints a table, and if asked, puts it between its markers in the manual.
    pub fn publish(&self, sh: &Shell, marker: &str, table: &str) -> Result<()> {
        println!("\n{table}");
        if self.write { publish(sh, marker, table) } else { Ok(()) }
    }
}

/// Puts a table between its markers in the manual.
fn publish(sh: &Shell, marker: &str, table: &str) -> Result<()> {
    let page = sh.read_file(PAGE)?;
    let open = format!("<!-- {marker} -->\n");
    let close = format!("<!-- /{marker} -->");
    let (before, rest) = page.split_once(&open).context("the page lacks the table's marker")?;
    let (_, after) = rest.split_once(&close).context("the page lacks the table's end marker")?;
    Ok(sh.write_file(PAGE, format!("{before}{open}{table}{close}{after}"))?)
}

pub fn release_build(sh: &Shell) -> Result<PathBuf> {
    if xtask::pack().is_none() {
        cargo(sh).args(["build", "--release", "--locked"]).run()?;
    }
    Ok(workspace().join("target/release/webnnc"))
}

/// A figure with three significant digits or more, or a dash if there is none.
fn figure(value: f64) -> String {
    match value {
        _ if value.is_nan() => "–".into(),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

fn ratio(value: f64) -> String {
    if value.is_nan() { figure(value) } else { format!("**{value:.2}×**") }
}

fn row(cells: &[String]) -> String {
    format!("| {} |\n", cells.join(" | "))
}

fn header(titles: &[&str]) -> String {
    format!("| {} |\n| --- |{}\n", titles.join(" | "), " ---: |".repeat(titles.len() - 1))
}

fn geometric_mean(ratios: impl IntoIterator<Item = f64>) -> f64 {
    let logarithms: Vec<f64> = ratios.into_iter().filter(|ratio| ratio.is_finite()).map(f64::ln).collect();
    (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().filter(|value| !value.is_nan()).collect();
    values.sort_by(f64::total_cmp);
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    values[last / 2].midpoint(values[values.len() / 2])
}

/// Each contender's results. They take turns, so that a slow spell of the machine falls on all alike.
fn in_turns<C, T, const N: usize>(
    rounds: usize,
    mut contenders: [C; N],
    mut measure: impl FnMut(&mut C) -> Result<T>,
) -> Result<[Vec<T>; N]> {
    let mut results = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for (contender, results) in contenders.iter_mut().zip(&mut results) {
            results.push(measure(contender)?);
        }
    }
    Ok(results)
}
