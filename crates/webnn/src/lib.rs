//! The WebNN back end: what a device can run, the passes that make a graph fit it, and the builder calls.

mod backend;
pub mod emit;
mod legalize;
mod target;

pub use backend::{INFO, Webnn};
pub use legalize::{Legalizer, PASSES, Ports, legalize};
pub use target::{LegalGraph, Limits, OVERFLOW_FLAGS, Quirk, Quirks, Seen, Target};
