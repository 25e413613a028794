//! Compile time and memory, beside `webnn-graph`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use wait4::Wait4;
use webnnc_ir::{DType, Type};
use webnnc_onnx::proto::{GraphProto, Message, ModelProto, NodeProto, OpsetProto};
use webnnc_onnx::value_info;
use xshell::{Shell, cmd};

use super::{Cases, geometric_mean, header, in_turns, median, release_build, row};
use xtask::{setup, tools};

const PEER: &str = "webnn-graph@0.4.0";

/// Time `webnnc compile` beside `webnn-graph convert-onnx --optimize`
#[derive(clap::Args)]
pub struct BenchCompile {
    #[command(flatten)]
    cases: Cases,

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
        let ours = release_build(sh)?;
        let peer = self.webnn_graph.map_or_else(|| install_peer(sh), Ok)?;
        let compile =
            |model: &Path, flags: &[String]| cmd!(sh, "{ours} compile {model} -o out {flags...}").into();

        let (mut table, mut speedups) =
            (header(&["Model", "webnnc", "webnn-graph", "Speed", "Memory"]), Vec::new());
        for case in self.cases.list(sh)? {
            let (model, flags) = (case.model(), &case.pinning());
            let convert = cmd!(sh, "{peer} convert-onnx --optimize --input {model} {flags...}").into();
            let [we, they] = median_costs(self.cases.rounds, [compile(&model, flags), convert])?;
            let cell = |cost: Cost| format!("{:.3} s, {:.0} MB", cost.seconds, cost.megabytes);
            let speedup = they.seconds / we.seconds;
            table += &row(&[
                case.name,
                cell(we),
                cell(they),
                format!("**{speedup:.1}×**"),
                format!("{:.2}×", we.megabytes / they.megabytes),
            ]);
            speedups.push(speedup);
        }
        table += &format!("| Geometric mean | | | **{:.1}×** | |\n\n", geometric_mean(speedups));

        let folder = tempfile::tempdir()?;
        let compile_chain = |nodes| {
            let model = folder.path().join(format!("{nodes}.onnx"));
            sh.write_file(&model, chain(nodes).encode_to_vec()).map(|()| compile(&model, &[]))
        };
        let [short, long] =
            median_costs(self.cases.rounds, [compile_chain(10_000)?, compile_chain(100_000)?])?
                .map(|cost| cost.seconds);
        table += &format!(
            "A graph of 10,000 nodes takes {short:.2} s, and one of 100,000 takes {long:.2} s: {:.1} times as long.\n",
            long / short
        );
        self.cases.publish(sh, "compile", &table)
    }
}

/// Operators in no repeating order, each reading the last value and often an earlier one.
fn chain(nodes: usize) -> ModelProto {
    let mut random = fastrand::Rng::with_seed(0);
    let node = |index: usize| {
        let (op_type, arity) = [
            ("Tanh", 1),
            ("Relu", 1),
            ("Softmax", 1),
            ("Transpose", 1),
            ("Add", 2),
            ("Mul", 2),
            ("MatMul", 2),
        ][random.usize(..7)];
        let input = [index, index.saturating_sub(random.usize(..8))][..arity]
            .iter()
            .map(|read| format!("v{read}"))
            .collect();
        NodeProto {
            op_type: op_type.into(),
            input,
            output: vec![format!("v{}", index + 1)],
            ..NodeProto::default()
        }
    };
    let port = |index| vec![value_info(&format!("v{index}"), &Type::new(DType::F32, [8, 8]))];
    let graph = GraphProto {
        node: (0..nodes).map(node).collect(),
        input: port(0),
        output: port(nodes),
        ..GraphProto::default()
    };
    ModelProto {
        graph: Some(graph),
        opset_import: vec![OpsetProto { domain: String::new(), version: 17 }],
        ..ModelProto::default()
    }
}

fn install_peer(sh: &Shell) -> Result<PathBuf> {
    let root = tools().join("webnn-graph");
    setup::cached(sh, &root, PEER, || {
        Ok(cmd!(sh, "cargo install --locked --ignore-rust-version --root {root} {PEER}").run()?)
    })?;
    Ok(root.join("bin/webnn-graph"))
}

fn median_costs(rounds: usize, commands: [Command; 2]) -> Result<[Cost; 2]> {
    Ok(in_turns(rounds, commands, cost)?.map(|costs| Cost {
        seconds: median(costs.iter().map(|cost| cost.seconds)),
        megabytes: median(costs.iter().map(|cost| cost.megabytes)),
    }))
}

/// Wall time and maximum resident size, which counts mapped pages, of a run in a fresh folder.
fn cost(command: &mut Command) -> Result<Cost> {
    let (folder, started) = (tempfile::tempdir()?, Instant::now());
    let usage =
        command.current_dir(folder.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.wait4()?;
    ensure!(usage.status.success(), "{} failed", Path::new(command.get_program()).display());
    Ok(Cost { seconds: started.elapsed().as_secs_f64(), megabytes: usage.rusage.maxrss as f64 / 1e6 })
}
