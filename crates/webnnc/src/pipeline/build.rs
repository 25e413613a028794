//! The one path from a model to what its back ends emit. It touches no file until the module is written.
//!
//! An ONNX model is imported twice. WebNN gets a static graph, and WebAssembly a program with nothing assumed.

#![allow(missing_docs, reason = "it is public only for our own tests")]

use std::path::Path;
use std::thread;

use itertools::{Itertools, chain};
use webnnc_ir::{Dim, ErrorKind, Graph, Result};
use webnnc_module::{Description, ModuleOptions, ModuleWriter, WebnnPart, check_interface};
use webnnc_onnx::{Blockers, ImportOptions, Model, Program};
use webnnc_opt::partition::{Partition, static_part};
use webnnc_opt::{Settings, Tuning};
use webnnc_wasm::{Cache, Plan};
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
    /// The whole model, or else its static part.
    pub webnn: Option<LegalGraph>,
    /// WebAssembly's cases, or none without that back end.
    pub wasm: Vec<Graph>,
    /// What WebAssembly does after the static part.
    pub wasm_rest: Option<Graph>,
    /// What a text generator computes once for each call.
    pub(super) webnn_prelude: Option<LegalGraph>,
    pub(super) wasm_prelude: Option<Graph>,
    pub(super) state: Vec<(String, String)>,
    profiles: bool,
}

