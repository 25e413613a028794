//! Branches, loops and sequences.

mod branch;
mod list;
mod loops;
mod sequence;

pub(crate) use self::list::List;
use super::Operator;

pub(super) const TABLES: &[&[Operator]] = &[branch::OPERATORS, loops::OPERATORS, sequence::OPERATORS];
