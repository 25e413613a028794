//! From a graph to a document, in the lowest version that holds it and in spellings that rustnn reads.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::{Arg, Field, Leaf, Parameter, Place, signatures};
use webnnc_ir::{
    Builder, Condition, Constant, DType, Dialect, Dim, Graph, MAX_SIZE, NamedTensors, Node, NodeId, Number,
    Op, Relation, Result, Stage, Symbol, Tensor, Value, eval,
};

use super::formula::{print_condition, print_dim};
use super::names::{Names, is_identifier};
use super::*;
use crate::weights::Tensors;

/// Constants up to this size stay in the document, where a reader can see them.
const INLINE_BYTES: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Keep every constant in the document.
    pub inline_weights: bool,
    /// Rename inputs and outputs to distinct identifiers. Otherwise an odd name needs version 3.
    pub portable_names: bool,
}

pub struct Description {
    pub document: Document,
    /// What `@weights` refers to. Nothing has been computed yet.
    pub tensors: Tensors,
    /// The inputs and outputs whose names changed, old and new.
    pub renamed: Vec<(String, String)>,
}

impl Description {
    pub fn new(graph: &Graph, style: Style) -> Result<Self> {
        let (dialect, guards) = rules(graph);
        let dims = graph.inputs().iter().flat_map(|input| graph.shape(input.value));
        let limits = limits(graph, dims.filter_map(|dim| dim.as_symbol()));
        let is_limit =
            |guard: &Condition| as_limit(*guard).is_some_and(|(name, _)| limits.contains_key(name));
        let guards = guards.into_iter().filter(|guard| !is_limit(guard)).collect_vec();
        let extended = dialect == Dialect::Extended;
        let version = match graph.nodes().all(|(_, node)| fits_version_2(node)) {
            true if !extended && guards.is_empty() => 1 + u32::from(!limits.is_empty()),
            _ => OWN_VERSION,
        };
        let guards = guards.into_iter().map(|guard| print_condition(guard).into()).collect();
        let document = Document { version, extended, guards, ..Document::default() };
        let done = Self { document, tensors: Tensors::new(), renamed: Vec::new() };

        let mut writer =
            Writer { graph, style, limits, taken: Names::default(), names: <_>::default(), done };
        writer.ports();
        graph.nodes().try_for_each(|(id, node)| writer.node(id, node))?;
        Ok(writer.done)
    }
}

/// The strictest dialect in which the graph means the same, and the guards that its nodes don't imply.
fn rules(graph: &Graph) -> (Dialect, Vec<Condition>) {
    let conditions = |graph: &Graph| graph.guards().iter().map(|guard| guard.condition).collect_vec();
    let implied_in = |dialect| {
        let g = Builder::verbatim(dialect);
        let mut same_types = true;
        let outputs = graph.replay(&g, |node, op| {
            let results = g.push_all(op)?;
            same_types &= results.iter().map(|&result| g.ty(result)).eq(&node.types);
            Ok(results)
        });
        Some(conditions(&g.finish(outputs.ok().filter(|_| same_types)?)))
    };
    let guards = conditions(graph);
    let adds_no_rule = |implied: &Vec<Condition>| {
        graph.dialect() == Dialect::WebNN || implied.iter().all(|guard| guards.contains(guard))
    };
    let (dialect, implied) = match implied_in(Dialect::WebNN).filter(adds_no_rule) {
        Some(implied) => (Dialect::WebNN, implied),
        None => (graph.dialect(), implied_in(graph.dialect()).unwrap_or_default()),
    };
    (dialect, guards.iter().copied().filter(|guard| !implied.contains(guard)).collect())
}

/// The greatest size that the guards allow for each of these dimensions, which is what `dyn` declares.
pub fn limits(graph: &Graph, names: impl IntoIterator<Item = Symbol>) -> BTreeMap<Symbol, i64> {
    let mut limits: BTreeMap<_, _> = names.into_iter().map(|name| (name, MAX_SIZE)).collect();
    for (name, limit) in graph.guards().iter().filter_map(|guard| as_limit(guard.condition)) {
        limits.entry(name).and_modify(|least| *least = limit.min(*least));
    }
    limits
}

