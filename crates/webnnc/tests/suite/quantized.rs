//! Quantized models, at sizes and in patterns that ONNX's own tests lack.

use fastrand::Rng;
use itertools::iproduct;
use webnnc_browser::Browser;
use webnnc_ir::{DType, NamedTensors, Tensor, eval};
use webnnc_webnn::Target;

use crate::support::*;

/// Checks the output `y` in the evaluator and the browser.
#[track_caller]
fn check(browser: &mut Browser, model: Onnx, inputs: &NamedTensors, y: Tensor) {
    let (graph, expected) = (model.output("y").import().unwrap(), tensors([("y", y)]));
    assert_close(&eval::run(&graph, inputs).unwrap(), &expected);
    let (module, dims) = (compiled(&graph, &Target::portable()).unwrap(), graph.sizes_of(inputs).unwrap());
    assert_close(&run_module(browser, module.path(), &dims, inputs).unwrap(), &expected);
}

fn integers(dtype: DType, shape: &[usize], range: std::ops::Range<i64>) -> Tensor {
    let mut random = Rng::with_seed(shape[0] as u64);
    Tensor::new(shape, (0..shape.iter().product()).map(|_| random.i64(range.clone())).collect()).cast(dtype)
}

/// The matrix product by its definition, wrapped to `dtype`.
fn product(a: &Tensor, b: &Tensor, dtype: DType) -> Tensor {
    let (rows, inner, columns) = (a.shape()[0], b.shape()[0], b.shape()[1]);
    let (a, b) = (a.elements::<i64>(), b.elements::<i64>());
    let sum = |(row, column): (usize, usize)| {
        let terms = (0..inner).map(|at| a[row * inner + at].wrapping_mul(b[at * columns + column]));
        terms.fold(0, i64::wrapping_add)
    };
    Tensor::new([rows, columns], iproduct!(0..rows, 0..columns).map(sum).collect()).cast(dtype)
}

#[test]
fn integer_products_are_exact_past_float32() {
    let browser = &mut browser();
    let (a, b) = (integers(DType::U8, &[5, 1537], 250..256), integers(DType::U8, &[1537, 4], 250..256));
    let y = product(&a, &b, DType::I32);
    assert!(y.elements::<i32>().iter().all(|&sum| sum > 1 << 26));
    for inner in ["1537", "inner"] {
        let model =
            Onnx::new(21).input("a", &format!("uint8[5, {inner}]")).input("b", &format!("uint8[{inner}, 4]"));
        let inputs = tensors([("a", a.clone()), ("b", b.clone())]);
        check(browser, model.node("MatMulInteger", &["a", "b"], "y"), &inputs, y.clone());
    }

    // A convolution with a kernel of one element is the same product.
    let model = Onnx::new(21).input("x", "uint8[1, 1537, 2, 2]").weight("w", a.reshaped([5, 1537, 1, 1]));
    let inputs = tensors([("x", b.reshaped([1, 1537, 2, 2]))]);
    check(browser, model.node("ConvInteger", &["x", "w"], "y"), &inputs, y.reshaped([1, 5, 2, 2]));
}

#[test]
fn large_products_of_wide_integers_are_exact() {
    let browser = &mut browser();
    for (dtype, range) in
        [(DType::I32, -1 << 31..1 << 31), (DType::U32, 0..1 << 12), (DType::I64, -3000..3000)]
    {
        let (a, b) = (integers(dtype, &[9, 300], range.clone()), integers(dtype, &[300, 8], range));
        let model = Onnx::new(21).input("a", &format!("{dtype}[9, 300]")).weight("b", b.clone());
        let y = product(&a, &b, dtype);
        check(browser, model.node("MatMul", &["a", "b"], "y"), &tensors([("a", a)]), y);
    }
}

#[test]
fn ties_in_an_input_go_to_even() {
    // Exact halves of a scale whose reciprocal is inexact.
    let (steps, scale) = (0..64_u8, 41.0 / 64.0_f32);
    let x = Tensor::vector(steps.clone().map(|step| (f32::from(step) + 0.5) * scale).collect());
    let model = Onnx::new(21).input("x", "float32[64]").weight("scale", Tensor::new([], vec![scale]));
    let y = Tensor::vector(steps.map(|step| step + step % 2).collect());
    check(&mut browser(), model.node("QuantizeLinear", &["x", "scale"], "y"), &tensors([("x", x)]), y);
}

#[test]
fn a_last_block_may_be_short() {
    let model = Onnx::new(21)
        .weight("q", Tensor::vector(vec![-8_i8, 7, 1, 2, -3]).cast(DType::I4))
        .input("scale", "float32[3]")
        .node_with("DequantizeLinear", &["q", "scale"], &["y"], [int("axis", 0), int("block_size", 2)]);
    let inputs = tensors([("scale", Tensor::vector(vec![1.0_f32, 10.0, 100.0]))]);
    check(&mut browser(), model, &inputs, Tensor::vector(vec![-8.0_f32, 7.0, 10.0, 20.0, -300.0]));
}

