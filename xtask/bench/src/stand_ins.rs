//! A case without its weights, and random ones in their place. Each is drawn from a sample of the real one.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use webnnc_onnx::Model;
use webnnc_onnx::proto::{EntryProto, Message, ModelProto, TensorProto};

use super::Case;

const WEIGHTS: &str = "made-up.data";
const SAMPLES: &str = "samples.json";

/// A smaller tensor stays as it is, and so does one of wide integers, which may be indices.
const LEAST_BYTES: usize = 1 << 14;
const SAMPLE_LENGTH: usize = 256;

/// The draws repeat after this many. It is prime, so that the rows of a matrix differ.
const PERIOD: usize = 65_521;

/// `TensorProto.DataLocation.EXTERNAL`.
const EXTERNAL: i32 = 1;

#[derive(Deserialize, Serialize)]
struct Sample {
    /// Of the whole tensor.
    bytes: usize,
    elements: Vec<Vec<u8>>,
}

pub fn is_made_up(case: &Case) -> bool {
    case.folder.join(SAMPLES).exists()
}

/// Writes the case's model into a folder, with samples in place of its weights.
pub fn strip(case: &Case, folder: &Path) -> Result<()> {
    let model = Model::open(&case.model())?;
    let mut graph = model.graph().clone();
    let mut random = fastrand::Rng::with_seed(0);
    let mut samples = Vec::new();
    let mut offset = 0;
    for proto in &mut graph.initializer {
        let tensor = model.tensor(proto)?;
        let bytes = tensor.bytes();
        let width = tensor.dtype().bytes_for(1);
        let is_weight = tensor.dtype().is_float() || tensor.dtype().name().contains("int") && width == 1;
        if !is_weight || bytes.len() < LEAST_BYTES {
            *proto = webnnc_onnx::tensor_proto(&proto.name, &tensor);
            continue;
        }
        let element = |_| bytes[random.usize(..bytes.len() / width) * width..][..width].to_vec();
        samples.push(Sample { bytes: bytes.len(), elements: (0..SAMPLE_LENGTH).map(element).collect() });
        let place = [
            ("location", WEIGHTS.into()),
            ("offset", offset.to_string()),
            ("length", bytes.len().to_string()),
        ];
        *proto = TensorProto {
            name: proto.name.clone(),
            dims: proto.dims.clone(),
            data_type: proto.data_type,
            data_location: EXTERNAL,
            external_data: place.map(|(key, value)| EntryProto { key: key.into(), value }).into(),
            ..TensorProto::default()
        };
        offset += bytes.len();
    }
    let stripped = ModelProto { graph: Some(graph), ..model.header().clone() };
    fs::write(folder.join("model.onnx"), stripped.encode_to_vec())?;
    Ok(fs::write(folder.join(SAMPLES), serde_json::to_vec(&samples)?)?)
}

pub fn make_weights(case: &Case) -> Result<()> {
    let samples: Vec<Sample> = serde_json::from_slice(&fs::read(case.folder.join(SAMPLES))?)?;
    let mut file = BufWriter::new(File::create(case.folder.join(WEIGHTS))?);
    let mut random = fastrand::Rng::with_seed(0);
    for Sample { bytes, elements } in samples {
        let draws = (0..PERIOD).map(|_| &elements[random.usize(..elements.len())][..]);
        let period = draws.collect::<Vec<_>>().concat();
        for start in (0..bytes).step_by(period.len()) {
            file.write_all(&period[..period.len().min(bytes - start)])?;
        }
    }
    Ok(file.flush()?)
}
