//! What a name in an ONNX graph stands for. Only tensors reach the IR.

use std::rc::Rc;

use webnnc_ir::{Result, Value, bail};

/// An optional that holds something is bound as that thing.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Binding {
    Tensor(Value),
    Sequence(Rc<[Value]>),
    /// An empty optional, or an argument that a function's caller left out.
    Nothing,
    /// The result of a node that could not be lowered. Its error is recorded, so readers stay quiet.
    Poison,
}

impl Binding {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Tensor(_) => "a tensor",
            Self::Sequence(_) => "a sequence",
            Self::Nothing => "an empty optional",
            Self::Poison => "unknown",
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