#[test]
fn a_uint8_softmax_keeps_its_scale_and_zero_point() {
    let model = Onnx::new(21)
        .input("q", "uint8[1, 4]")
        .weight("scale", Tensor::scalar(DType::F32, 0.05))
        .weight("zero", Tensor::scalar(DType::U8, 11))
        .node("DequantizeLinear", &["q", "scale", "zero"], "x")
        .node("Softmax", &["x"], "quarters")
        .node("QuantizeLinear", &["quarters", "scale", "zero"], "y");
    let inputs = tensors([("q", Tensor::new([1, 4], vec![90_u8; 4]))]);
    check(&mut browser(), model, &inputs, Tensor::new([1, 4], vec![16_u8; 4]));
}

#[test]
fn scales_stay_with_their_columns() {
    let model = Onnx::new(21)
        .input("x", "float32[1, 2]")
        .weight("q", Tensor::new([2, 3], vec![1_i8, 2, 3, 4, 5, 6]))
        .weight("scale", Tensor::vector(vec![1.0_f32, 10.0, 100.0]))
        .node("DequantizeLinear", &["q", "scale"], "w")
        .node("Gemm", &["x", "w"], "y");
    let inputs = tensors([("x", Tensor::new([1, 2], vec![1.0_f32, 2.0]))]);
    check(&mut browser(), model, &inputs, Tensor::new([1, 3], vec![9.0_f32, 120.0, 1500.0]));
}

#[test]
fn unpacking_undoes_packing() {
    let browser = &mut browser();
    let grouped = |radix, size| (radix, vec![int("radix", radix), int("group_size", size)]);
    let groupings = [(8, vec![int("bits", 3)]), (64, vec![int("bits", 6)]), grouped(10, 9), grouped(4, 20)];
    for ((radix, grouping), word) in iproduct!(groupings, [2, 12]) {
        let codes = integers(DType::U8, &[2, 23], 0..radix);
        let model = Onnx::new(29)
            .input("x", "uint8[2, 23]")
            .weight("count", Tensor::scalar(DType::I64, 23))
            .node_with("Pack", &["x"], &["words"], [&grouping[..], &[int("output_type", word)]].concat())
            .node_with("Unpack", &["words", "count"], &["y"], grouping);
        check(browser, model, &tensors([("x", codes.clone())]), codes);
    }
}

#[test]
fn four_bit_weights_are_imported_packed() {
    let attributes = [int("K", 512), int("N", 512), int("block_size", 32)];
    let model = Onnx::new(21)
        .input("x", "float32[rows, 512]")
        .weight("codes", integers(DType::U8, &[512, 16, 16], 0..256))
        .weight("scales", random(&[512, 16], 0))
        .node_with("com.microsoft.MatMulNBits", &["x", "codes", "scales"], &["y"], attributes);
    let graph = model.output("y").import().unwrap();
    assert_eq!(operators(&graph), ["dequantizeLinear", "transpose", "matmul"]);
    let constants = graph.nodes().filter_map(|(id, _)| graph.as_constant(id.into()));
    let types: Vec<String> = constants.map(|constant| constant.ty().to_string()).collect();
    assert!(types.contains(&"uint4[512, 512]".into()) && types.len() == 3, "{types:?}");
}

#[test]
fn a_plain_lstm_takes_any_length_and_an_unrolled_one_has_a_limit() {
    let lstm = |steps: &str, attributes: Vec<_>| {
        let model = Onnx::new(22).input("x", &format!("float32[{steps}, 1, 2]"));
        let model = model.weight("w", random(&[1, 12, 2], 0)).weight("r", random(&[1, 12, 3], 1));
        model.node_with("LSTM", &["x", "w", "r"], &["y"], attributes).output("y").import()
    };
    assert!(operators(&lstm("steps", vec![]).unwrap()).contains(&"lstm"));
    let refusal = |steps| lstm(steps, vec![float("clip", 1.0)]).unwrap_err().to_string();
    assert_mentions(&refusal("steps"), &["--override-dim steps=N"]);
    assert_mentions(&refusal("5000"), &["2048 steps", "shorter pieces"]);
}

#[test]
fn scales_may_lie_along_an_open_axis() {
    let model = (Onnx::new(21).input("x", "float32[2, 1, 2, n]"))
        .weight("scales", Tensor::vector(vec![0.5_f32, 0.25]))
        .node_with("QuantizeLinear", &["x", "scales"], &["steps"], [int("axis", 3)])
        .node_with("DequantizeLinear", &["steps", "scales"], &["real"], [int("axis", 3)])
        .node_with("Transpose", &["real"], &["y"], [ints("perm", &[0, 1, 3, 2])]);
    let x = Tensor::new([2, 1, 2, 2], vec![0.3_f32, 0.3, 1.1, 1.2, 2.0, 2.0, 0.0, 0.7]);
    let y = Tensor::new([2, 1, 2, 2], vec![0.5_f32, 1.0, 0.25, 1.25, 2.0, 0.0, 2.0, 0.75]);
    check(&mut browser(), model, &tensors([("x", x)]), y);
}
