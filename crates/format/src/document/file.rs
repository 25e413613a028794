//! A graph file in either notation, whose errors show their line.

use std::path::Path;

use webnnc_ir::{Buffer, Result};

use super::{Document, Lowered, lower};
use crate::source::Source;
use crate::weights::Weights;
use crate::{json, text};

pub struct GraphFile {
    pub source: Source,
    pub document: Document,
}

impl GraphFile {
    /// Whether the file is meant as a graph, and not as ONNX, whose first byte is never text.
    pub fn is_at(path: &Path) -> bool {
        let starts_like_graph = |bytes: Buffer| {
            let start = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_start();
            let is_text = !bytes.iter().take(8).any(|&byte| byte == 0);
            is_text && ["webnn_graph", "#", "{"].iter().any(|first| start.starts_with(first.as_bytes()))
        };
        path.extension().is_some_and(|extension| extension == "webnn" || extension == "json")
            || Buffer::map(path).is_ok_and(starts_like_graph)
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::parse(Source::read(path)?)
    }

    /// Text and JSON are told apart by their content.
    pub fn parse(source: Source) -> Result<Self> {
        let parse = if text::is_json(source.text()) { json::parse } else { text::parse };
        let document = parse(source.text()).map_err(|error| source.explain(error))?;
        Ok(Self { source, document })
    }

    pub fn needs_weights(&self) -> bool {
        self.document.weight_keys().next().is_some()
    }

    /// Builds the graph as it is written. Constants whose bytes are not in `weights` become inputs.
    pub fn lower(&self, weights: Option<&Weights>) -> Result<Lowered> {
        self.lower_with(weights, lower::Unused::Skip)
    }

    /// Finds the errors that [`GraphFile::lower`] would, and those in constants that nothing reads.
    pub fn validate(&self, weights: Option<&Weights>) -> Result<()> {
        self.lower_with(weights, lower::Unused::Check).map(drop)
    }

    fn lower_with(&self, weights: Option<&Weights>, unused: lower::Unused) -> Result<Lowered> {
        lower::lower(&self.document, weights, unused).map_err(|errors| self.source.explain_all(errors))
    }
}
