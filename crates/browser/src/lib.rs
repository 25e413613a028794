//! Runs compiled modules in a real, headless browser, served from loopback.

mod launch;
mod server;

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use webnnc_ir::{Bindings, Context, NamedTensors, Result, Tensor, error};

use launch::Process;
pub use launch::find_browser;
use server::{Job, Server};

/// A browser with one page open, which does the jobs that it is given one at a time.
pub struct Browser {
    server: Server,
    process: Process,
    /// How long one job may take before it counts as hung.
    pub deadline: Duration,
}

/// What a module gave.
#[derive(Debug)]
pub struct Run {
    pub outputs: NamedTensors,
    /// From importing the module to the first outputs.
    pub first_result: Duration,
    /// The median of the repeated runs, if any were asked for.
    pub later_run: Option<Duration>,
}

/// One run of one module.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub folder: &'a Path,
    pub dims: &'a Bindings,
    pub inputs: &'a NamedTensors,
    /// `cpu`, `gpu` or `npu`.
    pub device: &'a str,
    /// How many more runs to time.
    pub repeats: usize,
}

impl<'a> Request<'a> {
    pub fn new(folder: &'a Path, dims: &'a Bindings, inputs: &'a NamedTensors) -> Self {
        Self { folder, dims, inputs, device: "cpu", repeats: 0 }
    }
}

impl Browser {
    /// Starts the browser, and checks that its WebNN has a back end.
    pub fn launch(executable: &Path) -> Result<Self> {
        let server = Server::start()?;
        let process = Process::spawn(executable, &server.url())?;
        let mut browser = Self { server, process, deadline: Duration::from_secs(60) };
        let probe = "await navigator.ml.createContext();";
        browser.script(Path::new(""), probe, Json::Null).map_err(|cause| match browser.server.was_visited() {
            true => error!("{} has no WebNN back end ({})", executable.display(), cause.message())
                .with_help("use a current Chrome or Edge; the Chromium of some Linux distributions is built without one"),
            false => cause.about(executable.display()).with_help("name a Chrome, Edge or Chromium with --browser PATH"),
        })?;
        browser.deadline = Duration::from_secs(600);
        Ok(browser)
    }

    /// Runs the body of an async function in the page, and returns its result. It sees `argument`, and
    /// `base`, the URL under which `folder` is served.
    pub fn script(&mut self, folder: &Path, body: &str, argument: Json) -> Result<Json> {
        self.work(Job::new(folder, json!({ "script": body, "argument": argument }), Vec::new()))
            .map(|(answer, _)| answer)
    }

    /// The `opSupportLimits()` of a context on a `cpu`, `gpu` or `npu`.
    pub fn limits(&mut self, device: &str) -> Result<Json> {
        Ok(self.work(Job::new(Path::new(""), json!({ "limitsOf": device }), Vec::new()))?.0)
    }

    /// Loads a compiled module and runs it.
    pub fn run(&mut self, request: Request) -> Result<Run> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Answer {
            outputs: Vec<(String, String, Vec<usize>)>,
            first_result_ms: f64,
            later_run_ms: Option<f64>,
        }

        let Request { folder, dims, inputs, device, repeats } = request;
        let described: Vec<_> = inputs.iter().map(|(name, tensor)| (name, tensor.dtype().name())).collect();
        let order = json!({ "dims": dims.iter().collect::<Vec<_>>(), "inputs": described, "device": device, "repeats": repeats });
        let (answer, uploads) = self.work(Job::new(
            folder,
            order,
            inputs.values().map(|tensor| tensor.bytes().clone()).collect(),
        ))?;
        let answer: Answer = serde_json::from_value(answer).context(|| "the page's answer")?;
        let output = |((name, dtype, shape), bytes): ((String, String, Vec<usize>), Vec<u8>)| {
            let tensor =
                Tensor::from_bytes(dtype.parse()?, shape, bytes).map_err(|error| error.about(&name))?;
            Ok((name, tensor))
        };
        let duration = |milliseconds: f64| Duration::from_secs_f64(milliseconds / 1000.0);
        Ok(Run {
            outputs: answer.outputs.into_iter().zip(uploads).map(output).collect::<Result<_>>()?,
            first_result: duration(answer.first_result_ms),
            later_run: answer.later_run_ms.map(duration),
        })
    }

    fn work(&mut self, job: Job) -> Result<(Json, Vec<Vec<u8>>)> {
        self.server.serve(job, self.deadline, &mut || self.process.check_alive())
    }
}
