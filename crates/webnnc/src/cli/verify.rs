//! `webnnc verify`.

use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;
use webnnc_browser::{Browser, Request, find_browser};
use webnnc_ir::{Bindings, Context, Graph, NamedTensors, error, eval};

use super::compile::print_notes;
use super::flags::{CompileFlags, parse_dim};
use super::output::{self, BAD, GOOD};
use crate::error::{InFile, Result};
use crate::verify::compare::{Tolerance, compare};
use crate::verify::{data, seeded};
use crate::{pipeline, source};

/// Compile a model, run it in a browser, and check its outputs
#[derive(Args)]
#[command(after_help = "Examples:
  webnnc verify model.onnx --data test_data_set_0
  webnnc verify model.onnx --dims batch_size=1,length=1 --dims batch_size=3,length=77")]
pub(super) struct Verify {
    /// The model's file
    model: PathBuf,

    #[command(flatten)]
    flags: CompileFlags,

    /// Inputs and expected outputs, in ONNX's test layout [default: the evaluator on seeded inputs]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// Sizes to load the one module with, on seeded inputs (repeatable)
    #[arg(long, value_name = "NAME=N,...", value_parser = parse_sizes, conflicts_with = "data")]
    dims: Vec<Bindings>,

    /// The seed of the inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Chrome, Edge or Chromium [default: the first one found]
    #[arg(long, value_name = "PATH", env = "WEBNNC_BROWSER")]
    browser: Option<PathBuf>,

    /// Each element's relative tolerance [default: 1e-3, or 1e-2 for float16]
    #[arg(long, value_name = "X")]
    rtol: Option<f64>,

    /// Each element's absolute tolerance [default: rtol of the median size, and at least 1e-5]
    #[arg(long, value_name = "X")]
    atol: Option<f64>,

    /// Judge floats by the norm of their error [default for deep models: 1e-3, or 0.05 if quantized or float16]
    #[arg(long, value_name = "X", conflicts_with_all = ["rtol", "atol"])]
    norm_limit: Option<f64>,
}

fn parse_sizes(text: &str) -> Result<Bindings, String> {
    text.split(',').map(parse_dim).collect()
}

/// One run to check.
struct Trial {
    title: String,
    sizes: Bindings,
    inputs: NamedTensors,
    expected: NamedTensors,
}

impl Verify {
    pub fn run(self) -> Result<()> {
        let options = self.flags.options()?;
        let graph = source::open(&self.model, &options)?;
        let folder = tempfile::tempdir().context(|| "cannot make a temporary folder")?;
        print_notes(&pipeline::emit(&self.model, &graph, folder.path(), &options)?);
        let trials = self.trials(&graph).in_file(&self.model)?;
        let tolerance =
            Tolerance { relative: self.rtol, absolute: self.atol, norm: self.norm_limit }.suited_to(&graph);

        let mut browser = Browser::launch(&self.browser.clone().map_or_else(find_browser, Ok)?)?;
        let (mut checked, mut wrong) = (0, 0);
        for Trial { title, sizes, inputs, expected } in &trials {
            output::line(title);
            let run = browser.run(Request::new(folder.path(), sizes, inputs));
            let run =
                run.map_err(|error| error.about("the module failed in the browser")).in_file(&self.model)?;
            for (name, expected) in expected {
                let comparison = compare(&run.outputs[name], expected, tolerance);
                let (style, verdict) =
                    if comparison.mismatch.is_some() { (BAD, "WRONG") } else { (GOOD, "ok") };
                output::line(format_args!(
                    "  {style}{verdict:5}{style:#} {name:?} {}: {comparison}",
                    expected.ty()
                ));
                (checked, wrong) = (checked + 1, wrong + usize::from(comparison.mismatch.is_some()));
            }
        }
        if wrong > 0 {
            Err(error!("{wrong} of {checked} outputs do not match")).in_file(&self.model)
        } else {
            Ok(())
        }
    }

    fn trials(&self, graph: &Graph) -> webnnc_ir::Result<Vec<Trial>> {
        if let Some(folder) = &self.data {
            let trial = |set: data::DataSet| {
                let (title, sizes) =
                    (format!("against {}", set.folder.display()), graph.sizes_of(&set.inputs)?);
                Ok(Trial { title, sizes, inputs: set.inputs, expected: set.outputs })
            };
            return data::read(folder, graph)?.into_iter().map(trial).collect();
        }
        let trial = |sizes: &Bindings| {
            let missing = graph.symbols().into_iter().filter(|name| !sizes.contains_key(*name)).collect_vec();
            if !missing.is_empty() {
                let flag = missing.iter().map(|name| format!("{name}=N")).join(",");
                return Err(error!(
                    "seeded inputs need a size for {}",
                    missing.iter().map(|name| format!("{name:?}")).join(", ")
                )
                .with_help(format!("give --dims {flag}, or pin each with --override-dim, or give --data")));
            }
            let bound = graph.bind(sizes)?;
            let inputs = seeded::inputs(&bound, self.seed)?;
            let at = sizes.iter().map(|(name, size)| format!(", {name} = {size}")).join("");
            Ok(Trial {
                title: format!("against the evaluator{at}"),
                sizes: sizes.clone(),
                expected: eval::run(&bound, &inputs)?,
                inputs,
            })
        };
        if self.dims.is_empty() {
            Ok(vec![trial(&Bindings::new())?])
        } else {
            self.dims.iter().map(trial).collect()
        }
    }
}