fn as_limit(guard: Condition) -> Option<(Symbol, i64)> {
    guard.right.as_symbol().zip(guard.left.as_int()).filter(|_| guard.relation == Relation::AtLeast)
}

/// Version 2 has named dimensions in a few places, and no arithmetic on them.
fn fits_version_2(node: &Node) -> bool {
    let takes_names = match &node.op {
        Op::Leaf(Leaf::Input { .. }) | Op::Reshape(_) | Op::Expand(_) => true,
        Op::Slice(slice) => slice.starts.iter().all(|start| start.as_int().is_some()),
        _ => false,
    };
    let mut fits = true;
    node.op
        .clone()
        .dims_mut(&mut |dim| fits &= dim.as_int().is_some() || (takes_names && dim.as_symbol().is_some()));
    fits
}

struct Writer<'a> {
    graph: &'a Graph,
    style: Style,
    limits: BTreeMap<Symbol, i64>,
    taken: Names,
    names: FxHashMap<Value, String>,
    done: Description,
}

impl Writer<'_> {
    fn ports(&mut self) {
        let graph = self.graph;
        let ports = graph.inputs().iter().chain(graph.outputs()).collect_vec();
        // Names that can stay are taken first, so that they are never the ones to give way.
        let portable = self.style.portable_names;
        let mut claim = |name: &str| (!portable || is_identifier(name)) && self.taken.claim(name);
        let claimed = ports.iter().map(|port| claim(&port.name)).collect_vec();
        let mut names = Vec::new();
        for (port, is_claimed) in ports.iter().zip(claimed) {
            let name = if portable && !is_claimed { self.taken.fresh(&port.name) } else { port.name.clone() };
            if name != port.name {
                self.done.renamed.push((port.name.clone(), name.clone()));
            }
            if is_claimed || portable {
                self.names.entry(port.value).or_insert_with(|| name.clone());
            }
            names.push(name);
        }
        self.done.document.inputs = graph.inputs().iter().map(|port| self.declaration(port.value)).collect();
        for (port, name) in ports.into_iter().zip(names).skip(graph.inputs().len()) {
            let value = self.name(port.value);
            self.done.document.outputs.push(Output { name: name.into(), value });
        }
    }

    fn name(&mut self, value: Value) -> Name {
        let hint = self.graph.name(value).unwrap_or(self.graph.op(value).name());
        self.names.entry(value).or_insert_with(|| self.taken.fresh(hint)).clone().into()
    }

    fn declaration(&mut self, value: Value) -> Declaration {
        let shape = self.graph.shape(value).iter().map(|&dim| self.size(dim, true).into()).collect();
        Declaration { name: self.name(value), dtype: self.graph.dtype(value), shape }
    }

    fn size(&self, dim: Dim, declares: bool) -> Size {
        let named = dim.as_symbol().filter(|_| declares || self.done.document.version < OWN_VERSION);
        match (dim.as_int(), named.and_then(|name| self.limits.get_key_value(name))) {
            (Some(size), _) => Size::Fixed(size),
            (_, Some((&name, &max))) => Size::Dynamic { name: name.into(), max },
            _ => Size::Formula(print_dim(dim)),
        }
    }

    fn node(&mut self, id: NodeId, node: &Node) -> Result<()> {
        let arguments = match &node.op {
            Op::Leaf(Leaf::Input { .. }) => return Ok(()),
            Op::Leaf(Leaf::Constant(constant)) => return self.constant(id.into(), constant),
            Op::Leaf(_) if node.stage == Stage::Compile => {
                let tensor = eval::values(self.graph, &[id.into()], &NamedTensors::new())?.swap_remove(0);
                return self.constant(id.into(), &tensor.into());
            }
            Op::Leaf(Leaf::Iota { dtype, length }) => {
                vec![("dataType", dtype.to_arg()), ("length", length.to_arg())]
            }
            Op::Leaf(Leaf::Dims { ty, values }) => {
                vec![
                    ("dataType", ty.dtype.to_arg()),
                    ("shape", ty.shape.to_arg()),
                    ("values", values.to_arg()),
                ]
            }
            op => named_arguments(op),
        };
        let mut operands = Vec::new();
        node.op.for_each_operand(|parameter, value| {
            if arguments.iter().all(|(name, _)| *name != parameter) {
                operands.push(self.name(value));
            }
        });
        let results = (0..node.types.len()).map(|index| self.name(id.result(index))).collect_vec();
        let mut statement =
            Statement::new(results[0].clone(), node.op.name().to_owned().into(), operands, 0..0);
        statement.outputs = node.op.returns_list().then_some(results);
        for (name, arg) in arguments {
            statement.options.push((name.to_owned().into(), self.literal(arg).into()));
        }
        self.done.document.nodes.push(statement);
        Ok(())
    }

    fn literal(&mut self, arg: Arg) -> Literal {
        match arg {
            Arg::Absent => Literal::Null,
            Arg::Operand(value) => Literal::Name(self.name(value).value),
            Arg::Size(dim) => self.size(dim, false).to_literal(),
            Arg::Number(number) => Literal::number(number),
            Arg::Bool(value) => Literal::Bool(value),
            Arg::Word(word) => Literal::String(word),
            Arg::List(items) => Literal::list(items.into_iter().map(|item| self.literal(item))),
        }
    }

    fn constant(&mut self, value: Value, constant: &Constant) -> Result<()> {
        let declaration = self.declaration(value);
        let init = if self.style.inline_weights || constant.byte_len() <= INLINE_BYTES {
            let tensor = constant.tensor()?;
            as_scalar(&tensor).map_or_else(|| Init::Bytes(Bytes(tensor.bytes().clone())), Init::Scalar)
        } else {
            self.done.tensors.insert(declaration.name.value.clone(), constant.clone());
            Init::Weights(declaration.name.value.clone())
        };
        self.done.document.consts.push(Const { declaration, init: init.into() });
        Ok(())
    }
}

