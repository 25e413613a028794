//! The one path from a model to what its back ends emit. It touches no file until the module is written.
//!
//! An ONNX model is imported twice. WebNN gets a static graph, and WebAssembly a program with nothing assumed.

#![allow(missing_docs, reason = "it is public only for our own tests")]

use std::path::Path;
use std::thread;

use itertools::Itertools;
use webnnc_ir::{ErrorKind, Graph, Result, error};
use webnnc_module::{Cache, Description, ModuleOptions, ModuleWriter, check_interface};
use webnnc_onnx::{Blockers, ImportOptions, Model, Program};
use webnnc_opt::{CachedDecoder, Settings, Tuning};
use webnnc_wasm::Plan;
use webnnc_webnn::{LegalGraph, Legalizer, Ports, Target, emit};

use super::{Backend, Cost, IMPORT, Report, describe};
use crate::options::PrintAfter;

/// As much as a main thread has, since nested functions and subgraphs are lowered by recursion.
const STACK_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Onnx(&'a Model, &'a ImportOptions),
    Graph(&'a Graph),
}

/// The choices that shape a module.
pub struct Pipeline {
    pub target: Target,
    pub tuning: Tuning,
    pub backend: Backend,
    pub state: Vec<(String, String)>,
    pub kv_cache: Option<usize>,
    pub profiles: bool,
    pub print_after: Option<PrintAfter>,
}

/// A model that is ready to be written.
pub struct Compiled {
    pub description: Description,
    pub webnn: Option<LegalGraph>,
    /// WebAssembly's cases, or none without that back end.
    pub wasm: Vec<Graph>,
    state: Vec<(String, String)>,
    cache: Option<Cache>,
    profiles: bool,
}

impl Pipeline {
    pub fn new(target: Target, backend: Backend) -> Self {
        Self {
            target,
            tuning: Tuning::default(),
            backend,
            state: Vec::new(),
            kv_cache: None,
            profiles: false,
            print_after: None,
        }
    }

    pub fn build(&self, source: Source) -> Result<Compiled, Blockers> {
        let Some(tokens) = self.kv_cache else { return self.build_with_state(source, &self.state) };
        if !self.state.is_empty() {
            return Err(error!("a text generator manages its own state, so it takes no other").into());
        }
        let CachedDecoder { graph, state, fills_from_start } =
            webnnc_opt::with_fixed_cache(&static_graph(source)?, tokens)?;
        let compiled = self.build_with_state(Source::Graph(&graph), &state)?;
        Ok(Compiled { cache: Some(Cache { tokens, fills_from_start }), ..compiled })
    }

    fn build_with_state(&self, source: Source, state: &[(String, String)]) -> Result<Compiled, Blockers> {
        let stateful =
            |graph: Graph| if state.is_empty() { Ok(graph) } else { webnnc_opt::with_state(&graph, state) };
        let webnn = || -> Result<_, Blockers> {
            Ok(self.for_webnn(&stateful(static_graph(source)?)?, Ports::Converted)?)
        };
        let wasm = |shows_shared_passes: bool| -> Result<_, Blockers> {
            let Program { inputs, cases } = program(source)?;
            let prepared =
                cases.into_iter().map(|graph| self.for_wasm(&stateful(graph)?, shows_shared_passes));
            Ok(Program { inputs, cases: prepared.try_collect()? })
        };
        let (webnn, wasm) = match self.backend {
            Backend::Webnn => (Some(Ok(webnn()?)), None),
            Backend::Wasm => (None, Some(wasm(true)?)),
            Backend::Both if self.print_after.is_some() => {
                let webnn = webnn();
                let wasm = wasm(webnn.is_err())?;
                (Some(webnn), Some(wasm))
            }
            Backend::Both => {
                let (webnn, wasm) = side_by_side(webnn, || wasm(false));
                (Some(webnn), Some(wasm?))
            }
        };
        let (webnn, refusal) = match webnn.transpose() {
            Ok(legal) => (legal, None),
            Err(blockers) if is_our_fault(&blockers) => return Err(blockers),
            Err(blockers) => (None, Some(describe::refusal(&blockers))),
        };
        let description = describe::model(webnn.as_ref(), wasm.as_ref(), refusal)?;
        check_interface(&description.declared)?;
        let wasm = wasm.map_or(Vec::new(), |program| program.cases);
        Ok(Compiled { description, webnn, wasm, state: state.to_vec(), cache: None, profiles: self.profiles })
    }

