//! Operators. Each picks its instruction by its operands' type.

use std::ops;

use super::record::emit;
use super::*;

/// The instruction for a type, from rows of `Type => Instruction`.
macro_rules! by_type {
    ($ty:expr, $($types:pat => $instruction:ident),* $(,)?) => {
        match $ty {
            $($types => I::$instruction,)*
            #[allow(unreachable_patterns)]
            other => panic!("a kernel applies an operator that {other:?} lacks"),
        }
    };
}

macro_rules! binary_operators {
    ($($trait:ident $method:ident { $($rows:tt)* })*) => {$(
        impl<T: Operand> ops::$trait<T> for Val {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                emit(by_type!(self.ty, $($rows)*), &[self, other.typed(self.ty)], self.ty)
            }
        }
    )*};
}

binary_operators! {
    Add add {
        I32 | U32 => I32Add, I64 | U64 => I64Add, F32 => F32Add, F64 => F64Add,
        I32x4 => I32x4Add, I64x2 => I64x2Add, F32x4 => F32x4Add, F64x2 => F64x2Add
    }
    Sub sub {
        I32 | U32 => I32Sub, I64 | U64 => I64Sub, F32 => F32Sub, F64 => F64Sub,
        I32x4 => I32x4Sub, I64x2 => I64x2Sub, F32x4 => F32x4Sub, F64x2 => F64x2Sub
    }
    Mul mul {
        I32 | U32 => I32Mul, I64 | U64 => I64Mul, F32 => F32Mul, F64 => F64Mul,
        I32x4 => I32x4Mul, I64x2 => I64x2Mul, F32x4 => F32x4Mul, F64x2 => F64x2Mul
    }
    Div div {
        I32 => I32DivS, U32 => I32DivU, I64 => I64DivS, U64 => I64DivU, F32 => F32Div, F64 => F64Div,
        F32x4 => F32x4Div, F64x2 => F64x2Div
    }
    Rem rem { I32 => I32RemS, U32 => I32RemU, I64 => I64RemS, U64 => I64RemU }
    BitAnd bitand { I32 | U32 => I32And, I64 | U64 => I64And, I32x4 | I64x2 | F32x4 | F64x2 => V128And }
    BitOr bitor { I32 | U32 => I32Or, I64 | U64 => I64Or, I32x4 | I64x2 | F32x4 | F64x2 => V128Or }
    BitXor bitxor { I32 | U32 => I32Xor, I64 | U64 => I64Xor, I32x4 | I64x2 | F32x4 | F64x2 => V128Xor }
}

impl<T: Operand> ops::Shl<T> for Val {
    type Output = Self;

    fn shl(self, count: T) -> Self {
        let shift =
            by_type!(self.ty, I32 | U32 => I32Shl, I64 | U64 => I64Shl, I32x4 => I32x4Shl, I64x2 => I64x2Shl);
        self.shift(shift, count)
    }
}

/// Keeps the sign of a signed type.
impl<T: Operand> ops::Shr<T> for Val {
    type Output = Self;

    fn shr(self, count: T) -> Self {
        let shift = by_type!(self.ty,
            I32 => I32ShrS, U32 => I32ShrU, I64 => I64ShrS, U64 => I64ShrU, I32x4 => I32x4ShrS, I64x2 => I64x2ShrS);
        self.shift(shift, count)
    }
}

impl ops::Neg for Val {
    type Output = Self;

    fn neg(self) -> Self {
        if !self.ty.is_float() {
            return self.ty.of(0) - self;
        }
        self.apply(by_type!(self.ty, F32 => F32Neg, F64 => F64Neg, F32x4 => F32x4Neg, F64x2 => F64x2Neg))
    }
}

macro_rules! comparisons {
    ($($method:ident { $($rows:tt)* })*) => {$(
        /// 1 or 0 for scalars, and a mask of all or no bits in each lane for vectors.
        pub fn $method(self, other: impl Operand) -> Self {
            let ty = if self.ty.is_vector() { self.ty.integer() } else { I32 };
            emit(by_type!(self.ty, $($rows)*), &[self, other.typed(self.ty)], ty)
        }
    )*};
}

macro_rules! float_functions {
    ($($method:ident: $f32:ident $f64:ident $f32x4:ident $f64x2:ident;)*) => {$(
        pub fn $method(self) -> Self {
            self.apply(by_type!(self.ty, F32 => $f32, F64 => $f64, F32x4 => $f32x4, F64x2 => $f64x2))
        }
    )*};
}

