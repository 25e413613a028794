//! Operators with typed options, and the reflection that printers, parsers and targets share.

mod describe;
mod field;
mod table;

use std::sync::Arc;

pub(crate) use describe::words;
pub use field::{Arg, Field, Number};
pub use table::*;

use crate::{Constant, DType, Dim, Graph, Result, Type, Value, error};

/// A node without operands.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Leaf {
    Input {
        name: Arc<str>,
        ty: Type,
    },
    Constant(Constant),
    /// `0, 1, …, length - 1`, which the module fills in as it loads.
    Iota {
        dtype: DType,
        length: Dim,
    },
    /// A small tensor of symbolic integers, which the module fills in as it loads.
    Dims {
        ty: Type,
        values: Vec<Dim>,
    },
}

impl Leaf {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Input { .. } => "input",
            Self::Constant(_) => "constant",
            Self::Iota { .. } => "iota",
            Self::Dims { .. } => "dims",
        }
    }

    fn dims_mut(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
        match self {
            Self::Input { ty, .. } => ty.shape.dims_mut(visit),
            Self::Constant(_) => {}
            Self::Iota { length, .. } => visit(length),
            Self::Dims { values, .. } => values.dims_mut(visit),
        }
    }
}

impl From<Leaf> for Op {
    fn from(leaf: Leaf) -> Self {
        Self::Leaf(leaf)
    }
}

/// Where an argument goes in a call to `MLGraphBuilder`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Positional,
    /// An option whose default depends on the input's shape. The IR always spells it out.
    ImpliedOption,
    Option,
}

/// What an operand is to its operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Numbers to compute with or to move, in the operator's main type.
    Data,
    /// Positions in another operand.
    Indices,
    /// Truth values that choose between other operands.
    Condition,
    /// A quantization parameter that has the result's type, and not the input's.
    ResultTyped,
}

/// What passes may assume of an operator without knowing which it is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trait {
    Elementwise,
    MovesData,
    ReturnsList,
    Composite,
    Dynamic,
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub place: Place,
    pub is_operand: bool,
    pub role: Role,
}

#[derive(Clone, Copy, Debug)]
pub struct Signature {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
}

impl Op {
    pub fn operands(&self) -> Vec<Value> {
        let mut operands = Vec::new();
        self.for_each_operand(|_, value| operands.push(value));
        operands
    }

    pub fn map_operands(&self, mut f: impl FnMut(Value) -> Value) -> Self {
        let mut op = self.clone();
        op.operands_mut(&mut |value| *value = f(*value));
        op
    }

    /// Like [`Op::map_operands`], for a change that can fail and may depend on the parameter's name.
    pub fn try_map_operands(&self, mut f: impl FnMut(&'static str, Value) -> Result<Value>) -> Result<Self> {
        let mut mapped = Vec::new();
        self.for_each_operand(|name, value| mapped.push(f(name, value)));
        let mut mapped = mapped.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
        Ok(self.map_operands(|value| mapped.next().unwrap_or(value)))
    }

    /// The role of the operand that [`Op::for_each_operand`] calls by this name.
    pub fn role(&self, operand: &str) -> Role {
        let parameter = self.parameters().iter().find(|parameter| parameter.name == operand);
        parameter.map_or(Role::Data, |parameter| parameter.role)
    }

    /// Whether each result element depends only on the operands' elements there, after broadcasting.
    pub fn is_elementwise(&self) -> bool {
        self.has(Trait::Elementwise)
    }

    /// Whether the results hold only copies of the operands' elements (indices aside).
    pub fn only_moves_data(&self) -> bool {
        match self {
            Self::Unary(op) => op.kind == UnaryKind::Identity,
            Self::Pad(op) => op.mode != PadMode::Constant,
            Self::ScatterRows(op) => op.reduction == Reduction::None,
            _ => self.has(Trait::MovesData),
        }
    }

    /// Whether the operator has a list of results, as its `MLGraphBuilder` method then has.
    pub fn returns_list(&self) -> bool {
        self.has(Trait::ReturnsList)
    }

    /// Whether the operator is not one of WebNN's. It stays whole until a back end expands or computes it.
    pub fn is_composite(&self) -> bool {
        self.has(Trait::Composite)
    }

    /// Whether the operator has no place in a static graph. It is never folded.
    pub fn is_dynamic(&self) -> bool {
        self.has(Trait::Dynamic)
    }
}

impl Reduction {
    /// The operator that joins an element of this type and an update, unless the update replaces it.
    pub fn operator(self, dtype: DType) -> Option<BinaryKind> {
        Some(match self {
            Self::None => return None,
            // The sum of truth values is their maximum, and the product their minimum.
            Self::Add if dtype == DType::Bool => BinaryKind::Max,
            Self::Mul if dtype == DType::Bool => BinaryKind::Min,
            Self::Add => BinaryKind::Add,
            Self::Mul => BinaryKind::Mul,
            Self::Min => BinaryKind::Min,
            Self::Max => BinaryKind::Max,
        })
    }
}

impl Slice {
    pub fn stride(&self, axis: usize) -> usize {
        self.strides.get(axis).copied().unwrap_or(1)
    }
}

impl DequantizeLinear {
    pub fn run_length(&self, graph: &Graph) -> Option<usize> {
        run_length(&graph.ty(self.input).sizes()?, &graph.ty(self.scale).sizes()?)
    }
}

/// How many consecutive elements share a scale, if such runs take the scales in turn. That covers a scale
/// per tensor, per axis, and per block of the last axis.
pub fn run_length(shape: &[usize], scales: &[usize]) -> Option<usize> {
    let Some(last) = scales.iter().rposition(|&count| count != 1) else {
        return Some(shape.iter().product());
    };
    let first = scales.iter().position(|&count| count != 1)?;
    (shape[first..last] == scales[first..last])
        .then(|| shape[last..].iter().product::<usize>() / scales[last].max(1))
}

impl Layout {
    pub fn channel_axis(self) -> usize {
        if self == Self::Nchw { 1 } else { 3 }
    }

    pub fn spatial_axes(self) -> [usize; 2] {
        if self == Self::Nchw { [2, 3] } else { [1, 2] }
    }
}

impl Direction {
    pub fn count(self) -> usize {
        if self == Self::Both { 2 } else { 1 }
    }
}

impl From<Activation> for UnaryKind {
    fn from(activation: Activation) -> Self {
        match activation {
            Activation::Relu => Self::Relu,
            Activation::Sigmoid => Self::Sigmoid,
            Activation::Tanh => Self::Tanh,
        }
    }
}

/// The transposition from one layout to another, each spelled with a letter an axis: `"nchw"`, `"ohwi"`.
pub fn layout_permutation(from: &str, to: &str) -> Vec<usize> {
    to.chars().filter_map(|letter| from.find(letter)).collect()
}

pub fn permuted<T: Copy>(items: &[T], permutation: &[usize]) -> Vec<T> {
    permutation.iter().map(|&axis| items[axis]).collect()
}

pub fn inverse_permutation(permutation: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; permutation.len()];
    permutation.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    inverse
}

fn unless_default<T: Field + PartialEq>(field: &T, default: T) -> Arg {
    if *field == default { Arg::Absent } else { field.to_arg() }
}

fn read<T: Field>(name: &str, argument: &mut dyn FnMut(&str) -> Arg, default: Option<T>) -> Result<T> {
    match argument(name) {
        Arg::Absent => default.ok_or_else(|| error!("`{name}` is missing")),
        arg => T::from_arg(arg).map_err(|error| error.about(format_args!("`{name}`"))),
    }
}
