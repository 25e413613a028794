//! Each rewrite gives the operators that it should, and the evaluator's numbers, here and in the browser.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use webnnc::Backend;
use webnnc::internal::{Pipeline, Source};
use webnnc_ir::op::*;
use webnnc_ir::{
    Bindings, Builder, DType, Dialect, Graph, NamedTensors, Port, Result, Tensor, Type, Value, dims, eval,
};
use webnnc_opt::{Compression, PASSES, Settings, Tuning, optimise, run_passes};
use webnnc_webnn::Target;

use crate::support::*;

/// A graph of the float32 inputs `x0`, `x1` and so on, and the output `y`.
fn graph<const N: usize>(
    shapes: [&[usize]; N],
    body: impl FnOnce(&Builder, [Value; N]) -> Result<Value>,
) -> Graph {
    let g = Builder::new(Dialect::Extended);
    let inputs = std::array::from_fn(|index| {
        g.input(&format!("x{index}"), Type::new(DType::F32, shapes[index].iter().copied())).unwrap()
    });
    let value = body(&g, inputs).unwrap();
    g.finish(vec![Port { name: "y".into(), value }])
}

fn weight(g: &Builder, shape: &[usize]) -> Result<Value> {
    g.constant(random(shape, g.node_count() as u64))
}

fn inputs(graph: &Graph) -> NamedTensors {
    let ports = graph.inputs().iter().zip(1000..);
    ports
        .map(|(port, seed)| (port.name.clone(), random(&graph.ty(port.value).sizes().unwrap(), seed)))
        .collect()
}

/// The outputs in the browser, the module's script, and the bytes of its weights.
fn in_browser(optimised: &Graph, tuning: Tuning) -> (NamedTensors, String, u64) {
    // The lossy passes have run already.
    let tuning = Tuning { keeps_weights_quantized: tuning.keeps_weights_quantized, ..Tuning::default() };
    let pipeline = Pipeline { tuning, ..Pipeline::new(Target::portable(), Backend::Webnn) };
    let (folder, size) = written(&pipeline, Source::Graph(optimised), &Default::default()).unwrap();
    let outputs = run_module(&mut browser(), folder.path(), &Bindings::new(), &inputs(optimised)).unwrap();
    (outputs, std::fs::read_to_string(folder.path().join("model.js")).unwrap(), size.weight_bytes)
}

/// Optimises, checks the numbers, and returns the result without its reshapes' names.
#[track_caller]
fn optimised(graph: &Graph) -> (Graph, String) {
    let (result, expected) = (
        optimise(graph, Target::portable().preferred_layout()).unwrap(),
        eval::run(graph, &inputs(graph)).unwrap(),
    );
    assert_close(&eval::run(&result, &inputs(graph)).unwrap(), &expected);
    assert_close(&in_browser(&result, Tuning::default()).0, &expected);
    let names =
        operators(&result).into_iter().filter(|&name| name != "reshape").collect::<Vec<_>>().join(" ");
    (result, names)
}

fn conv(g: &Builder, x: Value, outputs: usize) -> Result<Value> {
    let filter = weight(g, &[outputs, g.shape(x)[1].as_usize().unwrap(), 3, 3])?;
    g.push(Conv2d { padding: [1.into(); 4], ..Conv2d::new(x, filter) })
}

fn dense(g: &Builder, x: Value, outputs: usize) -> Result<Value> {
    let features = g.shape(x).last().unwrap().as_usize().unwrap();
    g.add(weight(g, &[outputs])?, g.matmul(x, weight(g, &[features, outputs])?)?)
}

/// Projects `[batch, length, 32]` to four heads, in this order of axes.
fn heads(g: &Builder, x: Value, order: [usize; 4]) -> Result<Value> {
    g.transpose(g.unflatten(dense(g, x, 32)?, 2, &dims![4, 8])?, &order)
}

fn attention(g: &Builder, x: Value, memory: Value) -> Result<Value> {
    let scores = g.div(g.matmul(heads(g, x, [0, 2, 1, 3])?, heads(g, memory, [0, 2, 3, 1])?)?, 16)?;
    let mixed = g.matmul(g.softmax(scores, 3)?, heads(g, memory, [0, 2, 1, 3])?)?;
    g.flatten(g.transpose(mixed, &[0, 2, 1, 3])?, &[1, 2])
}

