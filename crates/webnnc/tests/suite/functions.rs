//! Model-local functions.

use webnnc_ir::{Tensor, eval};
use webnnc_onnx::proto::AttributeProto;

use crate::control_flow::{assert_computes, floats, x_to_y};
use crate::errors::assert_refused;
use crate::support::*;

fn with_x() -> Onnx {
    Onnx::new(17).input("x", "float32[2]")
}

/// A function's body of one node, from `a` to `b`.
fn wrapping(op_type: &str, attributes: impl Into<Vec<AttributeProto>>) -> Onnx {
    Onnx::new(17).taking(&["a"]).node_with(op_type, &["a"], &["b"], attributes).output("b")
}

fn reference(name: &str, to: &str) -> AttributeProto {
    AttributeProto { f: None, ref_attr_name: to.into(), ..float(name, 0.0) }
}

#[test]
fn attributes_come_from_the_caller_then_the_function_then_the_operator() {
    let mut model = with_x()
        .function("Inner", wrapping("LeakyRelu", [reference("alpha", "slope")]))
        .function("Outer", wrapping("Inner", [reference("slope", "k")]))
        .node_with("Outer", &["x"], &["given"], [float("k", 0.5)])
        .node("Outer", &["given"], "defaulted")
        .node("Inner", &["defaulted"], "y");
    model.functions[0].attribute.push("slope".into());
    model.functions[1].attribute_proto.push(float("k", 0.25));
    assert_computes(model, &[x_to_y(&[-800.0, 3.0], &[-1.0, 3.0])]);
}

#[test]
fn a_function_has_its_own_opset_and_overloads() {
    let old_clip = Onnx { opset: 6, ..wrapping("Clip", [float("max", 1.0)]) };
    let mut model = with_x().function("F", old_clip).function("F", wrapping("Neg", []));
    model = model.node("F", &["x"], "clipped").node("F", &["clipped"], "y");
    (model.functions[1].overload, model.graph.node[1].overload) = ("negative".into(), "negative".into());
    assert_computes(model, &[x_to_y(&[-2.0, 3.0], &[2.0, -1.0])]);
}

#[test]
fn optional_inputs_and_outputs_may_be_left_out() {
    let body = Onnx::new(17).taking(&["a", "low", "high"]).node("Clip", &["a", "low", "high"], "b");
    let body = body.node("NonZero", &["a"], "c").output("b").output("c");
    let model = with_x().function("F", body).weight("zero", Tensor::new([], vec![0.0_f32]));
    let graph = model.node("F", &["x", "zero"], "y").output("y").import().unwrap();
    assert_eq!(eval::run(&graph, &tensors([("x", floats(&[-2.0, 3.0]))])).unwrap()["y"], floats(&[0.0, 3.0]));
}

#[test]
fn an_error_names_the_calls_that_led_to_it() {
    let calling =
        |body, attributes: &[_]| with_x().function("F", body).node_with("F", &["x"], &["y"], attributes);
    assert_refused(calling(wrapping("Softmax", [int("axis", 4)]), &[]), &[r#"Softmax node "y/b": axis 4"#]);
    assert_refused(
        calling(wrapping("Neg", []), &[int("k", 1)]),
        &[r#"the function "F" has no attribute "k""#],
    );
    let peeking = Onnx::new(17).taking(&["a"]).node("Neg", &["x"], "b").output("b");
    assert_refused(calling(peeking, &[]), &[r#"nothing produces the tensor "x""#]);
}
