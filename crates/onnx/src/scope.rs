//! The names of one graph or function, and the lowering of its nodes.

use std::borrow::Cow;
use std::cell::RefCell;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::{
    Builder, Error, Nested, Origin, Port, Result, Tensor, Type, Value, bail, ensure, error, unsupported,
};

use crate::binding::Binding;
use crate::function::{Call, is_reference};
use crate::import::Importer;
use crate::node::Node;
use crate::ops::{self, Minifloat, Minifloats, OR_CUT, Operator, Phases, canonical_domain};
use crate::proto::{FunctionProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, ValueInfoProto};
use crate::schedule::schedule;
use crate::upgrade::upgrade;
use crate::{model, sparse};

/// How deeply functions and subgraphs may nest, together.
const MAX_DEPTH: usize = 64;

const INVALID: &str =
    "the node is not valid ONNX at these sizes: check any that you pinned, or ask the model's author";

#[derive(Clone, Copy)]
enum Weight<'a> {
    Dense(&'a TensorProto),
    Sparse(&'a SparseTensorProto),
}

pub(crate) struct Scope<'a> {
    pub importer: &'a Importer<'a>,
    g: &'a Builder<'a>,
    /// Set if this scope starts a region, into which the names around it must be captured.
    region: Option<&'a Nested<'a>>,
    /// A subgraph also sees the names around it. A function does not.
    parent: Option<&'a Scope<'a>>,
    /// The innermost function that we are in.
    call: Option<&'a Call<'a>>,
    depth: usize,
    /// Bound on first use, so that an unused weight can neither cost time nor block the model.
    weights: FxHashMap<&'a str, Weight<'a>>,
    /// Kept for the main graph only.
    declared: FxHashMap<&'a str, &'a ValueInfoProto>,
    bindings: RefCell<FxHashMap<String, Binding>>,
    /// The results of the nodes that failed.
    failed: RefCell<FxHashSet<String>>,
}

impl<'a> Scope<'a> {
    fn empty(importer: &'a Importer) -> Self {
        Self {
            importer,
            g: importer.g,
            region: None,
            parent: None,
            call: None,
            depth: 0,
            weights: FxHashMap::default(),
            declared: FxHashMap::default(),
            bindings: RefCell::default(),
            failed: RefCell::default(),
        }
    }

    pub fn main(importer: &'a Importer) -> Self {
        let graph = &importer.model.graph;
        let declared = importer.model.hints().map(|info| (info.name.as_str(), info)).collect();
        Self { weights: weights(graph), declared, ..Self::empty(importer) }
    }

    pub fn builder(&self) -> &'a Builder<'a> {
        self.g
    }

    /// Whether these are the main graph's own names.
    pub fn is_main(&self) -> bool {
        self.depth == 0 && self.parent.is_none()
    }

    pub fn tensor(&self, proto: &TensorProto) -> Result<Tensor> {
        self.importer.model.storage.tensor(proto)
    }

    /// A weight, of any type that a name can stand for.
    pub fn constant(&self, proto: &TensorProto) -> Result<Binding> {
        let Some(format) = Minifloat::of(proto.data_type.into()) else {
            return self.g.constant(self.tensor(proto)?).map(Binding::Tensor);
        };
        let codes = self.importer.model.storage.tensor_as(proto, format.code_type())?;
        Ok(Binding::Minifloats(Minifloats { format, values: format.decode(self.g, codes)? }))
    }

    pub fn declared_type(&self, name: &str) -> Option<Type> {
        self.importer.hinted_type(self.declared.get(name)?)
    }

    pub fn sparse_tensor(&self, proto: &SparseTensorProto) -> Result<Value> {
        sparse::lower(self.builder(), &self.importer.model.storage, proto)
    }

    /// Lowers a subgraph in place, with its inputs bound to `arguments`.
    pub fn call(&self, graph: &GraphProto, arguments: Vec<Binding>) -> Result<Vec<Binding>> {
        let inputs = model::fed_inputs(graph).collect_vec();
        let (expected, given) = (inputs.len(), arguments.len());
        ensure!(expected == given, "the subgraph {:?} takes {expected} inputs, not {given}", graph.name);
        let inner = Scope { parent: Some(self), call: self.call, weights: weights(graph), ..self.deeper()? };
        inputs.iter().zip(arguments).for_each(|(input, argument)| inner.bind(&input.name, argument));
        inner.lower_body(&graph.node, &graph.output.iter().map(|output| output.name.as_str()).collect_vec())
    }

