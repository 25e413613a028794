//! Writing a graph as an ONNX model.
//!
//! `adapt` first rewrites the graph until each node is one that ONNX has, and `spell` then writes those.

mod adapt;
mod spell;
mod types;
mod writer;

use std::io::{self, Write};

use prost::length_delimiter_len;
use webnnc_ir::{Constant, Graph, Result};

use crate::proto::{EXTERNAL, EntryProto, GraphProto, Message, ModelProto, OpsetProto, TensorProto};
use crate::types::dtype_code;

/// The first opset with four-bit integers and quantization in blocks.
const OPSET: i64 = 21;
const IR_VERSION: i64 = 10;

/// The largest message that protobuf reads.
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;

/// Smaller weights stay in the model, because shape inference reads no others.
const MIN_EXTERNAL_BYTES: usize = 1024;

/// Lets a runtime map each external weight on any system.
const PAGE_BYTES: usize = 1 << 16;

/// The keys of `ModelProto.graph`, `GraphProto.initializer` and `TensorProto.raw_data`.
const GRAPH: u8 = 7 << 3 | 2;
const INITIALIZER: u8 = 5 << 3 | 2;
const RAW_DATA: u8 = 9 << 3 | 2;

/// A model whose weights are computed, one at a time, only as they are written.
pub struct Export {
    graph: GraphProto,
    weights: Vec<Weight>,
}

struct Weight {
    /// All but the bytes.
    header: TensorProto,
    constant: Constant,
}

impl Export {
    pub fn new(graph: &Graph) -> Result<Self> {
        let (graph, weights) = spell::graph(&adapt::graph(graph)?)?;
        Ok(Self { graph, weights: weights.into_iter().map(Weight::new).collect() })
    }

    /// Whether the model is too large to hold its weights.
    pub fn needs_external_data(&self) -> bool {
        header().encoded_len() + field_len(self.graph_len()) > MAX_MESSAGE_BYTES
    }

    /// Writes the large weights to `out`, which the model will know as the file `location` beside it.
    pub fn write_external_data(&mut self, location: &str, out: &mut dyn Write) -> io::Result<()> {
        let mut end = 0usize;
        for weight in &mut self.weights {
            let length = weight.constant.byte_len();
            if length < MIN_EXTERNAL_BYTES {
                continue;
            }
            let offset = if length > PAGE_BYTES { end.next_multiple_of(PAGE_BYTES) } else { end };
            out.write_all(&vec![0; offset - end])?;
            weight.write_bytes(out)?;
            end = offset + length;

            let entries = [
                ("location", location.into()),
                ("offset", offset.to_string()),
                ("length", length.to_string()),
            ];
            weight.header.external_data =
                entries.map(|(key, value)| EntryProto { key: key.into(), value }).into();
            weight.header.data_location = EXTERNAL;
        }
        Ok(())
    }

    pub fn write_model(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&header().encode_to_vec())?;
        start_field(out, GRAPH, self.graph_len())?;
        out.write_all(&self.graph.encode_to_vec())?;
        for weight in &self.weights {
            start_field(out, INITIALIZER, weight.encoded_len())?;
            out.write_all(&weight.header.encode_to_vec())?;
            if weight.is_inline() {
                start_field(out, RAW_DATA, weight.constant.byte_len())?;
                weight.write_bytes(out)?;
            }
        }
        Ok(())
    }

    fn graph_len(&self) -> usize {
        let weights = self.weights.iter().map(|weight| field_len(weight.encoded_len()));
        self.graph.encoded_len() + weights.sum::<usize>()
    }
}

impl Weight {
    fn new((name, constant): (String, Constant)) -> Self {
        let dims = constant.ty().shape.iter().filter_map(|size| size.as_int()).collect();
        let data_type = dtype_code(constant.ty().dtype);
        Self { header: TensorProto { name, dims, data_type, ..TensorProto::default() }, constant }
    }

    fn is_inline(&self) -> bool {
        self.header.data_location != EXTERNAL
    }

    fn encoded_len(&self) -> usize {
        let bytes = if self.is_inline() { field_len(self.constant.byte_len()) } else { 0 };
        self.header.encoded_len() + bytes
    }

    fn write_bytes(&self, out: &mut dyn Write) -> io::Result<()> {
        let tensor = self.constant.tensor().map_err(io::Error::other)?;
        out.write_all(tensor.bytes())?;
        tensor.bytes().release();
        Ok(())
    }
}

fn header() -> ModelProto {
    ModelProto {
        ir_version: IR_VERSION,
        producer_name: "webnnc".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        opset_import: vec![OpsetProto { domain: String::new(), version: OPSET }],
        ..ModelProto::default()
    }
}

fn field_len(contents: usize) -> usize {
    1 + length_delimiter_len(contents) + contents
}

fn start_field(out: &mut dyn Write, key: u8, contents: usize) -> io::Result<()> {
    let mut bytes = vec![key];
    prost::encode_length_delimiter(contents, &mut bytes)?;
    out.write_all(&bytes)
}
