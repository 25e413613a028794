//! `verify` with no data: the sizes that it finds, and the models that it must not take for wrong.

use serde_json::{Value as Json, json};
use webnnc_ir::Tensor;

use crate::generation::decoder;
use crate::support::*;

#[track_caller]
fn verified(model: &Onnx, backends: &str) -> Json {
    let run = webnnc(
        model.save().path(),
        &["verify", "model.onnx", "--json", "--runs", "0", "--backend", backends],
    );
    assert_eq!(run.code, Some(0), "{run:?}");
    serde_json::from_str::<Json>(&run.stdout).unwrap()["runs"][0].take()
}

#[test]
fn a_mask_covers_the_past_and_the_new_tokens() {
    let sizes = json!({ "batch": 1, "length": 16, "past": 16, "total": 32 });
    assert_eq!(verified(&decoder(), "wasm")["dims"], sizes);
}

#[test]
fn a_line_of_text_gets_a_height_that_its_pool_makes_one() {
    let model = Onnx::new(17)
        .input("x", "float32[batch, 3, height, width]")
        .weight("second", Tensor::vector(vec![2_i64]))
        .node_with(
            "MaxPool",
            &["x"],
            &["pooled"],
            [ints("kernel_shape", &[48, 8]), ints("strides", &[48, 8])],
        )
        .node("Squeeze", &["pooled", "second"], "y")
        .output("y");
    let height = verified(&model, "wasm")["dims"]["height"].as_u64().unwrap();
    assert!((48..96).contains(&height), "{height}");
}

#[test]
fn both_sides_draw_the_same_random_numbers() {
    let model = Onnx::new(17)
        .input("x", "float32[n]")
        .node("RandomNormalLike", &["x"], "noise")
        .node("RandomUniformLike", &["x"], "gain")
        .node("Add", &["x", "noise"], "noisy")
        .node("Mul", &["noisy", "gain"], "y")
        .output("y");
    assert_eq!(verified(&model, "webgpu,wasm")["outputs"][0]["mismatch"], Json::Null);
}

/// So many roundings that some fall the other way in a kernel that sums in another order, and change all that follows.
pub fn rounding_layers() -> Onnx {
    let mut model =
        Onnx::new(17).input("t0", "float32[64, 256]").weight("gain", Tensor::new([], vec![0.3_f32]));
    for layer in 0..12 {
        let name = |own: &str| format!("{own}{layer}");
        let grid = [name("bytes"), name("scale"), name("zero")];
        let grid = grid.each_ref().map(String::as_str);
        model = model
            .weight(&name("w"), random(&[256, 256], layer))
            .node_with("DynamicQuantizeLinear", &[&name("t")], &grid, [])
            .node("DequantizeLinear", &grid, &name("rounded"))
            .node("MatMul", &[&name("rounded"), &name("w")], &name("sums"))
            .node("Mul", &[&name("sums"), "gain"], &name("scaled"))
            .node("Sin", &[&name("scaled")], &format!("t{}", layer + 1));
    }
    model.output("t12")
}

#[test]
fn rounding_that_spreads_is_judged_step_by_step() {
    let run = verified(&rounding_layers(), "wasm");
    assert_eq!(run["agreesByStep"], true, "{run:#}");
    assert!(run["outputs"][0]["relativeError"].as_f64().unwrap() > 0.05);
}
