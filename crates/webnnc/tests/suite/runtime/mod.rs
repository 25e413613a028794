//! A module's runtime, on each back end. Each function that a script here exports is a check.

mod site;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;
use webnnc::Backend;
use webnnc::internal::{Pipeline, Source};
use webnnc_browser::Browser;
use webnnc_ir::{DType, Tensor};
use webnnc_module::ModuleOptions;
use webnnc_onnx::{ImportOptions, Model};
use webnnc_opt::Tuning;
use webnnc_webnn::Target;

use crate::support::webgpu::{firefox_on_vulkan, on_vulkan};
use crate::support::*;

/// Row `r` of its table is 64 copies of `r`.
fn lookup() -> Onnx {
    let table = Tensor::new([100, 64], (0..6400).map(|index| (index / 64) as f32).collect());
    let model = Onnx::new(21).input("ids", "int64[n]").weight("table", table);
    let mut model = model.node("Gather", &["table", "ids"], "rows").node("Neg", &["ids"], "negated");
    model.graph.node[0].name = "embed".into();
    model.output("rows").output("negated")
}

/// `a + b`, and `-c`, whose size has the name of `a`'s.
fn pair() -> Onnx {
    let model = Onnx::new(21).input("a", "float32[n]").input("c", "float32[n]").input("b", "float32[m]");
    model.node("Add", &["a", "b"], "sum").node("Neg", &["c"], "negated").output("sum").output("negated")
}

/// With `next` as the state of `total`, `y` is the sum of all that it has been given.
fn counter() -> Onnx {
    let model = Onnx::new(21).input("x", "float32[n]").input("total", "float32[1]");
    let model = model.node("ReduceSum", &["x"], "sum").node("Add", &["total", "sum"], "next");
    model.node("Abs", &["next"], "y").output("y").output("next")
}

/// Every weight is 3, in four bits.
fn four_bit() -> Onnx {
    let model = Onnx::new(21).input("x", "float32[1, 64]");
    let model = model.weight("w", Tensor::new([16, 2, 16], vec![0xbb_u8; 512]));
    let options = [int("K", 64), int("N", 16), int("bits", 4), int("block_size", 32)];
    let model = model.weight("scales", Tensor::vector(vec![1_f32; 32]));
    model.node_with("com.microsoft.MatMulNBits", &["x", "w", "scales"], &["y"], options).output("y")
}

/// The places of the positive elements of twice `x`, and that product. WebNN can hold only the product.
fn search() -> Onnx {
    let twice = Tensor::new([4, 4], (0..16).map(|index| if index % 5 == 0 { 2_f32 } else { 0.0 }).collect());
    let model = Onnx::new(21).input("x", "float32[n, 4]").weight("twice", twice);
    let model = model.node("MatMul", &["x", "twice"], "product").node("Relu", &["product"], "positive");
    model.node("NonZero", &["positive"], "places").output("places").output("product")
}

/// With `next` as the state of `total`, `y` is the sum of each element over the runs.
fn totals() -> Onnx {
    let model = Onnx::new(21).input("x", "float32[n]").input("total", "float32[n]");
    model.node("Add", &["total", "x"], "next").node("Abs", &["next"], "y").output("y").output("next")
}

/// Adds `step` to its state once for each trip. With `next` as the state of `total`, `y` is the sum so far.
fn spinner() -> Onnx {
    let body = Onnx::new(21).input("trip", "int64[]").input("more", "bool[]").input("sum", "float32[1]");
    let body = body.node("Add", &["sum", "step"], "grown").node("Identity", &["more"], "again");
    let body = body.output("again").output("grown").subgraph("body");
    let model =
        Onnx::new(21).input("trips", "int64[]").input("step", "float32[1]").input("total", "float32[1]");
    let model = model.node_with("Loop", &["trips", "", "total"], &["next"], [body]);
    model.node("Abs", &["next"], "y").output("y").output("next")
}

