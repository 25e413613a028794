//! Models that are more than one static graph, through the command line and on WebAssembly.

use std::path::PathBuf;

use serde_json::{Value as Json, json};
use webnnc::internal::Source;
use webnnc_ir::{DType, NamedTensors, Result, Tensor, eval};
use webnnc_onnx::{ImportOptions, Model};

use crate::control_flow::floats;
use crate::support::cases::{Engine, check_sample};
use crate::support::wasm::run_on_wasm;
use crate::support::*;

fn case(name: &str) -> PathBuf {
    workspace().join("crates/webnnc/tests/programs").join(name)
}

fn whole(value: i64) -> Tensor {
    Tensor::new([], vec![value])
}

/// Each run's outputs in the evaluator, and from one loaded module on WebAssembly.
fn run(model: &Onnx, runs: &[&NamedTensors]) -> [Result<Vec<NamedTensors>>; 2] {
    let (folder, options) = (model.save(), ImportOptions::default());
    let model = Model::open(&folder.path().join("model.onnx")).unwrap();
    let program = model.import_program(&options).unwrap();
    let module = compiled_to_wasm(Source::Onnx(&model, &options)).unwrap();
    let evaluated = runs.iter().map(|inputs| eval::run_cases(&program.cases, inputs)).collect();
    [evaluated, run_on_wasm(&mut browser(), module.path(), runs, false)]
}

#[test]
fn reported_programs_run_on_wasm() {
    let tally = check_sample(&mut browser(), &case(""), Engine::Wasm, 1);
    tally.assert_none_failed();
    assert_eq!(tally.refused, []);
}

#[test]
fn awkward_open_sizes_agree_with_onnxruntime() {
    let folder = tempfile::tempdir().unwrap();
    python("open_size_cases.py", [folder.path()]);
    let tally = check_sample(&mut browser(), folder.path(), Engine::Wasm, 1);
    tally.assert_none_failed();
    assert_eq!(tally.refused, []);
}

