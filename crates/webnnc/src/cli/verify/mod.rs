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
use webnnc_module::{BackendInfo, Form};

use self::diagnosis::diagnose;
use self::report::{Report, RunReport};
use super::browser::BrowserFlags;
use super::compile::print_notes;
use super::files::check_new_folder;
use super::flags::CompileFlags;
use super::output;
use super::trial::{Trial, parse_sizes};
use crate::error::{InFile, Result};
use crate::verify::compare::{Tolerance, compare};
use crate::verify::loss::Saving;
use crate::verify::reference::Reference;
use crate::verify::session::{Session, scratch_folder};
use crate::verify::stepwise::Stepwise;
use crate::{Options, pipeline};

/// Compile a model, run it in a browser, check its outputs, and find the node that goes wrong
#[derive(Args)]
#[command(after_help = "Examples:
  webnnc verify model.onnx --data test_data_set_0
  webnnc verify model.onnx --data test_data_set_0 --backend wasm --browser firefox
  webnnc verify model.onnx --backend webgpu --profile
  webnnc verify model.onnx --dims batch_size=1,length=1 --dims batch_size=3,length=77")]
#[command(mut_arg("backend", |flag| flag.help("The back ends to check [default: all that the module has]")))]
pub(super) struct Verify {
    /// The model's file, or hf:OWNER/REPO[/FILE][@REVISION] on the Hugging Face Hub
    model: PathBuf,

    #[command(flatten)]
    flags: CompileFlags,

    /// Inputs and expected outputs, in ONNX's test layout [default: the evaluator on seeded inputs]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// Sizes for the seeded inputs (repeatable) [default: small usual sizes that the model takes]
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

    /// Time each kernel of WebGPU and WebAssembly, by node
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
        self.save_case.as_deref().map(|folder| check_new_folder(folder, "--save-case")).transpose()?;
        let options = Options { profiles: self.profile, ..self.flags.options()? };
        let folder = scratch_folder()?;
        let compiled = crate::compile(&self.model, folder.path(), &options)?;
        print_notes(&compiled);
        let mut backends = self.backends(&compiled)?;
        let model = Reference::open(&self.model, &options)?;
        let trials = self.trials(&model).in_file(&self.model)?;
        let tolerance = Tolerance {
            relative: self.rtol,
            absolute: self.atol,
            norm: self.norm_limit,
            ..Tolerance::default()
        };
        let is_usual_tolerance = [self.rtol, self.atol, self.norm_limit] == [None; 3];
        let tolerance = tolerance.suited_to(&model.graphs[0]);
        let saving = options.tuning.is_lossy().then(|| Saving::new(&model, compiled.weight_bytes));

        let mut browser = self.browser.launch()?;
        let mut notes = compiled.notes;
        notes.extend(self.leave_out_missing(&mut backends, &mut browser)?);
        let device = &self.browser.device;
        let mut report = Report::new(&self.model, device, notes, saving);
        let mut session = Session { browser, backend: backends[0].name, device, model: &self.model, options };
        let mut first_wrong = None;
        for (&backend, trial) in backends.iter().cartesian_product(&trials) {
            let sizes = trial.sizes.clone().unwrap_or_default();
            let request = Request {
                backend: backend.name,
                device,
                repeats: self.runs,
                with_shapes: trial.sizes.is_none(),
                seed: model.random_seed(),
                ..Request::new(folder.path(), &sizes, &trial.inputs)
            };
            let run =
                session.browser.run(request).map_err(|error| error.about("the module failed in the browser"));
            let run = run.in_file(&self.model)?;
            let rounded = self.in_true_float16(&model, trial, &session.options)?;
            let mut checked = RunReport::new(backend, trial, &run, rounded.as_ref(), tolerance, saving);
            checked.adapter =
                (backend.name == webnnc_webgpu::INFO.name).then(|| session.browser.adapter()).transpose()?;
            session.backend = backend.name;
            let is_plain_trial = is_usual_tolerance && trial.data.is_none() && saving.is_none();
            if is_plain_trial
                && checked.may_be_off_by_rounding()
                && agrees_by_step(&mut session, &model, trial)?
            {
                checked.accept_by_step();
            }
            self.say(&checked);
            if !checked.is_right_in_browser() {
                first_wrong.get_or_insert((backend, trial, run.outputs));
            }
            report.add(checked);
        }
        // Under a lossy option every node is a little off, and none is at fault.
        if let Some((backend, trial, outputs)) = first_wrong.filter(|_| !self.no_locate && saving.is_none()) {
            output::status("looking for the first node that goes wrong");
            session.backend = backend.name;
            // Any back end but the last may need that one for what it cannot hold.
            if session.options.backends().last().is_some_and(|last| last.info.name == backend.name) {
                session.options.chosen_backends = Some(pipeline::backends_named(&[backend.name]));
            }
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

    /// Those that the module has. A profile is of those that can give one, unless some are named.
    fn backends(&self, compiled: &crate::Report) -> Result<Vec<&'static BackendInfo>> {
        let mut backends = compiled.costs.iter().map(|&(backend, _)| backend).collect_vec();
        if self.profile && !backends.iter().any(|backend| backend.profiles) {
            return Err(error!("WebNN cannot be profiled").with_help("give --backend wasm or webgpu").into());
        }
        if self.profile && self.flags.backend.is_empty() {
            backends.retain(|backend| backend.profiles);
        }
        Ok(backends)
    }

    /// A back end that the browser lacks is an error if it was asked for, or if no other is left. Otherwise it gets
    /// a note.
    fn leave_out_missing(
        &self,
        backends: &mut Vec<&'static BackendInfo>,
        browser: &mut Browser,
    ) -> webnnc_ir::Result<Vec<String>> {
        let is_asked_for = |backend: &BackendInfo| {
            !self.flags.backend.is_empty() || (self.browser.asks_for_device() && backend.form == Form::Static)
        };
        let mut notes = Vec::new();
        for backend in backends.clone() {
            let Err(error) = browser.require(backend.name) else { continue };
            if is_asked_for(backend) || backends.len() == 1 {
                let advice = format!("--backend wasm needs no {}", backend.title);
                let help = error.help().into_iter().chain([&*advice]).join(". ");
                return Err(error.replace_help(help));
            }
            backends.retain(|other| other.name != backend.name);
            notes.push(format!("{} is not checked: {}", backend.title, error.message()));
        }
        notes.iter().for_each(output::note);
        Ok(notes)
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

fn agrees_by_step(session: &mut Session, model: &Reference, trial: &Trial) -> webnnc_ir::Result<bool> {
    let Some(Stepwise { graph, inputs, expected }) =
        Stepwise::of(&model.bind(&trial.inputs)?, &trial.inputs)?
    else {
        return Ok(false);
    };
    let outputs = session.run(&graph, &inputs)?;
    Ok(expected
        .iter()
        .all(|(name, right)| compare(&outputs[name], right, Stepwise::tolerance()).mismatch.is_none()))
}
