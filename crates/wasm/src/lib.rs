//! The WebAssembly back end: passes, a schedule of kernel calls in JavaScript, and the kernels that it calls.

mod backend;
mod kernels;
mod lang;
mod passes;
mod schedule;

pub use backend::{INFO, Wasm};
pub use passes::PASSES;
