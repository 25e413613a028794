//! Decomposed mathematics against Rust's own, in the browser, on values that ONNX's tests lack.

use std::f64::consts::TAU;

use itertools::{Itertools, iproduct};
use webnnc_browser::Browser;
use webnnc_ir::{DType, Dim, NamedTensors, Result, Tensor};
use webnnc_onnx::proto::AttributeProto;
use webnnc_webnn::Target;

use crate::support::*;

/// Runs a model, whose open sizes follow from the inputs.
pub fn run(browser: &mut Browser, model: &Onnx, inputs: &NamedTensors) -> Result<NamedTensors> {
    let graph = model.import().unwrap();
    run_module(browser, compiled(&graph, &Target::portable())?.path(), &graph.sizes_of(inputs)?, inputs)
}

/// Runs one operator of the newest opset on inputs that are unknown at compile time.
pub fn apply(
    browser: &mut Browser,
    op_type: &str,
    attributes: &[AttributeProto],
    inputs: &[&Tensor],
) -> Result<Tensor> {
    let names = &["a", "b", "c", "d"][..inputs.len()];
    let inputs: NamedTensors = names.iter().zip(inputs).map(|(&name, &x)| (name.into(), x.clone())).collect();
    let model = inputs.iter().fold(Onnx::new(29), |model, (name, x)| model.input(name, &x.ty().to_string()));
    Ok(run(browser, &model.node_with(op_type, names, &["y"], attributes).output("y"), &inputs)?["y"].clone())
}

/// Normal floats of every magnitude and both signs, with many near 1, and the special values.
fn awkward_floats(count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut floats = vec![0.0, 0.1, 0.5, 1.0, 3.0, 88.5, 89.2, 1e30, f32::MAX, f32::INFINITY, f32::NAN];
    for _ in 0..count {
        let near_one = f32::from_bits(1_f32.to_bits() - 500 + random.u32(0..1000));
        floats.extend([f32::from_bits(random.u32(30 << 23..255 << 23)), random.f32() * 4.0, near_one]);
    }
    floats.into_iter().flat_map(|x| [x, -x]).collect()
}

#[test]
fn elementary_functions_have_the_precision_of_float32() {
    type Function = fn(f64) -> f64;
    let functions: [(&str, Function); 10] = [
        ("Acos", f64::acos),
        ("Acosh", f64::acosh),
        ("Asin", f64::asin),
        ("Asinh", f64::asinh),
        ("Atan", f64::atan),
        ("Atanh", f64::atanh),
        ("Cosh", f64::cosh),
        ("Expm1", f64::exp_m1),
        ("Log1p", f64::ln_1p),
        ("Sinh", f64::sinh),
    ];
    let (mut browser, xs) = (browser(), awkward_floats(2000));
    for (name, function) in functions {
        let ys = apply(&mut browser, name, &[], &[&Tensor::vector(xs.clone())]).unwrap();
        for (&x, &y) in xs.iter().zip(ys.elements::<f32>().iter()) {
            let exact = function(x.into()) as f32;
            let is_close = exact.is_finite() && (y - exact).abs() <= 1e-6 * exact.abs();
            assert!(
                is_close || y == exact || (y.is_nan() && exact.is_nan()),
                "{name}({x:e}) is {y:e}, not {exact:e}"
            );
        }
    }
}

#[test]
fn a_float_remainder_is_exact_however_large_the_quotient() {
    let (mut browser, xs) = (browser(), awkward_floats(40));
    let all = Tensor::vector(xs.clone());
    let rests = apply(&mut browser, "Mod", &[int("fmod", 1)], &[&all.reshaped([xs.len(), 1]), &all]).unwrap();
    let check = |a: f32, b: f32, rest: f32| {
        assert!(
            rest == a % b || (rest.is_nan() && (a % b).is_nan()),
            "{a:e} % {b:e} is {rest:e}, not {:e}",
            a % b
        );
    };
    iproduct!(&xs, &xs).zip(rests.elements::<f32>().iter()).for_each(|((&a, &b), &rest)| check(a, b, rest));

    for divisor in [1.0, 0.25, -360.0, 0.7] {
        let model = Onnx::new(17).input("x", "float32[n]").weight("b", Tensor::vector::<f32>(vec![divisor]));
        let model = model.node_with("Mod", &["x", "b"], &["y"], [int("fmod", 1)]).output("y");
        let rests = run(&mut browser, &model, &tensors([("x", all.clone())])).unwrap();
        xs.iter().zip(rests["y"].elements::<f32>().iter()).for_each(|(&a, &rest)| check(a, divisor, rest));
    }
}

#[test]
fn padding_a_size_to_a_multiple_stays_symbolic() {
    let model = Onnx::new(17)
        .input("x", "float32[height]")
        .weight("window", Tensor::vector(vec![7_i64]))
        .node("Shape", &["x"], "size")
        .node("Mod", &["size", "window"], "rest")
        .node("Sub", &["window", "rest"], "missing")
        .node("Mod", &["missing", "window"], "padding")
        .node("Add", &["size", "padding"], "padded")
        .node("ConstantOfShape", &["padded"], "y")
        .output("y");
    let padded = model.import().unwrap().interface().outputs["y"].shape[0];
    assert_eq!(padded.modulo(7), 0);
    assert_eq!([1, 7, 8].map(|height| padded.substitute(&|_| Some(Dim::int(height)))), [7, 7, 14]);
}

