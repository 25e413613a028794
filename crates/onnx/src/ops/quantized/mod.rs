//! Integers and small floats that stand for real numbers.

mod gguf;
pub(super) mod grid;
pub(super) mod integer_product;
pub(super) mod minifloat;
mod packing;
mod qlinear;
pub(super) mod quantize;

use super::Operator;

pub(super) const TABLES: &[&[Operator]] = &[
    gguf::OPERATORS,
    integer_product::OPERATORS,
    packing::OPERATORS,
    qlinear::OPERATORS,
    quantize::OPERATORS,
];
