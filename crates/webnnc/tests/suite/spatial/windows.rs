use itertools::iproduct;
use webnnc_ir::Tensor;

use super::{check, counting, floats, longs};
use crate::support::*;

#[test]
fn transposed_convolutions_follow_their_definition() {
    let (browser, mut seeds) = (&mut browser(), fastrand::Rng::with_seed(2));
    for seed in 0..24 {
        let mut two = |range: std::ops::Range<usize>| [seeds.usize(range.clone()), seeds.usize(range)];
        let ([groups, outputs], size, kernel, stride) = (two(1..3), two(3..6), two(1..5), two(1..4));
        let (dilation, before, after) = (two(2..5).map(|twice| twice / 2), two(0..2), two(0..2));
        let extra = [0, 1].map(|axis| seeds.usize(..stride[axis]));
        let result = [0, 1].map(|a| {
            (size[a] - 1) * stride[a] + (kernel[a] - 1) * dilation[a] + 1 + extra[a] - before[a] - after[a]
        });
        let (x, bias) =
            (random(&[1, groups * 2, size[0], size[1]], seed), random(&[groups * outputs], seed + 100));
        let filter = random(&[groups * 2, outputs, kernel[0], kernel[1]], seed + 200);

        let (xs, weights) = (x.elements::<f32>(), filter.elements::<f32>());
        let mut y: Vec<f32> =
            bias.elements::<f32>().iter().flat_map(|&bias| vec![bias; result[0] * result[1]]).collect();
        for (at, (channel, row, column)) in iproduct!(0..groups * 2, 0..size[0], 0..size[1]).enumerate() {
            for (tap, (output, down, across)) in iproduct!(0..outputs, 0..kernel[0], 0..kernel[1]).enumerate()
            {
                let place = |a: usize, from: usize, tap: usize| {
                    (from * stride[a] + tap * dilation[a])
                        .checked_sub(before[a])
                        .filter(|&place| place < result[a])
                };
                if let Some((row, column)) = place(0, row, down).zip(place(1, column, across)) {
                    y[((channel / 2 * outputs + output) * result[0] + row) * result[1] + column] +=
                        xs[at] * weights[channel * outputs * kernel[0] * kernel[1] + tap];
                }
            }
        }

        let list =
            |name, items: &[usize]| ints(name, &items.iter().map(|&item| item as i64).collect::<Vec<_>>());
        let attributes = [
            int("group", groups as i64),
            list("strides", &stride),
            list("dilations", &dilation),
            list("pads", &[before, after].concat()),
            list("output_padding", &extra),
        ];
        let model =
            Onnx::new(22).input("x", &x.ty().to_string()).weight("w", filter.clone()).weight("b", bias);
        let model = model.node_with("ConvTranspose", &["x", "w", "b"], &["y"], attributes);
        let expected = Tensor::new([1, groups * outputs, result[0], result[1]], y);
        check(browser, &model, &[], &tensors([("x", x.clone())]), expected);
    }
}

#[test]
fn padding_may_be_wider_than_the_axis_or_negative() {
    let browser = &mut browser();
    let cases: [(&str, [i64; 2], &[f32]); 4] = [
        ("wrap", [4, 1], &[2., 0., 1., 2., 0., 1., 2., 0.]),
        ("reflect", [0, 5], &[0., 1., 2., 1., 0., 1., 2., 1.]),
        ("wrap", [-1, 3], &[1., 2., 1., 2., 1.]),
        ("constant", [-4, 3], &[9., 9.]),
    ];
    for (mode, pads, expected) in cases {
        let model =
            Onnx::new(19).input("x", "float32[3]").weight("pads", longs(&pads)).input("value", "float32[]");
        let model = model.node_with("Pad", &["x", "pads", "value"], &["y"], [text("mode", mode)]);
        let inputs = tensors([("x", counting([3])), ("value", floats([], &[9.0]))]);
        check(browser, &model, &[], &inputs, floats([expected.len()], expected));
    }
}

