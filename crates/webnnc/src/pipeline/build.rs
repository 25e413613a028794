//! The one path from a model to what its back ends emit. It touches no file until the module is written.
//!
//! An ONNX model is imported in each form that a back end runs: a static graph, or a program with
//! nothing assumed. Each can then simplify with what it alone knows.

#![allow(missing_docs, reason = "it is public only for our own tests")]

use std::sync::Arc;

use itertools::Itertools;
use webnnc_ir::op::Layout;
use webnnc_ir::{Dim, Error, ErrorKind, Graph, Result};
use webnnc_module::{Form, Job, Prepared, Steps, check_interface};
use webnnc_onnx::{Blockers, ImportOptions, Model, Program};
use webnnc_opt::partition::{Partition, leading_part, static_part};
use webnnc_opt::{Settings, Tuning};
use webnnc_webnn::{LegalGraph, Legalizer, Ports, Target};

use super::backends::Registration;
use super::compiled::{Compiled, Share};
use super::{Backend, IMPORT, describe, parallel};
use crate::options::PrintAfter;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Onnx(&'a Model, &'a ImportOptions),
    Graph(&'a Graph),
}

impl Source<'_> {
    fn import(self, form: Form) -> Result<Program, Blockers> {
        match (self, form) {
            (Self::Onnx(model, options), Form::Static) => Ok(model.import(options)?.into()),
            (Self::Onnx(model, options), Form::Dynamic) => model.import_program(options),
            (Self::Graph(graph), _) => Ok(graph.clone().into()),
        }
    }
}

/// The choices that shape a module.
#[derive(Clone)]
pub struct Pipeline {
    pub target: Target,
    pub tuning: Tuning,
    /// At least one, in the order of their table.
    pub backends: Vec<&'static Registration>,
    /// Each output that stays in the back end to feed the next run, and the input that it feeds.
    pub state: Vec<(String, String)>,
    pub kv_cache: Option<usize>,
    pub profiles: bool,
    pub print_after: Option<PrintAfter>,
}

/// A model as it is imported for one back end.
pub(super) struct Imported {
    pub program: Program,
    pub state: Vec<(String, String)>,
    pub steps: Option<Steps>,
}

type Importer<'a> = dyn Fn(Form) -> Result<Imported, Blockers> + Sync + 'a;

/// What one back end makes of the start of a model.
struct Part {
    prepared: Box<dyn Prepared>,
    /// The place of what it leaves, among the last back end's rests.
    rest: usize,
}

/// What one back end makes of a whole model.
pub(super) struct Whole {
    /// After the shared passes.
    pub optimised: Arc<Program>,
    pub prepared: Box<dyn Prepared>,
}

/// What each back end makes of a model, when the last holds all of it.
pub(super) struct Attempts {
    pub earlier: Vec<Result<Whole, Blockers>>,
    pub last: Whole,
}

/// Whether `--print-after` shows the shared passes. It does so for one back end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SharedPasses {
    Shown,
    Hidden,
}

impl Pipeline {
    pub fn new(target: Target, backend: Backend) -> Self {
        Self {
            target,
            tuning: Tuning::default(),
            backends: backend.list(),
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
        let mut attempts = self.attempt_all(&|form| {
            let mut program = source.import(form)?;
            if !self.state.is_empty() {
                let stateful = program.cases.iter().map(|graph| webnnc_opt::with_state(graph, &self.state));
                program.cases = stateful.try_collect()?;
            }
            Ok(Imported { program, state: self.state.clone(), steps: None })
        })?;
        let description = describe::model(source, &attempts, self)?;
        check_interface(&description.declared)?;

        let mut shares = Vec::new();
        for (backend, attempt) in self.backends.iter().zip(attempts.earlier) {
            let mut share = Share::of(backend.info, attempt);
            if share.shortfall.is_some()
                && let Some(Part { prepared, rest }) = self.partition(backend, &mut attempts.last)?
            {
                share.prepared = Some(prepared);
                share.rest = Some(rest);
            }
            shares.push(share);
        }
        shares.push(Share::of(self.last_backend().info, Ok(attempts.last)));
        Ok(Compiled { description, shares })
    }

    pub(super) fn last_backend(&self) -> &'static Registration {
        self.backends.last().expect("a module has a back end")
    }

    /// Fails if the last back end does, or if any meets a fault of ours.
    pub(super) fn attempt_all(&self, import: &Importer) -> Result<Attempts, Blockers> {
        let by_form = self.backends.chunk_by(|a, b| a.info.form == b.info.form).collect_vec();
        let mut earlier = Vec::new();
        if self.prints_passes() {
            for backends in by_form {
                let is_first = earlier.iter().all(Result::is_err);
                let shown = if is_first { SharedPasses::Shown } else { SharedPasses::Hidden };
                earlier.extend(self.attempt(backends, import, shown));
            }
        } else {
            let attempts =
                parallel::map(&by_form, |backends| self.attempt(backends, import, SharedPasses::Hidden));
            earlier.extend(attempts.into_iter().flatten());
        }
        let last = earlier.pop().expect("a module has a back end")?;
        let mut refusals = earlier.iter().filter_map(|attempt| attempt.as_ref().err());
        match refusals.find(|blockers| blockers.errors.iter().any(is_our_fault)) {
            Some(fault) => Err(fault.clone()),
            None => Ok(Attempts { earlier, last }),
        }
    }

