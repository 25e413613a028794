//! `.webnn` text, GraphJson, weights and tensors, through the crate's public interface.

mod diagnostics;
mod formatter;
mod npy;
mod round_trip;
mod spellings;
mod weights;

use webnnc_format::document::GraphFile;
use webnnc_format::source::Source;
use webnnc_ir::{Graph, Result};

fn parse(text: &str) -> Result<GraphFile> {
    GraphFile::parse(Source::new("g.webnn", text))
}

fn lower(text: &str) -> Result<Graph> {
    Ok(parse(text)?.lower(None)?.graph)
}

/// A graph whose output is `y`.
fn graph_text(inputs: &str, consts: &str, nodes: &str) -> String {
    format!(
        "webnn_graph \"g\" v2 {{\ninputs {{ {inputs} }}\nconsts {{ {consts} }}\nnodes {{\n{nodes}\n}}\noutputs {{ y; }}\n}}\n"
    )
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, expected: &str) {
    let message = result.err().expect("it should fail").to_string();
    assert!(message.contains(expected), "expected {expected:?} in:\n{message}");
}
