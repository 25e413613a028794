//! The WebAssembly back end: a device of the planner, its kernels, and the language that they are written in.

mod backend;
mod device;
mod kernels;
mod lang;
mod passes;

pub use backend::{INFO, Wasm};
pub use passes::PASSES;
