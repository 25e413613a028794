//! Loads and stores. Addresses are `U32`s, and nothing needs to be aligned.

use wasm_encoder::MemArg;

use super::record::{Simd, emit, perform, simd};
use super::{F32, F64, I, I32, I64, Ty, U32, U64, Val};

/// An address and a literal offset, which costs nothing.
#[derive(Clone, Copy)]
pub(crate) struct Address(Val, i32);

impl From<Val> for Address {
    fn from(base: Val) -> Self {
        base.at(0)
    }
}

impl Val {
    pub fn at(self, offset: i32) -> Address {
        Address(self, offset)
    }
}

impl Address {
    fn argument(self) -> MemArg {
        MemArg { offset: self.1.try_into().expect("offsets are not negative"), align: 0, memory_index: 0 }
    }
}

pub(crate) fn load_with(instruction: fn(MemArg) -> I<'static>, ty: Ty, address: impl Into<Address>) -> Val {
    let address = address.into();
    emit(instruction(address.argument()), &[address.0], ty)
}

pub(crate) fn store_with(instruction: fn(MemArg) -> I<'static>, address: impl Into<Address>, value: Val) {
    let address = address.into();
    perform(instruction(address.argument()), &[address.0, value]);
}

pub(crate) fn load(ty: Ty, address: impl Into<Address>) -> Val {
    let instruction = match ty {
        I32 | U32 => I::I32Load,
        I64 | U64 => I::I64Load,
        F32 => I::F32Load,
        F64 => I::F64Load,
        _ => I::V128Load,
    };
    load_with(instruction, ty, address)
}

/// One element, in every lane of a vector.
pub(crate) fn load_splat(ty: Ty, address: impl Into<Address>) -> Val {
    let address = match address.into() {
        // With an offset, JavaScriptCore goes by way of a scalar register and a shuffle.
        Address(base, offset) if offset != 0 && simd() == Simd::Plain => (base + offset).into(),
        address => address,
    };
    load_with(if ty.lane_bytes() == 4 { I::V128Load32Splat } else { I::V128Load64Splat }, ty, address)
}

pub(crate) fn store(address: impl Into<Address>, value: Val) {
    let instruction = match value.ty {
        I32 | U32 => I::I32Store,
        I64 | U64 => I::I64Store,
        F32 => I::F32Store,
        F64 => I::F64Store,
        _ => I::V128Store,
    };
    store_with(instruction, address, value);
}
