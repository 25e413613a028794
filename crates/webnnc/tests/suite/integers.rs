//! Integers of every width on a target that has only int32: exact, or an error.

use itertools::iproduct;
use webnnc_ir::{DType, Tensor};

use crate::mathematics::{apply, run};
use crate::support::*;

/// Values of a type, out to the ends of what an int32 holds of it.
fn samples(dtype: DType) -> Tensor {
    let mut random = fastrand::Rng::with_seed(2);
    let ends = [i32::MIN + 1, i32::MAX, -1, 1, 2, 3, 7, 31, 33, 127, -128, 255, 32767, -32768];
    let ints = ends.into_iter().chain((0..12).map(|_| random.i32(..))).collect();
    Tensor::vector::<i32>(ints).cast(dtype)
}

/// Checks an operator on all pairs of samples. Results wrap to the type.
fn check_pairs(
    dtypes: &[DType],
    op_type: &str,
    direction: Option<&str>,
    exact: fn(i128, i128, i128) -> i128,
) {
    let (mut browser, attributes) = (browser(), Vec::from_iter(direction.map(|to| text("direction", to))));
    for &dtype in dtypes {
        let all = samples(dtype);
        let actual =
            apply(&mut browser, op_type, &attributes, &[&all.reshaped([all.len(), 1]), &all]).unwrap();
        let expected = iproduct!(all.numbers(), all.numbers())
            .map(|(a, b)| exact(a.as_i128(), b.as_i128(), dtype.bits() as i128) as i64);
        let expected = Tensor::new(actual.shape(), expected.collect()).cast(actual.dtype());
        assert_eq!(actual.numbers(), expected.numbers(), "{op_type} of {dtype}");
    }
}

const UP_TO_32_BITS: [DType; 6] = [DType::I8, DType::U8, DType::I16, DType::U16, DType::I32, DType::U32];

#[test]
fn bitwise_operators_are_exact_in_every_type() {
    let all = [&UP_TO_32_BITS[..], &[DType::I64, DType::U64]].concat();
    check_pairs(&all, "BitwiseAnd", None, |a, b, _| a & b);
    check_pairs(&all, "BitwiseOr", None, |a, b, _| a | b);
    check_pairs(&all, "BitwiseXor", None, |a, b, _| a ^ b);
}

#[test]
fn shifts_and_remainders_are_exact() {
    let all = [&UP_TO_32_BITS[..], &[DType::I64]].concat();
    check_pairs(&all, "BitShift", Some("RIGHT"), |a, b, bits| {
        a >> if (0..bits).contains(&b) { b } else { bits }
    });
    check_pairs(
        &UP_TO_32_BITS,
        "BitShift",
        Some("LEFT"),
        |a, b, bits| if (0..bits).contains(&b) { a << b } else { 0 },
    );
    check_pairs(&all, "Mod", None, |a, b, _| if b == 0 { 0 } else { (a % b + b) % b });
}

#[test]
fn unsigned_integers_keep_their_top_bit() {
    check_pairs(&[DType::U32, DType::U64], "Less", None, |a, b, _| (a < b).into());
    check_pairs(&[DType::U32, DType::U64], "Max", None, |a, b, _| a.max(b));
    check_pairs(&[DType::U32], "Div", None, |a, b, _| a / b);
    check_pairs(&[DType::U32], "Mul", None, |a, b, _| a * b);

    let (mut browser, words) = (browser(), samples(DType::U32));
    let floats = words.cast(DType::F32);
    assert_eq!(apply(&mut browser, "Cast", &[int("to", 1)], &[&words]).unwrap(), floats);
    assert_eq!(apply(&mut browser, "Cast", &[int("to", 12)], &[&floats]).unwrap(), floats.cast(DType::U32));
}

#[test]
fn a_result_past_int32_is_a_range_error_that_names_its_node() {
    let mut browser = browser();
    let [large, forty] = [vec![2_000_000_000_i64, 2_000_000_000], vec![40]].map(Tensor::vector);
    let (top, three) = (Tensor::vector(vec![u64::MAX]), Tensor::vector(vec![3_u64]));
    for (op_type, attributes, inputs) in [
        ("Add", vec![], vec![&large, &large]),
        ("Mul", vec![], vec![&large, &forty]),
        ("Pow", vec![], vec![&forty, &forty]),
        ("ReduceSum", vec![], vec![&large]),
        ("Div", vec![], vec![&top, &three]),
        ("BitShift", vec![text("direction", "LEFT")], vec![&forty, &forty]),
        ("Cast", vec![int("to", 7)], vec![&Tensor::vector(vec![3e9_f32])]),
        ("Cast", vec![int("to", 7)], vec![&Tensor::vector(vec![u32::MAX])]),
    ] {
        let message = apply(&mut browser, op_type, &attributes, &inputs).unwrap_err().to_string();
        assert!(message.contains("RangeError") && message.contains(op_type), "{op_type}: {message}");
    }
    assert_eq!(apply(&mut browser, "Sub", &[], &[&large, &large]).unwrap(), Tensor::vector(vec![0_i64; 2]));
}

#[test]
fn a_constant_past_int32_never_comes_out_as_another_number() {
    let mut browser = browser();
    let mut with = |op_type, constant: i64| {
        let model = Onnx::new(17).input("x", "int64[1]").weight("c", Tensor::vector(vec![constant]));
        let inputs = tensors([("x", Tensor::vector(vec![5_i64]))]);
        run(&mut browser, &model.node(op_type, &["x", "c"], "y").output("y"), &inputs)
    };
    assert_eq!(with("Min", i64::MAX).unwrap()["y"], Tensor::vector(vec![5_i64]));
    for (op_type, constant) in [("Max", i64::MAX), ("Max", 1 << 40), ("Mod", 6_364_136_223_846_793_005)] {
        assert!(with(op_type, constant).unwrap_err().to_string().contains("does not fit"));
    }
}
