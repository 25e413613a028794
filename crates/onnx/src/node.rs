//! One ONNX node as lowering code sees it. Whatever that code does not read is an error.

use std::cell::Cell;

use webnnc_ir::{Builder, DType, Dim, Result, Stage, Tensor, Value, bail, ensure, error};

use crate::attribute::Attribute;
use crate::binding::Binding;
use crate::ops::Minifloat;
use crate::proto::{NodeProto, TensorProto};
use crate::scope::Scope;

pub(crate) struct Node<'a> {
    /// The version of the operator's domain that the model imports.
    pub opset: i64,
    pub scope: &'a Scope<'a>,
    proto: &'a NodeProto,
    inputs: Vec<Option<Binding>>,
    read_inputs: Vec<Cell<bool>>,
    read_attributes: Vec<Cell<bool>>,
}

impl<'a> Node<'a> {
    pub fn new(proto: &'a NodeProto, opset: i64, scope: &'a Scope<'a>, inputs: Vec<Option<Binding>>) -> Self {
        let unread = |count| vec![Cell::new(false); count];
        Self {
            opset,
            scope,
            proto,
            read_inputs: unread(inputs.len()),
            read_attributes: unread(proto.attribute.len()),
            inputs,
        }
    }

    pub fn op_type(&self) -> &'a str {
        &self.proto.op_type
    }

    fn g(&self) -> &'a Builder<'a> {
        self.scope.builder()
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.proto.output.len()
    }

    pub fn output_name(&self, index: usize) -> Option<&'a str> {
        self.proto.output.get(index).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// Whether the node gives this optional output a name.
    pub fn has_output(&self, index: usize) -> bool {
        self.output_name(index).is_some()
    }

    /// The size that the model declares for an axis of the first output.
    pub fn declared_size(&self, axis: usize) -> Option<Dim> {
        self.scope.declared_type(self.proto.output.first()?)?.shape.get(axis).copied()
    }

    pub fn binding(&self, index: usize) -> Option<&Binding> {
        self.read_inputs.get(index)?.set(true);
        self.inputs[index].as_ref()
    }

    pub fn reads_masked(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input, Some(Binding::Masked(_))))
    }

    /// The format of an input that holds floats of 8 or 4 bits.
    pub fn minifloat(&self, index: usize) -> Option<Minifloat> {
        match self.inputs.get(index)? {
            Some(Binding::Minifloats(own)) => Some(own.format),
            _ => None,
        }
    }

    /// Like [`Node::optional`], where floats of 8 or 4 bits come as their values in float32.
    pub fn numbers(&self, index: usize) -> Result<Option<Value>> {
        match self.binding(index) {
            Some(Binding::Minifloats(own)) => Ok(Some(own.values)),
            _ => self.optional(index),
        }
    }

    pub fn required_numbers(&self, index: usize) -> Result<Value> {
        self.numbers(index)?.ok_or_else(|| error!("input {index} is missing"))
    }

    /// The inputs from `first` on, whatever their kind.
    pub fn bindings_from(&self, first: usize) -> Result<Vec<Binding>> {
        let given = |index| self.binding(index).cloned().ok_or_else(|| error!("input {index} is missing"));
        (first..self.inputs.len()).map(given).collect()
    }

    pub fn optional(&self, index: usize) -> Result<Option<Value>> {
        match self.binding(index) {
            None | Some(Binding::Nothing) => Ok(None),
            Some(Binding::Tensor(value)) => Ok(Some(*value)),
            Some(other) => bail!("input {index} must be a tensor, but is {}", other.kind()),
        }
    }

    pub fn input(&self, index: usize) -> Result<Value> {
        self.optional(index)?.ok_or_else(|| error!("input {index} is missing"))
    }

    /// The first `N` inputs.
    pub fn inputs<const N: usize>(&self) -> Result<[Value; N]> {
        let values: Vec<Value> = (0..N).map(|index| self.input(index)).collect::<Result<_>>()?;
        Ok(std::array::from_fn(|index| values[index]))
    }

    pub fn variadic(&self) -> Result<Vec<Value>> {
        (0..self.inputs.len()).map(|index| self.input(index)).collect()
    }

    /// An optional input that holds sizes, which may be symbolic. `what` is its name in the specification.
    pub fn dims(&self, index: usize, what: &str) -> Result<Option<Vec<Dim>>> {
        self.optional(index)?.map(|value| self.g().force_dims(value, &format!("`{what}`"))).transpose()
    }

    pub fn required_dims(&self, index: usize, what: &str) -> Result<Vec<Dim>> {
        self.dims(index, what)?.ok_or_else(|| error!("the input `{what}` is missing"))
    }

    /// An input that holds sizes which cannot be negative, such as a shape.
    pub fn sizes(&self, index: usize, what: &str) -> Result<Vec<Dim>> {
        self.required_dims(index, what)?.into_iter().map(|size| self.g().abbreviate(size, what)).collect()
    }

    /// An optional input that holds one size.
    pub fn dim(&self, index: usize, what: &str) -> Result<Option<Dim>> {
        match self.dims(index, what)?.as_deref() {
            None => Ok(None),
            Some(&[dim]) => Ok(Some(dim)),
            Some(dims) => bail!("`{what}` must be one number, not {}", dims.len()),
        }
    }

    /// An optional input that holds integers on which the graph's structure depends, such as axes.
    pub fn ints(&self, index: usize, what: &str) -> Result<Option<Vec<i64>>> {
        if let Some(value) = self.optional(index)?.filter(|&value| self.g().stage(value) == Stage::Run) {
            if self.g().may_be_dynamic() && self.g().ty(value).is_empty() {
                return Ok(Some(Vec::new()));
            }
            self.g().force(value, &format!("`{what}`"))?;
        }
        let known =
            |dims: Vec<Dim>| dims.into_iter().map(|dim| self.g().known(dim, &format!("`{what}`"))).collect();
        self.dims(index, what)?.map(known).transpose()
    }

    /// Puts a value in place of an input, as when an old attribute became one.
    pub fn set_input(&mut self, index: usize, value: Value) {
        let count = self.inputs.len().max(index + 1);
        self.inputs.resize(count, None);
        self.read_inputs.resize(count, Cell::new(false));
        self.inputs[index] = Some(Binding::Tensor(value));
        self.read_inputs[index].set(true);
    }

    pub fn attr<T: Attribute<'a>>(&self, name: &str) -> Result<Option<T>> {
        let Some(index) = self.proto.attribute.iter().position(|attribute| attribute.name == name) else {
            return Ok(None);
        };
        self.read_attributes[index].set(true);
        let proto = &self.proto.attribute[index];
        let value = (proto.r#type() == T::TYPE).then(|| T::read(proto)).flatten();
        value.map(Some).ok_or_else(|| error!("the attribute `{name}` must be {}", T::EXPECTED))
    }

    pub fn attr_or<T: Attribute<'a>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.attr(name)?.unwrap_or(default))
    }

    /// An attribute that the operator gained at some opset. ONNX Runtime's variants have had it all along.
    pub fn attr_since<T: Attribute<'a>>(&self, opset: i64, name: &str, default: T) -> Result<T> {
        if self.opset >= opset || self.proto.domain == "com.microsoft" {
            self.attr_or(name, default)
        } else {
            Ok(default)
        }
    }

    pub fn required<T: Attribute<'a>>(&self, name: &str) -> Result<T> {
        self.attr(name)?.ok_or_else(|| error!("the attribute `{name}` is missing"))
    }

    /// A string attribute that selects among options. The first is the default.
    pub fn choice<T: Copy>(&self, name: &str, options: &[(&str, T)]) -> Result<T> {
        let word = self.attr_or(name, options[0].0)?;
        let chosen = options.iter().find(|(known, _)| *known == word).map(|&(_, option)| option);
        let known = || options.iter().map(|(known, _)| *known).collect::<Vec<_>>().join(", ");
        chosen.ok_or_else(|| error!("the attribute `{name}` is {word:?}, but must be one of {}", known()))
    }

    pub fn dtype_attr(&self, name: &str) -> Result<Option<DType>> {
        self.attr(name)?.map(crate::types::dtype).transpose()
    }

    pub fn tensor_attr(&self, name: &str) -> Result<Option<Tensor>> {
        self.attr::<&TensorProto>(name)?.map(|proto| self.scope.tensor(proto)).transpose()
    }

    /// The attribute `axis` as an index into `x`'s shape.
    pub fn axis(&self, x: Value, default: i64) -> Result<usize> {
        axis(self.attr_or("axis", default)?, self.g().rank(x))
    }

    pub fn check_all_read(&self) -> Result<()> {
        let (op, opset) = (self.op_type(), self.opset);
        if let Some(index) = self.read_attributes.iter().position(|read| !read.get()) {
            bail!("{op} has no attribute {:?} at opset {opset}", self.proto.attribute[index].name);
        }
        match self
            .inputs
            .iter()
            .zip(&self.read_inputs)
            .position(|(input, read)| !matches!(input, None | Some(Binding::Nothing)) && !read.get())
        {
            Some(index) => bail!("{op} has no input {index} at opset {opset}"),
            None => Ok(()),
        }
    }
}

/// Resolves an axis that may count from the end.
pub(crate) fn axis(axis: i64, rank: usize) -> Result<usize> {
    let signed_rank = rank as i64;
    ensure!((-signed_rank..signed_rank).contains(&axis), "axis {axis} is out of range for rank {rank}");
    Ok(axis.rem_euclid(signed_rank) as usize)
}

/// Resolves distinct axes, keeping their order.
pub(crate) fn axes(listed: &[i64], rank: usize) -> Result<Vec<usize>> {
    let resolved: Vec<usize> = listed.iter().map(|&each| axis(each, rank)).collect::<Result<_>>()?;
    ensure!(itertools::Itertools::all_unique(&mut resolved.iter()), "the axes {listed:?} repeat");
    Ok(resolved)
}
