//! What `verify` found, as text and as JSON.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use webnnc_browser::{KernelTime, Run};
use webnnc_ir::{Bindings, NamedTensors, Result, Tensor, error};
use webnnc_module::BackendInfo;

use super::diagnosis::Diagnosis;
use super::{Trial, profile};
use crate::cli::output;
use crate::verify::compare::{Comparison, Tolerance, compare};
use crate::verify::loss::{NextToken, Saving};
use crate::verify::stepwise::GREATEST_SPREAD;

/// Raised when a field of the JSON changes its meaning or goes.
const VERSION: u32 = 1;

#[derive(Serialize)]
pub(super) struct Report {
    version: u32,
    model: String,
    device: String,
    ok: bool,
    notes: Vec<String>,
    /// With a lossy option.
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<Saving>,
    runs: Vec<RunReport>,
    pub diagnosis: Option<Diagnosis>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunReport {
    backend: &'static str,
    #[serde(skip)]
    backend_title: &'static str,
    /// The name of WebGPU's adapter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
    data: Option<String>,
    dims: Bindings,
    first_result_ms: f64,
    run_ms: Option<f64>,
    outputs: Vec<OutputReport>,
    /// Whether the outputs are far apart only because rounding spreads.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    agrees_by_step: bool,
    /// With `--precision f16`, the outputs where every float16 result is really rounded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    float16_outputs: Vec<OutputReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    profile: Vec<KernelTime>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OutputReport {
    name: String,
    r#type: String,
    #[serde(flatten)]
    comparison: Comparison,
    #[serde(skip)]
    saving: Option<Saving>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_token: Option<NextToken>,
}

impl Report {
    pub fn new(model: &Path, device: &str, notes: Vec<String>, size: Option<Saving>) -> Self {
        let (model, device) = (model.display().to_string(), device.into());
        Self { version: VERSION, model, device, ok: true, notes, size, runs: Vec::new(), diagnosis: None }
    }

    pub fn add(&mut self, run: RunReport) {
        self.ok &= run.all_outputs().all(|output| output.comparison.mismatch.is_none());
        self.runs.push(run);
    }

    pub fn verdict(&self) -> Result<()> {
        let outputs = || self.runs.iter().flat_map(RunReport::all_outputs);
        let wrong = outputs().filter(|output| output.comparison.mismatch.is_some()).count();
        let mismatch = error!("{wrong} of {} outputs do not match", outputs().count());
        match self.size {
            _ if self.ok => Ok(()),
            Some(_) => Err(mismatch
                .with_help("a lossy option changes the results: say what you accept with --norm-limit")),
            None => Err(mismatch),
        }
    }
}

impl RunReport {
    pub fn new(
        backend: &'static BackendInfo,
        trial: &Trial,
        run: &Run,
        in_float16: Option<&NamedTensors>,
        tolerance: Tolerance,
        saving: Option<Saving>,
    ) -> Self {
        let milliseconds = |time: Duration| time.as_micros() as f64 / 1e3;
        let compared = |outputs: &NamedTensors| {
            let report = |(name, expected): (&String, &Tensor)| OutputReport {
                name: name.clone(),
                r#type: expected.ty().to_string(),
                comparison: compare(&outputs[name], expected, tolerance),
                saving,
                next_token: saving.and_then(|saving| saving.next_token(name, &outputs[name], expected)),
            };
            trial.expected.iter().map(report).collect()
        };
        Self {
            backend: backend.name,
            backend_title: backend.title,
            adapter: None,
            profile: run.profile.clone(),
            data: trial.data.as_ref().map(|folder| folder.display().to_string()),
            dims: trial.sizes.clone().unwrap_or_default(),
            first_result_ms: milliseconds(run.first_result),
            run_ms: run.later_run.map(milliseconds),
            outputs: compared(&run.outputs),
            agrees_by_step: false,
            float16_outputs: in_float16.map(compared).unwrap_or_default(),
        }
    }

    fn all_outputs(&self) -> impl Iterator<Item = &OutputReport> {
        self.outputs.iter().chain(&self.float16_outputs)
    }

    pub fn may_be_off_by_rounding(&self) -> bool {
        let is_near = |output: &OutputReport| output.comparison.relative_error <= GREATEST_SPREAD;
        !self.is_right_in_browser() && self.outputs.iter().all(is_near)
    }

    pub fn accept_by_step(&mut self) {
        self.agrees_by_step = true;
        self.outputs.iter_mut().for_each(|output| output.comparison.mismatch = None);
    }

    pub fn is_right_in_browser(&self) -> bool {
        self.outputs.iter().all(|output| output.comparison.mismatch.is_none())
    }
}

impl fmt::Display for OutputReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, r#type, comparison, saving, next_token } = self;
        let size = saving.map(|saving| format!("{}, ", output::saving(saving))).unwrap_or_default();
        write!(f, "{} {name:?} {type}: {size}{comparison}", output::Verdict::of(comparison, *saving))?;
        next_token.map_or(Ok(()), |next_token| write!(f, "\n        {next_token}"))
    }
}

impl fmt::Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sizes = self.dims.iter().map(|(name, size)| format!(", {name} = {size}")).join("");
        let backend = self.backend_title;
        let adapter = self.adapter.iter().map(|name| format!(" ({})", name.escape_debug())).join("");
        writeln!(f, "{backend}{adapter} against {}{sizes}", self.data.as_deref().unwrap_or("the evaluator"))?;
        self.outputs.iter().try_for_each(|output| writeln!(f, "  {output}"))?;
        self.float16_outputs
            .iter()
            .try_for_each(|output| writeln!(f, "  {output} (evaluated in true float16)"))?;
        if self.agrees_by_step {
            writeln!(
                f,
                "  its roundings spread on these inputs, so each step was judged on the same operands"
            )?;
        }
        write!(f, "  first result in {:.0} ms", self.first_result_ms)?;
        self.run_ms.map_or(Ok(()), |time| write!(f, ", then {time:.1} ms a run"))?;
        if self.profile.is_empty() { Ok(()) } else { profile::write(f, &self.profile) }
    }
}
