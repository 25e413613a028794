//! Fusion: fewer, larger operators, and constants moved into weights at compile time.

pub(crate) mod attention;
pub(crate) mod formulas;
pub(crate) mod linear;
pub(crate) mod projection;
pub(crate) mod scales;