/// A byte for each pair of a row and an index.
fn columns() -> Onnx {
    let model = Onnx::new(21).input("x", "uint8[n, 1]").input("at", "int32[m]");
    let mut model = model.node_with("Gather", &["x", "at"], &["y"], [int("axis", 1)]).output("y");
    model.graph.node[0].name = "pick".into();
    model
}

/// As many bytes as it is told.
fn filler() -> Onnx {
    let model = Onnx::new(21).input("shape", "int64[1]").weight("one", Tensor::vector(vec![1_u8]));
    model.node("Expand", &["one", "shape"], "y").output("y")
}

/// `x * gain`, where the gain is 2 unless it is fed. Its axes are needed to compile.
fn amplifier() -> Onnx {
    let model =
        Onnx::new(21).input("x", "float32[1, 2]").input("gain", "float32[1]").input("axes", "int64[1]");
    let model = model.weight("gain", Tensor::vector(vec![2_f32])).weight("axes", Tensor::vector(vec![0_i64]));
    model.node("Mul", &["x", "gain"], "louder").node("Unsqueeze", &["louder", "axes"], "y").output("y")
}

/// The best box of each that a product scores, and those scores. WebGPU can hold only the product.
fn detector() -> Onnx {
    let model = Onnx::new(21).input("boxes", "float32[1, 2, 4]").input("x", "float32[1, 1, 2]");
    let model = model.weight("swap", Tensor::new([2, 2], vec![0_f32, 1.0, 1.0, 0.0]));
    let model = model.weight("limit", Tensor::vector(vec![1_i64])).node("MatMul", &["x", "swap"], "scores");
    model.node("NonMaxSuppression", &["boxes", "scores", "limit"], "kept").output("kept").output("scores")
}

/// `y` shows what a picture has become.
fn mirror() -> Onnx {
    Onnx::new(21).input("x", "float32[1, 3, height, width]").node("Identity", &["x"], "y").output("y")
}

/// Column `c` is the sum of a row, times `c / 64`. It is compiled with `--precision f16`.
fn ramp() -> Onnx {
    let model = Onnx::new(21).input("x", "float32[n, 64]");
    let ramp = Tensor::new([64, 64], (0..4096).map(|index| (index % 64) as f32 / 64.0).collect());
    model.weight("ramp", ramp).node("MatMul", &["x", "ramp"], "y").output("y")
}

fn binary(operator: &str, ty: &str, constant: Tensor) -> Onnx {
    Onnx::new(21).input("x", ty).weight("k", constant).node(operator, &["x", "k"], "y").output("y")
}

/// Each is compiled into the folder of its name.
fn models() -> Vec<(&'static str, Onnx, Backend)> {
    let square = Onnx::new(21).input("a", "float32[n, k]").input("b", "float32[k, m]");
    let bytes = Onnx::new(21).input("flags", "bool[2]").input("x", "int8[2]").node("Neg", &["x"], "y");
    let halves = Tensor::vector(vec![0.5_f32; 16]).cast(DType::F16);
    vec![
        ("lookup", lookup(), Backend::All),
        ("webnn-only", lookup(), Backend::Webnn),
        ("wasm-only", lookup(), Backend::Wasm),
        ("webgpu-only", lookup(), Backend::Webgpu),
        ("no-kernels", lookup(), Backend::Both),
        ("pair", pair(), Backend::All),
        ("counter", counter(), Backend::All),
        ("search", search(), Backend::All),
        ("totals", totals(), Backend::All),
        ("spinner", spinner(), Backend::All),
        ("amplifier", amplifier(), Backend::All),
        ("filler", filler(), Backend::All),
        ("columns", columns(), Backend::All),
        ("four-bit", four_bit(), Backend::All),
        ("product", square.node("MatMul", &["a", "b"], "y").output("y"), Backend::All),
        ("bytes", bytes.node("Not", &["flags"], "not").output("y").output("not"), Backend::All),
        ("wide", binary("Add", "int64[1]", Tensor::vector(vec![1_i64 << 40])), Backend::All),
        ("cube", binary("Mul", "int64[1]", Tensor::vector(vec![1_i64 << 20])), Backend::All),
        ("ramp", ramp(), Backend::All),
        ("mirror", mirror(), Backend::All),
        ("detector", detector(), Backend::All),
        ("double", binary("Add", "float64[1]", Tensor::vector(vec![0.1_f64])), Backend::All),
        ("tiny", binary("Add", "float32[1]", Tensor::vector(vec![1e-40_f32])), Backend::All),
        ("half", binary("Add", "float16[16]", halves), Backend::All),
    ]
}

