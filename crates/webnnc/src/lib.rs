//! An ahead-of-time compiler from ONNX to WebNN, the browser's neural-network API.
//!
//! [`compile`] turns a model into an ES module and weight files that need no runtime:
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let (model, output) = ("tests/cases/conv_asymmetric_pads/model.onnx", folder.path());
//! let report = webnnc::compile(model, output, &webnnc::Options::new())?;
//! assert!(output.join("model.js").exists() && output.join("model.d.ts").exists());
//! println!("{} bytes of weights", report.weight_bytes);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # In a build script
//!
//! The default features are the command line, `cli`, and its `hf:` models, `hub`. A build script needs neither:
//!
//! ```toml
//! [build-dependencies]
//! webnnc = { version = "0.1", default-features = false }
//! ```
//!
//! ```no_run
//! // build.rs
//! use std::{env, path::Path};
//!
//! println!("cargo::rerun-if-changed=model.onnx");
//! let output = Path::new(&env::var_os("OUT_DIR").unwrap()).join("model");
//! match webnnc::compile("model.onnx", output, &webnnc::Options::new().dim("batch_size", 1)) {
//!     Ok(report) => report.notes.iter().for_each(|note| println!("cargo::warning={note}")),
//!     Err(error) => panic!("{error}"),
//! }
//! ```

#![warn(missing_docs)]
// The pipeline has entry points that only commands use.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod error;
#[cfg(feature = "cli")]
mod examine;
mod names;
mod options;
mod pipeline;
mod source;
#[cfg(feature = "cli")]
mod verify;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

pub use error::{Error, Problem};
pub use names::{OnnxOperator, Support, WebnnOperator, onnx_operator, webnn_operator};
pub use options::Options;
pub use pipeline::{Backend, Cost, Report, compile};

/// The pipeline in memory, for webnnc's own tests and fuzzers. Not part of the library's interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::pipeline::{Compiled, Pipeline, Registration, Share, Source};
}
pub use webnnc_ir::ErrorKind;
pub use webnnc_opt::Compression;
