//! Lowering a whole model. A node that fails is recorded and skipped, so one run finds every blocker.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use webnnc_ir::{
    Bindings, Builder, Dialect, Dim, Dynamic, Error, ErrorKind, Graph, Port, Result, Rule, Symbol, Type,
    ensure, ensure_supported, symbols, unsupported,
};

use crate::binding::Binding;
use crate::blockers::with_advice;
use crate::cut::Cut;
use crate::function::Functions;
use crate::program::OpenAxes;
use crate::proto::ValueInfoProto;
use crate::scope::Scope;
use crate::types::declared_type;
use crate::{Blockers, Model, Overridable};

/// The most nodes that a model may have once its functions and loops are written out, and the most IR
/// nodes that those may become.
const MAX_NODES: usize = 500_000;

/// The most elements that a model may have computed at compile time, beyond what its weights earn it.
const MAX_COMPUTED_ELEMENTS: usize = 1 << 28;

/// Unpacking and rearranging a weight takes several steps, and a byte may hold four elements.
const COMPUTED_ELEMENTS_PER_BYTE: usize = 64;

/// The most inputs that a model may have, and the most outputs.
const MAX_PORTS: usize = 10_000;

/// The search for blockers ends with this many.
const MAX_BLOCKERS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// Sizes for dimensions. The others stay symbolic.
    pub dims: Bindings,
    /// Tensors that become inputs, each as `NAME` or `NAME=float32[batch,3]`. Of the model's own, only those
    /// that are still needed stay.
    pub inputs: Vec<String>,
    /// Tensors that replace the model's outputs.
    pub outputs: Vec<String>,
    /// Inputs that become constants, each with its elements as text.
    pub values: Vec<(String, String)>,
    /// Which inputs with a default stay inputs.
    pub overridable: Overridable,
}

impl ImportOptions {
    pub(crate) fn pinned(&self, ty: &Type) -> Type {
        let size =
            |name: &str| self.dims.get(name).map(|&size| Dim::int(size.try_into().unwrap_or(i64::MAX)));
        ty.map_dims(|dim| dim.substitute(&size))
    }
}

impl Model {
    /// One static graph, in which sizes of one name are equal and none is 0.
    pub fn import(&self, options: &ImportOptions) -> Result<Graph, Blockers> {
        self.import_with(options, &Cut::new(self, options)?, None)
    }

    pub(crate) fn import_with(
        &self,
        options: &ImportOptions,
        cut: &Cut,
        dynamic: Option<(&OpenAxes, Rc<Dynamic>)>,
    ) -> Result<Graph, Blockers> {
        let (axes, dynamic) = dynamic.unzip();
        let g = dynamic.into_iter().fold(Builder::new(Dialect::Extended), Builder::with_dynamic);
        let importer = Importer { axes, ..Importer::new(self, options, &g) };
        let scope = Scope::main(&importer);
        let outputs = importer.outputs(&scope, cut)?;
        Ok(g.finish(outputs))
    }

    /// The inputs that are left to feed, with their pinned sizes.
    pub fn open_inputs(&self, options: &ImportOptions) -> Result<IndexMap<String, Type>> {
        let typed = |(name, ty): (&str, Result<Type>)| {
            let ty = ty.map_err(|error| error.about(format_args!("the input {name:?}")))?;
            Ok((name.into(), options.pinned(&ty)))
        };
        Cut::new(self, options)?.inputs.into_iter().map(typed).collect()
    }

    /// Lowers the model in the builder of a text generator's step, with these values for its inputs.
    pub fn call(
        &self,
        options: &ImportOptions,
        g: &Builder,
        arguments: &[Port],
    ) -> Result<Vec<Port>, Blockers> {
        let mut cut = Cut::new(self, options)?;
        let importer = Importer { is_generator_step: true, ..Importer::new(self, options, g) };
        let scope = Scope::main(&importer);
        for (name, _) in std::mem::take(&mut cut.inputs) {
            let argument = arguments.iter().find(|argument| argument.name == name);
            scope.bind(name, argument.map_or(Binding::Nothing, |argument| Binding::Tensor(argument.value)));
        }
        importer.outputs(&scope, &cut)
    }

