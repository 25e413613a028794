//! Files that must be refused with their cause, and odd ones that must work.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use itertools::Itertools;
use webnnc_ir::Tensor;
use webnnc_onnx::proto::{EXTERNAL, EntryProto, Message};

use crate::support::*;

/// Two gigabytes of address space, and processor time that only a hang would use up.
const LIMITS: &str = "ulimit -v 2097152; ulimit -t 60";

#[track_caller]
fn assert_bad(folder: &Path, model: &str, phrases: &[&str]) {
    let finished = webnnc_under(LIMITS, folder, &["compile", model, "-o", "out/model"]);
    assert_eq!(finished.code, Some(1), "{finished:?}");
    assert_mentions(&finished.stderr, &[&[model], phrases].concat());
    assert!(!folder.join("out").exists());
}

#[track_caller]
fn assert_bad_file(name: &str, contents: impl AsRef<[u8]>, phrases: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), contents).unwrap();
    assert_bad(folder.path(), name, phrases);
}

#[track_caller]
fn assert_bad_model(model: Onnx, phrases: &[&str]) {
    assert_bad(model.save().path(), "model.onnx", phrases);
}

fn with_x() -> Onnx {
    Onnx::new(17).input("x", "float32[16]").output("y")
}

fn scaled() -> Onnx {
    with_x().weight("w", random(&[16], 0)).node("Mul", &["x", "w"], "m").node("Relu", &["m"], "y")
}

/// [`scaled`] with its weight in another file, and that file's bytes.
fn external(location: &str) -> (Onnx, Vec<u8>) {
    let mut model = scaled();
    let weight = &mut model.graph.initializer[0];
    weight.data_location = EXTERNAL;
    weight.external_data.push(EntryProto { key: "location".into(), value: location.into() });
    let bytes = std::mem::take(&mut weight.raw_data).to_vec();
    (model, bytes)
}