#[test]
fn gelu_is_found_in_any_grouping() {
    for grouping in 0..3 {
        let spelled = graph([&[5, 7]], |g, [x]| {
            let mut factors = [x, g.add(g.erf(g.div(x, SQRT_2)?)?, 1)?, g.scalar(DType::F32, 0.5)?];
            factors.rotate_left(grouping);
            g.mul(g.mul(factors[0], factors[1])?, factors[2])
        });
        assert_eq!(optimised(&spelled).1, "gelu");
    }
}

#[test]
fn a_formula_with_another_constant_is_not_gelu() {
    let similar = graph([&[5, 7]], |g, [x]| g.mul(g.mul(x, g.add(g.erf(g.div(x, 1.42)?)?, 1)?)?, 0.5));
    assert!(optimised(&similar).1.contains("erf"));
}

#[test]
fn tanh_gelu_and_hard_swish_get_shorter() {
    let tanh = graph([&[40]], |g, [x]| {
        let inner = g.mul(g.add(x, g.mul(g.pow(x, 3)?, 0.044715)?)?, FRAC_2_PI.sqrt())?;
        g.mul(g.mul(x, 0.5)?, g.add(g.tanh(inner)?, 1)?)
    });
    assert_eq!(optimised(&tanh).1, "mul mul add mul sigmoid mul");
    let swish =
        graph([&[40]], |g, [x]| g.mul(g.push(HardSigmoid { input: x, alpha: 1.0 / 6.0, beta: 0.5 })?, x));
    assert_eq!(optimised(&swish).1, "hardSwish");
}

#[test]
fn normalizations_fuse() {
    let size = |g: &Builder, x| g.sqrt(g.add(g.mean_over(g.pow(x, 2)?, &[2])?, 1e-5)?);
    let layer = graph([&[2, 3, 16]], |g, [x]| {
        let centred = g.sub(x, g.mean_over(x, &[2])?)?;
        g.add(g.mul(g.div(centred, size(g, centred)?)?, weight(g, &[16])?)?, weight(g, &[16])?)
    });
    assert_eq!(optimised(&layer).1, "layerNormalization");
    assert_eq!(
        optimised(&graph([&[2, 3, 16]], |g, [x]| g.mul(x, g.div(1, size(g, x)?)?))).1,
        "rmsNormalization"
    );
}

#[test]
fn biases_and_the_scale_of_attention_move_into_weights() {
    let expected = "gemm transpose gemm transpose matmul softmax gemm transpose matmul transpose";
    let mut names: Vec<String> =
        optimised(&graph([&[2, 6, 32]], |g, [x]| attention(g, x, x))).1.split(' ').map(Into::into).collect();
    names.sort();
    assert_eq!(names, itertools::sorted(expected.split(' ')).collect::<Vec<_>>());
}

#[test]
fn a_product_that_two_nodes_read_is_not_computed_twice() {
    let shared = graph([&[4, 16]], |g, [x]| {
        let product = g.matmul(x, weight(g, &[16, 16])?)?;
        g.max(g.mul(product, 3)?, product)
    });
    assert_eq!(optimised(&shared).1, "gemm mul max");
}

#[test]
fn a_network_stays_in_one_layout_with_batch_normalization_folded() {
    let network = graph([&[1, 3, 8, 8]], |g, [x]| {
        let normal = BatchNormalization::new(conv(g, x, 4)?, weight(g, &[4])?, g.exp(weight(g, &[4])?)?);
        let a = g.relu(g.push(BatchNormalization {
            scale: Some(weight(g, &[4])?),
            bias: Some(weight(g, &[4])?),
            ..normal
        })?)?;
        let gated = g.mul(conv(g, a, 4)?, g.sigmoid(g.mean_over(a, &[2, 3])?)?)?;
        let joined = g.pad_axis(g.concat(&[gated, g.narrow(a, 1, 1, 2)?], 1)?, 3, [1.into(), 0.into()], 0)?;
        g.reduce(ReduceKind::Mean, conv(g, joined, 5)?, &[2, 3], false)
    });
    let expected = "transpose conv2d relu conv2d reduceMean sigmoid mul slice concat pad conv2d reduceMean";
    assert_eq!(optimised(&network).1, expected);
}

