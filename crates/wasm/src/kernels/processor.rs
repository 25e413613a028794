//! What a kernel can learn of its processor, from results that WebAssembly leaves to it. They only choose between
//! ways to the same numbers.

use crate::lang::*;

/// A word of memory that stays 0, which no engine can know. With a 1 there, both questions below answer yes.
const OPAQUE_ZERO: i32 = 32;

fn opaque_zero() -> Val {
    load(F32, U32.of(OPAQUE_ZERO))
}

/// Only x86, with its 16 vector registers, gives the NaN of 0 / 0 a sign.
pub(super) fn has_many_registers() -> Val {
    (opaque_zero() / F32.of(0)).bits().ge(0)
}

/// Whether a dot product of four bytes is one instruction. Given a byte of 8 bits, VNNI takes it as unsigned and ARM
/// as signed. Without VNNI, x86 takes three instructions and saturates. An early V8 lost the addend.
pub(super) fn has_byte_dots() -> Val {
    let sum = I32x4.of(0x7f7f_7f7f).dot_bytes(I32x4.of(-1), I32x4.of(1)).lane(0) - 1;
    sum.eq(4 * 127 * 255) | sum.eq(-4 * 127) | opaque_zero().ne(0)
}