    fn after_pass(&self, pass: &str, graph: &Graph) {
        if let Some(wanted) = self.print_after.as_ref().filter(|wanted| wanted.passes.contains(&pass)) {
            (wanted.print)(pass, graph);
        }
    }

    /// The passes that every back end starts from, lossy choices included.
    pub fn optimise(&self, graph: &Graph, is_shown: bool) -> Result<Graph> {
        let settings = Settings { layout: self.target.preferred_layout(), tuning: self.tuning };
        let observe = &mut |pass, graph: &Graph| _ = is_shown.then(|| self.after_pass(pass, graph));
        observe(IMPORT, graph);
        webnnc_opt::run_passes(webnnc_opt::PASSES, graph, &settings, observe)
    }

    pub fn for_webnn(&self, graph: &Graph, ports: Ports) -> Result<LegalGraph> {
        let legalizer = Legalizer::new(self.target.clone(), ports, self.tuning);
        legalizer.run(&self.optimise(graph, true)?, &mut |pass, graph| self.after_pass(pass, graph))
    }

    fn for_wasm(&self, graph: &Graph, shows_shared_passes: bool) -> Result<Graph> {
        check_interface(&graph.interface())?;
        let optimised = self.optimise(graph, shows_shared_passes)?;
        webnnc_wasm::prepare(&optimised, self.tuning, &mut |pass, graph| self.after_pass(pass, graph))
    }
}

fn static_graph(source: Source) -> Result<Graph, Blockers> {
    match source {
        Source::Onnx(model, options) => model.import(options),
        Source::Graph(graph) => Ok(graph.clone()),
    }
}

fn program(source: Source) -> Result<Program, Blockers> {
    match source {
        Source::Onnx(model, options) => model.import_program(options),
        Source::Graph(graph) => Ok(graph.clone().into()),
    }
}

fn is_our_fault(blockers: &Blockers) -> bool {
    blockers.errors.iter().any(|error| error.kind() == ErrorKind::Internal)
}

fn side_by_side<A, B: Send>(first: impl FnOnce() -> A, second: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|scope| {
        let other = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, &second);
        let first = first();
        let joined = other.map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        (first, joined.unwrap_or_else(|_| second()))
    })
}

impl Compiled {
    pub fn write(&self, folder: &Path, options: &ModuleOptions) -> Result<Report> {
        let options = ModuleOptions { state: self.state.clone(), cache: self.cache, ..options.clone() };
        let webnn_constants = self.webnn.as_deref().map_or(Vec::new(), emit::stored_constants);
        let wasm_constants: Vec<_> =
            self.wasm.iter().map(webnnc_wasm::stored_constants).flatten_ok().try_collect()?;
        let writer = ModuleWriter::new(folder, &options, &webnn_constants, &wasm_constants)?;

        let (sizes, weights) = (self.description.sizes(), &writer.weights);
        let plan = Plan { cases: &self.wasm, rest: &[], cache: None, profiles: self.profiles };
        let (webnn, wasm) = side_by_side(
            || self.webnn.as_ref().map(|graph| emit::module_part(graph, weights, &sizes)).transpose(),
            || (!self.wasm.is_empty()).then(|| webnnc_wasm::emit(plan, weights)).transpose(),
        );
        let (webnn, wasm) = (webnn?, wasm?);
        let size = writer.finish(&self.description, webnn.as_ref(), wasm.as_ref())?;

        let graphs = self.webnn.as_deref().into_iter().chain(&self.wasm);
        let notes = graphs.flat_map(Graph::notes).map(|note| note.message.clone());
        let refusal = self
            .description
            .beyond_webnn
            .iter()
            .map(|reason| format!("WebAssembly runs this model, since {reason}"));
        Ok(Report {
            script_bytes: size.script_bytes,
            weight_bytes: size.weight_bytes,
            weight_files: size.weight_files,
            open_dims: sizes.names().filter(|_| self.cache.is_none()).map(String::from).collect(),
            notes: refusal.chain(notes).unique().collect(),
            webnn: webnn.map(|_| Cost {
                code_bytes: size.script_bytes,
                weight_memory: size.webnn_weight_memory,
                run_memory: None,
            }),
            wasm: wasm.map(|part| Cost {
                code_bytes: size.script_bytes + size.wasm_bytes,
                weight_memory: part.weight_memory,
                run_memory: part.run_memory,
            }),
        })
    }
}
