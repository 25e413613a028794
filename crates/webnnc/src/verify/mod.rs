//! The parts of `verify`: inputs to run on, and how close two answers are.

pub(crate) mod compare;
pub(crate) mod data;
pub(crate) mod seeded;
