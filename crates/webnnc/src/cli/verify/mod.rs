//! `webnnc verify`.

mod case;
mod diagnosis;
mod report;

use std::path::PathBuf;

use clap::Args;
use webnnc_browser::Request;
use webnnc_ir::{Bindings, Graph, eval};

use self::diagnosis::diagnose;
use self::report::{Report, RunReport};
use super::browser::BrowserFlags;
use super::compile::print_notes;
use super::flags::CompileFlags;
use super::output;
use super::trial::{Trial, parse_sizes};
use crate::error::{InFile, Result};
use crate::verify::compare::Tolerance;
use crate::verify::session::{Session, scratch_folder};
use crate::{pipeline, source};

/// Compile a model, run it in a browser, check its outputs, and find the node that goes wrong
#[derive(Args)]
#[command(after_help = "Examples:
  webnnc verify model.onnx --data test_data_set_0
  webnnc verify model.onnx --dims batch_size=1,length=1 --dims batch_size=3,length=77")]
pub(super) struct Verify {
    /// The model's file, or hf:OWNER/REPO[/FILE][@REVISION] on the Hugging Face Hub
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

    #[command(flatten)]
    browser: BrowserFlags,

    /// Each element's relative tolerance [default: 1e-3, or 1e-2 for float16]
    #[arg(long, value_name = "X")]
    rtol: Option<f64>,

    /// Each element's absolute tolerance [default: rtol of the median size, and at least 1e-5]
    #[arg(long, value_name = "X")]
    atol: Option<f64>,

    /// Judge floats by the norm of their error [default for deep models: 1e-3, or 0.05 if quantized or float16]
    #[arg(long, value_name = "X", conflicts_with_all = ["rtol", "atol"])]
    norm_limit: Option<f64>,

    /// How many runs after the first to time
    #[arg(long, value_name = "N", default_value_t = 3)]
    runs: usize,

    /// On a mismatch, do not look for the node that goes wrong
    #[arg(long)]
    no_locate: bool,

    /// Save the node that goes wrong, with its operands and right result, in this new folder
    #[arg(long, value_name = "DIR", conflicts_with = "no_locate")]
    save_case: Option<PathBuf>,

    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn run(mut self) -> Result<()> {
        self.model = super::model::fetch(&self.model)?;
        self.save_case.as_deref().map(case::check_folder).transpose()?;
        let (options, folder) = (self.flags.options()?, scratch_folder()?);
        let graph = source::open(&self.model, &options)?;
        let compiled = pipeline::emit(&self.model, &graph, folder.path(), &options)?;
        print_notes(&compiled);
        let trials = self.trials(&graph).in_file(&self.model)?;
        let tolerance = Tolerance {
            relative: self.rtol,
            absolute: self.atol,
            norm: self.norm_limit,
            ..Tolerance::default()
        }
        .suited_to(&graph);

        // A CPU back end computes float16 in float32, so only the evaluator would show an overflow.
        let in_float16 = options
            .tuning
            .computes_in_float16
            .then(|| pipeline::optimised(&self.model, &graph, &options))
            .transpose()?;

        let device = &self.browser.device;
        let mut session =
            Session { browser: self.browser.launch()?, device, model: &self.model, options: &options };
        let mut report = Report::new(&self.model, device, compiled.notes);
        let mut first_wrong = None;
        for trial in &trials {
            let request = Request {
                device,
                repeats: self.runs,
                ..Request::new(folder.path(), &trial.sizes, &trial.inputs)
            };
            let run =
                session.browser.run(request).map_err(|error| error.about("the module failed in the browser"));
            let run = run.in_file(&self.model)?;
            let rounded = in_float16.as_ref().map(|graph| eval::run(graph, &trial.inputs)).transpose()?;
            let checked = RunReport::new(trial, &run, rounded.as_ref(), tolerance);
            self.say(&checked);
            if !checked.is_right_in_browser() {
                first_wrong.get_or_insert((trial, run.outputs));
            }
            report.add(checked);
        }
        if let Some((trial, outputs)) = first_wrong.filter(|_| !self.no_locate) {
            output::status("looking for the first node that goes wrong");
            match diagnose(&mut session, &graph, trial, &outputs, tolerance, self.save_case.as_deref()) {
                Ok(diagnosis) => self.say(report.diagnosis.insert(diagnosis)),
                Err(error) => output::note(format_args!("the search failed: {error}")),
            }
        }
        if self.json {
            output::json(&report);
        }
        report.verdict().in_file(&self.model)
    }

    fn say(&self, text: &impl std::fmt::Display) {
        if !self.json {
            output::line(text);
        }
    }

    fn trials(&self, graph: &Graph) -> webnnc_ir::Result<Vec<Trial>> {
        match (&self.data, &self.dims[..]) {
            (Some(folder), _) => Trial::read_all(graph, folder),
            (None, []) => Ok(vec![Trial::seeded(graph, &Bindings::new(), self.seed)?]),
            (None, all) => all.iter().map(|sizes| Trial::seeded(graph, sizes, self.seed)).collect(),
        }
    }
}