    /// As much as can be lowered, and what blocks the rest. Each tensor of the main graph that has a
    /// value is an output, under its ONNX name.
    pub(crate) fn lower_every_tensor(
        &self,
        options: &ImportOptions,
        cut: &Cut,
        rule: &Rule,
    ) -> (Graph, Blockers) {
        let g = Builder::new(Dialect::Extended).with_rule(rule);
        let importer = Importer::new(self, options, &g);
        let scope = Scope::main(&importer);
        if let Err(error) = importer.main_graph(&scope, cut) {
            importer.block(error);
        }
        let blockers = Blockers { errors: importer.blockers.take(), cut: cut.before_failures(&scope) };
        let tensors = scope.tensors();
        (g.finish(tensors), blockers)
    }
}

/// What all scopes of one model share.
pub(crate) struct Importer<'a> {
    pub model: &'a Model,
    pub g: &'a Builder<'a>,
    pub functions: Functions<'a>,
    /// Whether a text generator calls the model, and so cuts the caches that it gives to lengths of its own.
    pub is_generator_step: bool,
    options: &'a ImportOptions,
    /// The inputs' sizes, in a dynamic graph.
    axes: Option<&'a OpenAxes>,
    dimensions: BTreeSet<Symbol>,
    blockers: RefCell<Vec<Error>>,
    /// The names of the inputs that stand for the results of failed nodes.
    stand_ins: RefCell<FxHashSet<String>>,
    nodes_seen: Cell<usize>,
    has_given_up: Cell<bool>,
}

impl<'a> Importer<'a> {
    pub fn new(model: &'a Model, options: &'a ImportOptions, g: &'a Builder<'a>) -> Self {
        Self {
            model,
            g,
            functions: Functions::of(model),
            is_generator_step: false,
            options,
            axes: None,
            dimensions: model.dimensions(),
            blockers: RefCell::default(),
            stand_ins: RefCell::default(),
            nodes_seen: Cell::new(0),
            has_given_up: Cell::new(false),
        }
    }

    fn outputs(&self, scope: &Scope, cut: &Cut) -> Result<Vec<Port>, Blockers> {
        let outputs = self.main_graph(scope, cut).map_err(|error| self.block(error)).unwrap_or_default();
        match self.blockers.take() {
            errors if errors.is_empty() => Ok(outputs),
            errors => Err(Blockers { errors, cut: cut.before_failures(scope) }),
        }
    }

    pub fn main_graph(&self, scope: &Scope, cut: &Cut) -> Result<Vec<Port>> {
        ensure!(!cut.outputs.is_empty(), "the model has no outputs");
        let ports = cut.inputs.len().max(cut.outputs.len());
        ensure_supported!(
            ports <= MAX_PORTS,
            "the model has {ports} inputs or outputs, past the limit of {MAX_PORTS}"
        );
        for (name, ty) in &cut.inputs {
            let own =
                |ty| self.axes.map_or_else(|| self.options.pinned(&ty), |axes| axes.types[*name].clone());
            let value = ty.clone().and_then(|ty| self.g.input(name, own(ty)));
            let value = value.map_err(|error| self.block(error.about(format_args!("the input {name:?}"))));
            scope.bind(name, value.map_or(Binding::Poison, Binding::Tensor));
        }
        for (name, tensor) in &cut.fixed {
            scope.bind(name, Binding::Tensor(self.g.constant(tensor.clone())?));
        }
        let mut outputs = Vec::new();
        for (&name, binding) in cut.outputs.iter().zip(scope.lower(&cut.nodes, &cut.outputs)?) {
            match binding {
                Binding::Tensor(value) => outputs.push(Port { name: name.into(), value }),
                Binding::Poison => {}
                other => self.block(
                    unsupported!("the output {name:?} is {}, but must be a plain tensor", other.kind())
                        .with_help("name the tensors that go into it with --outputs"),
                ),
            }
        }
        Ok(outputs)
    }

