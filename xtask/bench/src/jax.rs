//! Three operators beside jax-js, which compiles its own WebAssembly too.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use webnnc_browser::Browser;
use xshell::{Shell, cmd};
use xtask::setup;

use super::site::package;
use super::{figure, header, in_turns, median, publish, ratio, release_build, row};

const PEER: &str = "@jax-js/jax@0.1.25";

/// The page knows each by its name.
struct Operator {
    name: &'static str,
    inputs: &'static [(&'static str, &'static [usize])],
    nodes: &'static str,
}

const OPERATORS: [Operator; 3] = [
    Operator {
        name: "product",
        inputs: &[("a", &[1024, 1024]), ("b", &[1024, 1024])],
        nodes: "y = matmul(a, b);",
    },
    Operator {
        name: "convolution",
        inputs: &[("image", &[1, 64, 56, 56]), ("filter", &[64, 64, 3, 3])],
        nodes: "y = conv2d(image, filter, padding=[1, 1, 1, 1]);",
    },
    Operator {
        name: "attention",
        inputs: &[("q", &[1, 512, 12, 64]), ("k", &[1, 512, 12, 64]), ("v", &[1, 512, 12, 64])],
        nodes: "queries = transpose(q, permutation=[0, 2, 1, 3]);
            scaled = linear(queries, alpha=0.125);
            keys = transpose(k, permutation=[0, 2, 3, 1]);
            values = transpose(v, permutation=[0, 2, 1, 3]);
            scores = matmul(scaled, keys);
            weights = softmax(scores, axis=3);
            mixed = matmul(weights, values);
            y = transpose(mixed, permutation=[0, 2, 1, 3]);",
    },
];

/// Time a product, a convolution and attention beside jax-js
#[derive(clap::Args)]
pub struct BenchJax {
    /// How often each figure is measured. The table has the median
    #[arg(long, default_value_t = 3)]
    rounds: usize,

    /// Put the table in docs/performance.md, as well as printing it
    #[arg(long)]
    write: bool,
}

#[derive(Deserialize)]
struct Timing {
    run: f64,
    /// A weighted sum of the result, to show that both computed the same.
    digest: f64,
}

impl Operator {
    fn graph(&self) -> String {
        let inputs: String =
            self.inputs.iter().map(|(name, shape)| format!("{name}: f32{shape:?}; ")).collect();
        format!(
            "webnn_graph \"g\" v1 {{ inputs {{ {inputs} }} nodes {{ {} }} outputs {{ y; }} }}",
            self.nodes
        )
    }
}

impl BenchJax {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let webnnc = release_build(sh)?;
        let folder = tempfile::tempdir()?;
        let site = folder.path();
        for file in [sh.read_dir(package(sh, PEER)?.join("dist"))?, sh.read_dir("xtask/page")?].concat() {
            sh.copy_file(file, site)?;
        }
        let mut table = header(&["Operator", "Run", "jax-js", "Ratio"]);
        for operator in OPERATORS {
            let graph = site.join("graph.webnn");
            sh.write_file(&graph, operator.graph())?;
            cmd!(sh, "{webnnc} compile {graph} -o {site}/module --backend wasm")
                .quiet()
                .ignore_stdout()
                .run()?;
            let [ours, theirs] = in_turns(self.rounds, ["wasm", "jax"], |engine| {
                let job = json!({ "engine": engine, "operator": operator.name, "inputs": operator.inputs });
                let body = "return (await import(`${base}operators.js`)).default(argument);";
                let answer = Browser::launch(&setup::browser(sh)?)?.script(site, body, job)?;
                Ok(serde_json::from_value::<Timing>(answer)?)
            })?;
            ensure!(
                (ours[0].digest / theirs[0].digest - 1.0).abs() < 1e-3,
                "the results of {} differ",
                operator.name
            );
            let [ours, theirs] = [ours, theirs].map(|rounds| median(rounds.iter().map(|timing| timing.run)));
            table += &row(&[operator.name.into(), figure(ours), figure(theirs), ratio(theirs / ours)]);
        }
        println!("\n{table}");
        if self.write { publish(sh, "jax", &table) } else { Ok(()) }
    }
}