    /// Back ends of one form share the import and the shared passes.
    fn attempt(
        &self,
        backends: &[&Registration],
        import: &Importer,
        shown: SharedPasses,
    ) -> Vec<Result<Whole, Blockers>> {
        let image_layout = self.image_layout();
        let optimise = |mut imported: Imported| {
            let cases = imported.program.cases.into_iter();
            imported.program.cases =
                cases.map(|graph| self.run_shared_passes(&graph, image_layout, shown)).try_collect()?;
            Ok(imported)
        };
        let Imported { program, state, steps } = match import(backends[0].info.form).and_then(optimise) {
            Ok(optimised) => optimised,
            Err(blockers) => return backends.iter().map(|_| Err(blockers.clone())).collect(),
        };
        let optimised = Arc::new(program);
        let job = Job { cases: &optimised.cases, image_layout, state: &state, steps: steps.as_ref() };
        let prepare = |backend: &&Registration| {
            let observe = &mut |pass, graph: &Graph| self.after_pass(pass, graph);
            Ok(Whole {
                optimised: optimised.clone(),
                prepared: (backend.create)(self).prepare(job, observe)?,
            })
        };
        if self.prints_passes() {
            backends.iter().map(prepare).collect()
        } else {
            parallel::map(backends, prepare)
        }
    }

    fn prints_passes(&self) -> bool {
        self.print_after.as_ref().is_some_and(|wanted| !wanted.passes.is_empty())
    }

    /// The back ends share their filters, so they start from the layout of the one that most visitors get.
    fn image_layout(&self) -> Layout {
        (self.last_backend().create)(self).image_layout()
    }

    /// A back end's part of a model that it cannot hold whole. The last back end takes on the rest.
    fn partition(&self, registration: &Registration, last: &mut Whole) -> Result<Option<Part>> {
        let backend = (registration.create)(self);
        let optimised = &last.optimised.cases[0];
        let names = describe::declared_sizes(&last.optimised, optimised);
        let declared = |own| names.get(own)?.as_symbol().map(Dim::symbol);
        // State stays in the last back end.
        let is_fed = |name: &str| self.state.iter().all(|(_, input)| input != name);
        let observe = &mut |pass, graph: &Graph| self.after_pass(pass, graph);
        let mut split = || {
            let partition = match registration.info.form {
                Form::Static => static_part(optimised, &is_fed, &declared)?,
                Form::Dynamic => leading_part(optimised, &is_fed, &|node| backend.admits(node))?,
            };
            let Some(Partition { first, rest }) = partition else { return Ok(None) };
            check_interface(&first.interface())?;
            let job = Job { cases: &[first], image_layout: self.image_layout(), state: &[], steps: None };
            let prepared = backend.prepare(job, observe)?;
            Ok(Some(Part { prepared, rest: last.prepared.add_rest(&rest, observe)? }))
        };
        // If a part is refused, the last back end still has the whole model.
        split().or_else(|error| if is_our_fault(&error) { Err(error) } else { Ok(None) })
    }

    fn after_pass(&self, pass: &str, graph: &Graph) {
        if let Some(wanted) = self.print_after.as_ref().filter(|wanted| wanted.passes.contains(&pass)) {
            (wanted.print)(pass, graph);
        }
    }

    fn run_shared_passes(&self, graph: &Graph, layout: Layout, shown: SharedPasses) -> Result<Graph> {
        let observe = &mut |pass, graph: &Graph| {
            if shown == SharedPasses::Shown {
                self.after_pass(pass, graph);
            }
        };
        observe(IMPORT, graph);
        webnnc_opt::run_passes(webnnc_opt::PASSES, graph, &Settings { layout, tuning: self.tuning }, observe)
    }

    /// The graph that every back end starts from, lossy choices included.
    pub fn optimise(&self, graph: &Graph) -> Result<Graph> {
        self.run_shared_passes(graph, self.image_layout(), SharedPasses::Shown)
    }

    /// A graph for WebNN alone, outside a module.
    pub fn for_webnn(&self, graph: &Graph, ports: Ports) -> Result<LegalGraph> {
        let optimised = self.run_shared_passes(graph, self.target.preferred_layout(), SharedPasses::Shown)?;
        let legalizer = Legalizer::new(self.target.clone(), ports, self.tuning);
        legalizer.run(&optimised, &mut |pass, graph| self.after_pass(pass, graph))
    }
}

fn is_our_fault(error: &Error) -> bool {
    error.kind() == ErrorKind::Internal
}