impl Val {
    comparisons! {
        eq {
            I32 | U32 => I32Eq, I64 | U64 => I64Eq, F32 => F32Eq, F64 => F64Eq,
            I32x4 => I32x4Eq, I64x2 => I64x2Eq, F32x4 => F32x4Eq, F64x2 => F64x2Eq
        }
        ne {
            I32 | U32 => I32Ne, I64 | U64 => I64Ne, F32 => F32Ne, F64 => F64Ne,
            I32x4 => I32x4Ne, I64x2 => I64x2Ne, F32x4 => F32x4Ne, F64x2 => F64x2Ne
        }
        lt {
            I32 => I32LtS, U32 => I32LtU, I64 => I64LtS, U64 => I64LtU, F32 => F32Lt, F64 => F64Lt,
            I32x4 => I32x4LtS, F32x4 => F32x4Lt, F64x2 => F64x2Lt
        }
        le {
            I32 => I32LeS, U32 => I32LeU, I64 => I64LeS, U64 => I64LeU, F32 => F32Le, F64 => F64Le,
            I32x4 => I32x4LeS, F32x4 => F32x4Le, F64x2 => F64x2Le
        }
    }

    float_functions! {
        sqrt: F32Sqrt F64Sqrt F32x4Sqrt F64x2Sqrt;
        floor: F32Floor F64Floor F32x4Floor F64x2Floor;
        ceil: F32Ceil F64Ceil F32x4Ceil F64x2Ceil;
        round_even: F32Nearest F64Nearest F32x4Nearest F64x2Nearest;
    }

    pub fn gt(self, other: impl Operand) -> Self {
        self.ty.of(other).lt(self)
    }

    pub fn ge(self, other: impl Operand) -> Self {
        self.ty.of(other).le(self)
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub fn abs(self) -> Self {
        match self.ty {
            U32 | U64 => self,
            I32 | I64 => self.lt(0).select(-self, self),
            ty => self.apply(by_type!(ty,
                F32 => F32Abs, F64 => F64Abs, I32x4 => I32x4Abs, F32x4 => F32x4Abs, F64x2 => F64x2Abs)),
        }
    }

    /// NaN if either is, here and in [`Val::min`].
    pub fn max(self, other: impl Operand) -> Self {
        if matches!(self.ty, I32 | U32 | I64 | U64) {
            return self.lt(other).select(self.ty.of(other), self);
        }
        let max = by_type!(self.ty,
            F32 => F32Max, F64 => F64Max, I32x4 => I32x4MaxS, F32x4 => F32x4Max, F64x2 => F64x2Max);
        self.combine(max, other)
    }

    pub fn min(self, other: impl Operand) -> Self {
        if matches!(self.ty, I32 | U32 | I64 | U64) {
            return self.lt(other).select(self, other);
        }
        let min = by_type!(self.ty,
            F32 => F32Min, F64 => F64Min, I32x4 => I32x4MinS, F32x4 => F32x4Min, F64x2 => F64x2Min);
        self.combine(min, other)
    }

    /// [`Val::max`] for a bound that is not NaN. On x86 that is one instruction in place of eight.
    pub fn at_least(self, bound: impl Operand) -> Self {
        match self.ty {
            F32x4 => self.combine(I::F32x4PMax, bound),
            F64x2 => self.combine(I::F64x2PMax, bound),
            _ => self.max(bound),
        }
    }

    pub fn at_most(self, bound: impl Operand) -> Self {
        match self.ty {
            F32x4 => self.combine(I::F32x4PMin, bound),
            F64x2 => self.combine(I::F64x2PMin, bound),
            _ => self.min(bound),
        }
    }

    pub fn clamp(self, low: impl Operand, high: impl Operand) -> Self {
        self.at_least(low).at_most(high)
    }

    /// `self * factor + addend`, rounded once or twice.
    pub fn mul_add(self, factor: impl Operand, addend: impl Operand) -> Self {
        let fused = match (self.ty, simd()) {
            (F32x4, Simd::Relaxed) => I::F32x4RelaxedMadd,
            (F64x2, Simd::Relaxed) => I::F64x2RelaxedMadd,
            _ => return self.ty.of(addend) + self * factor,
        };
        emit(fused, &[self, factor.typed(self.ty), addend.typed(self.ty)], self.ty)
    }

    /// Adds the products of each lane's four signed bytes with four of 7 bits. It needs relaxed SIMD.
    pub fn dot_bytes(self, seven_bits: Self, addend: Self) -> Self {
        emit(I::I32x4RelaxedDotI8x16I7x16AddS, &[self, seven_bits, addend], I32x4)
    }

    /// `then` where this comparison holds, and `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: impl Operand) -> Self {
        let choice = match then.ty {
            _ if self.ty.is_vector() => I::V128Bitselect,
            ty if ty.is_vector() => I::TypedSelect(ty.wasm()),
            _ => I::Select,
        };
        emit(choice, &[then, otherwise.typed(then.ty), self], then.ty)
    }

    /// Shifts zeros in from the left, whatever the type's sign.
    pub fn shr_unsigned(self, count: impl Operand) -> Self {
        let shift = by_type!(self.ty, I32 | U32 => I32ShrU, I64 | U64 => I64ShrU, I32x4 => I32x4ShrU, I64x2 => I64x2ShrU);
        self.shift(shift, count)
    }

    /// The quotient and the remainder.
    pub fn div_rem(self, divisor: impl Operand) -> (Self, Self) {
        let quotient = self / divisor;
        (quotient, self - quotient * divisor)
    }