#[test]
fn repeated_heads_are_never_copied() {
    let grouped = graph([&[2, 6, 3, 8], &[2, 2, 5, 8]], |g, [queries, keys]| {
        let repeated = g.flatten(g.expand(g.unsqueeze(keys, &[2])?, &dims![2, 2, 3, 5, 8])?, &[1, 3, 4])?;
        g.matmul(g.matmul(queries, g.mul(g.transpose_matrices(repeated)?, 0.5)?)?, repeated)
    });
    assert!(!optimised(&grouped).1.contains("expand"));
}

#[test]
fn only_the_rows_that_are_read_are_computed() {
    let classifier = graph([&[2, 6, 32]], |g, [x]| {
        let mixed = g.add(x, attention(g, x, x)?)?;
        g.pick(g.add(mixed, dense(g, g.gelu(dense(g, mixed, 64)?)?, 32)?)?, 1, 4)
    });
    let result = optimised(&classifier).0;
    let rows = result
        .nodes()
        .filter(|(_, node)| matches!(node.op, Op::Gemm(_)))
        .map(|(_, node)| node.types[0].shape[0].to_string());
    // The keys and values may be projected for all twelve tokens, and nothing else.
    assert!(rows.filter(|rows| rows == "2").count() == 3);
}

#[test]
fn few_queries_do_not_project_a_long_memory() {
    let result = optimised(&graph([&[2, 2, 32], &[2, 100, 32]], |g, [x, memory]| attention(g, x, memory)));
    assert_eq!(result.1.matches("gemm").count(), 1);
}

fn dequantized(g: &Builder, dtype: DType, shape: &[usize], scales: &[usize]) -> Result<Value> {
    let (low, high) = dtype.integer_range().unwrap();
    let mut random = fastrand::Rng::with_seed(g.node_count() as u64);
    let mut integers = |shape: &[usize]| {
        let values = (0..shape.iter().product()).map(|_| random.i64(low as i64..=high as i64));
        g.constant(Tensor::new(shape, values.collect()).cast(dtype))
    };
    g.push(DequantizeLinear::new(
        integers(shape)?,
        g.div(g.exp(weight(g, scales)?)?, 100)?,
        integers(scales)?,
    ))
}

#[test]
fn quantized_weights_stay_small_and_the_loader_expands_them() {
    for (dtype, scales) in [
        (DType::U8, [1, 1]),
        (DType::I8, [1, 64]),
        (DType::I8, [96, 1]),
        (DType::U4, [3, 64]),
        (DType::I4, [32, 64]),
    ] {
        let product = graph([&[3, 96]], |g, [x]| g.matmul(x, dequantized(g, dtype, &[96, 64], &scales)?));
        let (_, script, bytes) = in_browser(&optimised(&product).0, Tuning::default());
        assert!(
            !script.contains("b.dequantizeLinear") && bytes as usize <= 96 * 64 + 5 * scales[0] * scales[1],
            "{dtype} {scales:?}"
        );
    }
}

#[test]
fn a_quantized_convolution_takes_the_shape_of_an_int8_kernel() {
    let round = |g: &Builder, x, scale: f64| {
        let parameter = |dtype, value: f64| g.with_rank(g.scalar(dtype, value)?, 4);
        let (scale, zero) = (parameter(DType::F32, scale)?, parameter(DType::U8, 120.0)?);
        g.push(DequantizeLinear::new(g.push(QuantizeLinear::new(x, scale, zero))?, scale, zero))
    };
    let filter = |g: &Builder| {
        let (integers, per_channel) =
            (g.cast(g.mul(weight(g, &[4, 3, 3, 3])?, 127)?, DType::I8)?, [4, 1, 1, 1]);
        let zero_points = g.constant(Tensor::new(per_channel, vec![0_i8; 4]))?;
        g.push(DequantizeLinear::new(integers, g.div(g.exp(weight(g, &per_channel)?)?, 100)?, zero_points))
    };
    let network =
        graph([&[1, 3, 6, 6]], |g, [x]| round(g, g.push(Conv2d::new(round(g, x, 0.01)?, filter(g)?))?, 0.1));
    let result = optimised(&network).0;
    let Some(Op::Conv2d(conv)) =
        result.nodes().map(|(_, node)| &node.op).find(|op| matches!(op, Op::Conv2d(_)))
    else {
        panic!()
    };
    let integers = [conv.input, conv.filter, conv.bias.unwrap()]
        .map(|operand| result.dtype(result.op(operand).operands()[0]));
    assert_eq!(integers, [DType::I8, DType::I8, DType::I32]);
    assert!(in_browser(&result, Tuning::default()).1.contains("dequantizeBias(b, "));
}

