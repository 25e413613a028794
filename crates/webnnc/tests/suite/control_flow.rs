//! Branches, loops, sequences and the searches that fold. Expected values are worked by hand.

use webnnc_ir::{NamedTensors, Tensor, eval};
use webnnc_onnx::proto::SparseTensorProto;
use webnnc_onnx::tensor_proto;
use webnnc_webnn::Target;

use crate::errors::assert_refused;
use crate::support::*;

pub fn floats(values: &[f32]) -> Tensor {
    Tensor::vector(values.to_vec())
}

fn whole(value: i64) -> Tensor {
    Tensor::new([], vec![value])
}

fn truth(value: bool) -> Tensor {
    Tensor::scalar(webnnc_ir::DType::Bool, i32::from(value))
}

/// The outputs that `expected` names, in the evaluator and from one module in the browser.
#[track_caller]
pub fn assert_computes(model: Onnx, runs: &[(NamedTensors, NamedTensors)]) {
    let graph = runs[0].1.keys().fold(model, |model, name| model.output(name)).import().unwrap();
    let (module, mut browser) = (compiled(&graph, &Target::portable()).unwrap(), browser());
    for (inputs, expected) in runs {
        let sizes = graph.sizes_of(inputs).unwrap();
        assert_close(&eval::run(&graph.bind(&sizes).unwrap(), inputs).unwrap(), expected);
        assert_close(&run_module(&mut browser, module.path(), &sizes, inputs).unwrap(), expected);
    }
}

pub fn x_to_y(x: &[f32], y: &[f32]) -> (NamedTensors, NamedTensors) {
    (tensors([("x", floats(x))]), tensors([("y", floats(y))]))
}

fn body() -> Onnx {
    Onnx::new(17)
}

fn applying(op_type: &str, inputs: &[&str]) -> Onnx {
    body().node(op_type, inputs, "r").output("r")
}

fn branching(model: Onnx, then: Onnx, otherwise: Onnx) -> Onnx {
    model.node_with("If", &["c"], &["y"], [then.subgraph("then_branch"), otherwise.subgraph("else_branch")])
}

/// `c` says whether `x` has more than one element.
fn by_size(size: &str) -> Onnx {
    let model = body().input("x", &format!("float32[{size}]")).weight("one", Tensor::vector(vec![1_i64]));
    model.node("Shape", &["x"], "size").node("Greater", &["size", "one"], "c")
}

#[test]
fn a_branch_that_is_never_taken_may_be_invalid() {
    let model = branching(by_size("2"), applying("Neg", &["x"]), applying("NonZero", &["x"]));
    assert_eq!(operators(&model.output("y").import().unwrap()), ["neg"]);
}

#[test]
fn one_module_serves_both_sides_of_a_condition_on_a_size() {
    let model = branching(by_size("n"), applying("Neg", &["x"]), applying("Relu", &["x"]));
    assert_computes(model, &[x_to_y(&[3.0], &[3.0]), x_to_y(&[3.0, -1.0], &[-3.0, 1.0])]);
}

