//! Reading attributes as Rust types.

use crate::proto::{AttributeProto, AttributeType, GraphProto, SparseTensorProto, TensorProto, TypeProto};

pub(crate) trait Attribute<'a>: Sized {
    const TYPE: AttributeType;
    /// What the error says was expected.
    const EXPECTED: &'static str;

    fn read(proto: &'a AttributeProto) -> Option<Self>;
}

macro_rules! attributes {
    ($($rust:ty: $ty:ident, $expected:literal, |$proto:ident| $read:expr;)*) => {$(
        impl<'a> Attribute<'a> for $rust {
            const TYPE: AttributeType = AttributeType::$ty;
            const EXPECTED: &'static str = $expected;

            fn read($proto: &'a AttributeProto) -> Option<Self> {
                $read
            }
        }
    )*};
}

/// The float that the author wrote: `1e-5f32` becomes `1e-5`, so that emitted code reads well.
fn widen(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(value.into())
}

attributes! {
    i64: Int, "an integer", |proto| Some(proto.i());
    usize: Int, "a count", |proto| u32::try_from(proto.i()).ok().map(|count| count as usize);
    bool: Int, "0 or 1", |proto| Some(proto.i() != 0);
    f64: Float, "a float", |proto| Some(widen(proto.f()));
    &'a str: String, "a string", |proto| str::from_utf8(proto.s()).ok();
    Vec<i64>: Ints, "a list of integers", |proto| Some(proto.ints.clone());
    Vec<usize>: Ints, "a list of counts", |proto| {
        proto.ints.iter().map(|&int| u32::try_from(int).ok().map(|count| count as usize)).collect()
    };
    Vec<f32>: Floats, "a list of floats", |proto| Some(proto.floats.clone());
    Vec<f64>: Floats, "a list of floats", |proto| Some(proto.floats.iter().copied().map(widen).collect());
    Vec<&'a str>: Strings, "a list of strings", |proto| {
        proto.strings.iter().map(|bytes| str::from_utf8(bytes).ok()).collect()
    };
    &'a TensorProto: Tensor, "a tensor", |proto| proto.t.as_deref();
    &'a SparseTensorProto: SparseTensor, "a sparse tensor", |proto| proto.sparse_tensor.as_deref();
    &'a TypeProto: TypeProto, "a type", |proto| proto.tp.as_deref();
    &'a GraphProto: Graph, "a graph", |proto| proto.g.as_deref();
}