/// Everything but the positional operands.
fn named_arguments(op: &Op) -> Vec<(&'static str, Arg)> {
    let is_named =
        |(parameter, _): &(Parameter, Arg)| !parameter.is_operand || parameter.place != Place::Positional;
    let mut named = op.arguments().into_iter().filter(is_named).map(|(of, arg)| (of.name, arg)).collect_vec();
    if let Op::Cast(_) = op {
        named[0].0 = "to";
    }
    // rustnn has other defaults for these than WebNN.
    let explicit =
        [("padding", [0usize; 4].to_arg()), ("diagonal", 0usize.to_arg()), ("resetAfter", Arg::Bool(true))];
    let parameters = signatures().into_iter().filter(|signature| signature.name == op.name());
    for parameter in parameters.flat_map(|signature| signature.parameters) {
        if named.iter().all(|(name, _)| *name != parameter.name) {
            named.extend(explicit.iter().find(|(name, _)| *name == parameter.name).cloned());
        }
    }
    named
}

/// The shortest number that gives this rank-0 tensor, also to rustnn, which reads it as a float32.
fn as_scalar(tensor: &Tensor) -> Option<Number> {
    let dtype = tensor.dtype();
    let number = (tensor.shape().is_empty() && dtype.bits() > 4).then(|| tensor.numbers()[0])?;
    let single = number.as_f64() as f32;
    let short = if dtype.is_float() { Number::Float(single.to_string().parse().ok()?) } else { number };
    let is_exact = |number: Number| Tensor::scalar(dtype, number) == *tensor;
    let through_single = Number::Float(Tensor::scalar(DType::F32, short).numbers()[0].as_f64());
    (single.is_finite() && is_exact(short) && is_exact(through_single)).then_some(short)
}
