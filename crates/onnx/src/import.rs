//! Lowering a whole model. A node that fails is recorded and skipped, so one run finds every blocker.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::{
    Bindings, Builder, Dialect, Dim, Error, Graph, Origin, Port, Result, Tensor, Type, Value, bail, ensure,
    error,
};

use crate::node::{Binding, Node};
use crate::ops::{self, Operator};
use crate::proto::{GraphProto, NodeProto, OpsetProto, TensorProto, ValueInfoProto};
use crate::schedule::{reads, schedule};
use crate::types::declared_type;
use crate::upgrade::upgrade;
use crate::{Blockers, Model};

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// Sizes for dimensions. The others stay symbolic.
    pub dims: Bindings,
}

impl Model {
    pub fn import(&self, options: &ImportOptions) -> Result<Graph, Blockers> {
        let (graph, blockers) = self.lower(options, false);
        if blockers.is_empty() { Ok(graph) } else { Err(Blockers(blockers)) }
    }

    /// As much as can be lowered, and what blocks the rest. Each tensor of the main graph that has a
    /// value is an output, under its ONNX name.
    pub fn import_partly(&self, options: &ImportOptions) -> (Graph, Vec<Error>) {
        self.lower(options, true)
    }

    fn lower(&self, options: &ImportOptions, exposes_all: bool) -> (Graph, Vec<Error>) {
        let g = Builder::new(Dialect::Extended);
        let importer = Importer { model: self, options, g: &g, blockers: RefCell::default() };
        let outputs = importer.main_graph(exposes_all).unwrap_or_else(|error| {
            importer.block(error);
            Vec::new()
        });
        let blockers = importer.blockers.into_inner();
        (g.finish(outputs), blockers)
    }
}

struct Importer<'a> {
    model: &'a Model,
    options: &'a ImportOptions,
    g: &'a Builder<'a>,
    blockers: RefCell<Vec<Error>>,
}

impl Importer<'_> {
    fn main_graph(&self, exposes_all: bool) -> Result<Vec<Port>> {
        let graph = &self.model.graph;
        ensure!(!graph.output.is_empty(), "the model has no outputs");
        let scope = Scope::new(self, graph, &self.model.proto.opset_import, None);
        for input in self.model.inputs() {
            let value = self.pinned_type(input).and_then(|ty| self.g.input(&input.name, ty));
            scope.bind(&input.name, self.or_poison(value, || format!("the input {:?}", input.name)));
        }
        let mut outputs: Vec<Port> = Vec::new();
        for (output, binding) in graph.output.iter().zip(scope.lower_graph()?) {
            match binding {
                Binding::Tensor(_) if outputs.iter().any(|port| port.name == output.name) => {}
                Binding::Tensor(value) => outputs.push(Port { name: output.name.clone(), value }),
                Binding::Poison => {}
            }
        }
        Ok(if exposes_all { scope.tensors() } else { outputs })
    }

    fn pinned_type(&self, info: &ValueInfoProto) -> Result<Type> {
        let pinned = |name: &str| {
            self.options.dims.get(name).map(|&size| Dim::int(size.try_into().unwrap_or(i64::MAX)))
        };
        Ok(declared_type(info)?.map_dims(|dim| dim.substitute(&pinned)))
    }

    fn block(&self, error: Error) {
        self.blockers.borrow_mut().push(error);
    }

    fn or_poison(&self, value: Result<Value>, subject: impl FnOnce() -> String) -> Binding {
        value.map(Binding::Tensor).unwrap_or_else(|error| {
            self.block(error.about(subject()));
            Binding::Poison
        })
    }
}

/// The names of one graph. A subgraph also sees those of the graphs around it.
pub(crate) struct Scope<'a> {
    importer: &'a Importer<'a>,
    graph: &'a GraphProto,
    opsets: &'a [OpsetProto],
    parent: Option<&'a Scope<'a>>,
    /// Bound on first use, so that an unused weight can neither cost time nor block the model.
    initializers: FxHashMap<&'a str, &'a TensorProto>,
    bindings: RefCell<FxHashMap<String, Binding>>,
    /// Tensors computed from a stand-in for a failed node's result.
    tainted: RefCell<FxHashSet<String>>,
    declared: FxHashMap<&'a str, &'a ValueInfoProto>,
}

impl<'a> Scope<'a> {
    fn new(
        importer: &'a Importer,
        graph: &'a GraphProto,
        opsets: &'a [OpsetProto],
        parent: Option<&'a Self>,
    ) -> Self {
        Self {
            importer,
            graph,
            opsets,
            parent,
            initializers: graph.initializer.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect(),
            bindings: RefCell::default(),
            tainted: RefCell::default(),
            declared: graph
                .value_info
                .iter()
                .chain(&graph.output)
                .map(|info| (info.name.as_str(), info))
                .collect(),
        }
    }

    pub fn builder(&self) -> &'a Builder<'a> {
        self.importer.g
    }

    pub fn tensor(&self, proto: &TensorProto) -> Result<Tensor> {
        self.importer.model.storage.tensor(proto)
    }

