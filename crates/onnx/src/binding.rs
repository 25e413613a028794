//! What a name in an ONNX graph stands for. Only tensors reach the IR.

use std::rc::Rc;

use webnnc_ir::{Result, Value, bail};

use crate::ops::{List, Masked, Minifloats};

/// An optional that holds something is bound as that thing.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Binding {
    Tensor(Value),
    /// A tensor of floats of 8 or 4 bits.
    Minifloats(Minifloats),
    Sequence(Rc<[Value]>),
    /// A sequence of run-time length, in a dynamic graph.
    List(List),
    /// A step of `x[mask] = y`, in a static graph.
    Masked(Masked),
    /// An empty optional, or an argument that a function's caller left out.
    Nothing,
    /// The result of a node that could not be lowered. Its error is recorded, so readers stay quiet.
    Poison,
}

impl Binding {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Tensor(_) => "a tensor",
            Self::Minifloats(_) => "of floats of 8 bits or fewer, which only casts and quantization take",
            Self::Sequence(_) | Self::List(_) => "a sequence",
            Self::Masked(_) => "of a size that depends on values",
            Self::Nothing => "an empty optional",
            Self::Poison => "unknown",
        }
    }

    /// The same kind of binding, with each tensor changed.
    pub fn map(&self, mut change: impl FnMut(Value) -> Result<Value>) -> Result<Self> {
        Ok(match self {
            Self::Tensor(value) => Self::Tensor(change(*value)?),
            Self::Minifloats(own) => Self::Minifloats(Minifloats { values: change(own.values)?, ..*own }),
            Self::Sequence(values) => {
                Self::Sequence(values.iter().copied().map(change).collect::<Result<_>>()?)
            }
            Self::List(List { tensors: [elements, table], sizes }) => {
                Self::List(List { tensors: [change(*elements)?, change(*table)?], sizes: sizes.clone() })
            }
            other => other.clone(),
        })
    }

    pub fn tensors(&self) -> &[Value] {
        match self {
            Self::Tensor(value) | Self::Minifloats(Minifloats { values: value, .. }) => {
                std::slice::from_ref(value)
            }
            Self::Sequence(values) => values,
            Self::List(list) => &list.tensors,
            _ => &[],
        }
    }

    /// `what` names the binding in the error.
    pub fn tensor(&self, what: &str) -> Result<Value> {
        match self {
            Self::Tensor(value) => Ok(*value),
            other => bail!("{what} must be a tensor, but is {}", other.kind()),
        }
    }
}

/// The tensors of some bindings, in order, as a region's ports take them.
pub(crate) fn flattened(bindings: &[Binding]) -> Vec<Value> {
    bindings.iter().flat_map(Binding::tensors).copied().collect()
}

/// The reverse of [`flattened`]: bindings like the `pattern`, with these tensors.
pub(crate) fn shaped_like(pattern: &[Binding], tensors: &[Value]) -> Result<Vec<Binding>> {
    let mut tensors = tensors.iter().copied();
    let mut next = |_| tensors.next().ok_or_else(|| webnnc_ir::internal!("a region has too few results"));
    pattern.iter().map(|binding| binding.map(&mut next)).collect()
}

/// Whether two lists have the same kinds of binding, and sequences of the same lengths.
pub(crate) fn are_alike(these: &[Binding], those: &[Binding]) -> bool {
    let form = |binding: &Binding| (std::mem::discriminant(binding), binding.tensors().len());
    these.iter().map(form).eq(those.iter().map(form))
}
