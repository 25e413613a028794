//! webnn-graph's commands, `fmt` and `run`, as a script calls them.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;
use webnnc_format::npy;
use webnnc_ir::{Buffer, Tensor};
use webnnc_onnx::proto::Message;
use webnnc_onnx::{read_tensor, tensor_proto};

use crate::support::*;

/// `y = x * [1, 2] + 0.5`.
const GRAPH: &str = r#"webnn_graph "scale" v1 {
  inputs {
    x: f32[2];
  }

  consts {
    half: f32[] @scalar(0.5);
    w: f32[2] @bytes([0, 0, 128, 63, 0, 0, 0, 64]);
  }

  nodes {
    product = mul(x, w);
    y = add(product, half);
  }

  outputs { y; }
}
"#;

const EXTRACT: &str = "extract-weights --input g.webnn --output-dir parts --weights e.weights --manifest e.manifest.json --output-graph e.json";

pub fn with_graph(text: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("g.webnn"), text).unwrap();
    folder
}

#[track_caller]
pub fn succeed(folder: &Path, line: &str) -> Finished {
    let run = webnnc(folder, &line.split_whitespace().collect_vec());
    assert_eq!(run.code, Some(0), "{run:?}");
    run
}

#[track_caller]
fn fail(folder: &Path, line: &str, phrase: &str) {
    let run = webnnc(folder, &line.split_whitespace().collect_vec());
    assert!(run.code == Some(1) && run.stdout.is_empty() && run.stderr.contains(phrase), "{run:?}");
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn save_npy(path: impl AsRef<Path>, tensor: &Tensor) {
    npy::write(&mut fs::File::create(path).unwrap(), tensor).unwrap();
}

fn load_npy(path: impl AsRef<Path>) -> Tensor {
    npy::read(&Buffer::map(path.as_ref()).unwrap()).unwrap()
}

#[test]
fn parse_and_serialize_undo_each_other() {
    let folder = with_graph(GRAPH);
    let folder = folder.path();
    let parsed = succeed(folder, "--debug parse g.webnn").stdout;
    let mut document: Value = serde_json::from_str(&parsed).unwrap();
    assert_eq!(document["consts"]["half"]["init"], json!({"kind": "scalar", "value": 0.5}));
    assert_eq!(
        document["nodes"][0],
        json!({"id": "product", "op": "mul", "inputs": ["x", "w"], "options": {}, "outputs": null})
    );
    fs::write(folder.join("g.json"), parsed).unwrap();
    assert_eq!(succeed(folder, "serialize g.json").stdout, GRAPH);

    document["outputs"] = json!({"result": "y"});
    fs::write(folder.join("g.json"), document.to_string()).unwrap();
    let renamed = succeed(folder, "serialize g.json --quantized").stdout;
    assert!(renamed.contains("v1 @quantized {") && renamed.contains("result = identity(y);"), "{renamed}");
}

#[test]
fn validate_says_ok_on_standard_error_and_checks_weights() {
    let folder = with_graph(GRAPH);
    let folder = folder.path();
    succeed(folder, EXTRACT);
    let run = succeed(folder, "validate e.json --weights-manifest e.manifest.json");
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("", "OK\n"));

    fs::write(folder.join("other.json"), text(folder.join("e.manifest.json")).replace("float32", "int32"))
        .unwrap();
    fail(folder, "validate e.json --weights-manifest other.json", "the graph declares float32[2]");
    fs::write(folder.join("e.weights"), b"WGWT\x01\0\0\0").unwrap();
    fail(folder, "validate e.json", "cut short");
    fs::remove_file(folder.join("e.weights")).unwrap();
    succeed(folder, "validate e.json");
    fail(folder, "compile e.json -o out", "cannot find the weights of e.json");
    assert_eq!(webnnc(folder, &["validate"]).code, Some(2));
}

