//! The files that webnnc reads and writes, ONNX aside.

pub mod document;
mod json;
pub mod npy;
pub mod source;
pub mod staging;
pub mod text;
pub mod weights;
