//! An ahead-of-time compiler from ONNX to WebNN, the browser's neural-network API.
//!
//! [`compile`] turns a model into an ES module and weight files that need no runtime:
//!
//! ```no_run
//! let options = webnnc::Options::new().dim("batch_size", 1);
//! let report = webnnc::compile("model.onnx", "dist/model", &options)?;
//! println!("{} bytes of weights", report.weight_bytes);
//! # Ok::<(), webnnc::Error>(())
//! ```

#![warn(missing_docs)]

mod error;
mod examine;
mod names;
mod options;
mod pipeline;
mod source;
mod verify;

#[doc(hidden)]
pub mod cli;

pub use error::Error;
pub use names::{OnnxOperator, Support, WebnnOperator, onnx_operator, webnn_operator};
pub use options::Options;
pub use pipeline::{Report, compile};
pub use webnnc_opt::Compression;
