//! Operators that make tensors or move their elements.

pub(super) mod filter;
pub(super) mod gather;
mod generate;
pub(super) mod masked;
mod pad;
mod rearrange;
mod reshape;
mod scatter;
mod shuffle;
pub(super) mod slice;
mod unique;

use super::Operator;

pub(super) const TABLES: &[&[Operator]] = &[
    filter::OPERATORS,
    gather::OPERATORS,
    generate::OPERATORS,
    pad::OPERATORS,
    rearrange::OPERATORS,
    reshape::OPERATORS,
    scatter::OPERATORS,
    shuffle::OPERATORS,
    slice::OPERATORS,
    unique::OPERATORS,
];
