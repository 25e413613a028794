//! How WGSL holds each type. Narrow integers and booleans are 32-bit integers, and narrow floats are float32s.

use webnnc_ir::{DType, Number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Register {
    F32,
    I32,
    U32,
    I64,
    U64,
}

impl Register {
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::I64 => Self::I64,
            DType::U64 => Self::U64,
            DType::U32 => Self::U32,
            _ if dtype.is_float() => Self::F32,
            _ => Self::I32,
        }
    }

    pub fn is_long(self) -> bool {
        matches!(self, Self::I64 | Self::U64)
    }

    /// How the names of the library's functions for it end.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::U64 => "u64",
        }
    }

    pub fn scalar_type(self) -> &'static str {
        if self.is_long() { "vec2u" } else { self.suffix() }
    }

    pub fn quad_type(self) -> &'static str {
        match self {
            Self::F32 => "vec4f",
            Self::I32 => "vec4i",
            Self::U32 => "vec4u",
            Self::I64 | Self::U64 => "array<vec2u, 4>",
        }
    }

    /// An integer must fit.
    pub fn literal(self, number: impl Into<Number>) -> String {
        let number = number.into();
        let integer = number.as_i128();
        let float = number.as_f64() as f32;
        match self {
            // WGSL has no literal for an infinity, and may flush or refuse those at the ends of the range.
            Self::F32 if float == 0.0 || (1e-30..1e30).contains(&float.abs()) => format!("{float:?}f"),
            Self::F32 => format!("from_bits({:#x}u)", float.to_bits()),
            Self::I32 => format!("i32({integer})"),
            Self::U32 => format!("{integer}u"),
            Self::I64 | Self::U64 => format!("vec2u({}u, {}u)", integer as u32, (integer >> 32) as u32),
        }
    }
}