#[test]
fn samples_far_outside_see_only_the_padding() {
    let browser = &mut browser();
    for (padding, expected) in [("zeros", [0.0, 1.5, 0.0]), ("border", [1.0, 1.5, 2.0])] {
        let model = Onnx::new(20).input("x", "float32[1, 1, 2]").input("grid", "float32[1, 3, 1]");
        let model = model.node_with("GridSample", &["x", "grid"], &["y"], [text("padding_mode", padding)]);
        let inputs = tensors([
            ("x", floats([1, 1, 2], &[1.0, 2.0])),
            ("grid", floats([1, 3, 1], &[-1e30, 0.0, 1e30])),
        ]);
        check(browser, &model, &[], &inputs, floats([1, 1, 3], &expected));
    }
}

#[test]
fn a_region_takes_as_many_samples_as_its_size_needs() {
    // The first averages the second image. The other has 100 samples across, and four of them count.
    let model = Onnx::new(16)
        .input("x", "float32[2, 1, 1, 2]")
        .input("rois", "float32[2, 4]")
        .input("batch", "int64[2]");
    let inputs = tensors([
        ("x", floats([2, 1, 1, 2], &[10.0, 40.0, 2.0, 3.0])),
        ("rois", floats([2, 4], &[0.0, 0.0, 2.0, 1.0, -50.0, 0.0, 50.0, 1.0])),
        ("batch", longs(&[1, 0])),
    ]);
    let model = model.node("RoiAlign", &["x", "rois", "batch"], "y");
    check(&mut browser(), &model, &[], &inputs, floats([2, 1, 1, 1], &[2.5, 1.0]));
}

#[test]
fn a_bin_holds_its_maximum_or_zero_if_it_is_outside() {
    let model = Onnx::new(22).input("x", "float32[1, 1, 5, 7]").input("rois", "float32[2, 5]");
    let model = model.node_with("MaxRoiPool", &["x", "rois"], &["y"], [ints("pooled_shape", &[1, 2])]);
    let rois = floats([2, 5], &[0., 0., 1., 4., 3., 0., 4., 0., 9., 4.]);
    let inputs = tensors([("x", counting([1, 1, 5, 7])), ("rois", rois)]);
    check(&mut browser(), &model, &[], &inputs, floats([2, 1, 1, 2], &[23.0, 25.0, 34.0, 0.0]));
}

#[test]
fn an_open_size_may_be_smaller_than_the_stride() {
    let browser = &mut browser();
    let model = || Onnx::new(22).input("x", "float32[1, 1, rows, columns]");
    let window = || [ints("kernel_shape", &[1, 1]), ints("strides", &[3, 3])];
    let unit = floats([1, 1, 1, 1], &[1.0]);
    for model in [
        model().weight("w", unit).node_with("Conv", &["x", "w"], &["y"], window()),
        model().node_with("MaxPool", &["x"], &["y"], window()),
        model().node_with("AveragePool", &["x"], &["y"], window()),
    ] {
        let x = tensors([("x", floats([1, 1, 2, 4], &[-1., -2., -3., -4., -5., -6., -7., -8.]))]);
        check(browser, &model, &[("rows", 2), ("columns", 4)], &x, floats([1, 1, 1, 2], &[-1., -4.]));
    }
}

#[test]
fn a_dilation_of_a_window_of_one_changes_no_average() {
    let (browser, x) = (&mut browser(), tensors([("x", floats([1, 1, 1, 6], &[1.0; 6]))]));
    for dilations in [[1, 1], [2, 1]] {
        let attributes = [
            ints("kernel_shape", &[1, 3]),
            ints("strides", &[1, 2]),
            ints("dilations", &dilations),
            int("ceil_mode", 1),
            int("count_include_pad", 1),
        ];
        let model = Onnx::new(19).input("x", "float32[1, 1, 1, 6]");
        let model = model.node_with("AveragePool", &["x"], &["y"], attributes);
        check(browser, &model, &[], &x, floats([1, 1, 1, 3], &[1.0; 3]));
    }
}
