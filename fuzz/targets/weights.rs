//! The readers of tensors: safetensors, `.npy`, `.npz`, and `.weights` with its manifest.

#![no_main]

use std::path::Path;

use webnnc_format::document::GraphFile;
use webnnc_format::npy;
use webnnc_format::source::Source;
use webnnc_format::weights::Weights;
use webnnc_fuzz::{check, with_file};
use webnnc_ir::{Buffer, Result};

const GRAPH: &str = r#"webnn_graph "g" v1 {
  consts { w: f32[2, 3] @weights("w"); q: i4[4] @weights("q"); }
  nodes { y = relu(w); }
  outputs { y; }
}"#;

fn read(weights: &Path, manifest: Option<&Path>) -> Result<()> {
    let weights = Weights::open(weights, manifest)?;
    weights.contents().for_each(drop);
    GraphFile::parse(Source::new("graph.webnn", GRAPH)).unwrap().validate(Some(&weights))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let buffer = Buffer::from(bytes.to_vec());
    check(npy::read(&buffer).map(drop));
    check(npy::read_archive(&buffer).map(drop));
    check(with_file("model.safetensors", bytes, |path| read(path, None)));
    // JSON holds no NUL, so one can part a manifest from its weights.
    if let Some(end) = bytes.iter().position(|&byte| byte == 0) {
        check(with_file("manifest.json", &bytes[..end], |manifest| {
            with_file("model.weights", &bytes[end + 1..], |path| read(path, Some(manifest)))
        }));
    }
});