    /// The declared type of an inner tensor, if all its sizes follow from those of the inputs.
    pub fn hinted_type(&self, info: &ValueInfoProto) -> Option<Type> {
        let ty = declared_type(info).ok()?;
        let own = |dim: Dim| dim.substitute(&|name| self.axes?.named(name));
        symbols(ty.shape.iter().copied())
            .is_subset(&self.dimensions)
            .then(|| self.options.pinned(&ty).map_dims(own))
    }

    /// A fresh input of the declared type lets the nodes after a failed one be checked too.
    pub fn stand_in(&self, info: &ValueInfoProto) -> Option<Binding> {
        let mut stand_ins = self.stand_ins.borrow_mut();
        let name = format!("{}#{}", info.name, self.g.node_count());
        let ty = self.hinted_type(info).filter(|_| stand_ins.len() < MAX_BLOCKERS)?;
        let value = self.g.input(&name, ty).ok()?;
        stand_ins.insert(name);
        Some(Binding::Tensor(value))
    }

    pub fn block(&self, error: Error) {
        let mut blockers = self.blockers.borrow_mut();
        // A stand-in is never constant, where the real value might have been.
        let is_echo = error.is_already_reported()
            || error.run_time_inputs().iter().any(|name| self.stand_ins.borrow().contains(name));
        let is_same = |known: &Error| (known.origin(), known.message()) == (error.origin(), error.message());
        if !is_echo && !blockers.iter().any(is_same) {
            blockers.push(with_advice(error));
        }
        if blockers.len() >= MAX_BLOCKERS {
            self.has_given_up.set(true);
        }
    }

    /// Runs `lower` and forgets its blockers. The caller must report a failure in its own words.
    pub fn attempt<T>(&self, lower: impl FnOnce() -> Result<T>) -> Option<T> {
        let known = self.blockers.borrow().len();
        let result = lower().ok();
        if !self.has_given_up.get() {
            self.blockers.borrow_mut().truncate(known);
        }
        result
    }

    /// Runs `lower` on code that may never run. If it is only invalid, as for other sizes, the inner error says why.
    pub fn if_valid<T>(&self, lower: impl FnOnce() -> Result<T>) -> Result<Result<T>> {
        let known = self.blockers.borrow().len();
        let error = match lower() {
            Ok(result) => return Ok(Ok(result)),
            Err(error) => error,
        };
        let mut blockers = self.blockers.borrow_mut();
        let is_invalid = |error: &Error| error.kind() == ErrorKind::Invalid;
        if self.has_given_up.get() || !blockers[known..].iter().chain([&error]).all(is_invalid) {
            return Err(error);
        }
        Ok(Err(blockers.drain(known..).next().unwrap_or(error)))
    }

    /// Counts nodes and computed constants against their limits, which bound what loops and functions cost.
    pub fn spend(&self, nodes: usize) -> Result<()> {
        self.nodes_seen.update(|seen| seen + nodes);
        if let Err(error) = self.check_budget()
            && !self.has_given_up.replace(true)
        {
            let help = "WebAssembly keeps a loop as a loop: compile with --backend wasm, or cut the model with --outputs";
            self.block(error.at(&self.g.origin()).with_help(help));
        }
        if self.has_given_up.get() { Err(Error::already_reported()) } else { Ok(()) }
    }

    fn check_budget(&self) -> Result<()> {
        ensure_supported!(
            self.nodes_seen.get().max(self.g.node_count()) <= MAX_NODES,
            "written out in full, the model is past the limit of {MAX_NODES} nodes"
        );
        let limit = MAX_COMPUTED_ELEMENTS + COMPUTED_ELEMENTS_PER_BYTE * self.model.storage.mapped_bytes();
        ensure_supported!(
            self.g.computed_elements() <= limit,
            "written out in full, the model's constants are past the limit of {limit} computed elements"
        );
        Ok(())
    }
}
