//! Tests of the whole compiler, most of them in a real browser. `cargo xtask test` sets up what they need.

mod attention;
mod bad_input;
mod browser;
mod command_line;
mod conformance;
mod contrib;
mod control_flow;
mod cuts;
mod debugging;
mod differential;
mod errors;
mod examples;
mod export;
mod folding;
mod functions;
mod generation;
mod graph_commands;
mod graph_modules;
mod help;
#[cfg(feature = "hub")]
mod hub;
mod idl;
mod integers;
mod legalization;
mod mathematics;
mod module;
mod names;
mod nothing_lost;
mod print_after;
mod quantized;
mod quirks;
mod rewrites;
mod spatial;
mod state;
mod support;
mod viewer;
