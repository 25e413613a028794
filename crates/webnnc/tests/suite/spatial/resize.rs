use webnnc_ir::Tensor;

use super::{check, counting, floats, longs};
use crate::support::*;

fn scaled(ty: &str, scales: &[f32], mode: &str, transform: &str, rounding: &str) -> Onnx {
    let attributes = [
        text("mode", mode),
        text("coordinate_transformation_mode", transform),
        text("nearest_mode", rounding),
    ];
    let model = Onnx::new(19).input("x", ty).weight("scales", Tensor::vector(scales.to_vec()));
    model.node_with("Resize", &["x", "", "scales"], &["y"], attributes)
}

#[test]
fn resample2d_is_used_only_where_it_means_the_same() {
    let is_native = |factor, mode, transform| {
        let model = scaled("float32[batch, 3, 5, 7]", &[1.0, 1.0, factor, factor], mode, transform, "floor");
        operators(&model.output("y").import().unwrap()).contains(&"resample2d")
    };
    assert!(is_native(2.0, "nearest", "asymmetric"));
    assert!(is_native(2.0, "linear", "half_pixel"));
    assert!(!is_native(2.0, "nearest", "half_pixel"));
    assert!(!is_native(2.0, "linear", "align_corners"));
    // 7 / 5 is not the scale that was asked for.
    assert!(!is_native(1.5, "linear", "half_pixel"));
}

#[test]
fn ties_fall_as_asked_when_sizes_are_bound_late() {
    let browser = &mut browser();
    // The positions are 7/6, 9/2, 47/6, 67/6, 29/2 and 107/6.
    for (rounding, expected) in [
        ("round_prefer_floor", [1., 4., 8., 11., 14., 18.]),
        ("round_prefer_ceil", [1., 5., 8., 11., 15., 18.]),
    ] {
        let model = Onnx::new(13)
            .input("x", "float32[from]")
            .input("like", "float32[to]")
            .node("Shape", &["like"], "sizes")
            .node_with("Resize", &["x", "", "", "sizes"], &["y"], [text("nearest_mode", rounding)]);
        let inputs = tensors([("x", counting([20])), ("like", counting([6]))]);
        check(browser, &model, &[("from", 20), ("to", 6)], &inputs, floats([6], &expected));
    }
}

#[test]
fn a_fractional_scale_suits_any_size() {
    let model = scaled("float32[n]", &[0.75], "linear", "asymmetric", "floor");
    let expected = floats([5], &[0.0, 4.0 / 3.0, 8.0 / 3.0, 4.0, 16.0 / 3.0]);
    check(&mut browser(), &model, &[("n", 7)], &tensors([("x", counting([7]))]), expected);
}

#[test]
fn a_size_is_scaled_in_float32() {
    let graph = scaled("float32[10]", &[0.7], "nearest", "asymmetric", "floor").output("y").import().unwrap();
    assert_eq!(graph.interface().outputs["y"].to_string(), "float32[7]");
}

#[test]
fn integers_round_and_saturate() {
    // The cubic overshoots the step by 3/32 of its height on each side.
    let model = scaled("uint8[4]", &[2.0], "cubic", "asymmetric", "floor");
    let x = tensors([("x", Tensor::vector(vec![0_u8, 0, 254, 254]))]);
    check(&mut browser(), &model, &[], &x, Tensor::vector(vec![0_u8, 0, 0, 127, 254, 255, 254, 254]));
}

#[test]
fn a_region_may_come_at_run_time() {
    let attributes = [
        text("mode", "linear"),
        text("coordinate_transformation_mode", "tf_crop_and_resize"),
        float("extrapolation_value", -1.0),
    ];
    let model =
        Onnx::new(13).input("x", "float32[5]").input("roi", "float32[2]").weight("sizes", longs(&[5]));
    let model = model.node_with("Resize", &["x", "roi", "", "sizes"], &["y"], attributes);
    let inputs = tensors([("x", counting([5])), ("roi", floats([2], &[0.5, 1.25]))]);
    check(&mut browser(), &model, &[], &inputs, floats([5], &[2.0, 2.75, 3.5, -1.0, -1.0]));
}

#[test]
fn the_first_upsample_has_a_scale_for_each_side() {
    let attributes = [text("mode", "bilinear"), float("height_scale", 1.0), float("width_scale", 2.0)];
    let model =
        Onnx::new(6).input("x", "float32[1, 1, 1, 2]").node_with("Upsample", &["x"], &["y"], attributes);
    let x = tensors([("x", counting([1, 1, 1, 2]))]);
    check(&mut browser(), &model, &[], &x, floats([1, 1, 1, 4], &[0.0, 0.5, 1.0, 1.0]));
}