#[test]
fn a_branch_that_suits_only_some_sizes_asks_for_a_pin() {
    let pair = body().weight("w", floats(&[1.0, 2.0])).node("Add", &["x", "w"], "s");
    let tail = body().node("Slice", &["x", "one", "size"], "s");
    for partial in [pair, tail, body().node("NonZero", &["x"], "s")] {
        let sum = partial.node("ReduceSum", &["s"], "r").output("r");
        let model = branching(by_size("n"), sum, applying("ReduceSum", &["x"]));
        assert_refused(model, &[r#"If node "y""#, "--override-dim n=N"]);
    }
}

#[test]
fn a_run_time_condition_selects_between_results_of_one_type() {
    let start = || body().input("x", "float32[2]").input("c", "bool[]");
    let run = |c, y| (tensors([("x", floats(&[1.0, -2.0])), ("c", truth(c))]), tensors([("y", floats(y))]));
    let model = branching(start(), applying("Neg", &["x"]), applying("Relu", &["x"]));
    assert_computes(model, &[run(true, &[-1.0, 2.0]), run(false, &[1.0, 0.0])]);

    let model = branching(start(), applying("Neg", &["x"]), applying("ReduceSum", &["x"]));
    assert_refused(model, &["either float32[2] or float32[1]", r#"the input "c""#, "--backend both"]);
}

/// A loop that doubles `x`. Its body `step` must compute `go`.
fn doubling(model: Onnx, step: Onnx, limit: &str, outputs: &[&str]) -> Onnx {
    let step = step.taking(&["i", "went", "v"]).node("Add", &["v", "v"], "w").output("go").output("w");
    let step = if outputs.len() > 1 { step.output("v") } else { step };
    let model = model.input("x", "float32[1]").weight("yes", truth(true));
    model.node_with("Loop", &[limit, "yes", "x"], outputs, [step.subgraph("body")])
}

fn endless() -> Onnx {
    body().node("Identity", &["went"], "go")
}

#[test]
fn a_loop_ends_when_its_condition_folds_to_false() {
    let model =
        doubling(body().weight("two", whole(2)), body().node("Less", &["i", "two"], "go"), "", &["y", "z"]);
    let expected = tensors([("y", floats(&[8.0])), ("z", Tensor::new([3, 1], vec![1.0_f32, 2.0, 4.0]))]);
    assert_computes(model, &[(tensors([("x", floats(&[1.0]))]), expected)]);
}

#[test]
fn trips_past_a_run_time_exit_change_nothing() {
    let step = || body().weight("ten", floats(&[10.0])).node("Less", &["w", "ten"], "go");
    let model = |outputs| doubling(body().weight("m", whole(5)), step(), "m", outputs);
    assert_computes(model(&["y"]), &[x_to_y(&[3.0], &[12.0]), x_to_y(&[0.25], &[8.0])]);
    assert_refused(model(&["y", "z"]), &[r#"the condition is computed at run time from the input "x""#]);
}

#[test]
fn a_loop_needs_a_known_and_bounded_number_of_trips() {
    assert_refused(doubling(body().input("m", "int64[]"), endless(), "m", &["y"]), &[r#"the input "m""#]);
    let sized = body().input("s", "float32[steps]").node("Size", &["s"], "m");
    assert_refused(doubling(sized, endless(), "m", &["y"]), &["--override-dim steps=N"]);
    assert_refused(doubling(body(), endless(), "", &["y"]), &["limit of 8192 trips"]);
}

#[test]
fn an_error_in_a_body_is_reported_once() {
    let model = doubling(body().weight("m", whole(5)), body().node("Frobnicate", &["v"], "go"), "m", &["y"]);
    assert_eq!(model.output("y").import().unwrap_err().errors.len(), 1);
}

fn running_sum() -> Onnx {
    body().taking(&["sum", "row"]).node("Add", &["sum", "row"], "next").output("next").output("next")
}

#[test]
fn a_scan_reads_and_writes_on_any_axis_in_either_direction() {
    let attributes = [
        running_sum().subgraph("body"),
        int("num_scan_inputs", 1),
        ints("scan_input_axes", &[-1]),
        ints("scan_input_directions", &[1]),
        ints("scan_output_axes", &[1]),
        ints("scan_output_directions", &[1]),
    ];
    let model = body().input("x", "float32[2, 3]").weight("zero", floats(&[0.0; 2]));
    let matrix = |values: [f32; 6]| Tensor::new([2, 3], values.into());
    let inputs = tensors([("x", matrix([1.0, 2.0, 3.0, 4.0, 5.0, 6.0]))]);
    let expected = tensors([("y", floats(&[6.0, 15.0])), ("z", matrix([6.0, 5.0, 3.0, 15.0, 11.0, 6.0]))]);
    assert_computes(model.node_with("Scan", &["zero", "x"], &["y", "z"], attributes), &[(inputs, expected)]);
}

#[test]
fn at_opset_8_each_item_of_a_scan_has_its_own_length() {
    let model = Onnx::new(8).input("x", "float32[2, 2]").weight("zero", floats(&[0.0; 2]));
    let attributes = [running_sum().subgraph("body"), int("num_scan_inputs", 1), ints("directions", &[1])];
    let model = model.weight("lengths", Tensor::vector(vec![2_i64, 1]));
    let matrix = |values: [f32; 4]| Tensor::new([2, 2], values.into());
    let expected = tensors([("y", floats(&[3.0, 3.0])), ("z", matrix([2.0, 3.0, 3.0, 0.0]))]);
    assert_computes(
        model.node_with("Scan", &["lengths", "zero", "x"], &["y", "z"], attributes),
        &[(tensors([("x", matrix([1.0, 2.0, 3.0, 4.0]))]), expected)],
    );
}

fn in_pairs() -> Onnx {
    let model = body().input("x", "float32[5]").weight("two", whole(2)).weight("back", whole(-1));
    model.node("SplitToSequence", &["x", "two"], "pairs")
}

#[test]
fn sequences_and_optionals_live_at_compile_time() {
    let model = in_pairs()
        .node("SequenceAt", &["pairs", "back"], "last")
        .node("SequenceInsert", &["pairs", "last", "back"], "longer")
        .node("Optional", &["longer"], "maybe")
        .node("OptionalGetElement", &["maybe"], "surely")
        .node_with(
            "SequenceMap",
            &["surely"],
            &["negated"],
            [applying("Neg", &["t"]).taking(&["t"]).subgraph("body")],
        )
        .weight("first", whole(0))
        .node("SequenceErase", &["negated", "first"], "rest")
        .node_with("ConcatFromSequence", &["rest"], &["y"], [int("axis", 0)]);
    assert_computes(model, &[x_to_y(&[1.0, 2.0, 3.0, 4.0, 5.0], &[-3.0, -4.0, -5.0, -5.0])]);
}

#[test]
fn misused_sequences_and_optionals_are_errors() {
    assert_refused(in_pairs().node("Identity", &["pairs"], "y"), &[r#"the output "y" is a sequence"#]);
    assert_refused(in_pairs().node("Relu", &["pairs"], "y"), &["must be a tensor, but is a sequence"]);
    let outside = in_pairs().weight("i", whole(3)).node("SequenceAt", &["pairs", "i"], "y");
    assert_refused(outside, &["position 3 is outside a sequence of 3"]);
    let empty = body().node("Optional", &[], "none").node("OptionalGetElement", &["none"], "y");
    assert_refused(empty, &["the optional is empty"]);
}

#[test]
fn searches_of_constants_fold() {
    let model = body()
        .input("x", "float32[n]")
        .weight("k", Tensor::new([2, 2], vec![2_i64, 0, 1, 2]))
        .node("NonZero", &["k"], "places")
        .node_with("Unique", &["k"], &["values", "firsts", "inverse", "counts"], [int("sorted", 0)])
        .weight("keep", floats(&[0.0, 1.0]).cast(webnnc_ir::DType::Bool))
        .node("Compress", &["x", "keep"], "kept")
        .node("Shape", &["x"], "size")
        .weight("one", whole(1))
        .node("Expand", &["one", "size"], "ones")
        .node("NonZero", &["ones"], "range");
    let list = |values: &[i64]| Tensor::vector(values.to_vec());
    let expected = tensors([
        ("places", list(&[0, 1, 1, 0, 0, 1]).reshaped([2, 3])),
        ("values", list(&[2, 0, 1])),
        ("firsts", list(&[0, 1, 2])),
        ("inverse", list(&[0, 1, 2, 0])),
        ("counts", list(&[2, 1, 1])),
        ("kept", floats(&[8.0])),
        ("range", list(&[0, 1, 2]).reshaped([1, 3])),
    ]);
    assert_computes(model, &[(tensors([("x", floats(&[7.0, 8.0, 9.0]))]), expected)]);
    assert_refused(body().input("x", "float32[2]").node("NonZero", &["x"], "y"), &["depends on values"]);
}

#[test]
fn a_sparse_weight_is_scattered_into_zeros() {
    let with_indices = |indices: Tensor| {
        let mut model = body().input("x", "float32[1]").node("Mul", &["x", "w"], "y");
        let [values, indices] =
            [tensor_proto("w", &floats(&[1.0, 2.0])), tensor_proto("", &indices)].map(Some);
        model.graph.sparse_initializer.push(SparseTensorProto { values, indices, dims: vec![40, 50] });
        model
    };
    let mut dense = vec![0.0_f32; 2000];
    (dense[3], dense[101]) = (5.0, 10.0);
    let run = [(tensors([("x", floats(&[5.0]))]), tensors([("y", Tensor::new([40, 50], dense))]))];
    assert_computes(with_indices(Tensor::vector(vec![3_i64, 101])), &run);
    assert_computes(with_indices(Tensor::new([2, 2], vec![0_i64, 3, 2, 1])), &run);
    assert_refused(with_indices(Tensor::new([2, 2], vec![0_i64, 3, 0, 50])), &["[0, 50] is outside"]);
}