/// What each back end that was asked for makes of a model.
pub(super) struct Backends<Webnn, Wasm> {
    pub webnn: Option<Webnn>,
    pub wasm: Option<Wasm>,
    /// Why WebNN is missing, though it was asked for.
    pub refusal: Option<String>,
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
        if let Some(tokens) = self.kv_cache {
            return self.build_generator(source, tokens);
        }
        let stateful = |graph| {
            if self.state.is_empty() { Ok(graph) } else { webnnc_opt::with_state(&graph, &self.state) }
        };
        let Backends { webnn, wasm, refusal } = self.for_each_backend(
            || Ok(self.for_webnn(&stateful(static_graph(source)?)?, Ports::Converted)?),
            |shows_shared_passes| {
                let Program { inputs, cases } = program(source)?;
                let optimise = |graph| self.optimise(&stateful(graph)?, shows_shared_passes);
                let optimised: Vec<Graph> = cases.into_iter().map(optimise).try_collect()?;
                let cases = optimised.iter().map(|graph| self.prepare_wasm(graph)).try_collect()?;
                Ok((Program { inputs, cases }, optimised))
            },
        )?;
        let (program, optimised) = wasm.unzip();
        let has_slow_formula = refusal.is_none()
            && self.state.is_empty()
            && optimised.iter().flatten().any(webnnc_opt::partition::has_slow_formula);
        let mixed = program.as_ref().zip(optimised).filter(|_| refusal.is_some());
        let (first, wasm_rest) =
            mixed.and_then(|(program, cases)| self.partition(program, &cases[0])).unzip();
        let description =
            Description { has_slow_formula, ..describe::model(webnn.as_ref(), program.as_ref(), refusal)? };
        check_interface(&description.declared)?;
        let wasm = program.map_or(Vec::new(), |program| program.cases);
        Ok(Compiled { webnn: webnn.or(first), wasm, wasm_rest, ..Compiled::new(self, description) })
    }

    /// WebNN's part of a model that it cannot hold whole, and WebAssembly's. Without one, WebAssembly has it all.
    fn partition(&self, program: &Program, optimised: &Graph) -> Option<(LegalGraph, Graph)> {
        let names = describe::declared_sizes(program, optimised);
        let declared = |own| names.get(own)?.as_symbol().map(Dim::symbol);
        // State stays on WebAssembly.
        let is_fed = |name: &str| self.state.iter().all(|(_, input)| input != name);
        let Partition { first, rest } = static_part(optimised, &is_fed, &declared).ok()??;
        check_interface(&first.interface()).ok()?;
        self.legalize(&first).ok().zip(self.prepare_wasm(&rest).ok())
    }

    /// `wasm` is told whether to show the passes that both back ends run.
    pub(super) fn for_each_backend<Webnn, Wasm: Send>(
        &self,
        webnn: impl FnOnce() -> Result<Webnn, Blockers>,
        wasm: impl Fn(bool) -> Result<Wasm, Blockers> + Sync,
    ) -> Result<Backends<Webnn, Wasm>, Blockers> {
        let (webnn, wasm) = match self.backend {
            Backend::Webnn => (Some(Ok(webnn()?)), None),
            Backend::Wasm => (None, Some(wasm(true)?)),
            Backend::Both if self.print_after.as_ref().is_some_and(|wanted| !wanted.passes.is_empty()) => {
                let webnn = webnn();
                let wasm = wasm(webnn.is_err())?;
                (Some(webnn), Some(wasm))
            }
            Backend::Both => {
                let (webnn, wasm) = side_by_side(webnn, || wasm(false));
                (Some(webnn), Some(wasm?))
            }
        };
        match webnn.transpose() {
            Ok(webnn) => Ok(Backends { webnn, wasm, refusal: None }),
            Err(blockers) if is_our_fault(&blockers) => Err(blockers),
            Err(blockers) => Ok(Backends { webnn: None, wasm, refusal: Some(describe::refusal(&blockers)) }),
        }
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
        self.legalize_for(&self.optimise(graph, true)?, ports)
    }

    pub(super) fn legalize(&self, optimised: &Graph) -> Result<LegalGraph> {
        self.legalize_for(optimised, Ports::Converted)
    }

    fn legalize_for(&self, optimised: &Graph, ports: Ports) -> Result<LegalGraph> {
        let legalizer = Legalizer::new(self.target.clone(), ports, self.tuning);
        legalizer.run(optimised, &mut |pass, graph| self.after_pass(pass, graph))
    }

    pub(super) fn prepare_wasm(&self, optimised: &Graph) -> Result<Graph> {
        check_interface(&optimised.interface())?;
        webnnc_wasm::prepare(optimised, self.tuning, &mut |pass, graph| self.after_pass(pass, graph))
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
    pub(super) fn new(pipeline: &Pipeline, description: Description) -> Self {
        Self {
            description,
            webnn: None,
            wasm: Vec::new(),
            wasm_rest: None,
            webnn_prelude: None,
            wasm_prelude: None,
            state: pipeline.state.clone(),
            profiles: pipeline.profiles,
        }
    }

    pub fn write(&self, folder: &Path, options: &ModuleOptions) -> Result<Report> {
        let options = ModuleOptions { state: self.state.clone(), ..options.clone() };
        let generator = self.description.generator.as_ref();
        let cache =
            generator.map(|generator| Cache { capacity: generator.tokens, state: self.state.clone() });
        let plan = Plan {
            cases: &self.wasm,
            rest: self.wasm_rest.as_slice(),
            prelude: self.wasm_prelude.as_slice(),
            cache: cache.as_ref(),
            profiles: self.profiles,
        };
        let webnn_graphs = || chain(&self.webnn_prelude, &self.webnn).map(|graph| &**graph);
        let webnn_constants = webnn_graphs().flat_map(emit::stored_constants).collect_vec();
        let wasm_constants: Vec<_> =
            plan.graphs().map(webnnc_wasm::stored_constants).flatten_ok().try_collect()?;
        let writer = ModuleWriter::new(folder, &options, &webnn_constants, &wasm_constants)?;

        let (sizes, weights) = (self.description.sizes(), &writer.weights);
        let part = |graph: &Option<LegalGraph>| {
            graph.as_ref().map(|graph| emit::module_part(graph, weights, &sizes)).transpose()
        };
        let ((webnn, prelude), wasm) = side_by_side(
            || (part(&self.webnn), part(&self.webnn_prelude)),
            || (!self.wasm.is_empty()).then(|| webnnc_wasm::emit(plan, weights)).transpose(),
        );
        let (prelude, wasm) = (prelude?.map(Box::new), wasm?);
        let webnn = webnn?.map(|part| WebnnPart { prelude, ..part });
        let size = writer.finish(&self.description, webnn.as_ref(), wasm.as_ref())?;

        let graphs = webnn_graphs().chain(&self.wasm);
        let notes = graphs.flat_map(Graph::notes).map(|note| note.message.clone());
        let share = if self.wasm_rest.is_some() { "a part of this model" } else { "this model" };
        let refusal = self
            .description
            .beyond_webnn
            .iter()
            .map(|reason| format!("WebAssembly runs {share}, since {reason}"));
        Ok(Report {
            script_bytes: size.script_bytes,
            weight_bytes: size.weight_bytes,
            weight_files: size.weight_files,
            open_dims: sizes.names().filter(|_| generator.is_none()).map(String::from).collect(),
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
