//! Each composite's expansion, against the evaluator's kernel for the composite itself.

use fastrand::Rng;
use itertools::{Itertools, iproduct};
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Dialect, Dim, Graph, NamedTensors, Port, Result, Tensor, Type, Value, eval};
use webnnc_opt::{expand, expand_composite, optimise};

const INTEGERS: [DType; 8] =
    [DType::I8, DType::U8, DType::I16, DType::U16, DType::I32, DType::U32, DType::I64, DType::U64];

/// A graph with an input for each tensor. Axes of size `open` get a symbolic size.
fn graph<const N: usize>(
    tensors: &[Tensor; N],
    open: Option<usize>,
    body: impl Fn(&Builder, [Value; N]) -> Result<Vec<Value>>,
) -> (Graph, NamedTensors) {
    let g = Builder::new(Dialect::Extended);
    let dim = |&size: &usize| if Some(size) == open { Dim::symbol("n") } else { size.into() };
    let inputs: NamedTensors = (0..).map(|index| format!("x{index}")).zip(tensors.clone()).collect();
    let values = std::array::from_fn(|index| {
        let (name, tensor) = inputs.get_index(index).unwrap();
        g.input(name, Type::new(tensor.dtype(), tensor.shape().iter().map(dim))).unwrap()
    });
    let results = body(&g, values).unwrap().into_iter().enumerate();
    let outputs = results.map(|(index, value)| Port { name: format!("y{index}"), value }).collect();
    (g.finish(outputs), inputs)
}

fn operators(graph: &Graph) -> String {
    graph
        .nodes()
        .filter(|(_, node)| !matches!(node.op, Op::Leaf(_)))
        .map(|(_, node)| node.op.name())
        .join(" ")
}

/// Checks the plain and the optimised expansion, and returns the composite's results. A tolerance of 0 tells
/// the two zeros apart.
#[track_caller]
fn check((graph, inputs): (Graph, NamedTensors), tolerance: f64) -> Vec<Tensor> {
    let expected = eval::run(&graph, &inputs).unwrap();
    let agree = |a: Number, b: Number| match (a, b) {
        (Number::Float(a), Number::Float(b)) => {
            let is_near = (a - b).abs() < tolerance * (1.0 + b.abs());
            a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()) || is_near
        }
        _ => a == b,
    };
    for expanded in [graph.rewrite(&expand_composite).unwrap(), expand(&graph).unwrap().unwrap()] {
        assert!(expanded.nodes().all(|(_, node)| !node.op.is_composite()));
        for (actual, expected) in eval::run(&expanded, &inputs).unwrap().values().zip_eq(expected.values()) {
            assert_eq!(actual.ty(), expected.ty());
            let pairs = actual.numbers().into_iter().zip(expected.numbers());
            let wrong = pairs.enumerate().find(|&(_, (a, b))| !agree(a, b));
            assert!(wrong.is_none(), "{wrong:?} from {inputs:?} in\n{graph:?}");
        }
    }
    expected.into_values().collect()
}

fn drawn<T: webnnc_ir::Element>(shape: &[usize], draw: impl FnMut() -> T) -> Tensor {
    Tensor::new(shape, std::iter::repeat_with(draw).take(shape.iter().product()).collect())
}

/// Integers of every length, with the extremes among them.
fn integers(random: &mut Rng, dtype: DType, shape: &[usize]) -> Tensor {
    let (low, high) = dtype.integer_range().unwrap();
    let draw = || match random.u8(..10) {
        0 => low as i64,
        1 => high as i64,
        _ => random.i64(..) >> random.u32(64 - dtype.bits() as u32..64),
    };
    drawn(shape, draw).cast(dtype)
}

fn floats(random: &mut Rng, shape: &[usize]) -> Tensor {
    drawn(shape, || random.f32() * 4.0 - 2.0)
}

#[test]
fn remainders() {
    let random = &mut Rng::with_seed(1);
    let remainder = |kind, operands: [Tensor; 2]| {
        check(graph(&operands, None, |g, [a, b]| g.push_all(Remainder::new(kind, a, b))), 0.0).remove(0)
    };
    for &kind in RemainderKind::ALL {
        for dtype in INTEGERS {
            remainder(kind, [integers(random, dtype, &[20, 1]), integers(random, dtype, &[20])]);
        }
        for (dtype, exponents) in [(DType::F32, -40..40), (DType::F16, -8..14)] {
            let mut draw = || (random.f32() - 0.5) * 2_f32.powi(random.i32(exponents.clone()));
            remainder(kind, [drawn(&[30, 1], &mut draw).cast(dtype), drawn(&[30], &mut draw).cast(dtype)]);
        }
    }
    let operands = || [Tensor::vector(vec![7, -7, 7, -7, 7]), Tensor::vector(vec![3, 3, -3, -3, 0])];
    assert_eq!(remainder(RemainderKind::Floored, operands()), Tensor::vector(vec![1, 2, -2, -1, 0]));
    assert_eq!(remainder(RemainderKind::Truncated, operands()), Tensor::vector(vec![1, -1, 1, -1, 0]));
}