#[test]
fn bit_casts_match_the_bytes() {
    let mut browser = browser();
    let floats = Tensor::vector(awkward_floats(2000).into_iter().filter(|x| !x.is_nan()).collect());
    for (float, word) in [(DType::F32, DType::U32), (DType::F16, DType::I16)] {
        let floats = floats.cast(float);
        let words = Tensor::from_bytes(word, floats.shape(), floats.bytes().clone()).unwrap();
        for (from, to) in [(&floats, &words), (&words, &floats)] {
            let code = int("to", webnnc_onnx::dtype_code(to.dtype()).into());
            assert_eq!(&apply(&mut browser, "BitCast", &[code], &[from]).unwrap(), to);
        }
    }
}

#[test]
fn top_k_matches_a_stable_sort() {
    let mut browser = browser();
    for (size, k, largest) in [(8400, 300, 1), (50257, 5, 1), (37, 37, 0), (12, 12, 1), (12, 12, 0)] {
        let level = |x: &f32| if x.abs() > 0.9 { x * f32::INFINITY } else { (x * 50.0).round() + 0.5 };
        let x = random(&[2, size], 3).elements::<f32>().iter().map(level).collect_vec();
        let key = |x: f32| if largest == 1 { -x } else { x };
        let best = |row: &[f32]| (0..size).sorted_by(|&i, &j| key(row[i]).total_cmp(&key(row[j]))).take(k);
        let expected = x.chunks(size).flat_map(best).map(|index| index as i64).collect();
        let model = Onnx::new(17)
            .input("x", "float32[2, n]")
            .weight("k", Tensor::vector(vec![k as i64]))
            .node_with("TopK", &["x", "k"], &["values", "indices"], [int("largest", largest)])
            .output("indices");
        let results = run(&mut browser, &model, &tensors([("x", Tensor::new([2, size], x))])).unwrap();
        assert_eq!(results["indices"], Tensor::new([2, k], expected), "{k} of {size}");
    }
}

#[test]
fn a_fourier_transform_matches_its_definition_whether_or_not_it_is_split() {
    let mut browser = browser();
    for length in [15, 521, 1200] {
        let signal = random(&[1, length, 2], 4);
        let parts = signal.elements::<f64>();
        let bin = |k: usize| {
            parts.chunks(2).enumerate().fold([0.0; 2], |[real, imaginary], (n, x)| {
                let (sin, cos) = (-TAU * (k * n) as f64 / length as f64).sin_cos();
                [real + x[0] * cos - x[1] * sin, imaginary + x[0] * sin + x[1] * cos]
            })
        };
        let expected = Tensor::new(signal.shape(), (0..length).flat_map(bin).collect()).cast(DType::F32);
        let actual = apply(&mut browser, "DFT", &[], &[&signal]).unwrap();
        assert_close(&tensors([("y", actual)]), &tensors([("y", expected)]));
    }
}

#[test]
fn einsum_and_det_match_results_worked_by_hand() {
    let mut browser = browser();
    let square = Tensor::new([2, 2], vec![1_f32, 2.0, 3.0, 4.0]);
    let (row, stack) =
        (Tensor::vector(vec![1_f32, 10.0]), Tensor::new([2, 1, 2], vec![1_f32, 0.0, 0.0, 2.0]));
    let mut einsum = |equation, inputs: &[&Tensor]| {
        apply(&mut browser, "Einsum", &[text("equation", equation)], inputs)
            .unwrap()
            .elements::<f32>()
            .to_vec()
    };
    assert_eq!(einsum("ii", &[&square]), [5.0]);
    assert_eq!(einsum("ij,jk,k", &[&square, &square, &row]), [107.0, 235.0]);
    assert_eq!(einsum("ii,j->ji", &[&square, &row]), [1.0, 4.0, 10.0, 40.0]);
    assert_eq!(einsum("...i,...i", &[&stack, &square]), [1.0, 3.0, 4.0, 8.0]);

    let swaps_twice = [0_f32, 2.0, 0.0, 0.0, 0.0, 3.0, 4.0, 1.0, 1.0];
    let singular = [0.0, 1.0, 2.0, 0.0, 3.0, 4.0, 0.0, 5.0, 6.0];
    let matrices = Tensor::new([2, 3, 3], [swaps_twice, singular].concat());
    assert_eq!(*apply(&mut browser, "Det", &[], &[&matrices]).unwrap().elements::<f32>(), [24.0, 0.0]);
}

#[test]
fn the_root_of_a_perfect_square_is_whole_where_a_step_reads_it() {
    let roots: Vec<i32> = (0..4096).collect();
    let inputs = tensors([("x", Tensor::new([4096, 1], roots.clone()))]);
    let model = (Onnx::new(17).input("x", "int32[4096, 1]"))
        .node_with("ReduceL2", &["x"], &["norm"], [ints("axes", &[1])])
        .node_with("Cast", &["x"], &["float"], [int("to", 1)])
        .node("Mul", &["float", "float"], "square")
        .node("Sqrt", &["square"], "root")
        .node("Floor", &["root"], "floor");
    let outputs = run(&mut browser(), &model.output("norm").output("floor"), &inputs).unwrap();
    outputs.values().for_each(|output| assert_eq!(output.elements::<i32>(), roots));
}
