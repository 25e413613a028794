//! Kernels that see an element as its bits.

use super::elementwise::zip;
use crate::op::BitwiseKind;
use crate::{DType, Tensor};

/// Works on elements extended to 64 bits. `dtype` is their own type, whose width limits a shift.
pub(super) fn bitwise(kind: BitwiseKind, a: &Tensor, b: &Tensor, dtype: DType) -> Tensor {
    let is_in_range = |amount: i64| (0..dtype.bits() as i64).contains(&amount);
    zip(a, b, |a: i64, b: i64| match kind {
        BitwiseKind::And => a & b,
        BitwiseKind::Or => a | b,
        BitwiseKind::Xor => a ^ b,
        BitwiseKind::ShiftRight if !dtype.is_unsigned() => a >> if is_in_range(b) { b } else { 63 },
        _ if !is_in_range(b) => 0,
        BitwiseKind::ShiftLeft => a << b,
        BitwiseKind::ShiftRight => (a as u64 >> b) as i64,
    })
}

pub(super) fn bit_cast(x: &Tensor, dtype: DType) -> Tensor {
    // Between integers a cast keeps the bits, and also serves the four-bit types, which arrive unpacked.
    if !x.dtype().is_float() && !dtype.is_float() {
        return x.cast(dtype);
    }
    Tensor::from_parts(dtype, x.shape(), x.bytes().clone())
}
