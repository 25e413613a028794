//! A small typed language for kernels, embedded in Rust.
//!
//! Rust code runs once, at compile time, and each operation on a [`Val`] records an instruction. So a Rust
//! `for` unrolls, a Rust `if` specialises, and [`range`] and [`when`] are the kernel's own control flow:
//!
//! ```text
//! range_by(0, bytes, 16, |at| store(y + at, load(F32x4, x + at) * 2.0));
//! ```

mod arithmetic;
mod control;
mod encode;
mod memory;
mod record;

pub(crate) use arithmetic::*;
pub(crate) use control::*;
pub use encode::Assembled;
pub(crate) use memory::*;
pub use record::Simd;
pub(crate) use record::{assemble, import, simd, subroutine};
pub(crate) use wasm_encoder::Instruction as I;

/// The type of a value. WebAssembly's integers have no sign, so it is here that operators find theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ty {
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    I32x4,
    I64x2,
    F32x4,
    F64x2,
}

pub(crate) use Ty::*;

impl Ty {
    pub fn is_vector(self) -> bool {
        matches!(self, I32x4 | I64x2 | F32x4 | F64x2)
    }

    pub fn is_float(self) -> bool {
        matches!(self.lane(), F32 | F64)
    }

    pub fn lane(self) -> Self {
        match self {
            I32x4 => I32,
            I64x2 => I64,
            F32x4 => F32,
            F64x2 => F64,
            scalar => scalar,
        }
    }

    pub fn vector(self) -> Self {
        match self.lane() {
            F32 => F32x4,
            F64 => F64x2,
            I32 | U32 => I32x4,
            _ => I64x2,
        }
    }

    pub fn lane_bytes(self) -> i32 {
        if matches!(self.lane(), I32 | U32 | F32) { 4 } else { 8 }
    }

    /// The signed integer type of the same size and lanes.
    pub fn integer(self) -> Self {
        let lane = if self.lane_bytes() == 4 { I32 } else { I64 };
        if self.is_vector() { lane.vector() } else { lane }
    }

    /// A literal, in every lane.
    pub fn of(self, number: impl Operand) -> Val {
        number.typed(self)
    }
}

/// A literal, a result, or a variable that [`var`] made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Val {
    pub ty: Ty,
    source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Local(usize),
    /// The bits of one lane.
    Literal(u64),
}

/// A value, or a Rust number that takes its type from the value beside it.
pub(crate) trait Operand: Copy {
    fn typed(self, ty: Ty) -> Val;
}

impl Operand for Val {
    fn typed(self, ty: Ty) -> Val {
        assert_eq!(self.ty.wasm(), ty.wasm(), "a kernel mixes types");
        self
    }
}

impl Operand for f64 {
    fn typed(self, ty: Ty) -> Val {
        let bits = match ty.lane() {
            F32 => (self as f32).to_bits().into(),
            F64 => self.to_bits(),
            _ => self as i64 as u64,
        };
        Val { ty, source: Source::Literal(bits) }
    }
}

impl Operand for i64 {
    fn typed(self, ty: Ty) -> Val {
        if ty.is_float() { (self as f64).typed(ty) } else { Val { ty, source: Source::Literal(self as u64) } }
    }
}

impl Operand for i32 {
    fn typed(self, ty: Ty) -> Val {
        i64::from(self).typed(ty)
    }
}
