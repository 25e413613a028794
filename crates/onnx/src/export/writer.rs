//! Collecting ONNX nodes and weights, and naming their tensors.

use std::cell::RefCell;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use webnnc_ir::{Constant, DType, Dim, Form, Graph, Number, Result, Tensor, Type, error};

use crate::proto::{AttributeProto, AttributeType, NodeProto};
use crate::types::dtype_code;

/// A tensor of the model that is being written.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Name(usize);

/// An optional input or output that is left out.
pub(super) const ABSENT: Name = Name(0);

pub(super) struct Writer<'a> {
    graph: &'a Graph,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    names: IndexSet<String>,
    nodes: Vec<NodeProto>,
    weights: Vec<(String, Constant)>,
    literals: FxHashMap<(Type, Vec<u8>), Name>,
    sizes: FxHashMap<Dim, Name>,
}

impl<'a> Writer<'a> {
    /// Keeps the names of the graph's inputs and outputs for them.
    pub fn new(graph: &'a Graph) -> Self {
        let ports = graph.inputs().iter().chain(graph.outputs()).map(|port| port.name.clone());
        let names = [String::new()].into_iter().chain(ports).collect();
        Self { graph, state: RefCell::new(State { names, ..State::default() }) }
    }

    pub fn finish(self) -> (Vec<NodeProto>, Vec<(String, Constant)>) {
        let state = self.state.into_inner();
        (state.nodes, state.weights)
    }

    pub fn port(&self, name: &str) -> Name {
        Name(self.state.borrow_mut().names.insert_full(name.into()).0)
    }

    /// A new name, as near to `wish` as can be.
    pub fn fresh(&self, wish: &str) -> Name {
        let names = &mut self.state.borrow_mut().names;
        let mut name = wish.to_owned();
        while names.contains(&name) {
            name = format!("{name}_{}", names.len());
        }
        Name(names.insert_full(name).0)
    }

    pub fn emit(&self, op: &str, inputs: &[Name], outputs: &[Name], attribute: Vec<AttributeProto>) {
        let mut state = self.state.borrow_mut();
        let spelled = |names: &[Name]| names.iter().map(|name| state.names[name.0].clone()).collect();
        let (input, output) = (spelled(inputs), spelled(outputs));
        let name = format!("{op}_{}", state.nodes.len());
        state.nodes.push(NodeProto {
            name,
            op_type: op.into(),
            input,
            output,
            attribute,
            ..NodeProto::default()
        });
    }

    /// A node whose one result has no name of its own.
    pub fn call(&self, op: &str, inputs: &[Name], attributes: Vec<AttributeProto>) -> Name {
        let result = self.fresh(op);
        self.emit(op, inputs, &[result], attributes);
        result
    }

    pub fn weight(&self, wish: &str, constant: Constant) -> Name {
        let name = self.fresh(wish);
        let state = &mut *self.state.borrow_mut();
        state.weights.push((state.names[name.0].clone(), constant));
        name
    }

    /// A small weight, which nodes share.
    fn literal(&self, wish: &str, tensor: Tensor) -> Name {
        let key = (tensor.ty(), tensor.bytes().to_vec());
        let earlier = self.state.borrow().literals.get(&key).copied();
        let name = earlier.unwrap_or_else(|| self.weight(wish, tensor.into()));
        self.state.borrow_mut().literals.insert(key, name);
        name
    }

    pub fn scalar(&self, dtype: DType, number: impl Into<Number>) -> Name {
        self.literal("scalar", Tensor::scalar(dtype, number))
    }

    fn integers(&self, values: Vec<i64>) -> Name {
        self.literal("sizes", Tensor::vector(values))
    }

    /// A vector of int64. Open sizes are computed from the shapes of the inputs.
    pub fn sizes(&self, sizes: impl IntoIterator<Item: Into<Dim>>) -> Result<Name> {
        let sizes: Vec<Dim> = sizes.into_iter().map(Into::into).collect();
        if let Some(known) = sizes.iter().map(|size| size.as_int()).collect() {
            return Ok(self.integers(known));
        }
        let parts = sizes.into_iter().map(|size| self.size(size)).collect::<Result<Vec<_>>>()?;
        Ok(if let [only] = parts[..] { only } else { self.call("Concat", &parts, vec![int("axis", 0)]) })
    }

    /// A size as a tensor of rank 0.
    pub fn scalar_size(&self, size: Dim) -> Result<Name> {
        Ok(match size.as_int() {
            Some(known) => self.scalar(DType::I64, known),
            None => self.call("Squeeze", &[self.size(size)?], vec![]),
        })
    }

    /// A size as a vector of one element.
    fn size(&self, size: Dim) -> Result<Name> {
        if let Some(&name) = self.state.borrow().sizes.get(&size) {
            return Ok(name);
        }
        let apply = |op, a, b| self.call(op, &[a, b], vec![]);
        let name = match size.form().ok_or_else(|| error!("a size overflows"))? {
            Form::Int(value) => self.integers(vec![value]),
            Form::Symbol(_) => self.measure(size)?,
            Form::Sum(a, b) => apply("Add", self.size(a)?, self.size(b)?),
            Form::Product(a, b) => apply("Mul", self.size(a)?, self.size(b)?),
            Form::Min(a, b) => apply("Min", self.size(a)?, self.size(b)?),
            Form::Max(a, b) => apply("Max", self.size(a)?, self.size(b)?),
            // `Div` truncates, but `Mod` takes the divisor's sign.
            Form::Quotient(a, b) => {
                let (a, b) = (self.size(a)?, self.size(b)?);
                apply("Div", apply("Sub", a, apply("Mod", a, b)), b)
            }
        };
        self.state.borrow_mut().sizes.insert(size, name);
        Ok(name)
    }

    fn measure(&self, symbol: Dim) -> Result<Name> {
        let found = self.graph.inputs().iter().find_map(|input| {
            Some((input, self.graph.shape(input.value).iter().position(|&size| size == symbol)?))
        });
        let (input, axis) = found.ok_or_else(|| {
            error!("the dimension \"{symbol}\" is not the size of any input's axis")
                .with_help("pin it with --override-dim")
        })?;
        Ok(self.call("Shape", &[self.port(&input.name)], vec![int("start", axis), int("end", axis + 1)]))
    }
}

fn attribute(name: &str, ty: AttributeType) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: ty.into(), ..AttributeProto::default() }
}

pub(super) fn int(name: &str, value: usize) -> AttributeProto {
    AttributeProto { i: Some(value as i64), ..attribute(name, AttributeType::Int) }
}

pub(super) fn flag(name: &str, value: bool) -> AttributeProto {
    int(name, value.into())
}

pub(super) fn element_type(name: &str, dtype: DType) -> AttributeProto {
    int(name, dtype_code(dtype) as usize)
}

pub(super) fn ints(name: &str, values: &[usize]) -> AttributeProto {
    let ints = values.iter().map(|&value| value as i64).collect();
    AttributeProto { ints, ..attribute(name, AttributeType::Ints) }
}

pub(super) fn float(name: &str, value: f64) -> AttributeProto {
    AttributeProto { f: Some(value as f32), ..attribute(name, AttributeType::Float) }
}

pub(super) fn word(name: &str, value: &'static str) -> AttributeProto {
    AttributeProto { s: Some(value.into()), ..attribute(name, AttributeType::String) }
}

pub(super) fn words(name: &str, values: impl IntoIterator<Item = &'static str>) -> AttributeProto {
    let strings = values.into_iter().map(Into::into).collect();
    AttributeProto { strings, ..attribute(name, AttributeType::Strings) }
}
