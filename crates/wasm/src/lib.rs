//! The WebAssembly back end: passes, a schedule of kernel calls in JavaScript, and the kernels that it calls.

mod kernels;
mod lang;
mod passes;
mod schedule;

pub use passes::{PASSES, prepare};
pub use schedule::{Cache, Plan, emit, stored_constants};
