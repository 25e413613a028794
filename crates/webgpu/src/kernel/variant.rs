//! Faster forms of a shader's parts, for adapters with optional features. The runtime chooses among them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Variant {
    /// A team adds up by shuffles, with fewer barriers.
    Subgroups,
    /// The hardware widens float16 weights.
    HalfStorage,
    /// A tile is staged in float16, and so is each step of it summed.
    HalfSums,
    /// A tile of integers stays in bytes.
    PackedDot,
}

impl Variant {
    /// As the shaders name it in `@if`.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Subgroups => "subgroups",
            Self::HalfStorage => "half_storage",
            Self::HalfSums => "half_sums",
            Self::PackedDot => "packed_dot",
        }
    }

    /// The feature of the device, or of its WGSL, that it takes.
    pub fn feature(self) -> &'static str {
        match self {
            Self::Subgroups => "subgroups",
            Self::HalfStorage | Self::HalfSums => "shader-f16",
            Self::PackedDot => "packed_4x8_integer_dot_product",
        }
    }

    pub fn directive(self) -> Option<&'static str> {
        match self {
            Self::Subgroups => Some("enable subgroups;"),
            Self::HalfSums => Some("enable f16;"),
            Self::HalfStorage | Self::PackedDot => None,
        }
    }
}
