//! Tests of the whole compiler, most of them in a real browser. `cargo xtask test` sets up what they need.

mod command_line;
mod conformance;
mod errors;
mod folding;
mod idl;
mod module;
mod spatial;
mod support;
