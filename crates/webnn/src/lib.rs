//! The WebNN back end: what a device can run, the passes that make a graph fit it, and the builder calls.

pub mod emit;
mod legalize;
mod target;

pub use legalize::{Legalizer, PASSES, Ports, legalize};
pub use target::{LegalGraph, Limits, OVERFLOW_FLAGS, Quirk, Quirks, Seen, Target};