    /// A scope with this one's names, whose nodes go into a region.
    pub fn inside(&'a self, region: &'a Nested<'a>) -> Self {
        let Self { call, depth, .. } = *self;
        Self {
            g: &region.g,
            region: Some(region),
            parent: Some(self),
            call,
            depth,
            ..Self::empty(self.importer)
        }
    }

    /// Lowers a function's body in place. Only the results that the caller names are computed.
    fn inline(&self, call: &Call, arguments: Vec<Option<Binding>>) -> Result<Vec<Binding>> {
        let inner = Scope { call: Some(call), ..self.deeper()? };
        let mut arguments = arguments.into_iter();
        for name in &call.function.input {
            inner.bind(name, arguments.next().flatten().unwrap_or(Binding::Nothing));
        }
        let wanted = (call.node.output.iter().zip(&call.function.output))
            .map(|(outer, inner)| if outer.is_empty() { "" } else { inner.as_str() });
        inner.lower_body(&call.function.node, &wanted.collect_vec())
    }

    fn deeper(&self) -> Result<Self> {
        if self.depth >= MAX_DEPTH {
            return Err(unsupported!("functions and subgraphs nest past the limit of {MAX_DEPTH} levels")
                .with_help(format!("look for a version of the model without functions, {OR_CUT}")));
        }
        Ok(Self { g: self.g, depth: self.depth + 1, ..Self::empty(self.importer) })
    }

    fn lower_body(&self, nodes: &[NodeProto], wanted: &[&str]) -> Result<Vec<Binding>> {
        self.importer.spend(1 + nodes.len())?;
        let caller = self.builder().origin();
        let results = self.lower(&schedule(nodes, wanted, &[])?, wanted);
        self.builder().set_origin(caller);
        results.and_then(|results| {
            if results.contains(&Binding::Poison) { Err(Error::already_reported()) } else { Ok(results) }
        })
    }

    /// Lowers nodes that are in order, and returns what the `wanted` names then stand for.
    pub fn lower(&self, nodes: &[&NodeProto], wanted: &[&str]) -> Result<Vec<Binding>> {
        let phases = Phases::among(nodes);
        nodes.iter().for_each(|node| self.lower_or_poison(node, &phases));
        wanted.iter().map(|name| Ok(self.given(name)?.unwrap_or(Binding::Nothing))).collect()
    }

    /// The first binding of a name stays, so that a tensor cut into an input is not computed after all.
    pub fn bind(&self, name: &str, binding: Binding) {
        if let (Binding::Tensor(value), None) = (&binding, self.call) {
            self.builder().set_name(*value, name);
        }
        self.bindings.borrow_mut().entry(name.into()).or_insert(binding);
    }

    /// What a name stands for, if it has been bound in this very scope.
    pub fn bound(&self, name: &str) -> Option<Binding> {
        self.bindings.borrow().get(name).cloned()
    }

    pub fn tensors(&self) -> Vec<Port> {
        let port = |(name, binding): (&String, &Binding)| match *binding {
            Binding::Tensor(value) => Some(Port { name: name.clone(), value }),
            _ => None,
        };
        self.bindings.borrow().iter().filter_map(port).collect()
    }

    pub fn has_failed(&self, name: &str) -> bool {
        self.failed.borrow().contains(name)
    }

    /// An empty name is an optional input or output that was left out.
    fn given(&self, name: &str) -> Result<Option<Binding>> {
        (!name.is_empty()).then(|| self.lookup(name)).transpose()
    }

    pub fn lookup(&self, name: &str) -> Result<Binding> {
        if let Some(binding) = self.bound(name) {
            return Ok(binding);
        }
        let weight = match (self.weights.get(name), self.parent) {
            (Some(Weight::Dense(proto)), _) => self.constant(proto),
            (Some(Weight::Sparse(proto)), _) => self.sparse_tensor(proto).map(Binding::Tensor),
            (None, Some(parent)) => {
                let outer = parent.lookup(name)?;
                return self
                    .region
                    .map_or(Ok(outer.clone()), |region| outer.map(|value| region.capture(value)));
            }
            (None, None) => bail!("nothing produces the tensor {name:?}"),
        };
        let weight =
            weight.map_err(|error| self.importer.block(error.about(format_args!("the weight {name:?}"))));
        let binding = weight.unwrap_or(Binding::Poison);
        self.bind(name, binding.clone());
        Ok(binding)
    }

