//! A graph file in either notation, whose errors show their line.

use std::path::Path;

use webnnc_ir::Result;

use super::{Document, Lowered, lower};
use crate::source::Source;
use crate::weights::Weights;
use crate::{json, text};

pub struct GraphFile {
    pub source: Source,
    pub document: Document,
}

impl GraphFile {
    /// Whether a file with this name and these first bytes is meant as a graph, and not as ONNX.
    pub fn recognizes(path: &Path, bytes: &[u8]) -> bool {
        let start = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("onnx") => false,
            Some("webnn" | "json") => true,
            _ => ["webnn_graph", "#", "{"].iter().any(|first| start.starts_with(first.as_bytes())),
        }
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