#[test]
fn a_shape_that_does_not_suit_an_expand_is_an_error() {
    let model = Onnx::new(17).input("x", "float32[n]").input("like", "float32[m]");
    let model = model.node("Shape", &["like"], "shape").node("Expand", &["x", "shape"], "y").output("y");
    for (size, other) in [(2, 3), (3, 2)] {
        let inputs = tensors([("x", random(&[size], 0)), ("like", random(&[other], 0))]);
        for outputs in run(&model, &[&inputs]) {
            assert_mentions(&outputs.unwrap_err().to_string(), &[r#"Expand node "y""#]);
        }
    }
}

#[test]
fn a_sequence_that_is_longer_than_its_cache_is_an_error() {
    let model = Onnx::new(17)
        .input("packed", "float32[1, 1, 64]")
        .input("key", "float32[1, 1, 4, 16]")
        .input("value", "float32[1, 1, 4, 16]")
        .input("last", "int32[1]")
        .weight("total", Tensor::new([], vec![4_i32]))
        .node_with(
            "com.microsoft.GroupQueryAttention",
            &["packed", "", "", "key", "value", "last", "total"],
            &["y", "keys", "values"],
            [int("num_heads", 2), int("kv_num_heads", 1)],
        );
    let model = model.output("y").output("keys").output("values");
    let with_last = |last: i32| {
        let cache = random(&[1, 1, 4, 16], 1);
        let last = Tensor::vector(vec![last]);
        tensors([
            ("packed", random(&[1, 1, 64], 0)),
            ("key", cache.clone()),
            ("value", cache),
            ("last", last),
        ])
    };
    for outputs in run(&model, &[&with_last(3)]) {
        assert_eq!(outputs.unwrap()[0]["keys"].shape(), [1, 1, 4, 16]);
    }
    for outputs in run(&model, &[&with_last(4)]) {
        assert_mentions(&outputs.unwrap_err().to_string(), &["GroupQueryAttention", "out of range"]);
    }
}

#[test]
fn a_size_with_too_many_terms_is_refused() {
    let model = Onnx::new(17).input("x", "float32[a, b, c, d, e, f, g]");
    let mut model = model.input("z", "float32[h, i, j, k, l, m, n]");
    model = model.node("Shape", &["x"], "first").node("Shape", &["z"], "second");
    model = model.weight("one", whole(1)).node("Sum", &["first", "second", "one"], "shape");
    let folder = model.node("ConstantOfShape", &["shape"], "y").output("y").save();
    let refused = webnnc(folder.path(), &["compile", "model.onnx", "--backend", "wasm"]);
    assert_mentions(&refused.stderr, &["too many terms", "--override-dim", r#"node "y""#]);
}

/// Appends `x[: trip + 1]` to a sequence on each of `count` trips.
fn prefixes() -> Onnx {
    let body = (Onnx::new(17).taking(&["trip", "went", "old"]))
        .node("Add", &["trip", "one"], "end")
        .node("Slice", &["x", "zero", "end"], "prefix")
        .node("SequenceInsert", &["old", "prefix"], "new")
        .output("went")
        .output("new");
    (Onnx::new(17).input("x", "float32[n]").input("count", "int64[]").input("place", "int64[]"))
        .weight("zero", Tensor::vector(vec![0_i64]))
        .weight("one", Tensor::vector(vec![1_i64]))
        .node("SequenceEmpty", &[], "none")
        .node_with("Loop", &["count", "", "none"], &["all"], [body.subgraph("body")])
        .node_with("ConcatFromSequence", &["all"], &["y"], [int("axis", 0)])
        .node("SequenceAt", &["all", "place"], "z")
        .output("y")
        .output("z")
}

#[test]
fn a_sequence_grows_for_a_run_time_count() {
    let inputs = |count, place| {
        tensors([("x", floats(&[7.0, 8.0, 9.0])), ("count", whole(count)), ("place", whole(place))])
    };
    let expected = [
        tensors([("y", floats(&[7.0, 7.0, 8.0, 7.0, 8.0, 9.0])), ("z", floats(&[7.0, 8.0]))]),
        tensors([("y", floats(&[7.0])), ("z", floats(&[7.0]))]),
    ];
    for outputs in run(&prefixes(), &[&inputs(3, -2), &inputs(1, 0)]) {
        assert_eq!(outputs.unwrap(), expected);
    }
    for outputs in run(&prefixes(), &[&inputs(2, 2)]) {
        assert_mentions(&outputs.unwrap_err().to_string(), &[r#"SequenceAt node "z""#]);
    }
}

#[test]
fn an_index_out_of_range_names_its_node() {
    let shapes = [("Gather", &[2][..]), ("GatherElements", &[2]), ("GatherND", &[2, 1])];
    let scatters = [("ScatterElements", &[2][..]), ("ScatterND", &[2, 1])];
    for (operator, shape) in shapes.into_iter().chain(scatters) {
        let operands = if operator.starts_with("Scatter") { &["x", "i", "u"][..] } else { &["x", "i"] };
        let model = Onnx::new(17).input("x", "float32[n]").input("i", &format!("int64{shape:?}"));
        let model = model.weight("u", floats(&[0.0; 2])).node(operator, operands, "y").output("y");
        let inputs = tensors([("x", floats(&[1.0; 3])), ("i", Tensor::new(shape, vec![-3_i64, 3]))]);
        for outputs in run(&model, &[&inputs]) {
            let node = format!(r#"{operator} node "y""#);
            assert_mentions(&outputs.unwrap_err().to_string(), &[&node, "the index 3 is out of range"]);
        }
    }
}

#[test]
fn verify_run_and_inspect_take_a_loop_with_a_run_time_exit() {
    let (folder, out) = (case("greedy_until_eos"), tempfile::tempdir().unwrap());
    let succeed = |arguments: &[&str]| {
        let finished = webnnc(&folder, arguments);
        assert_eq!(finished.code, Some(0), "{finished:?}");
        finished.stdout
    };
    succeed(&["verify", "model.onnx", "--data", "."]);

    let inputs = (0..).map(|index| format!("test_data_set_0/input_{index}.pb"));
    let inputs: Vec<_> = inputs.take_while(|file| folder.join(file).exists()).collect();
    let mut arguments =
        vec!["run", "model.onnx", "--format", "pb", "-o", out.path().to_str().unwrap(), "--input"];
    arguments.extend(inputs.iter().map(String::as_str));
    succeed(&arguments);
    let (name, expected) = webnnc_onnx::read_tensor(&folder.join("test_data_set_0/output_0.pb")).unwrap();
    assert_eq!(webnnc_onnx::read_tensor(&out.path().join(format!("{name}.pb"))).unwrap().1, expected);

    let report: Json = serde_json::from_str(&succeed(&["inspect", "model.onnx", "--json"])).unwrap();
    assert_eq!(report["backends"]["wasm"]["operations"]["loop"], json!(1));
    assert_eq!(report["backends"]["webnn"]["blockers"][0]["operator"], json!("Loop"));
}

#[test]
fn convert_onnx_says_that_it_holds_one_graph() {
    let folder = prefixes().save();
    let refused = webnnc(folder.path(), &["convert-onnx", "--input", "model.onnx"]);
    assert_eq!(refused.code, Some(1));
    assert_mentions(&refused.stderr, &["one static WebNN graph", "`webnnc compile`", r#"Loop node "all""#]);
}

#[test]
fn print_after_shows_the_body_of_a_loop() {
    let folder = prefixes().save();
    let arguments = ["compile", "model.onnx", "-o", "out", "--backend", "wasm", "--print-after", "import"];
    let listing = webnnc(folder.path(), &arguments).stdout;
    let (main, body) = listing.split_once("webnn_graph \"loop.body\"").expect(&listing);
    assert_mentions(main, &["= loop(", "body=\"loop.body\""]);
    assert_mentions(body, &["prefix = slice(", "concat("]);
}

#[test]
fn refused_operators_are_listed_behind_another_blocker() {
    let branch = |operator| Onnx::new(20).node(operator, &["x", "x"], "r").output("r");
    let branches = [branch("StringConcat").subgraph("then_branch"), branch("Wrap").subgraph("else_branch")];
    let wrap = Onnx::new(20).taking(&["a", "b"]).node("Twiddle", &["a"], "c").output("c");
    let model = (Onnx::new(20).input("x", "float32[2]").function("Wrap", wrap))
        .node("Frobnicate", &["x"], "flag")
        .node_with("If", &["flag"], &["chosen"], branches)
        .node("RandomNormalLike", &["chosen"], "y")
        .output("y");
    let compile =
        |backend| webnnc(model.save().path(), &["compile", "model.onnx", "--backend", backend]).stderr;
    assert_mentions(&compile("both"), &["3 problems", "Frobnicate", "StringConcat", "Twiddle"]);
    assert_mentions(&compile("webnn"), &["4 problems", "RandomNormalLike"]);
}

#[test]
fn an_input_gets_its_type_from_a_program_or_from_the_flag() {
    let inputs = |first: &str, flag: &str| {
        let model = Onnx::new(17).input("x", "float32[n, 2]").node(first, &["x"], "a=b");
        let folder = model.node("Neg", &["a=b"], "y").output("y").save();
        webnnc(folder.path(), &["inspect", "model.onnx", "--inputs", flag]).stdout
    };
    assert_mentions(&inputs("NonZero", "a=b"), &["int64[2, a=b_dim1]", "It compiles"]);
    assert_mentions(&inputs("Frobnicate", "a=b"), &["--inputs 'a=b=float32[batch,3]'"]);
    assert_mentions(&inputs("Frobnicate", "a=b=int32[rows, 3]"), &["int32[rows, 3]", "It compiles"]);
}

/// `x[mask] = source`, as PyTorch exports it.
fn masked_scatter() -> Onnx {
    (Onnx::new(17).input("x", "float32[2, 2]").input("mask", "bool[2, 2]").input("source", "float32[4]"))
        .weight("zero", Tensor::vector(vec![0_i64]))
        .node("NonZero", &["mask"], "columns")
        .node_with("Transpose", &["columns"], &["places"], [ints("perm", &[1, 0])])
        .node("Shape", &["places"], "shape")
        .node("Gather", &["shape", "zero"], "count")
        .node("Slice", &["source", "zero", "count"], "values")
        .node("ScatterND", &["x", "places", "values"], "y")
}

#[test]
fn a_masked_assignment_stays_on_webnn() {
    let matrix = |values: [f32; 4]| Tensor::new([2, 2], values.into());
    let run = |mask: [f32; 4], y| {
        let (x, source) = (matrix([1.0, 2.0, 3.0, 4.0]), floats(&[5.0, 6.0, 7.0, 8.0]));
        let inputs = tensors([("x", x), ("mask", matrix(mask).cast(DType::Bool)), ("source", source)]);
        (inputs, tensors([("y", matrix(y))]))
    };
    let runs = [run([0.0, 1.0, 0.0, 1.0], [1.0, 5.0, 3.0, 6.0]), run([0.0; 4], [1.0, 2.0, 3.0, 4.0])];
    crate::control_flow::assert_computes(masked_scatter(), &runs);
    crate::errors::assert_refused(masked_scatter().output("values"), &[r#"NonZero node "columns""#]);

    let verified =
        webnnc(&case("boolean_mask_assign"), &["verify", "model.onnx", "--data", ".", "--backend", "webnn"]);
    assert_eq!(verified.code, Some(0), "{verified:?}");
}

/// A product, and then a step on the positions of its positive elements.
pub fn partitioned() -> Onnx {
    (Onnx::new(17).input("x", "float32[n, 2]").weight("w", random(&[2, 3], 1)))
        .node("MatMul", &["x", "w"], "scores")
        .node("Relu", &["scores"], "kept")
        .node("NonZero", &["kept"], "places")
        .node("Neg", &["places"], "y")
        .output("y")
}

#[test]
fn inspect_says_where_webnn_hands_over() {
    let folder = partitioned().save();
    let text = webnnc(folder.path(), &["inspect", "model.onnx"]).stdout;
    assert_mentions(
        &text,
        &["WebNN runs a part", r#"NonZero node "places": WebNN cannot take a size from values"#],
    );
    let report: Json =
        serde_json::from_str(&webnnc(folder.path(), &["inspect", "model.onnx", "--json"]).stdout).unwrap();
    let each = |list: &str, field: &str| {
        Json::from_iter(report[list].as_array().unwrap().iter().map(|item| item[field].clone()))
    };
    assert_eq!(each("handovers", "node"), json!(["places"]));
    assert_eq!(each("operators", "name"), json!(["MatMul", "Neg", "NonZero", "Relu"]));
    assert_eq!(each("operators", "wasm"), json!([0, 1, 1, 0]));
}

#[test]
fn input_value_fixes_an_input_at_compile_time() {
    let model = Onnx::new(17).input("x", "float32[4]").input("shape", "int64[2]");
    let folder = model.node("Reshape", &["x", "shape"], "y").output("y").save();
    let inspect = |value| webnnc(folder.path(), &["inspect", "model.onnx", "--json", "--input-value", value]);
    let report: Json = serde_json::from_str(&inspect("shape=2,-1").stdout).unwrap();
    assert_eq!(report["inputs"], json!([{ "name": "x", "dataType": "float32", "shape": [4] }]));
    assert_eq!(report["outputs"][0]["shape"], json!([2, 2]));
    assert_eq!(report["backends"]["webnn"]["runs"], json!("all"));
    let compile = |value| webnnc(folder.path(), &["compile", "model.onnx", "--input-value", value]).stderr;
    assert_mentions(&compile("size=2"), &[r#"no input "size""#, r#""shape""#]);
    assert_mentions(&compile("shape=2,half"), &[r#"the value of "shape""#, "half"]);
}

#[test]
fn what_holds_after_a_loop_is_not_assumed_inside_it() {
    let body = Onnx::new(17).taking(&["old", "row"]).node("Add", &["old", "row"], "new");
    let body = body.node("Neg", &["new"], "shown").output("new").output("shown").subgraph("body");
    // Two sizes that the model makes equal get one symbol, for which the body is built again.
    let model = (Onnx::new(17).input("a", "float32[n]").input("b", "float32[n]"))
        .weight("zero", Tensor::new([], vec![0_f32]))
        .node("Add", &["a", "b"], "x")
        .node_with("Scan", &["zero", "x"], &["last", "y"], [body, int("num_scan_inputs", 1)])
        .output("y");
    let inputs = tensors([("a", floats(&[1.0, 2.0, 3.0])), ("b", floats(&[0.0, 0.0, 1.0]))]);
    for outputs in run(&model, &[&inputs]) {
        assert_eq!(outputs.unwrap(), [tensors([("y", floats(&[-1.0, -3.0, -7.0]))])]);
    }
}

#[test]
fn constant_indices_into_an_open_size_may_repeat() {
    let run = |x: &[f32], y: &[f32]| (tensors([("x", floats(x))]), tensors([("y", floats(y))]));
    // At the second size, -1 is 2.
    let runs = [run(&[0.0; 4], &[6.0, 0.0, 7.0, 8.0]), run(&[0.0; 3], &[6.0, 0.0, 8.0])];
    for (operator, shape) in [("ScatterElements", &[4][..]), ("ScatterND", &[4, 1])] {
        let model = (Onnx::new(17).input("x", "float32[n]"))
            .weight("places", Tensor::new(shape, vec![0_i64, 0, 2, -1]))
            .weight("updates", floats(&[5.0, 6.0, 7.0, 8.0]))
            .node(operator, &["x", "places", "updates"], "y");
        crate::control_flow::assert_computes(model, &runs);
    }
}