#[test]
fn the_weights_commands_round_trip() {
    let folder = with_graph(GRAPH);
    let folder = folder.path();
    let bytes = |name| fs::read(folder.join(name)).unwrap();
    succeed(folder, EXTRACT);
    assert_eq!(bytes("e.weights"), b"WGWT\x01\0\0\0\0\0\x80\x3f\0\0\0\x40");

    succeed(folder, "unpack-weights --weights e.weights --manifest e.manifest.json --output-dir unpacked");
    assert_eq!(files(&folder.join("unpacked")), files(&folder.join("parts/tensors")));
    fs::write(folder.join("unpacked/w.meta.json"), r#"{"dataType": "float32", "shape": [2]}"#).unwrap();
    succeed(folder, "create-manifest --input-dir unpacked --output m.json");
    assert_eq!(bytes("m.json"), bytes("e.manifest.json"));

    let whole = succeed(folder, "parse g.webnn").stdout;
    for weights in ["p.weights", "p.safetensors"] {
        succeed(folder, &format!("pack-weights --manifest m.json --input-dir unpacked --output {weights}"));
        succeed(
            folder,
            &format!("inline-weights --input e.json --weights {weights} --manifest m.json --output i.json"),
        );
        assert_eq!(text(folder.join("i.json")), whole.trim_end());
    }
    assert_eq!(bytes("p.weights"), bytes("e.weights"));
}

#[test]
fn a_failed_weights_command_changes_nothing() {
    let folder = with_graph(GRAPH);
    let folder = folder.path();
    succeed(folder, EXTRACT);
    let (manifest, before) =
        (text(folder.join("e.manifest.json")), fs::read(folder.join("e.weights")).unwrap());
    fs::write(folder.join("up.json"), manifest.replace("\"w\"", "\"../w\"")).unwrap();
    fs::write(folder.join("gap.json"), manifest.replace("\"byteOffset\": 8", "\"byteOffset\": 16")).unwrap();
    let count = fs::read_dir(folder).unwrap().count();

    fail(folder, "unpack-weights --weights e.weights --manifest up.json --output-dir out", "\"../w\"");
    fail(
        folder,
        "pack-weights --manifest gap.json --input-dir parts/tensors --output e.weights",
        "at byte 16",
    );
    assert_eq!(
        (fs::read_dir(folder).unwrap().count(), fs::read(folder.join("e.weights")).unwrap()),
        (count, before)
    );
}

#[test]
fn emit_html_shows_weights_as_weights_without_their_file() {
    let folder =
        with_graph(&GRAPH.replace("@bytes([0, 0, 128, 63, 0, 0, 0, 64])", "").replace("scale", "</script>"));
    let page = succeed(folder.path(), "emit-html g.webnn").stdout;
    let data = page.split_once("id=\"picture\">").unwrap().1.split_once("</script>").unwrap().0;
    let picture: Value = serde_json::from_str(data).unwrap();
    let steps = picture["steps"].as_array().unwrap().iter().map(|step| step["op"].as_str().unwrap());
    assert_eq!(steps.collect_vec(), ["input", "mul", "add", "output"]);
    let weight = picture["tensors"].as_array().unwrap().iter().find(|tensor| tensor["name"] == "w").unwrap();
    assert_eq!((&picture["title"], &weight["weight"]["bytes"]), (&json!("</script>"), &json!(8)));
}

#[test]
fn fmt_checks_and_rewrites() {
    let folder = with_graph(&GRAPH.replace("mul(x, w);", "mul( x,w ) ;  # scale"));
    let folder = folder.path();
    fail(folder, "fmt --check g.webnn", "g.webnn:12");
    succeed(folder, "fmt g.webnn");
    assert_eq!(text(folder.join("g.webnn")), GRAPH.replace("mul(x, w);", "mul(x, w); # scale"));
    fs::write(folder.join("g.webnn"), GRAPH.replace('\n', "\r\n")).unwrap();
    succeed(folder, "fmt --check g.webnn");
}

/// Adds the first `length` of 40 positions, as BERT does.
fn positions() -> Onnx {
    Onnx::new(17)
        .input("x.in", "float32[batch, length]")
        .input("unused", "bool[1]")
        .weight("table", Tensor::vector((0..40).map(|index| index as f32).collect()))
        .weight("zero", Tensor::vector(vec![0_i64]))
        .node_with("Shape", &["x.in"], &["length"], [int("start", 1)])
        .node("Slice", &["table", "zero", "length"], "first")
        .node("Add", &["x.in", "first"], "0::y")
        .output("0::y")
}

#[test]
fn convert_onnx_finds_sizes_where_webnn_graph_does() {
    let folder = positions().save();
    let folder = folder.path();
    let input_after = |flags: &str| {
        succeed(folder, &format!("convert-onnx --input model.onnx {flags}"));
        let graph = text(folder.join("model.webnn"));
        assert!(graph.contains("unused: u8[1];") && graph.contains("outputs { _0__y; }"), "{graph}");
        graph.lines().find_map(|line| line.trim().strip_prefix("x_in: f32")).unwrap().to_owned()
    };
    fail(folder, "convert-onnx --input model.onnx", "--override-dim length=N");
    assert_eq!(input_after("--experimental-dynamic-inputs"), r#"[dyn("batch", 8), dyn("length", 40)];"#);
    assert!(text(folder.join("model.webnn")).lines().next().unwrap().ends_with(" v2 {"));
    fs::write(folder.join("model.dims.json"), r#"{"batch": 2, "length": 30}"#).unwrap();
    assert_eq!(input_after("--optimize"), "[2, 30];");
    assert_eq!(input_after("--override-dim length=20 --override-dim other=1"), "[1, 20];");
    succeed(folder, "validate model.webnn --weights-manifest model.manifest.json");
    succeed(folder, "fmt --check model.webnn");
}

#[test]
fn every_format_runs_to_the_same_result() {
    let folder = positions().save();
    let folder = folder.path();
    save_npy(folder.join("x.npy"), &Tensor::new([1, 20], vec![0.5_f32; 20]));
    save_npy(folder.join("flag.npy"), &Tensor::vector(vec![1_u8]).cast(webnnc_ir::DType::Bool));
    let expected = Tensor::new([1, 20], (0..20).map(|index| index as f32 + 0.5).collect());
    succeed(folder, "run model.onnx --input x.in=x.npy --input unused=flag.npy -o out");
    assert_eq!(load_npy(folder.join("out/0__y.npy")), expected);

    for (graph, flags) in [
        ("a.webnn", "--weights a.safetensors --experimental-dynamic-inputs"),
        ("b.json", "--inline-weights --override-dim length=20"),
        ("c.json", "--override-dim length=20"),
    ] {
        succeed(folder, &format!("convert-onnx --input model.onnx --output {graph} {flags}"));
        succeed(folder, &format!("run {graph} --input x_in=x.npy unused=flag.npy -o {graph}.out"));
        assert_eq!(load_npy(folder.join(format!("{graph}.out/_0__y.npy"))), expected);
    }
}

#[test]
fn run_reads_and_writes_three_kinds_of_tensor_file() {
    let folder = with_graph(GRAPH);
    let folder = folder.path();
    let (x, y) = (Tensor::vector(vec![3_f32, 4.0]), Tensor::vector(vec![3.5_f32, 8.5]));
    fs::write(folder.join("x.pb"), tensor_proto("x", &x).encode_to_vec()).unwrap();
    npy::write_archive(&mut fs::File::create(folder.join("all.npz")).unwrap(), &tensors([("x", x)])).unwrap();

    succeed(folder, "run g.webnn --input x.pb -o out --format npz");
    assert_eq!(npy::read_archive(&Buffer::map(&folder.join("out/outputs.npz")).unwrap()).unwrap()["y"], y);
    succeed(folder, "run g.webnn --input all.npz -o out --format pb");
    assert_eq!(read_tensor(&folder.join("out/y.pb")).unwrap(), ("y".into(), y));

    save_npy(folder.join("double.npy"), &Tensor::vector(vec![3.0, 4.0]));
    fail(folder, "run g.webnn --input x=double.npy -o out", "save it as float32");
    fail(folder, "run g.webnn --input z=x.pb -o out", "its inputs are [\"x\"]");
    fail(folder, "run g.webnn -o out", "--input x=FILE");
}
