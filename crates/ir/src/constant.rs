//! Values known at compile time. Large ones are recipes, computed only when their bytes are needed.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;

use crate::op::{Op, Reshape, Transpose, permuted};
use crate::{NodeId, Result, Tensor, Type, Value, eval};

/// Constants up to this size are compared by content, and larger ones by where their bytes are.
const COMPARED_BYTES: usize = 4096;

/// Recipes with more steps than this are computed at once, which bounds recursion and repeated work.
const MAX_STEPS: usize = 32;

#[derive(Clone)]
pub struct Constant(Arc<Inner>);

struct Inner {
    ty: Type,
    source: Source,
    steps: usize,
    hash: u64,
}

enum Source {
    Data(Tensor),
    /// The operands of `op` are numbered by their place in `operands`.
    Recipe {
        op: Box<Op>,
        operands: Vec<Constant>,
    },
}

impl Constant {
    /// The first result of `op` on `operands`, which are in the order of [`Op::operands`].
    pub fn deferred(op: &Op, mut operands: Vec<Self>, ty: Type) -> Result<Self> {
        let mut places = (0..).map(|place| Value::from(NodeId::new(place)));
        let mut op = op.map_operands(|value| places.next().unwrap_or(value));

        // Layout passes often undo an exporter's transposition, and then no bytes need to move.
        if let Some((inner, sources)) = operands[0].recipe() {
            match (&mut op, inner) {
                (Op::Transpose(outer), Op::Transpose(Transpose { permutation, .. })) => {
                    outer.permutation = permuted(permutation, &outer.permutation);
                    operands = sources.to_vec();
                }
                (Op::Reshape(Reshape { .. }), Op::Reshape(_)) => operands = sources.to_vec(),
                _ => {}
            }
        }
        if matches!(&op, Op::Transpose(transpose) if transpose.permutation.is_sorted()) {
            return Ok(operands.swap_remove(0));
        }

        let steps = 1 + operands.iter().map(|operand| operand.0.steps).sum::<usize>();
        let constant = Self::new(ty, Source::Recipe { op: Box::new(op), operands }, steps);
        if steps > MAX_STEPS { constant.tensor().map(Self::from) } else { Ok(constant) }
    }

    fn new(ty: Type, source: Source, steps: usize) -> Self {
        let mut state = FxHasher::default();
        ty.hash(&mut state);
        match &source {
            Source::Data(tensor) if tensor.bytes().len() <= COMPARED_BYTES => tensor.bytes().hash(&mut state),
            Source::Data(tensor) => tensor.bytes().as_ptr().hash(&mut state),
            Source::Recipe { op, operands } => (op, operands).hash(&mut state),
        }
        Self(Arc::new(Inner { ty, source, steps, hash: state.finish() }))
    }

    pub fn ty(&self) -> &Type {
        &self.0.ty
    }

    pub fn len(&self) -> usize {
        self.ty().volume().as_usize().unwrap_or(usize::MAX)
    }

    pub fn is_empty(&self) -> bool {
        self.ty().is_empty()
    }

    /// Whether every bit is zero, as in a symmetric weight's zero points.
    pub fn is_zero(&self) -> bool {
        self.tensor().is_ok_and(|tensor| tensor.bytes().iter().all(|&byte| byte == 0))
    }

    pub fn byte_len(&self) -> usize {
        self.ty().dtype.bytes_for(self.len())
    }

    /// The last step of a constant that is still to be computed, and that step's operands.
    pub fn recipe(&self) -> Option<(&Op, &[Self])> {
        match &self.0.source {
            Source::Data(_) => None,
            Source::Recipe { op, operands } => Some((op, operands)),
        }
    }

    /// The constant that this one only rearranges, or else itself. A tied weight is read both ways, and stored once.
    pub fn unmoved(&self) -> &Self {
        match self.recipe() {
            Some((Op::Transpose(_) | Op::Reshape(_), [source])) => source.unmoved(),
            _ => self,
        }
    }

    /// The contents. A recipe is computed anew each time, so that memory holds one weight and not all.
    pub fn tensor(&self) -> Result<Tensor> {
        match &self.0.source {
            Source::Data(tensor) => Ok(tensor.clone()),
            Source::Recipe { op, operands } => {
                let operands = operands.iter().map(Self::tensor).collect::<Result<Vec<_>>>()?;
                let types = std::slice::from_ref(self.ty());
                let result = eval::apply(op, &|value| operands[value.node().index()].clone(), types)?;
                operands.iter().for_each(|operand| operand.bytes().release());
                Ok(result[0].clone())
            }
        }
    }
}

impl From<Tensor> for Constant {
    fn from(tensor: Tensor) -> Self {
        Self::new(tensor.ty(), Source::Data(tensor), 0)
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        // A recipe may hold a NaN, which would otherwise differ from itself.
        Arc::ptr_eq(&self.0, &other.0)
            || self.ty() == other.ty()
                && match (&self.0.source, &other.0.source) {
                    (Source::Data(a), Source::Data(b)) => {
                        a.bytes().as_ptr() == b.bytes().as_ptr()
                            || (a.bytes().len() <= COMPARED_BYTES && a == b)
                    }
                    _ => self.recipe() == other.recipe(),
                }
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash.hash(state);
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0.source {
            Source::Data(tensor) => tensor.fmt(f),
            Source::Recipe { op, operands } => write!(f, "{} = {}{operands:?}", self.ty(), op.name()),
        }
    }
}