type Files = Vec<(String, Vec<u8>)>;

/// A folder with the scripts, and a subfolder for each model. Weight files have 10,000 bytes.
fn workshop() -> TempDir {
    static MODULES: LazyLock<Vec<(&str, Files)>> = LazyLock::new(|| {
        let compile = |(name, model, backend): (&'static str, Onnx, Backend)| {
            let state = Vec::from_iter(
                ["counter", "totals", "spinner"].contains(&name).then(|| ("next".into(), "total".into())),
            );
            let tuning = Tuning { computes_in_float16: name == "ramp", ..Tuning::default() };
            let pipeline = Pipeline { state, tuning, ..Pipeline::new(Target::portable(), backend) };
            let model = Model::open(&model.save().path().join("model.onnx")).unwrap();
            let options = ModuleOptions { shard_bytes: 10_000, ..ModuleOptions::default() };
            let source = Source::Onnx(&model, &ImportOptions::default());
            let mut files = files(written(&pipeline, source, &options).unwrap().0.path());
            let is_wasms = |file: &str| file.starts_with("wasm-") || file.ends_with(".wasm");
            files.retain(|(file, _)| name != "no-kernels" || !is_wasms(file));
            (name, files)
        };
        models().into_iter().map(compile).collect()
    });
    let folder = tempfile::tempdir().unwrap();
    let scripts = ("", files(&workspace().join("crates/webnnc/tests/suite/runtime/scripts")));
    for (name, files) in MODULES.iter().chain([&scripts]) {
        let own = folder.path().join(name);
        fs::create_dir_all(&own).unwrap();
        files.iter().for_each(|(file, bytes)| fs::write(own.join(file), bytes).unwrap());
    }
    fs::write(folder.path().join("package.json"), r#"{ "type": "module" }"#).unwrap();
    folder
}

#[track_caller]
fn assert_none_fail(failures: &Value) {
    let failures: Vec<String> = serde_json::from_value(failures.clone()).unwrap();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

/// Runs each script's checks, on the back end beside it.
#[track_caller]
fn check(mut browser: Browser, scripts: &[(&str, &str)]) {
    let folder = workshop();
    let script = "return (await import(`${base}check.js`)).failures(argument.scripts, argument.site);";
    let argument = json!({ "scripts": scripts, "site": site::serve(folder.path()) });
    assert_none_fail(&browser.script(folder.path(), script, argument).unwrap());
}

#[test]
fn a_model_behaves_alike_on_webnn_and_webassembly() {
    check(
        browser(),
        &[("model", "webnn"), ("model", "wasm"), ("exact", "wasm"), ("wasm", "wasm"), ("webnn", "webnn")],
    );
}

#[test]
fn a_model_behaves_alike_on_webgpu() {
    check(browser(), &[("model", "webgpu"), ("exact", "webgpu"), ("network", "webgpu"), ("cache", "webgpu")]);
}

#[test]
fn webgpu_shares_a_device_and_survives_a_bad_one() {
    check(browser(), &[("webgpu", "webgpu"), ("variants", "webgpu"), ("gpu-choice", "auto")]);
}

#[test]
fn a_picture_is_an_input_on_every_back_end() {
    check(browser(), &[("pictures", "webnn"), ("pictures", "webgpu"), ("pictures", "wasm")]);
    let script_of = |model: &str| fs::read_to_string(workshop().path().join(model).join("model.js")).unwrap();
    assert_eq!(
        ["mirror", "lookup"].map(|model| script_of(model).contains("function readPicture")),
        [true, false]
    );
}

#[test]
fn firefox_runs_it_on_webgpu() {
    check(firefox_on_vulkan(), &[("exact", "webgpu"), ("pictures", "webgpu"), ("variants", "webgpu")]);
}

#[test]
fn deno_and_node_run_it_on_webgpu() {
    let folder = workshop();
    let script = folder.path().join("gpu-main.js");
    let modules = workspace().join("node_modules");
    let mut deno = on_vulkan("node");
    deno.arg(modules.join("deno/bin.cjs"))
        .args(["run", "--allow-read"])
        .arg(&script)
        .env("DENO_NO_UPDATE_CHECK", "1");
    let mut node = on_vulkan("node");
    node.arg(&script).arg(modules.join("webgpu/index.js"));
    for host in [&mut deno, &mut node] {
        let run = finish(host);
        assert_eq!(run.code, Some(0), "{run:?}");
        assert_none_fail(&serde_json::from_str(&run.stdout).unwrap());
    }
}

#[test]
fn auto_chooses_a_back_end_and_suits_the_page() {
    check(browser(), &[("choice", "auto"), ("pages", "wasm")]);
}

#[test]
fn a_disposed_model_gives_its_memory_back() {
    check(browser(), &[("leaks", "wasm")]);
}

#[test]
fn loading_survives_a_bad_network() {
    check(browser(), &[("network", "webnn"), ("network", "wasm"), ("cache", "webnn"), ("cache", "wasm")]);
}

#[test]
fn firefox_runs_it() {
    check(
        firefox(),
        &[("model", "auto"), ("exact", "auto"), ("wasm", "auto"), ("pages", "auto"), ("cache", "auto")],
    );
}

#[test]
fn node_runs_it_and_exits_by_itself() {
    let folder = workshop();
    let mut node = Command::new("node");
    node.arg(folder.path().join("node-main.js")).arg(site::serve(folder.path()));
    let run = finish(&mut node);
    assert_eq!((run.code, &*run.stderr), (Some(0), ""), "{run:?}");
    assert_none_fail(&serde_json::from_str(&run.stdout).unwrap());
}

/// The runtime's own files, in Node.js, with no module around them.
#[test]
fn its_parts_work_alone() {
    let tests = workspace().join("crates/module/tests");
    let scripts = files(&tests).into_iter().map(|(name, _)| tests.join(name));
    let run = finish(Command::new("node").arg("--test").args(scripts));
    assert_eq!(run.code, Some(0), "{}{}", run.stdout, run.stderr);
}

#[test]
fn memory_follows_the_live_tensors_and_not_the_graph() {
    let run_memory = |steps: usize| {
        let model = (0..steps).fold(Onnx::new(21).input("x0", "float32[256, 256]"), |model, step| {
            let [from, to] = [step, step + 1].map(|index| format!("x{index}"));
            model.node("MatMul", &[&from, &from], &to)
        });
        let graph = model.output(&format!("x{steps}")).import().unwrap();
        let pipeline = Pipeline::new(Target::portable(), Backend::Wasm);
        let (_, report) = written(&pipeline, Source::Graph(&graph), &ModuleOptions::default()).unwrap();
        report.wasm.unwrap().run_memory.unwrap()
    };
    assert_eq!(run_memory(30), run_memory(3));
}

#[track_caller]
fn type_check(folder: &Path, arguments: &str) {
    let mut tsc = Command::new("node");
    tsc.arg(workspace().join("node_modules/typescript/bin/tsc")).current_dir(folder);
    let run = finish(tsc.args("--noEmit --strict --module preserve".split(' ')).args(arguments.split(' ')));
    assert_eq!(run.code, Some(0), "{}", run.stdout);
}

#[test]
fn the_declarations_type_check_a_caller() {
    let folder = workshop();
    type_check(folder.path(), "--target es2022 caller.ts");
    type_check(folder.path(), "--target esnext caller.ts modern-caller.ts other-webnn.d.ts");
    let webgpu_types = workspace().join("node_modules/@webgpu/types/dist/index.d.ts");
    type_check(folder.path(), &format!("--target esnext caller.ts {}", webgpu_types.display()));
}
