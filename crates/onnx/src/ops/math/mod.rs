//! Arithmetic, logic, reductions and linear algebra.

pub(super) mod activation;
pub(super) mod arithmetic;
mod bitwise;
mod cast;
mod einsum;
pub(super) mod elementary;
pub(super) mod linalg;
mod logic;
mod matrix;
mod prefix;
mod random;
mod reduce;
mod top_k;

use super::Operator;

pub(super) const TABLES: &[&[Operator]] = &[
    activation::OPERATORS,
    arithmetic::OPERATORS,
    bitwise::OPERATORS,
    cast::OPERATORS,
    einsum::OPERATORS,
    elementary::OPERATORS,
    linalg::OPERATORS,
    logic::OPERATORS,
    matrix::OPERATORS,
    prefix::OPERATORS,
    random::OPERATORS,
    reduce::OPERATORS,
    top_k::OPERATORS,
];
