//! `inspect`, `limits` and `verify`'s search for a fault, as a user runs them.

use std::fs;
use std::path::Path;

use serde_json::{Value as Json, json};
use webnnc_ir::Tensor;
use webnnc_onnx::proto::Message;
use webnnc_onnx::tensor_proto;

use crate::support::{Onnx, assert_mentions, firefox_path, int, ints, random, webnnc};

fn report(folder: &Path, arguments: &[&str], code: i32) -> Json {
    let run = webnnc(folder, &[arguments, &["--json"]].concat());
    assert_eq!(run.code, Some(code), "{run:?}");
    serde_json::from_str(&run.stdout).unwrap()
}

fn inspect(model: &Onnx) -> Json {
    report(model.save().path(), &["inspect", "model.onnx"], 0)
}

/// Each operator's name and the fates that its nodes have.
fn fates(report: &Json) -> Vec<String> {
    let fates = ["direct", "decomposed", "folded", "blocked", "unchecked", "wasm"];
    let row = |operator: &Json| {
        let met: Vec<_> = fates.into_iter().filter(|&fate| operator[fate] != 0).collect();
        format!("{} {}", operator["name"].as_str().unwrap(), met.join(" "))
    };
    report["operators"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn inspect_reports_a_model_and_a_command_that_works() {
    let model = Onnx::new(17)
        .input("ids", "int64[batch]")
        .input("bias", "float32[rows, 4]")
        .weight("table", random(&[10, 4], 0))
        .node("Gather", &["table", "ids"], "found")
        .node("Add", &["found", "bias"], "sum")
        .node("Shape", &["sum"], "shape")
        .node("Reshape", &["sum", "shape"], "same")
        .node("Selu", &["same"], "y")
        .output("y");
    let found = inspect(&model);
    assert_eq!((&found["version"], &found["compiles"]), (&json!(1), &json!(true)));
    assert_eq!(found["inputs"][0], json!({ "name": "ids", "dataType": "int64", "shape": ["batch"] }));
    assert_eq!(found["opsets"]["ai.onnx"], 17);
    assert_eq!(found["weightBytes"], json!({ "float32": 160 }));
    assert_eq!(found["guards"][0]["node"], "sum");
    assert_eq!(
        fates(&found),
        ["Add direct", "Gather direct", "Reshape folded", "Selu decomposed", "Shape folded"]
    );
    assert_eq!(found["operations"]["gather"], 1);
    assert!(found["notes"][0]["message"].as_str().unwrap().contains("int32"), "{found:#}");

    let folder = model.save();
    let text = webnnc(folder.path(), &["inspect", "model.onnx", "--override-dim", "batch=2"]).stdout;
    let command: Vec<_> = text.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(command.join(" "), "webnnc compile model.onnx --override-dim batch=2 -o dist/model");
    assert_eq!(webnnc(folder.path(), &command[1..]).code, Some(0));
}

#[test]
fn inspect_reports_a_blocked_model() {
    let model = Onnx::new(17)
        .input("x", "float32[3]")
        .weight("w", random(&[3], 0))
        .node("Relu", &["x"], "before")
        .node("Mystery", &["before", "w"], "middle")
        .node("Neg", &["middle"], "y")
        .output("y");
    let found = inspect(&model);
    assert_eq!(fates(&found), ["Mystery blocked", "Neg unchecked", "Relu direct"]);
    assert_eq!((&found["compiles"], &found["blockers"][0]["node"]), (&json!(false), &json!("middle")));
    assert_eq!(found["weightBytes"], json!({ "float32": 12 }));
    assert_eq!(found["command"], "webnnc compile model.onnx -o dist/model --outputs before");
}

#[test]
fn inspect_names_the_dimensions_that_must_be_pinned() {
    let model = Onnx::new(17).input("x", "float32[rows, 3]").node("Squeeze", &["x"], "y").output("y");
    let found = report(model.save().path(), &["inspect", "model.onnx", "--backend", "webnn"], 0);
    assert_eq!(found["dimensions"], json!([{ "name": "rows", "mustPin": true }]));
    assert_eq!(
        found["command"],
        "webnnc compile model.onnx --backend webnn -o dist/model --override-dim rows=N"
    );
    assert_eq!(inspect(&model)["dimensions"], json!([{ "name": "rows", "mustPin": false }]));
}

/// Multiplies the rows of `x` whose first element is positive, so their number is known only at run time.
fn filtering() -> Onnx {
    let model = Onnx::new(17).input("x", "float32[rows, 64]").weight("w", random(&[64, 64], 1));
    let model =
        model.weight("first", Tensor::new([], vec![0_i64])).weight("zero", Tensor::new([], vec![0_f32]));
    model
        .node_with("Gather", &["x", "first"], &["column"], [int("axis", 1)])
        .node("Greater", &["column", "zero"], "wanted")
        .node_with("Compress", &["x", "wanted"], &["kept"], [int("axis", 0)])
        .node("Erf", &["kept"], "squashed")
        .node("MatMul", &["squashed", "w"], "product")
        .node("Neg", &["product"], "y")
        .output("y")
}

#[test]
fn inspect_says_what_each_back_end_runs() {
    let runs = |found: &Json| ["webnn", "webgpu", "wasm"].map(|name| found["backends"][name]["runs"].clone());
    assert_eq!(runs(&inspect(&encoder())), ["all", "all", "all"]);
    let only = report(encoder().save().path(), &["inspect", "model.onnx", "--backend", "wasm"], 0);
    assert_eq!(runs(&only), ["none", "none", "all"]);

    let found = inspect(&filtering());
    assert_eq!((&found["compiles"], &found["blockers"]), (&json!(true), &json!([])));
    assert!(runs(&found)[0] != "all" && runs(&found)[1..] == ["all", "all"], "{found:#}");
    assert_eq!(found["backends"]["webnn"]["blockers"][0]["node"], "kept");
    assert_eq!(found["outputs"][0]["shape"], json!(["?", 64]));
    assert!(fates(&found).contains(&"Compress wasm".into()), "{found:#}");
}

#[test]
fn verify_checks_each_back_end_and_profiles_the_kernels() {
    let verify =
        ["verify", "model.onnx", "--dims", "length=5", "--backend", "webnn,webgpu,wasm", "--profile"];
    let found = report(encoder().save().path(), &verify, 0);
    let [webnn, webgpu, wasm] = &found["runs"].as_array().unwrap()[..] else { panic!("{found:#}") };
    assert_eq!([webnn, webgpu, wasm].map(|run| &run["backend"]), ["webnn", "webgpu", "wasm"]);
    assert!(webgpu["adapter"].is_string(), "{found:#}");
    for run in [webgpu, wasm] {
        let calls = run["profile"].as_array().unwrap();
        assert!(calls.iter().any(|call| call["node"] == "/layer.3/mixed"));
        assert!(calls.iter().any(|call| call["ms"].as_f64().unwrap() > 0.0));
    }
}

/// This makes the last bits of `Erf` stand in for a faulty kernel.
const NO_TOLERANCE: [&str; 4] = ["--rtol", "0", "--atol", "0"];

#[test]
fn verify_finds_the_node_on_webassembly_in_firefox_even_after_a_run_time_size() {
    let folder = filtering().save();
    let firefox = firefox_path().display().to_string();
    let verify = ["verify", "model.onnx", "--dims", "rows=9", "--backend", "wasm", "--browser", &firefox];
    assert_eq!(report(folder.path(), &verify, 0)["ok"], true);
    let found = report(folder.path(), &[&verify[..], &NO_TOLERANCE].concat(), 1);
    let diagnosis = &found["diagnosis"];
    assert_eq!([&diagnosis["backend"], &diagnosis["at"]["node"]], ["wasm", "squashed"], "{found:#}");
}

#[test]
fn verify_finds_the_node_on_webgpu() {
    let verify = ["verify", "model.onnx", "--dims", "rows=9", "--backend", "webgpu"];
    let found = report(filtering().save().path(), &[&verify[..], &NO_TOLERANCE].concat(), 1);
    let diagnosis = &found["diagnosis"];
    assert_eq!([&diagnosis["backend"], &diagnosis["at"]["node"]], ["webgpu", "squashed"], "{found:#}");
}

#[test]
fn saved_limits_serve_as_a_target() {
    let folder = encoder().save();
    assert_eq!(webnnc(folder.path(), &["limits", "-o", "cpu.json"]).code, Some(0));
    let limits: Json = serde_json::from_slice(&fs::read(folder.path().join("cpu.json")).unwrap()).unwrap();
    assert!(limits["matmul"]["a"]["dataTypes"].as_array().unwrap().contains(&json!("float32")));
    let found =
        report(folder.path(), &["verify", "model.onnx", "--dims", "length=3", "--target", "cpu.json"], 0);
    assert_eq!((&found["ok"], &found["diagnosis"]), (&json!(true), &Json::Null));
    assert!(found["runs"][0]["firstResultMs"].as_f64().unwrap() > 0.0);
}

/// Six transformer layers over token ids. The feed-forward part of layer N is `20 + N` wide.
fn encoder() -> Onnx {
    let mut model = Onnx::new(17).input("ids", "int64[length]").weight("table", random(&[50, 8], 0));
    model = model.weight("scale", random(&[8], 1)).node("Gather", &["table", "ids"], "/layer.0/input");
    for layer in 0..6 {
        let [x, query, keys, scores, attention, mixed, wide, active, narrow, sum, wq, up, down] = [
            "input",
            "query",
            "keys",
            "scores",
            "attention",
            "mixed",
            "wide",
            "active",
            "narrow",
            "sum",
            "wq",
            "up",
            "down",
        ]
        .map(|name| format!("/layer.{layer}/{name}"));
        model = model
            .weight(&wq, random(&[8, 8], layer as u64))
            .weight(&up, random(&[8, 20 + layer], 2))
            .weight(&down, random(&[20 + layer, 8], 3))
            .node("MatMul", &[&x, &wq], &query)
            .node_with("Transpose", &[&x], &[&keys], [ints("perm", &[1, 0])])
            .node("MatMul", &[&query, &keys], &scores)
            .node("Softmax", &[&scores], &attention)
            .node("MatMul", &[&attention, &x], &mixed)
            .node("MatMul", &[&mixed, &up], &wide)
            .node("Tanh", &[&wide], &active)
            .node("MatMul", &[&active, &down], &narrow)
            .node("Add", &[&x, &narrow], &sum)
            .node("LayerNormalization", &[&sum, "scale"], &format!("/layer.{}/input", layer + 1));
    }
    model.output("/layer.6/input")
}

#[test]
fn verify_tells_wrong_data_from_a_wrong_browser() {
    let folder = Onnx::new(17).input("x", "float32[1]").node("Neg", &["x"], "y").output("y").save();
    for file in ["input_0.pb", "output_0.pb"] {
        fs::write(folder.path().join(file), tensor_proto("", &Tensor::vector(vec![1.0_f32])).encode_to_vec())
            .unwrap();
    }
    let found = report(folder.path(), &["verify", "model.onnx", "--data", "."], 1);
    assert_eq!(found["diagnosis"]["cause"], "reference");
}

#[cfg(unix)]
#[test]
fn verify_names_the_node_that_a_browser_gets_wrong_and_saves_it() {
    let folder = encoder().save();
    let page = folder.path().join("faulty.html");
    fs::write(&page, include_str!("pages/faulty.html")).unwrap();
    // The last argument is the URL of webnnc's page, which the faulty one then loads.
    let arguments = format!(
        r#"--disable-web-security $(printf '%s\n' "$@" | grep -e ^--) "file://{}#$(printf '%s\n' "$@" | tail -1)""#,
        page.display()
    );
    crate::support::wrap_browser(&folder.path().join("faulty"), &arguments);

    let verify =
        ["verify", "model.onnx", "--dims", "length=5", "--browser", "./faulty", "--save-case", "case"];
    let found = report(folder.path(), &verify, 1)["diagnosis"].take();
    assert_eq!((&found["at"]["operator"], &found["at"]["node"]), (&json!("Tanh"), &json!("/layer.3/active")));
    assert_eq!((&found["isolated"], &found["with"]), (&json!(true), &json!([])));

    let again: Vec<_> = found["reproduce"].as_str().unwrap().split(' ').skip(1).collect();
    assert_eq!(report(folder.path(), &again, 0)["ok"], true);
    let again = report(folder.path(), &[&again[..], &["--browser", "./faulty"]].concat(), 1);
    assert_eq!(again["diagnosis"]["browser"], found["browser"]);
}

#[test]
fn a_lossy_option_shows_its_saving_and_its_cost_and_blames_no_node() {
    let folder = Onnx::new(17)
        .input("input_ids", "int64[1, 24]")
        .weight("words", random(&[64, 128], 0))
        .weight("inner", random(&[128, 128], 1))
        .weight("head", random(&[128, 64], 2))
        .node("Gather", &["words", "input_ids"], "tokens")
        .node("MatMul", &["tokens", "inner"], "mixed")
        .node("Tanh", &["mixed"], "hidden")
        .node("MatMul", &["hidden", "head"], "logits")
        .output("logits")
        .save();
    for backend in ["wasm", "webgpu"] {
        let verify = ["verify", "model.onnx", "--compress", "int4", "--backend", backend];
        let found = report(folder.path(), &[&verify[..], &["--norm-limit", "0.3"]].concat(), 0);
        assert_eq!(found["size"]["originalBytes"], 4 * 128 * 256);
        assert!(found["size"]["weightBytes"].as_u64().unwrap() < 128 * 256, "{found:#}");
        let next_token = &found["runs"][0]["outputs"][0]["nextToken"];
        assert_eq!(next_token["positions"], 24);
        assert!(next_token["divergence"].as_f64().unwrap() > 0.0);
    }
    let strict = webnnc(folder.path(), &["verify", "model.onnx", "--compress", "int4", "--backend", "wasm"]);
    assert_eq!(strict.code, Some(1));
    assert_mentions(&strict.stdout, &["LOSSY", "% of 131", "nats", "top tokens"]);
    assert!(!(strict.stdout + &strict.stderr).contains("MatMul"));
}
