//! GraphJson, the notation of a document as JSON.

mod parse;
mod write;

pub(crate) use parse::parse;

const FORMAT: &str = "webnn-graph-json";
