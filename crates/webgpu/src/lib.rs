//! The WebGPU back end: a device of the planner, whose kernels are the WGSL files in `shaders/`.
//!
//! For each task, the `device` chooses a shader and describes a `kernel`: that shader's flags, sizes and tensors. The
//! kernel writes a function to reach each tensor, and `wgsl` links those with what the shader needs of the library.

mod backend;
mod check;
mod choice;
mod device;
mod kernel;
mod passes;
mod suitability;
mod wgsl;

pub use backend::{INFO, Webgpu};
pub use passes::PASSES;