#[test]
fn bit_operations() {
    let random = &mut Rng::with_seed(2);
    for (&kind, dtype) in iproduct!(BitwiseKind::ALL, INTEGERS) {
        let a = integers(random, dtype, &[20, 1]);
        let b = match kind {
            BitwiseKind::ShiftLeft | BitwiseKind::ShiftRight => {
                Tensor::vector((-2..67).collect()).cast(dtype)
            }
            _ => integers(random, dtype, &[20]),
        };
        check(graph(&[a.clone(), b], None, |g, [a, b]| g.push_all(Bitwise::new(kind, a, b))), 0.0);
        for constant in [-1, 0, 7, 127] {
            let b = Tensor::new([], vec![constant]).cast(dtype);
            let body =
                |g: &Builder, [a]: [Value; 1]| g.push_all(Bitwise::new(kind, a, g.constant(b.clone())?));
            check(graph(std::array::from_ref(&a), None, body), 0.0);
        }
    }
}

#[test]
fn bit_operations_on_sizes_stay_sizes() {
    for (&kind, constant) in iproduct!(BitwiseKind::ALL, [-8, -1, 3, 7]) {
        if constant < 0 && matches!(kind, BitwiseKind::ShiftLeft | BitwiseKind::ShiftRight) {
            continue;
        }
        let with = |size: Dim| {
            let g = Builder::new(Dialect::Extended);
            let [a, b] = [size, Dim::int(constant)].map(|dim| g.scalar(DType::I64, dim).unwrap());
            g.as_dims(g.push(Bitwise::new(kind, a, b)).unwrap()).unwrap()[0]
        };
        let formula = with(Dim::symbol("n"));
        for size in (1..20).map(Dim::int) {
            assert_eq!(formula.substitute(&|_| Some(size)), with(size), "{kind} of {size} and {constant}");
        }
    }
}

#[test]
fn bit_casts() {
    let random = &mut Rng::with_seed(3);
    let bit_cast = |x: Tensor, to| check(graph(&[x], None, |g, [x]| g.push_all(BitCast::new(x, to))), 0.0);
    for (word, float) in [(DType::I32, DType::F32), (DType::U16, DType::F16), (DType::I16, DType::BF16)] {
        let numbers = bit_cast(integers(random, word, &[500]), float).remove(0);
        // The expansion keeps no NaN's payload.
        let others = numbers.elements::<f32>().iter().copied().filter(|x| !x.is_nan()).collect();
        bit_cast(Tensor::vector(others).cast(float), word);
    }
    assert_eq!(bit_cast(Tensor::vector(vec![1_f32]), DType::U32), [Tensor::vector(vec![0x3f80_0000_u32])]);
}

#[test]
fn top_k() {
    let random = &mut Rng::with_seed(4);
    let choices = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0, 1.0, 2.0, -3.0];
    let sizes = [(1_usize, 1_usize), (7, 0), (7, 7), (37, 5), (37, 20), (37, 37)];
    for ((size, k), largest, dtype) in iproduct!(sizes, [true, false], [DType::F32, DType::I8, DType::I64]) {
        let (axis, mut shape) = (random.usize(..3), [2, 3, 2]);
        shape[axis] = size;
        let x = drawn(&shape, || choices[random.usize(..choices.len())]).cast(dtype);
        let open = (size == 37 && k < 37 && random.bool()).then_some(size);
        check(graph(&[x], open, |g, [input]| g.push_all(TopK { input, k: k.into(), axis, largest })), 0.0);
    }
    let x = Tensor::vector(vec![1.0, f32::INFINITY, f32::NAN, 1.0, 0.0]);
    let results = check(graph(&[x], None, |g, [x]| g.push_all(TopK::new(x, Dim::int(4), 0))), 0.0);
    assert_eq!(results[1], Tensor::vector(vec![2_i64, 1, 0, 3]));
}

#[test]
fn scatters() {
    let random = &mut Rng::with_seed(5);
    let counts = [(0, false), (1, false), (40, false), (40, true), (1100, false)];
    for (&reduction, (count, is_open), dtype) in iproduct!(Reduction::ALL, counts, [DType::I32, DType::Bool])
    {
        let rows = drawn(&[count], || random.i64(0..12));
        let [input, updates] =
            [13, count].map(|height| drawn(&[height, 2], || random.i32(-2..3)).cast(dtype));
        let scatter = |g: &Builder, [input, updates, rows]: [Value; 3]| {
            g.push_all(ScatterRows { input, rows, updates, reduction })
        };
        let operands = [input.clone(), updates.clone(), rows.clone()];
        check(graph(&operands, is_open.then_some(count), scatter), 0.0);
        check(graph(&[input, updates], None, |g, [x, y]| scatter(g, [x, y, g.constant(rows.clone())?])), 0.0);
    }
}

