//! Writes a small ONNX model and compiles it, for trying webnnc offline: `cargo run --example tiny [FOLDER]`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

// These two crates only make the model here. Compiling needs nothing but `webnnc`.
use webnnc_ir::{DType, Dim, Tensor, Type};
use webnnc_onnx::proto::{GraphProto, Message, ModelProto, NodeProto, OpsetProto};
use webnnc_onnx::{tensor_proto, value_info};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = env::args_os().nth(1).map_or_else(|| PathBuf::from("out/tiny"), PathBuf::from);
    let model = folder.join("tiny.onnx");
    fs::create_dir_all(&folder)?;
    fs::write(&model, classifier().encode_to_vec())?;

    let report = webnnc::compile(&model, &folder, &webnnc::Options::new())?;
    let script = folder.join("model.js");
    println!(
        "compiled {} to {} and {} bytes of weights",
        model.display(),
        script.display(),
        report.weight_bytes
    );
    println!("check it in a browser: webnnc verify {} --dims batch=2", model.display());
    Ok(())
}

/// `probabilities = softmax(features × weights)`, for a batch of any size.
fn classifier() -> ModelProto {
    let rows_of = |width| Type::new(DType::F32, [Dim::symbol("batch"), Dim::int(width)]);
    let weights = Tensor::new([64, 10], (0..640).map(|index| (index as f32).sin()).collect());
    let graph = GraphProto {
        input: vec![value_info("features", &rows_of(64))],
        initializer: vec![tensor_proto("weights", &weights)],
        node: vec![
            node("MatMul", &["features", "weights"], "scores"),
            node("Softmax", &["scores"], "probabilities"),
        ],
        output: vec![value_info("probabilities", &rows_of(10))],
        ..GraphProto::default()
    };
    let opset_import = vec![OpsetProto { domain: String::new(), version: 17 }];
    ModelProto { ir_version: 8, opset_import, graph: Some(graph), ..ModelProto::default() }
}

fn node(operator: &str, inputs: &[&str], output: &str) -> NodeProto {
    let input = inputs.iter().map(|&name| name.into()).collect();
    NodeProto { op_type: operator.into(), input, output: vec![output.into()], ..NodeProto::default() }
}