#[test]
fn other_things_saved_as_a_model() {
    assert_bad_file("model.onnx", "", &["the file is empty"]);
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90387606\n";
    assert_bad_file("model.onnx", pointer, &["Git LFS pointer", "git lfs pull"]);
    assert_bad_file("model.onnx", "\u{feff}\r\n<!DOCTYPE html>\r\n<html></html>", &["an HTML page"]);
    for (start, phrases) in [
        (&b"\x1f\x8b\x08\0"[..], ["gzip", "gunzip"]),
        (b"GGUF\x03\0\0\0", ["GGUF", "optimum-cli"]),
        (b"\x89HDF\r\n\x1a\n", ["HDF5", "tf2onnx"]),
        (b"\x14\0\0\0ORTM", [".ort", "the .onnx file"]),
        (b"\x1c\0\0\0TFL3", ["TFLite", "--tflite"]),
        (b"\x08\x01\0\0\0\0\0\0{\"w\":{", ["safetensors", "optimum-cli"]),
        // The length of this header is the character that starts GraphJson.
        (b"{\0\0\0\0\0\0\0{\"w\":{", ["safetensors", "optimum-cli"]),
        (b"\x7fELF", [r#"it starts with "\x7fELF"#, ".onnx file"]),
    ] {
        assert_bad_file("model.onnx", [start, &[0; 32]].concat(), &phrases);
    }
}

#[test]
fn a_model_truncated_anywhere() {
    // The last opset is one that the model can do without.
    let mut proto = scaled().proto();
    proto.opset_import.truncate(1);
    let bytes = proto.encode_to_vec();
    for length in 1..bytes.len() {
        assert_bad_file("model.onnx", &bytes[..length], &["truncated"]);
    }
}

#[test]
fn external_data_that_is_missing_or_short() {
    let (model, bytes) = external("data.bin");
    let folder = model.save();
    assert_bad(folder.path(), "model.onnx", &[r#"the weight "w""#, "cannot read data.bin"]);
    fs::write(folder.path().join("data.bin"), &bytes[..63]).unwrap();
    assert_bad(folder.path(), "model.onnx", &["ends at byte 64", "only 63"]);
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90387606\n";
    fs::write(folder.path().join("data.bin"), pointer).unwrap();
    assert_bad(folder.path(), "model.onnx", &[r#""data.bin" is a Git LFS pointer"#, "git lfs pull"]);
}

#[test]
fn external_data_of_length_zero_works() {
    let (mut model, bytes) = external("data.bin");
    model.graph.initializer[0].external_data.push(EntryProto { key: "length".into(), value: "0".into() });
    let folder = model.save();
    fs::write(folder.path().join("data.bin"), bytes).unwrap();
    assert_like_plain(folder.path(), "model.onnx");

    // An empty tensor needs no file.
    model.graph.initializer[0].dims = vec![0];
    model.graph.node.clear();
    assert!(model.node_with("Concat", &["x", "w"], &["y"], [int("axis", 0)]).import().is_ok());
}

#[test]
fn a_loop_that_makes_a_large_constant_on_every_trip() {
    let step = Onnx::new(17).taking(&["i", "go", "sum"]).node_with("Cast", &["i"], &["f"], [int("to", 1)]);
    let step = step.node("Add", &["w", "f"], "fresh").node("Add", &["sum", "fresh"], "next");
    let model = Onnx::new(17).input("x", "float32[100000]").weight("w", random(&[100_000], 0));
    let model = model.weight("trips", Tensor::new([], vec![8000_i64])).output("y");
    let body = step.output("go").output("next").subgraph("body");
    let folder = model.node_with("Loop", &["trips", "", "x"], &["y"], [body]).save();
    // WebAssembly keeps it a loop.
    for (backend, code) in [("webnn", 1), ("both", 0)] {
        let finished = webnnc_under(LIMITS, folder.path(), &["compile", "model.onnx", "--backend", backend]);
        assert_eq!(finished.code, Some(code), "{finished:?}");
        assert_mentions(&finished.stderr, &["computed elements"]);
    }
}

#[test]
fn external_data_outside_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let (private, folder) = (root.path().join("private.bin"), root.path().join("model"));
    fs::write(&private, [0; 64]).unwrap();
    fs::create_dir(&folder).unwrap();
    symlink(&private, folder.join("link.bin")).unwrap();
    symlink(root.path(), folder.join("up")).unwrap();
    for location in ["../private.bin", private.to_str().unwrap(), "link.bin", "up/private.bin"] {
        fs::write(folder.join("model.onnx"), external(location).0.proto().encode_to_vec()).unwrap();
        assert_bad(&folder, "model.onnx", &["outside the model's folder"]);
    }
}

#[test]
fn bytes_that_do_not_match_the_shape() {
    for (dims, cause) in [
        (vec![17], "takes 68 bytes, but has 64"),
        (vec![1 << 62, 1 << 62], "but has 64"),
        (vec![-16], "negative"),
    ] {
        let mut model = scaled();
        model.graph.initializer[0].dims = dims;
        assert_bad_model(model, &[r#"the weight "w""#, cause]);
    }
}

#[test]
fn a_cycle() {
    assert_bad_model(with_x().node("Add", &["x", "y"], "a").node("Relu", &["a"], "y"), &["a cycle"]);
}

#[test]
fn sizes_past_the_limits_of_webnn() {
    let filled = with_x().weight("shape", Tensor::vector(vec![1_000_000_i64; 2]));
    assert_bad_model(
        filled.node("ConstantOfShape", &["shape"], "y"),
        &["ConstantOfShape", "past WebNN's limit"],
    );
    let wide = Onnx::new(17).input("x", "float32[4294967296]").node("Relu", &["x"], "y").output("y");
    assert_bad_model(wide, &[r#"the input "x""#, "past WebNN's limit"]);
}

#[test]
fn a_shape_that_takes_too_much_to_compute() {
    let filled = |sizes: &[i64]| {
        with_x().weight("sizes", Tensor::vector(sizes.to_vec())).node("ConstantOfShape", &["sizes"], "zeros")
    };
    let reshaping = |model: Onnx, from| {
        model.node_with("Cast", &[from], &["shape"], [int("to", 7)]).node("Reshape", &["x", "shape"], "y")
    };
    assert_bad_model(reshaping(filled(&[100_000_000]), "zeros"), &["`shape` has 100000000 elements"]);
    let largest = filled(&[200_000_000]).node("ReduceMax", &["zeros"], "most");
    assert_bad_model(reshaping(largest, "most"), &["too large to compute"]);
    let product = filled(&[4000, 4000]).node("MatMul", &["zeros", "zeros"], "square");
    assert_bad_model(
        reshaping(product.node("ReduceMax", &["square"], "most"), "most"),
        &["too large to compute"],
    );
    let window = [ints("kernel_shape", &[40_000; 2]), ints("pads", &[20_000, 20_000, 19_999, 19_999])];
    let pooled = filled(&[1; 4]).node_with("MaxPool", &["zeros"], &["most"], window);
    assert_bad_model(reshaping(pooled, "most"), &["too large to compute"]);
}

#[test]
fn deeply_nested_brackets() {
    let [open, close] = ["[", "]"].map(|bracket| bracket.repeat(100_000));
    let text = format!("webnn_graph \"g\" v1 {{ nodes {{ y = reshape(x, newShape={open}{close}); }} }}");
    assert_bad_file("graph.webnn", text, &["nest"]);
    assert_bad_file(
        "graph.json",
        format!(r#"{{"nodes": [{{"options": {{"a": {open}{close}}}}}]}}"#),
        &["nest"],
    );
}

#[test]
fn deeply_nested_subgraphs() {
    // From the inside out and backwards: a graph in an attribute, in a node, in a graph, and last in a model.
    let mut bytes = Vec::new();
    for field in [6, 5, 1].into_iter().cycle().take(300_000).chain([7]) {
        let mut head = vec![field << 3 | 2];
        let mut length = bytes.len();
        while length >= 0x80 {
            head.push(length as u8 | 0x80);
            length >>= 7;
        }
        head.push(length as u8);
        bytes.extend(head.into_iter().rev());
    }
    bytes.reverse();
    assert_bad_file("model.onnx", bytes, &["nested too deeply"]);
}

/// A model that calls `F0`, where each function calls those that `callees` lists for it.
fn calling(count: usize, callees: impl Fn(usize) -> Vec<usize>) -> Onnx {
    (0..count).fold(with_x().node("F0", &["x"], "y"), |model, index| {
        let mut body = Onnx::new(17).taking(&["a"]).node("Identity", &["a"], "t0");
        let callees = callees(index).into_iter().filter(|&callee| callee < count).collect_vec();
        for (step, callee) in callees.iter().enumerate() {
            body = body.node(&format!("F{callee}"), &[&format!("t{step}")], &format!("t{}", step + 1));
        }
        model.function(&format!("F{index}"), body.output(&format!("t{}", callees.len())))
    })
}

#[test]
fn functions_without_end() {
    assert_bad_model(calling(1, |_| vec![0]), &[r#"the function "F0" is recursive"#]);
    assert_bad_model(calling(20, |index| vec![(index + 1) % 20; 2]), &["is recursive"]);
    assert_bad_model(calling(10_000, |index| vec![index + 1]), &["limit of 64 levels"]);
    assert_bad_model(calling(60, |index| vec![index + 1; 2]), &["limit of 500000 nodes"]);
}

#[test]
fn a_manifest_cannot_name_a_file_outside_the_output() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("model.weights"), b"WGWT\x01\0\0\0data").unwrap();
    for name in ["../escaped", root.path().join("escaped").to_str().unwrap(), "a/../../escaped"] {
        let entry =
            serde_json::json!({ "dataType": "float32", "shape": [1], "byteOffset": 8, "byteLength": 4 });
        fs::write(
            root.path().join("manifest.json"),
            serde_json::json!({ "tensors": { name: entry } }).to_string(),
        )
        .unwrap();
        let arguments = [
            "unpack-weights",
            "--weights",
            "model.weights",
            "--manifest",
            "manifest.json",
            "--output-dir",
            "out",
        ];
        let finished = webnnc_under(LIMITS, root.path(), &arguments);
        assert_eq!(finished.code, Some(1), "{finished:?}");
        assert_mentions(&finished.stderr, &["escaped"]);
        assert_eq!(
            files(root.path()).into_iter().map(|(name, _)| name).collect_vec(),
            ["manifest.json", "model.weights"]
        );
    }
}

/// An odd file must give just what the plain one does.
#[track_caller]
fn assert_like_plain(folder: &Path, model: &str) {
    let plain = scaled().save();
    for (folder, model) in [(folder, model), (plain.path(), "model.onnx")] {
        let finished = webnnc_under(LIMITS, folder, &["compile", model, "-o", "sortie été"]);
        assert_eq!(finished.code, Some(0), "{finished:?}");
    }
    assert_eq!(files(&folder.join("sortie été")), files(&plain.path().join("sortie été")));
}

#[test]
fn unsorted_nodes_work() {
    let mut model = scaled();
    model.graph.node.reverse();
    assert_like_plain(model.save().path(), "model.onnx");
}

#[test]
fn a_hugging_face_cache_with_spaces_and_unicode_works() {
    let (root, (model, bytes)) = (tempfile::tempdir().unwrap(), external("模型 1.onnx_data"));
    let [blobs, snapshot] =
        ["my cache/blobs", "my cache/snapshots/0a1b/onnx"].map(|path| root.path().join(path));
    for (blob, name, bytes) in
        [("11", "模型 1.onnx", model.proto().encode_to_vec()), ("22", "模型 1.onnx_data", bytes)]
    {
        fs::create_dir_all(&blobs).and_then(|()| fs::create_dir_all(&snapshot)).unwrap();
        fs::write(blobs.join(blob), bytes).unwrap();
        symlink(Path::new("../../../blobs").join(blob), snapshot.join(name)).unwrap();
    }
    assert_like_plain(root.path(), "my cache/snapshots/0a1b/onnx/模型 1.onnx");
}