#[test]
fn integer_products() {
    let random = &mut Rng::with_seed(6);
    let bytes = [DType::I8, DType::U8];
    for (a_type, b_type, inner, is_per_tensor) in iproduct!(bytes, bytes, [0, 9, 1301], [true, false]) {
        let zero_shapes = if is_per_tensor { [[1; 3]; 2] } else { [[2, 3, 1], [1, 1, 4]] };
        let operands = [
            integers(random, a_type, &[2, 3, inner]),
            integers(random, b_type, &[1, inner, 4]),
            integers(random, a_type, &zero_shapes[0]),
            integers(random, b_type, &zero_shapes[1]),
        ];
        let product = |g: &Builder, [a, b, a_zero, b_zero]: [Value; 4]| {
            g.push_all(IntegerMatmul::new(a, b, a_zero, b_zero))
        };
        check(graph(&operands, (inner > 0 && random.bool()).then_some(inner), product), 0.0);
    }
}

#[test]
fn a_dynamically_quantized_layer_is_a_gemm_with_an_int8_weight() {
    let random = &mut Rng::with_seed(7);
    let weight = integers(random, DType::U8, &[64, 48]);
    let inputs = [floats(random, &[1, 5, 64]), drawn(&[1; 3], || 0.02_f32), drawn(&[1; 3], || 120_u8)];
    let (layer, inputs) = graph(&inputs, None, |g, [x, scale, zero_point]| {
        let a = g.push(QuantizeLinear::new(x, scale, zero_point))?;
        let (b, b_zero) = (g.constant(weight.clone())?, g.constant(drawn(&[1, 1], || 131_u8))?);
        Ok(vec![g.cast(g.push(IntegerMatmul::new(a, b, zero_point, b_zero))?, DType::F32)?])
    });
    let optimised = optimise(&layer, Layout::Nhwc).unwrap();
    let expanded = expand(&optimised).unwrap().unwrap();
    assert!(!operators(&expanded).contains(" quantizeLinear"), "{expanded:?}");
    let weights = expanded.nodes().filter_map(|(_, node)| match &node.op {
        Op::Gemm(gemm) => Some(expanded.ty(expanded.op(gemm.b).operands()[0]).to_string()),
        _ => None,
    });
    assert_eq!(weights.collect_vec(), ["int8[48, 64]"]);
    assert_eq!(eval::run(&expanded, &inputs).unwrap(), eval::run(&layer, &inputs).unwrap());
}

#[test]
fn rms_normalizations() {
    let random = &mut Rng::with_seed(8);
    let axes: [&[usize]; 4] = [&[2], &[1], &[1, 2], &[2, 0]];
    for (axes, (dtype, tolerance)) in iproduct!(axes, [(DType::F32, 1e-6), (DType::F16, 2e-3)]) {
        // Squares of this size overflow float16.
        let (shape, x) = ([2, 3, 4], drawn(&[2, 3, 4], || random.f32() * 2000.0 - 1000.0));
        let operands = [x.cast(dtype), floats(random, &permuted(&shape, axes)).cast(dtype)];
        let normalize = |g: &Builder, [x, scale]: [Value; 2]| {
            g.push_all(RmsNormalization { scale: Some(scale), ..RmsNormalization::new(x, axes.to_vec()) })
        };
        check(graph(&operands, None, normalize), tolerance);
    }
}

#[test]
fn a_spelled_out_rms_normalization_is_fused_with_its_scale() {
    let random = &mut Rng::with_seed(9);
    let scale = floats(random, &[8]);
    let (spelled, inputs) = graph(&[floats(random, &[2, 3, 8])], None, |g, [x]| {
        let mean_square = g.mean_over(g.pow(x, 2)?, &[2])?;
        let inverse = g.div(1, g.sqrt(g.add(mean_square, 0.25)?)?)?;
        Ok(vec![g.mul(g.constant(scale.clone())?, g.mul(x, inverse)?)?])
    });
    let fused = optimise(&spelled, Layout::Nhwc).unwrap();
    assert_eq!(operators(&fused), "rmsNormalization");
    let (expected, actual) = (eval::run(&spelled, &inputs).unwrap(), check((fused, inputs), 1e-6));
    let (expected, actual) = (expected[0].elements::<f32>(), actual[0].elements::<f32>());
    assert!(expected.iter().zip(&*actual).all(|(a, b)| (a - b).abs() < 1e-5));
}

#[test]
fn attention() {
    let random = &mut Rng::with_seed(10);
    let masks = [[1, 1, 1, 5], [2, 1, 3, 5], [2, 4, 3, 5]];
    for (key_heads, mask_shape, is_masked) in iproduct!([1, 2, 4], masks, [true, false]) {
        let shapes = [[2, 4, 3, 6], [2, key_heads, 5, 6], [2, key_heads, 5, 7], mask_shape];
        let attend = |g: &Builder, [query, key, value, mask]: [Value; 4]| {
            g.push_all(Attention { query, key, value, mask: is_masked.then_some(mask), zeroes_nan: false })
        };
        check(graph(&shapes.map(|shape| floats(random, &shape)), Some(5), attend), 1e-5);
    }
}

#[test]
fn webnn_has_no_composites() {
    let g = Builder::new(Dialect::WebNN);
    let x = g.input("x", Type::new(DType::I32, [3])).unwrap();
    let op = Op::from(Bitwise::new(BitwiseKind::And, x, x));
    assert!(signatures().iter().all(|signature| signature.name != op.name()));
    assert!(g.push(op).is_err());
}
