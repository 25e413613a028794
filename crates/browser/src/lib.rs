//! Runs compiled modules in a real, headless browser, served from loopback.

mod http;
mod launch;
mod server;
mod site;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use webnnc_ir::{Bindings, Context, NamedTensors, Result, Tensor, error};

use launch::{NAME_A_BROWSER, Process};
pub use launch::{find_browser, find_firefox};
use server::{Job, Server};
pub use site::{Files, Site};

/// A browser with one page open, which does the jobs that it is given one at a time.
pub struct Browser {
    server: Server,
    process: Process,
    executable: PathBuf,
    has_shown_webnn: bool,
    adapter: Option<String>,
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
    /// Each kernel call's mean time, if the module was compiled to measure them.
    pub profile: Vec<KernelTime>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct KernelTime {
    /// The source's node.
    pub node: String,
    pub operator: String,
    pub kernel: String,
    pub ms: f64,
}

/// One run of one module.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub folder: &'a Path,
    pub dims: &'a Bindings,
    pub inputs: &'a NamedTensors,
    /// The name of the back end to load.
    pub backend: &'a str,
    /// `cpu`, `gpu` or `npu`.
    pub device: &'a str,
    /// How many more runs to time.
    pub repeats: usize,
    /// Gives each input's shape to `run`, and no `dims` to `load`.
    pub with_shapes: bool,
    /// Hides relaxed SIMD from the module.
    pub plain_simd: bool,
    /// That of its random operators.
    pub seed: Option<u32>,
}

impl<'a> Request<'a> {
    pub fn new(folder: &'a Path, dims: &'a Bindings, inputs: &'a NamedTensors) -> Self {
        Self {
            folder,
            dims,
            inputs,
            backend: "webnn",
            device: "cpu",
            repeats: 0,
            with_shapes: false,
            plain_simd: false,
            seed: None,
        }
    }
}

impl Browser {
    /// Starts the browser, and waits for its page. It need not have WebNN.
    pub fn launch(executable: &Path) -> Result<Self> {
        let mut server = Server::start()?;
        let mut process = Process::spawn(executable, &server.url())?;
        let nothing = Job::new(Path::new(""), json!({ "script": "" }), Vec::new());
        server
            .serve(nothing, Duration::from_secs(120), &mut || process.check_alive())
            .map_err(|cause| cause.about(executable.display()).with_help(NAME_A_BROWSER))?;
        let deadline = Duration::from_secs(600);
        Ok(Self {
            server,
            process,
            executable: executable.into(),
            has_shown_webnn: false,
            adapter: None,
            deadline,
        })
    }

    /// Checks that the browser can run a module on the back end of this name.
    pub fn require(&mut self, backend: &str) -> Result<()> {
        match backend {
            "webnn" => self.require_webnn(),
            "webgpu" => self.adapter().map(drop),
            _ => Ok(()),
        }
    }

    /// The name of the WebGPU adapter that a module gets.
    pub fn adapter(&mut self) -> Result<String> {
        if self.adapter.is_none() {
            let order = json!({ "adapter": true });
            self.adapter =
                self.work(Job::new(Path::new(""), order, Vec::new()))?.0.as_str().map(String::from);
        }
        self.adapter.clone().ok_or_else(|| {
            error!("{} has no WebGPU adapter", self.executable.display())
                .with_help("use a current Chrome or Edge, or Firefox with a Vulkan driver")
        })
    }

    /// Checks that the browser has WebNN, with a back end.
    fn require_webnn(&mut self) -> Result<()> {
        if !self.has_shown_webnn {
            self.script(Path::new(""), "await navigator.ml.createContext();", Json::Null).map_err(|cause| {
                let help = "use a current Chrome or Edge; the Chromium of some Linux distributions is built without one";
                error!("{} has no WebNN back end ({})", self.executable.display(), cause.message()).with_help(help)
            })?;
            self.has_shown_webnn = true;
        }
        Ok(())
    }

    /// Runs the body of an async function in the page, and returns its result. It sees `argument`, and
    /// `base`, the URL under which `folder` is served.
    pub fn script(&mut self, folder: &Path, body: &str, argument: Json) -> Result<Json> {
        self.work(Job::new(folder, json!({ "script": body, "argument": argument }), Vec::new()))
            .map(|(answer, _)| answer)
    }

    /// The `opSupportLimits()` of a context on a `cpu`, `gpu` or `npu`.
    pub fn limits(&mut self, device: &str) -> Result<Json> {
        self.require_webnn()?;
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
            profile: Option<Vec<KernelTime>>,
        }

        let Request { folder, dims, inputs, backend, device, repeats, with_shapes, plain_simd, seed } =
            request;
        self.require(backend)?;
        let described = inputs.iter().map(|(name, tensor)| (name, tensor.dtype().name(), tensor.shape()));
        let order = json!({
            "dims": dims.iter().collect::<Vec<_>>(),
            "inputs": described.collect::<Vec<_>>(),
            "backend": backend,
            "device": device,
            "repeats": repeats,
            "withShapes": with_shapes,
            "plainSimd": plain_simd,
            "seed": seed,
        });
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
        let mean = |total: KernelTime| KernelTime { ms: total.ms / repeats.max(1) as f64, ..total };
        Ok(Run {
            outputs: answer.outputs.into_iter().zip(uploads).map(output).collect::<Result<_>>()?,
            first_result: duration(answer.first_result_ms),
            later_run: answer.later_run_ms.map(duration),
            profile: answer.profile.into_iter().flatten().map(mean).collect(),
        })
    }

    fn work(&mut self, job: Job) -> Result<(Json, Vec<Vec<u8>>)> {
        if self.server.has_lost_page() {
            // The job that crashed the tab has failed. This one gets a new browser.
            *self = Self { deadline: self.deadline, ..Self::launch(&self.executable)? };
        }
        self.server.serve(job, self.deadline, &mut || self.process.check_alive())
    }
}
