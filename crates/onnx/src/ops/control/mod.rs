//! Branches, loops and sequences.

mod branch;
mod loops;
mod sequence;

use super::Operator;

pub(super) const TABLES: &[&[Operator]] = &[branch::OPERATORS, loops::OPERATORS, sequence::OPERATORS];