fn approximate(graph: &Graph, tuning: Tuning) -> Graph {
    run_passes(PASSES, graph, &Settings { layout: Layout::Nhwc, tuning }, &mut |_, _| {}).unwrap()
}

fn relative_error(actual: &NamedTensors, expected: &NamedTensors) -> f32 {
    let (a, b) = (actual["y"].elements::<f32>(), expected["y"].elements::<f32>());
    (a.iter().zip(&*b).map(|(a, b)| (a - b).powi(2)).sum::<f32>() / b.iter().map(|b| b * b).sum::<f32>())
        .sqrt()
}

#[test]
fn compression_shrinks_the_weights_at_a_small_cost() {
    let layer = graph([&[4, 256]], |g, [x]| dense(g, x, 256));
    let (exact, expected) = (optimised(&layer).0, eval::run(&layer, &inputs(&layer)).unwrap());
    for (compression, share, limit) in [(Compression::Float16, 0.51, 1e-3), (Compression::Int8, 0.28, 1e-2)] {
        let tuning = Tuning { compression: Some(compression), ..Tuning::default() };
        let (outputs, _, bytes) = in_browser(&approximate(&exact, tuning), tuning);
        assert!(bytes as f32 <= share * 256.0 * 256.0 * 4.0, "{compression:?} takes {bytes}");
        assert!((1e-5..limit).contains(&relative_error(&outputs, &expected)), "{compression:?}");
    }
}

#[test]
fn four_bits_go_to_inner_layers_and_eight_to_the_last() {
    let layers = graph([&[4, 256]], |g, [x]| dense(g, g.tanh(dense(g, x, 256)?)?, 64));
    let expected = eval::run(&layers, &inputs(&layers)).unwrap();
    let tuning = Tuning { compression: Some(Compression::Int4), ..Tuning::default() };
    let (outputs, _, bytes) = in_browser(&approximate(&optimised(&layers).0, tuning), tuning);

    // A block of 32 nibbles has a float16 scale and a zero point, and one of 64 bytes has a scale.
    let biases = 4 * (256 + 64);
    assert_eq!(bytes, 256 * 256 / 32 * (16 + 3) + 256 * 64 / 64 * (64 + 2) + biases);
    assert!((1e-3..0.15).contains(&relative_error(&outputs, &expected)));
}

#[test]
fn float16_precision_keeps_what_would_overflow_in_float32() {
    let masked = graph([&[1, 6, 32]], |g, [x]| {
        let large = g.mul(attention(g, x, x)?, 200)?;
        let normal = g.div(large, g.sqrt(g.mean_over(g.mul(large, large)?, &[2])?)?)?;
        g.softmax(g.add(g.tanh(dense(g, normal, 2)?)?, g.constant(Tensor::vector(vec![f32::MIN; 2]))?)?, 2)
            .and_then(|even| g.concat(&[normal, even], 2))
    });
    let half = approximate(&optimised(&masked).0, Tuning { computes_in_float16: true, ..Tuning::default() });
    let mut products = half.nodes().filter(|(_, node)| matches!(node.op, Op::Gemm(_) | Op::Matmul(_)));
    assert!(products.all(|(_, node)| node.types[0].dtype == DType::F16));
    let error = relative_error(
        &eval::run(&half, &inputs(&masked)).unwrap(),
        &eval::run(&masked, &inputs(&masked)).unwrap(),
    );
    assert!(error < 1e-2, "{error}");
}

#[test]
fn repeated_layers_are_written_once() {
    let stack = |layers| {
        graph([&[1, 6, 32]], |g, [x]| {
            (0..layers).try_fold(x, |x, _| g.add(x, g.tanh(g.div(attention(g, x, x)?, 8)?)?))
        })
    };
    let calls =
        |layers| in_browser(&optimised(&stack(layers)).0, Tuning::default()).1.matches("b.softmax(").count();
    assert!(calls(9) <= 2);
}
