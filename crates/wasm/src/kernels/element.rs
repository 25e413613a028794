//! Elements of every type in registers, one or four at a time.
//!
//! Narrow integers and booleans are held as 32-bit integers, and narrow floats as float32.

use webnnc_ir::DType;

use crate::lang::*;

pub(super) fn bytes(dtype: DType) -> i32 {
    dtype.bytes_for(1) as i32
}

/// The register that holds one element.
pub(super) fn scalar(dtype: DType) -> Ty {
    match dtype {
        DType::F64 => F64,
        DType::I64 => I64,
        DType::U64 => U64,
        DType::U32 => U32,
        _ if dtype.is_float() => F32,
        _ => I32,
    }
}

pub(super) fn has_vector(dtype: DType) -> bool {
    matches!(scalar(dtype), I32 | F32)
}

/// Applies a function of vectors to a vector, or to a scalar.
pub(super) fn lanewise(x: Val, function: impl FnOnce(Val) -> Val) -> Val {
    if x.ty.is_vector() { function(x) } else { function(x.splat()).lane(0) }
}

pub(super) fn read(dtype: DType, address: impl Into<Address>) -> Val {
    let narrow = match dtype {
        DType::I8 => I::I32Load8S,
        DType::U8 | DType::Bool => I::I32Load8U,
        DType::I16 => I::I32Load16S,
        DType::U16 | DType::F16 | DType::BF16 => I::I32Load16U,
        _ => return load(scalar(dtype), address),
    };
    from_bits(dtype, load_with(narrow, I32, address))
}

pub(super) fn write(dtype: DType, address: impl Into<Address>, value: Val) {
    write_bits(dtype, address.into(), to_bits(dtype, value));
}

fn write_bits(dtype: DType, address: Address, bits: Val) {
    match bytes(dtype) {
        1 => store_with(I::I32Store8, address, bits),
        2 => store_with(I::I32Store16, address, bits),
        _ => store(address, bits),
    }
}

/// Four elements. It may read past a tensor's end, for which the arena leaves room.
pub(super) fn read_vector(dtype: DType, address: Val) -> Val {
    let bits = match dtype {
        DType::I8 => load_with(I::V128Load8x8S, I32x4, address).apply(I::I32x4ExtendLowI16x8S),
        DType::U8 | DType::Bool => load_with(I::V128Load8x8U, I32x4, address).apply(I::I32x4ExtendLowI16x8U),
        DType::I16 => load_with(I::V128Load16x4S, I32x4, address),
        DType::U16 | DType::F16 | DType::BF16 => load_with(I::V128Load16x4U, I32x4, address),
        _ => return load(scalar(dtype).vector(), address),
    };
    from_bits(dtype, bits)
}

/// Writes four elements, or `remaining` if that is less.
pub(super) fn write_vector(dtype: DType, address: Val, value: Val, remaining: Val) {
    let bits = to_bits(dtype, value);
    let width = bytes(dtype);
    let narrowed = || {
        let low_bytes = |byte: usize| (byte / width as usize * 4 + byte % width as usize) as u8 % 16;
        bits.shuffle_bytes(bits, std::array::from_fn(low_bytes))
    };
    let whole = || match width {
        1 => store(address, narrowed().lane(0)),
        2 => store(address, narrowed().bits_as(I64x2).lane(0)),
        _ => store(address, bits),
    };
    either(remaining.ge(4), whole, || {
        for lane in 0..3 {
            when(remaining.gt(lane), || write_bits(dtype, address.at(lane * width), bits.lane(lane as u8)));
        }
    });
}

/// The element whose bits are the low ones of an integer.
pub(super) fn from_bits(dtype: DType, bits: Val) -> Val {
    match dtype {
        DType::F16 => lanewise(bits, from_float16),
        DType::BF16 => lanewise(bits, |bits| (bits << 16).bits_as(F32x4)),
        _ => bits,
    }
}

pub(super) fn to_bits(dtype: DType, value: Val) -> Val {
    match dtype {
        DType::F16 => lanewise(value, to_float16),
        DType::BF16 => lanewise(value, to_bfloat16),
        _ => value,
    }
}

/// Wraps or rounds what a register holds to a value of its narrow type.
pub(super) fn narrow(dtype: DType, value: Val) -> Val {
    let spare_bits = 32 - dtype.bits().min(32) as i32;
    match dtype {
        _ if spare_bits == 0 => value,
        _ if dtype.is_float() => from_bits(dtype, to_bits(dtype, value)),
        _ if dtype.is_unsigned() => value & ((1 << dtype.bits()) - 1),
        _ => value << spare_bits >> spare_bits,
    }
}

/// The difference between the exponent biases of float32 and float16.
const REBIAS: i32 = 127 - 15;

/// Ignores the high half of each lane. The product rebiases the exponent, and normalises subnormals.
pub(super) fn from_float16(bits: Val) -> Val {
    let magnitude = ((bits & 0x7fff) << 13).bits_as(F32x4) * 2_f64.powi(REBIAS);
    let special = magnitude.ge(65536.0) & 0x7f80_0000;
    magnitude | special | (bits & 0x8000) << 16
}

fn to_float16(x: Val) -> Val {
    let magnitude = x.abs().at_most(65536.0);
    // Adding 0.5 leaves a subnormal's count of 2⁻²⁴, rounded to even, in the low bits.
    let subnormal = (magnitude + 0.5).bits() - F32x4.of(0.5).bits();
    let normal = round_off(magnitude.bits() - (REBIAS << 23), 13);
    let finite = magnitude.lt(2_f64.powi(-14)).select(subnormal, normal);
    x.is_nan().select(I32x4.of(0x7e00), finite) | (x.bits().shr_unsigned(16) & 0x8000)
}

fn to_bfloat16(x: Val) -> Val {
    x.is_nan().select(I32x4.of(0x7fc0), round_off(x.bits(), 16))
}

/// Drops the low bits, with ties to even.
fn round_off(bits: Val, dropped: i32) -> Val {
    let is_odd = bits.shr_unsigned(dropped) & 1;
    (bits + ((1 << (dropped - 1)) - 1) + is_odd).shr_unsigned(dropped)
}

/// Copies between ranges that do not overlap. `memory.copy` is slow on short ones, and on shared memory.
pub(super) fn copy(to: Val, from: Val, length: Val) {
    subroutine((), [to, from, length], |(), [to, from, length]| {
        let whole = length & -16;
        range_by(0, whole, 16, |at| store(to + at, load(I32x4, from + at)));
        range(whole, length, |at| write(DType::U8, to + at, read(DType::U8, from + at)));
    });
}
