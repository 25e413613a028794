//! What the front end refuses, and what it says.

use webnnc_ir::Tensor;

use crate::support::*;

#[track_caller]
pub fn assert_refused(model: Onnx, phrases: &[&str]) {
    assert_mentions(&model.output("y").import().unwrap_err().to_string(), phrases);
}

fn with_x(opset: i64) -> Onnx {
    Onnx::new(opset).input("x", "float32[2, 3]")
}

#[test]
fn one_run_lists_every_blocker_by_operator() {
    let model = with_x(17)
        .node("Frobnicate", &["x"], "a")
        .node("Frobnicate", &["a"], "b")
        .hint("b", "float32[2, 3]")
        .node_with("Softmax", &["b"], &["c"], [int("axis", 5)])
        .node("Relu", &["c"], "y");
    assert_refused(
        model,
        &["3 problems", "Frobnicate\n", r#"nodes: "a", "b""#, "Softmax\n  axis 5 is out of range", "help:"],
    );
}

#[test]
fn attributes_are_read_strictly() {
    let leaky = |attribute| with_x(17).node_with("LeakyRelu", &["x"], &["y"], [attribute]);
    assert_refused(leaky(float("beta", 1.0)), &[r#"LeakyRelu node "y""#, r#"no attribute "beta""#]);
    assert_refused(leaky(text("alpha", "1")), &["`alpha` must be a float"]);
    assert_refused(
        with_x(13).node_with("Squeeze", &["x"], &["y"], [ints("axes", &[0])]),
        &[r#"no attribute "axes" at opset 13"#],
    );
}

#[test]
fn each_operator_has_its_own_opsets_and_arity() {
    assert!(Onnx::new(1).input("x", "bool[2]").node("Not", &["x"], "y").output("y").import().is_ok());
    assert_refused(with_x(19).node("Gelu", &["x"], "y"), &["opset 19", "from 20"]);
    assert_refused(with_x(17).node("Add", &["x"], "y"), &["at least 2 inputs"]);
}

#[test]
fn a_constant_index_out_of_range_is_an_error() {
    let gather = |op: &str, indices| with_x(13).weight("i", indices).node(op, &["x", "i"], "y");
    assert_refused(gather("Gather", Tensor::vector(vec![0_i64, 2])), &["index 2 is out of range", "size 2"]);
    assert_refused(
        gather("GatherElements", Tensor::new([1, 1], vec![-3_i64])),
        &["index -3 is out of range"],
    );
    assert_refused(
        gather("GatherND", Tensor::new([1, 2], vec![1_i64, 3])),
        &["index 3 is out of range", "size 3"],
    );
}

#[test]
fn gather_nd_checks_its_ranks() {
    let gather = |opset, indices: &str, batch_dims| {
        with_x(opset).input("i", indices).node_with(
            "GatherND",
            &["x", "i"],
            &["y"],
            [int("batch_dims", batch_dims)],
        )
    };
    assert_refused(gather(10, "int64[2, 1]", 0), &["from 11"]);
    assert_refused(gather(11, "int64[2, 1]", 1), &[r#"no attribute "batch_dims" at opset 11"#]);
    assert_refused(gather(12, "int64[2, 1]", 2), &["`batch_dims` is 2"]);
    assert_refused(gather(12, "int64[2, 2]", 1), &["must be from 1 to 1"]);
    let scalar = gather(12, "int64[2]", 0).output("y").import().unwrap();
    assert_eq!(scalar.interface().outputs["y"].to_string(), "float32[]");
}

#[test]
fn structure_that_depends_on_a_size_names_the_dimension_to_pin() {
    let model = Onnx::new(17).input("x", "float32[?, 3]").node("Squeeze", &["x"], "y");
    assert_refused(model, &[r#"the dimension "?""#, "--override-dim '?'=N"]);
}
