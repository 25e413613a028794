//! What holds of a model on any back end.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use webnnc_ir::{DType, Guard, Interface, Result, Tensor, Type, unsupported};

use crate::syntax::Sizes;

#[derive(Clone, Debug, Default)]
pub struct Description {
    /// An output's size that is known only after a run has a symbol that no input has.
    pub declared: Interface,
    /// The rules for the inputs' sizes.
    pub guards: Vec<Guard>,
    /// The inputs whose elements nothing reads.
    pub unread: BTreeSet<String>,
    /// The values of the inputs that a caller may leave out.
    pub defaults: IndexMap<String, Tensor>,
    /// The inputs of the model's file that were compiled as constants.
    pub constant_inputs: Vec<String>,
    /// Each output that feeds an input of the next run, and that input.
    pub state: Vec<(String, String)>,
    /// Present for a text generator, whose inputs are those of a whole call, and which has no outputs.
    pub generation: Option<Generation>,
}

#[derive(Clone, Copy, Debug)]
pub struct Generation {
    /// The most that the cache holds.
    pub tokens: usize,
    pub vocabulary: usize,
}

impl Description {
    pub fn sizes(&self) -> Sizes {
        Sizes::new(self.declared.symbols())
    }

    pub fn takes_pictures(&self) -> bool {
        self.declared.inputs.iter().any(|(name, ty)| may_be_picture(name, ty))
    }
}

/// Whether an input may be one picture's red, green and blue, first or last. A decoder's cache of three heads is not.
pub(crate) fn may_be_picture(name: &str, ty: &Type) -> bool {
    let may_be = |axis: usize, size: i64| ty.shape[axis].as_int().is_none_or(|own| own == size);
    !name.starts_with("past_key_values")
        && ty.dtype == DType::F32
        && ty.rank() == 4
        && may_be(0, 1)
        && (may_be(1, 3) || may_be(3, 3))
}

/// Refuses the types that JavaScript has no array for.
pub fn check_interface(declared: &Interface) -> Result<()> {
    let mut ports = declared.inputs.iter().chain(&declared.outputs);
    match ports.find(|(_, ty)| matches!(ty.dtype, DType::BF16 | DType::I4 | DType::U4)) {
        Some((name, ty)) => {
            Err(unsupported!("{name:?} is {}, which JavaScript has no typed array for", ty.dtype)
                .with_help("export the model with a cast at that input or output"))
        }
        None => Ok(()),
    }
}