    pub fn div_ceil(self, divisor: i32) -> Self {
        (self + (divisor - 1)) / divisor
    }

    /// The same bits as another type.
    pub fn bits_as(self, ty: Ty) -> Self {
        let reinterpret = match (self.ty, ty) {
            (F32, I32 | U32) => I::I32ReinterpretF32,
            (F64, I64 | U64) => I::I64ReinterpretF64,
            (I32 | U32, F32) => I::F32ReinterpretI32,
            (I64 | U64, F64) => I::F64ReinterpretI64,
            _ => return Self { ty, ..self.typed(ty) },
        };
        emit(reinterpret, &[self], ty)
    }

    pub fn bits(self) -> Self {
        self.bits_as(self.ty.integer())
    }

    /// The same number as another type. Integers wrap, and floats truncate and saturate.
    pub fn to(self, ty: Ty) -> Self {
        if self.ty == ty || (self.ty.wasm() == ty.wasm() && !ty.is_vector()) {
            return self.bits_as(ty);
        }
        let conversion = by_type!((self.ty, ty),
            (I64 | U64, I32 | U32) => I32WrapI64, (I32, I64 | U64) => I64ExtendI32S, (U32, I64 | U64) => I64ExtendI32U,
            (F32, F64) => F64PromoteF32, (F64, F32) => F32DemoteF64,
            (I32, F32) => F32ConvertI32S, (U32, F32) => F32ConvertI32U,
            (I64, F32) => F32ConvertI64S, (U64, F32) => F32ConvertI64U,
            (I32, F64) => F64ConvertI32S, (U32, F64) => F64ConvertI32U,
            (I64, F64) => F64ConvertI64S, (U64, F64) => F64ConvertI64U,
            (F32, I32) => I32TruncSatF32S, (F32, U32) => I32TruncSatF32U,
            (F32, I64) => I64TruncSatF32S, (F32, U64) => I64TruncSatF32U,
            (F64, I32) => I32TruncSatF64S, (F64, U32) => I32TruncSatF64U,
            (F64, I64) => I64TruncSatF64S, (F64, U64) => I64TruncSatF64U,
            (I32x4, F32x4) => F32x4ConvertI32x4S, (F32x4, I32x4) => I32x4TruncSatF32x4S,
            // These two convert the low lanes.
            (F32x4, F64x2) => F64x2PromoteLowF32x4, (F64x2, F32x4) => F32x4DemoteF64x2Zero);
        emit(conversion, &[self], ty)
    }

    pub fn splat(self) -> Self {
        let splat = by_type!(self.ty, I32 | U32 => I32x4Splat, I64 | U64 => I64x2Splat, F32 => F32x4Splat, F64 => F64x2Splat);
        emit(splat, &[self], self.ty.vector())
    }

    pub fn lane(self, index: u8) -> Self {
        let extract = match self.ty {
            F32x4 => I::F32x4ExtractLane,
            F64x2 => I::F64x2ExtractLane,
            I64x2 => I::I64x2ExtractLane,
            _ => I::I32x4ExtractLane,
        };
        emit(extract(index), &[self], self.ty.lane())
    }

    /// Picks 32-bit lanes: 0 to 3 from this vector, and 4 to 7 from the other.
    pub fn shuffle(self, other: Self, lanes: [u8; 4]) -> Self {
        self.shuffle_bytes(other, std::array::from_fn(|byte| 4 * lanes[byte / 4] + byte as u8 % 4))
    }

    pub fn shuffle_bytes(self, other: Self, bytes: [u8; 16]) -> Self {
        self.combine(I::I8x16Shuffle(bytes), other)
    }

    /// Combines four lanes, and leaves the result in each.
    pub fn across_lanes(self, combine: impl Fn(Self, Self) -> Self) -> Self {
        let halves = combine(self, self.shuffle(self, [2, 3, 0, 1]));
        combine(halves, halves.shuffle(halves, [1, 0, 3, 2]))
    }

    /// Whether any lane of a mask is set.
    pub fn any(self) -> Self {
        emit(I::V128AnyTrue, &[self], I32)
    }

    /// An instruction of one operand that keeps the type.
    pub fn apply(self, instruction: I<'static>) -> Self {
        emit(instruction, &[self], self.ty)
    }

    /// An instruction of two operands that keeps the type.
    pub fn combine(self, instruction: I<'static>, other: impl Operand) -> Self {
        emit(instruction, &[self, other.typed(self.ty)], self.ty)
    }

    fn shift(self, instruction: I<'static>, count: impl Operand) -> Self {
        emit(instruction, &[self, count.typed(if self.ty.is_vector() { I32 } else { self.ty })], self.ty)
    }
}

/// A vector of four different integers.
pub(crate) fn lanes(values: [i32; 4]) -> Val {
    let bits = values.iter().rev().fold(0, |bits, &value| bits << 32 | i128::from(value as u32));
    emit(I::V128Const(bits), &[], I32x4)
}
