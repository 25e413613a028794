//! Compile time and memory, beside `webnn-graph`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use wait4::Wait4;
use xshell::{Shell, cmd};

use crate::{setup, tools, workspace};

const PEER: &str = "webnn-graph@0.4.0";
const ROUNDS: usize = 5;

/// Time `webnnc compile` beside `webnn-graph convert-onnx --optimize`
#[derive(clap::Args)]
pub struct BenchCompile {
    /// Folders that hold `model.onnx`, and `model.dims.json` if it has open dimensions
    #[arg(required = true)]
    cases: Vec<PathBuf>,

    /// The peer's program [default: installed with cargo, which needs protoc]
    #[arg(long)]
    webnn_graph: Option<PathBuf>,
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    megabytes: f64,
}

impl BenchCompile {
    pub fn run(self, sh: &Shell) -> Result<()> {
        cmd!(sh, "cargo build --release --locked --package webnnc").run()?;
        let ours = workspace().join("target/release/webnnc");
        let peer = self.webnn_graph.map_or_else(|| install_peer(sh), Ok)?;

        println!("| Model | webnnc | webnn-graph | Speed | Memory |\n| --- | --- | --- | --- | --- |");
        let mut speedups = Vec::new();
        for case in &self.cases {
            let case = std::path::absolute(case)?;
            let (model, dims) = (case.join("model.onnx"), case.join("model.dims.json"));
            let dims = if dims.exists() {
                vec!["--override-dims-file".as_ref(), dims.as_os_str()]
            } else {
                Vec::new()
            };
            let we =
                median_cost(Command::new(&ours).arg("compile").arg(&model).args(["-o", "out"]).args(&dims))?;
            let they = median_cost(
                Command::new(&peer).args(["convert-onnx", "--optimize", "--input"]).arg(&model).args(&dims),
            )?;
            let cell = |cost: Cost| format!("{:.3} s, {:.0} MB", cost.seconds, cost.megabytes);
            let (name, speedup) = (case.file_name().unwrap_or_default().display(), they.seconds / we.seconds);
            println!(
                "| {name} | {} | {} | {speedup:.1}× | {:.2}× |",
                cell(we),
                cell(they),
                we.megabytes / they.megabytes
            );
            speedups.push(speedup);
        }
        println!("\nGeometric mean: {:.1}× as fast.", geometric_mean(&speedups));
        Ok(())
    }
}

fn install_peer(sh: &Shell) -> Result<PathBuf> {
    let root = tools().join("webnn-graph");
    setup::cached(sh, &root, PEER, || {
        Ok(cmd!(sh, "cargo install --locked --ignore-rust-version --root {root} {PEER}").run()?)
    })?;
    Ok(root.join("bin/webnn-graph"))
}

/// Wall time and maximum resident size, which counts mapped pages. Each round writes to a fresh folder.
fn median_cost(command: &mut Command) -> Result<Cost> {
    let mut costs = Vec::new();
    for _ in 0..ROUNDS {
        let folder = tempfile::tempdir()?;
        let started = Instant::now();
        let usage = command
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?
            .wait4()?;
        ensure!(usage.status.success(), "{} failed", Path::new(command.get_program()).display());
        costs.push(Cost {
            seconds: started.elapsed().as_secs_f64(),
            megabytes: usage.rusage.maxrss as f64 / 1e6,
        });
    }
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(costs[ROUNDS / 2])
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}