    fn lower_or_poison(&self, proto: &NodeProto, phases: &Phases) {
        let origin = self.call.map_or_else(|| origin(proto), |call| call.origin_of(proto));
        self.builder().set_origin(origin.clone());
        let results = self.lower_node(proto).and_then(|results| phases.corrected(self, proto, results));
        let results = results.map_err(|error| {
            self.importer.block(error.at(&origin).with_help(INVALID));
        });
        for (index, name) in proto.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let result = results.as_ref().map(|results| results[index].clone()).unwrap_or_else(|()| {
                self.failed.borrow_mut().insert(name.clone());
                let stand_in = self.declared.get(name.as_str()).and_then(|info| self.importer.stand_in(info));
                stand_in.unwrap_or(Binding::Poison)
            });
            self.bind(name, result);
        }
    }

    fn lower_node(&self, proto: &NodeProto) -> Result<Vec<Binding>> {
        self.importer.spend(0)?;
        let proto = &*self.call.map_or(Cow::Borrowed(proto), |call| call.with_attributes(proto));
        if let Some(attribute) = proto.attribute.iter().find(|each| is_reference(each)) {
            bail!("the attribute {:?} refers to a function's, but is in no function", attribute.name);
        }
        let arguments = || self.arguments(proto).inspect_err(|_| self.check_inside(proto));
        if let Some(function) = self.importer.functions.called_by(proto) {
            let call = Call::new(function, proto, self.builder().origin(), self.call)?;
            return self.inline(&call, arguments()?);
        }

        let (operator, opset) = self.operator(proto, self.call.map(|call| call.function))?;
        let mut node = Node::new(proto, opset, self, arguments()?);
        if operator.domain.is_empty() {
            upgrade(self.builder(), &mut node)?;
        }
        let results = operator.lower_node(self.builder(), &mut node)?;
        node.check_all_read()?;
        if let Some(index) = (results.len()..proto.output.len()).find(|&index| node.has_output(index)) {
            bail!("{} has no output {index} here", proto.op_type);
        }
        let shortened = |result| match result {
            Binding::Tensor(value) => self.g.with_short_sizes(value).map(Binding::Tensor),
            other => Ok(other),
        };
        results.into_iter().map(shortened).collect()
    }

    fn arguments(&self, proto: &NodeProto) -> Result<Vec<Option<Binding>>> {
        let inputs: Vec<_> = proto.input.iter().map(|name| self.given(name)).try_collect()?;
        if inputs.contains(&Some(Binding::Poison)) { Err(Error::already_reported()) } else { Ok(inputs) }
    }

    /// A node's operator and opset, if its signature suits them. A function's own opsets come before the model's.
    fn operator(&self, node: &NodeProto, inside: Option<&FunctionProto>) -> Result<(&'static Operator, i64)> {
        let operator = ops::find(canonical_domain(&node.domain), &node.op_type)?;
        let (domain, own) = (operator.domain, inside.into_iter().flat_map(|function| &function.opset_import));
        let mut imports = own.chain(&self.importer.model.proto.opset_import);
        let import = imports.find(|opset| canonical_domain(&opset.domain) == domain);
        let opset =
            import.ok_or_else(|| error!("the model imports no opset for the domain {domain:?}"))?.version;
        operator.check_signature(self.builder(), node, opset)?;
        Ok((operator, opset))
    }

    /// Lists the operators that are always refused in the subgraphs or the function of a node that cannot be lowered.
    fn check_inside(&self, owner: &NodeProto) {
        let (mut pending, mut seen) =
            (vec![(owner, self.call.map(|call| call.function))], FxHashSet::default());
        while let Some((node, inside)) = pending.pop() {
            if self.importer.spend(1).is_err() {
                return;
            }
            if let Some(function) = self.importer.functions.called_by(node) {
                if seen.insert(std::ptr::from_ref(function)) {
                    pending.extend(function.node.iter().rev().map(|inner| (inner, Some(function))));
                }
            } else if let Err(error) = self.operator(node, inside) {
                self.importer.block(error.at(&origin(node)).with_help(INVALID));
            }
            let subgraphs = node.attribute.iter().filter_map(|attribute| attribute.g.as_deref());
            pending.extend(subgraphs.flat_map(|graph| &graph.node).rev().map(|inner| (inner, inside)));
        }
    }
}

fn weights(graph: &GraphProto) -> FxHashMap<&str, Weight<'_>> {
    let dense = graph.initializer.iter().map(|proto| (proto.name.as_str(), Weight::Dense(proto)));
    let sparse = graph.sparse_initializer.iter();
    dense
        .chain(sparse.filter_map(|proto| Some((&*proto.values.as_ref()?.name, Weight::Sparse(proto)))))
        .collect()
}

/// A node without a name goes by its first output's.
pub(crate) fn origin(node: &NodeProto) -> Origin {
    let name = std::iter::once(&node.name).chain(&node.output).find(|name| !name.is_empty());
    Origin::new(&node.op_type, name.cloned().unwrap_or_default(), None)
}
