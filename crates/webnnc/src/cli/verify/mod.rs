//! `webnnc verify`.

mod case;
mod diagnosis;
mod profile;
mod report;

use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;
use webnnc_browser::{Browser, Request};
use webnnc_ir::{Bindings, NamedTensors, error, eval};

use self::diagnosis::diagnose;
use self::report::{Report, RunReport};
use super::browser::BrowserFlags;
use super::compile::print_notes;
use super::flags::CompileFlags;
use super::output;
use super::trial::{Trial, parse_sizes};
use crate::error::{InFile, Result};
use crate::verify::compare::Tolerance;
use crate::verify::reference::Reference;
use crate::verify::session::{Session, scratch_folder};
use crate::{Backend, Options, pipeline};

/// The back ends, as a module and `--backend` name them.
const WEBNN: &str = "webnn";
const WASM: &str = "wasm";

/// Compile a model, run it in a browser, check its outputs, and find the node that goes wrong
#[derive(Args)]
#[command(after_help = "Examples:
  webnnc verify model.onnx --data test_data_set_0
  webnnc verify model.onnx --data test_data_set_0 --backend wasm --browser firefox
  webnnc verify model.onnx --dims batch_size=1,length=1 --dims batch_size=3,length=77")]
#[command(mut_arg("backend", |flag| flag.help("The back ends to check [default: webnn, if it can hold the model]")))]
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

    /// Time each of WebAssembly's kernels, by node
    #[arg(long)]
    profile: bool,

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
        let options = Options { profiles: self.profile, ..self.flags.options()? };
        let folder = scratch_folder()?;
        let compiled = crate::compile(&self.model, folder.path(), &options)?;
        print_notes(&compiled);
        let backends = self.backends(&compiled)?;
        let model = Reference::open(&self.model, &options)?;
        let trials = self.trials(&model).in_file(&self.model)?;
        let tolerance = Tolerance {
            relative: self.rtol,
            absolute: self.atol,
            norm: self.norm_limit,
            ..Tolerance::default()
        };
        let tolerance = tolerance.suited_to(&model.graphs[0]);

        let mut browser = self.launch(&backends)?;
        let device = &self.browser.device;
        let mut report = Report::new(&self.model, device, compiled.notes);
        let mut first_wrong = None;
        for (&backend, trial) in backends.iter().cartesian_product(&trials) {
            let sizes = trial.sizes.clone().unwrap_or_default();
            let request = Request {
                backend: Some(backend),
                device,
                repeats: self.runs,
                with_shapes: trial.sizes.is_none(),
                ..Request::new(folder.path(), &sizes, &trial.inputs)
            };
            let run = browser.run(request).map_err(|error| error.about("the module failed in the browser"));
            let run = run.in_file(&self.model)?;
            let rounded = self.in_true_float16(&model, trial, &options)?;
            let checked = RunReport::new(backend, trial, &run, rounded.as_ref(), tolerance);
            self.say(&checked);
            if !checked.is_right_in_browser() {
                first_wrong.get_or_insert((backend, trial, run.outputs));
            }
            report.add(checked);
        }
        if let Some((backend, trial, outputs)) = first_wrong.filter(|_| !self.no_locate) {
            output::status("looking for the first node that goes wrong");
            let options = if backend == WASM { options.backend(Backend::Wasm) } else { options };
            let mut session = Session { browser, backend, device, model: &self.model, options };
            match diagnose(&mut session, &model, trial, &outputs, tolerance, self.save_case.as_deref()) {
                Ok(diagnosis) => self.say(report.diagnosis.insert(diagnosis)),
                Err(error) => output::note(format_args!("the search failed: {error}")),
            }
        }
        if self.json {
            output::json(&report);
        }
        report.verdict().in_file(&self.model)
    }

    /// The back ends to check: those that were named, or else the first that the module has.
    fn backends(&self, compiled: &crate::Report) -> Result<Vec<&'static str>> {
        let written = [compiled.webnn.map(|_| WEBNN), compiled.wasm.map(|_| WASM)];
        let written = written.into_iter().flatten().collect_vec();
        if self.profile && !written.contains(&WASM) {
            return Err(error!("only WebAssembly can be profiled").with_help("give --backend wasm").into());
        }
        Ok(match (&self.flags.backend, &written[..]) {
            (None, _) if self.profile => vec![WASM],
            (None, [WEBNN, WASM]) => {
                output::note("this checks WebNN; --backend wasm or both checks WebAssembly");
                vec![WEBNN]
            }
            _ => written,
        })
    }

    fn launch(&self, backends: &[&str]) -> webnnc_ir::Result<Browser> {
        let mut browser = self.browser.launch()?;
        if backends.contains(&WEBNN) {
            browser.require_webnn().map_err(|error| {
                let help = format!("{}. --backend wasm needs no WebNN", error.help().unwrap_or_default());
                error.replace_help(help)
            })?;
        }
        Ok(browser)
    }

    /// A CPU back end computes float16 in float32, so only the evaluator would show an overflow.
    fn in_true_float16(
        &self,
        model: &Reference,
        trial: &Trial,
        options: &Options,
    ) -> Result<Option<NamedTensors>> {
        if !options.tuning.computes_in_float16 {
            return Ok(None);
        }
        let graph = pipeline::optimised(&self.model, &model.bind(&trial.inputs)?, options)?;
        Ok(Some(eval::run(&graph, &trial.inputs)?))
    }

    fn say(&self, text: &impl std::fmt::Display) {
        if !self.json {
            output::line(text);
        }
    }

    fn trials(&self, model: &Reference) -> webnnc_ir::Result<Vec<Trial>> {
        match (&self.data, &self.dims[..]) {
            (Some(folder), _) => Trial::read_all(model, folder),
            (None, []) => Ok(vec![Trial::seeded(model, &Bindings::new(), self.seed)?]),
            (None, all) => all.iter().map(|sizes| Trial::seeded(model, sizes, self.seed)).collect(),
        }
    }
}