    /// Lowers a subgraph in place, with its inputs bound to `arguments`.
    pub fn call(&self, graph: &GraphProto, arguments: Vec<Binding>) -> Result<Vec<Binding>> {
        let (expected, given) = (graph.input.len(), arguments.len());
        ensure!(expected == given, "the subgraph {:?} takes {expected} inputs, not {given}", graph.name);
        let (inner, caller) =
            (Scope::new(self.importer, graph, self.opsets, Some(self)), self.builder().origin());
        graph.input.iter().zip(arguments).for_each(|(input, argument)| inner.bind(&input.name, argument));
        let results = inner.lower_graph();
        self.builder().set_origin(caller);
        results
    }

    fn lower_graph(&self) -> Result<Vec<Binding>> {
        let wanted: Vec<&str> = self.graph.output.iter().map(|output| output.name.as_str()).collect();
        schedule(&self.graph.node, &wanted)?.into_iter().for_each(|node| self.lower_or_poison(node));
        wanted.into_iter().map(|name| self.lookup(name)).collect()
    }

    fn bind(&self, name: &str, binding: Binding) {
        if let Binding::Tensor(value) = binding {
            self.builder().set_name(value, name);
        }
        self.bindings.borrow_mut().insert(name.into(), binding);
    }

    fn tensors(&self) -> Vec<Port> {
        let port = |(name, binding): (&String, &Binding)| match *binding {
            Binding::Tensor(value) => Some(Port { name: name.clone(), value }),
            _ => None,
        };
        self.bindings.borrow().iter().filter_map(port).collect()
    }

    fn lookup(&self, name: &str) -> Result<Binding> {
        if let Some(binding) = self.bindings.borrow().get(name) {
            return Ok(binding.clone());
        }
        if let Some(proto) = self.initializers.get(name) {
            let value = self.tensor(proto).and_then(|tensor| self.builder().constant(tensor));
            let binding = self.importer.or_poison(value, || format!("the weight {name:?}"));
            self.bind(name, binding.clone());
            return Ok(binding);
        }
        self.parent
            .map_or_else(|| Err(error!("nothing produces the tensor {name:?}")), |parent| parent.lookup(name))
    }

    fn is_tainted(&self, name: &str) -> bool {
        self.tainted.borrow().contains(name) || self.parent.is_some_and(|parent| parent.is_tainted(name))
    }

    fn lower_or_poison(&self, proto: &NodeProto) {
        let origin = origin(proto);
        self.builder().set_origin(origin.clone());
        let any_blocked = !self.importer.blockers.borrow().is_empty();
        let reads_stand_in = any_blocked && reads(proto).iter().any(|name| self.is_tainted(name));
        let results = self.lower(proto).unwrap_or_else(|error| {
            // A stand-in is never constant, where the real value might have been.
            if !(reads_stand_in && error.needs_constant()) {
                self.importer.block(
                    error.at(&origin).with_help("check the model with onnx.checker, or export it again"),
                );
            }
            None
        });
        for (index, name) in proto.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            if reads_stand_in || results.is_none() {
                self.tainted.borrow_mut().insert(name.clone());
            }
            self.bind(
                name,
                results.as_ref().map_or_else(|| self.stand_in(name), |results| results[index].clone()),
            );
        }
    }

    /// A fresh input of the declared type lets the nodes after a failed one be checked too.
    fn stand_in(&self, name: &str) -> Binding {
        let ty = self.declared.get(name).and_then(|info| self.importer.pinned_type(info).ok());
        let unique = format!("{name}#{}", self.builder().node_count());
        ty.and_then(|ty| self.builder().input(&unique, ty).ok()).map_or(Binding::Poison, Binding::Tensor)
    }

    /// The node's results, or `None` if an input is poisoned.
    fn lower(&self, proto: &NodeProto) -> Result<Option<Vec<Binding>>> {
        let (operator, opset) = self.operator(proto)?;
        operator.check_signature(proto, opset)?;
        let given = |name: &String| (!name.is_empty()).then(|| self.lookup(name)).transpose();
        let inputs: Vec<Option<Binding>> = proto.input.iter().map(given).collect::<Result<_>>()?;
        if inputs.iter().flatten().any(|input| matches!(input, Binding::Poison)) {
            return Ok(None);
        }
        let mut node = Node::new(proto, opset, self, inputs);
        if operator.domain.is_empty() {
            upgrade(self.builder(), &mut node)?;
        }
        let results = operator.apply(self.builder(), &node)?;
        node.check_all_read()?;
        if let Some(index) = (results.len()..proto.output.len()).find(|&index| node.has_output(index)) {
            bail!("{} has no output {index} here", proto.op_type);
        }
        Ok(Some(results))
    }

    fn operator(&self, proto: &NodeProto) -> Result<(&'static Operator, i64)> {
        let domain = canonical_domain(&proto.domain);
        let operator = ops::find(domain, &proto.op_type)?;
        let import = self.opsets.iter().find(|opset| canonical_domain(&opset.domain) == domain);
        Ok((
            operator,
            import.ok_or_else(|| error!("the model imports no opset for the domain {domain:?}"))?.version,
        ))
    }
}

fn canonical_domain(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

/// A node without a name goes by its first output's.
pub(crate) fn origin(node: &NodeProto) -> Origin {
    let name = std::iter::once(&node.name).chain(&node.output).find(|name| !name.is_empty());
    Origin::new(&node.op_type, name.cloned().unwrap_or_default(), None)
}
