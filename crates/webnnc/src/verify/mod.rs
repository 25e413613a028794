//! The parts of `verify`: inputs to run on, how close two answers are, and where they first part.

mod bisect;
pub(crate) mod compare;
pub(crate) mod data;
pub(crate) mod locate;
pub(crate) mod loss;
#[cfg(test)]
mod planted;
pub(crate) mod reference;
pub(crate) mod seeded;
pub(crate) mod session;
pub(crate) mod sizes;
pub(crate) mod stepwise;
pub(crate) mod subgraph;
