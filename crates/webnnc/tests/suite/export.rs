//! `webnnc export-onnx`, held against ONNX's checker and onnxruntime.

use std::path::Path;

use itertools::Itertools;
use webnnc_format::document::GraphFile;
use webnnc_ir::op::signatures;
use webnnc_ir::{
    Bindings, Builder, DType, Dialect, Dim, Graph, NamedTensors, Port, Tensor, Type, dims, eval,
};
use webnnc_onnx::proto::Message;
use webnnc_onnx::{Export, read_tensor, tensor_proto};

use crate::support::{Onnx, assert_close, operators, python, random, tensors, webnnc};

const INPUTS: &str = "
    x: f32[2, 4, 4, 4]; half: f16[2, 4, 4, 4]; small: i8[2, 4, 4, 4]; filter: f32[4, 2, 2, 4];
    m: f32[4, 4]; k: f32[4, 4]; v: f32[4]; bytes: u8[4, 4]; others: u8[4, 4]; wide: u32[4, 4]; i: i32[4, 4];
    steps: f32[3, 2, 4]; state: f32[2, 2, 4];
    w3: f32[2, 12, 4]; r3: f32[2, 12, 4]; b3: f32[2, 12]; c3: f32[12, 4];
    w4: f32[2, 16, 4]; r4: f32[2, 16, 4]; b4: f32[2, 16]; c4: f32[16, 4];";

/// Every operator with options, in the forms that ONNX says differently. Each result is an output.
const STATEMENTS: &str = r#"
    positive = sigmoid(m); variance = sigmoid(v); truth = greater(m, k); far = add(i, i);
    row = slice(positive, starts=[0, 0], sizes=[1, 4]); zeroRow = slice(others, starts=[0, 0], sizes=[1, 4]);
    pairs = slice(positive, starts=[0, 0], sizes=[4, 2]); zeroPairs = slice(others, starts=[0, 0], sizes=[4, 2]);
    quad = slice(positive, starts=[0, 0], sizes=[2, 2]); zeroQuad = slice(others, starts=[0, 0], sizes=[2, 2]);
    one = slice(positive, starts=[0, 0], sizes=[1, 1]); zero = slice(others, starts=[0, 0], sizes=[1, 1]);
    column = slice(far, starts=[0, 0], sizes=[4, 1]); last = slice(far, starts=[0, 0], sizes=[1, 1]);
    line = slice(far, starts=[0, 0], sizes=[1, 4]);
    _ = logicalAnd(truth, bytes); _ = logicalOr(bytes, others); _ = logicalXor(truth, others); _ = logicalNot(bytes);
    _ = where(bytes, m, v); _ = where(truth, wide, wide); _ = add(truth, bytes); _ = notEqual(bytes, others);
    _ = isNaN(i); _ = max(bytes, others); _ = relu(small); _ = abs(small); _ = mul(wide, wide); _ = gelu(half);
    _ = cast(small, to="float16"); _ = clamp(m, minValue=-0.5); _ = clamp(bytes, minValue=1, maxValue=300);
    _ = elu(m, alpha=0.5); _ = hardSigmoid(m, alpha=2, beta=0.25); _ = leakyRelu(m, alpha=0.3);
    _ = linear(m, alpha=-2, beta=1); _ = prelu(m, v); _ = prelu(v, m); _ = prelu(small, small);
    _ = quantizeLinear(k, one, zero); _ = quantizeLinear(k, row, zeroRow); _ = quantizeLinear(k, pairs, zeroPairs);
    _ = quantizeLinear(k, quad, zeroQuad); _ = quantizeLinear(k, positive, i); _ = dequantizeLinear(i, positive, far);
    _ = dequantizeLinear(bytes, one, zero); _ = dequantizeLinear(bytes, row, zeroRow);
    _ = dequantizeLinear(bytes, pairs, zeroPairs); _ = dequantizeLinear(bytes, quad, zeroQuad);
    _ = reduceSumSquare(m, axes=[]); _ = reduceMax(bytes, axes=[0]); _ = reduceSum(wide, keepDimensions=true);
    _ = argMax(m, axis=1, keepDimensions=true, outputDataType="int64"); _ = argMin(small, axis=2);
    _ = cumulativeSum(wide, axis=0, exclusive=true, reversed=true); _ = softmax(x, axis=1);
    _ = batchNormalization(x, v, variance, axis=3, bias=v); _ = batchNormalization(v, v, variance, axis=0);
    _ = batchNormalization(x, v, variance, scale=v, epsilon=0.5); _ = instanceNormalization(x, bias=v, layout="nhwc");
    _ = layerNormalization(x, axes=[3, 1], scale=m, bias=k); _ = layerNormalization(x); _ = layerNormalization(m, axes=[]);
    _ = matmul(x, m); _ = gemm(m, k, c=v, alpha=2, beta=3, aTranspose=true);
    _ = conv2d(x, filter, padding=[1, 0, 2, 3], strides=[2, 1], groups=2, bias=v);
    _ = conv2d(x, filter, dilations=[2, 1], inputLayout="nhwc", filterLayout="ohwi");
    _ = convTranspose2d(x, filter, padding=[1, 0, 0, 1], strides=[2, 3], outputPadding=[1, 2], groups=2, bias=v);
    _ = convTranspose2d(x, filter, inputLayout="nhwc", filterLayout="ohwi", dilations=[2, 1]);
    _ = averagePool2d(x); _ = averagePool2d(x, windowDimensions=[3, 2], padding=[1, 2, 0, 1], layout="nhwc");
    _ = averagePool2d(x, windowDimensions=[2, 2], padding=[2, 1, 0, 1], dilations=[2, 1]);
    _ = averagePool2d(x, windowDimensions=[3, 3], strides=[2, 2], outputShapeRounding="ceil");
    _ = maxPool2d(x, windowDimensions=[2, 2], padding=[2, 0, 0, 1], dilations=[2, 2]);
    _ = maxPool2d(small, windowDimensions=[2, 2], padding=[1, 0, 0, 1]);
    _ = l2Pool2d(x, windowDimensions=[2, 3], padding=[1, 0, 2, 1], strides=[2, 1]);
    _ = resample2d(x, mode="linear", sizes=[7, 3], axes=[2, 1]); _ = resample2d(small, scales=[0.5, 2]);
    _ = reshape(m, newShape=[16]); _ = expand(v, newShape=[3, 4]); _ = transpose(x, permutation=[1, 3, 0, 2]);
    _ = reverse(x, axes=[1, 3]); _ = slice(m, starts=[0, 1], sizes=[4, 3], strides=[3, 2]);
    [left, right] = split(m, splits=[1, 3], axis=1); _ = concat(right, m, left, axis=1); _ = tile(bytes, repetitions=[1, 3]);
    _ = pad(m, beginningPadding=[1, 0], endingPadding=[0, 2], value=-1.5);
    _ = pad(bytes, beginningPadding=[1, 2], endingPadding=[3, 0], mode="reflection");
    _ = pad(m, beginningPadding=[1, 2], endingPadding=[5, 0], mode="edge"); _ = triangular(bytes, upper=false, diagonal=-1);
    _ = gather(m, far, axis=1); _ = gather(m, wide); _ = gatherElements(m, far); _ = gatherND(m, column);
    _ = scatterElements(m, line, row); _ = scatterND(m, last, row);
    [h1, s1] = gru(steps, w3, r3, steps=3, hiddenSize=4, bias=b3, initialHiddenState=state, direction="both",
        returnSequence=true, layout="rzn", resetAfter=false);
    [h2] = gru(steps, w3, r3, steps=3, hiddenSize=4, recurrentBias=b3, direction="both", activations=["relu", "sigmoid"]);
    [h3, e3, s3] = lstm(steps, w4, r4, steps=3, hiddenSize=4, recurrentBias=b4, initialCellState=state,
        direction="both", returnSequence=true, layout="ifgo");
    [h4, e4] = lstm(steps, w4, r4, steps=3, hiddenSize=4, peepholeWeight=b3, direction="both");
    _ = gruCell(m, c3, c3, k, hiddenSize=4); [h5, e5] = lstmCell(m, c4, c4, k, m, hiddenSize=4);"#;

/// The statements above, and a plain call of each operator that they leave out.
fn every_operator() -> String {
    let unused = signatures().into_iter().filter(|each| !STATEMENTS.contains(&format!(" {}(", each.name)));
    let plain = unused.map(|each| {
        let count = each.parameters.iter().filter(|parameter| parameter.is_operand).count();
        format!("_ = {}({});", each.name, ["positive", "k"][..count].join(", "))
    });
    let statements = format!("{STATEMENTS} {}", plain.format(" "));
    let numbered = statements.split_terminator(';').enumerate();
    let statements = numbered.map(|(index, each)| each.replace("_ =", &format!("y{index} ="))).collect_vec();
    let names = statements.iter().flat_map(|each| each.split_once('=').unwrap().0.split(','));
    let outputs = names.map(|name| name.trim().trim_matches(['[', ']'])).join("; ");
    let nodes = statements.join(";");
    format!(
        "webnn_graph \"all\" v1 {{ inputs {{ {INPUTS} }} nodes {{ {nodes}; }} outputs {{ {outputs}; }} }}"
    )
}

/// Floats between -1 and 1, and small integers.
fn seeded(graph: &Graph) -> NamedTensors {
    let tensor = |(seed, port): (usize, &Port)| {
        let ty = graph.ty(port.value);
        let floats = random(&ty.sizes().unwrap(), seed as u64);
        let scale = if ty.dtype.is_float() { 1.0 } else { 5.0 };
        let scaled = floats.elements::<f32>().iter().map(|x| x * scale).collect();
        (port.name.clone(), Tensor::new(floats.shape(), scaled).cast(ty.dtype))
    };
    graph.inputs().iter().enumerate().map(tensor).collect()
}

/// Checks `model.onnx` in the folder, and compares what onnxruntime makes of it with the evaluator's result.
#[track_caller]
fn assert_means(folder: &Path, graph: &Graph, inputs: &NamedTensors) {
    for (index, (name, tensor)) in inputs.iter().enumerate() {
        let file = folder.join(format!("input_{index}.pb"));
        std::fs::write(file, tensor_proto(name, tensor).encode_to_vec()).unwrap();
    }
    python("run_onnx.py", [folder]);
    let output = |index| read_tensor(&folder.join(format!("output_{index}.pb"))).unwrap();
    assert_close(&(0..graph.outputs().len()).map(output).collect(), &eval::run(graph, inputs).unwrap());
}

#[test]
fn every_webnn_operator_keeps_its_meaning() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("all.webnn");
    std::fs::write(&file, every_operator()).unwrap();
    let finished = webnnc(folder.path(), &["export-onnx", "all.webnn", "-o", "model.onnx"]);
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);

    let graph = GraphFile::open(&file).unwrap().lower(None).unwrap().graph;
    assert_eq!(operators(&graph).into_iter().unique().count(), signatures().len());
    assert_means(folder.path(), &graph, &seeded(&graph));
}

#[test]
fn open_sizes_stay_open() {
    let (g, n) = (Builder::new(Dialect::Extended), Dim::symbol("n"));
    let x = g.input("x", Type::new(DType::F32, dims![n, 3])).unwrap();
    let sizes = [(Dim::int(2) - n).div_floor(3), n.min(4) * n + 1, n.max(6)];
    let results = [
        ("sizes", g.vector(DType::I32, sizes)),
        ("positions", g.iota(DType::F32, n * 2)),
        ("tail", g.narrow(x, 0, n.div_floor(2), n.div_ceil(2))),
        ("padded", g.pad_axis(x, 1, [n, Dim::ONE], 7)),
        ("flat", g.flatten(x, &[])),
    ];
    let ports = results.map(|(name, value)| Port { name: name.into(), value: value.unwrap() });
    let graph = g.finish(ports.into());

    let folder = tempfile::tempdir().unwrap();
    let mut file = std::fs::File::create(folder.path().join("model.onnx")).unwrap();
    Export::new(&graph).unwrap().write_model(&mut file).unwrap();
    for size in [1, 7] {
        assert_means(
            folder.path(),
            &graph,
            &seeded(&graph.bind(&Bindings::from([("n".into(), size)])).unwrap()),
        );
    }
}

#[test]
fn weights_can_go_in_a_file_of_their_own() {
    let model = Onnx::new(21)
        .input("x", "float32[1, 30]")
        .weight("first", random(&[30, 30], 1))
        .weight("second", random(&[30, 600], 2))
        .node("MatMul", &["x", "first"], "hidden")
        .node("MatMul", &["hidden", "second"], "y")
        .output("y");
    let folder = model.save();
    let finished =
        webnnc(folder.path(), &["export-onnx", "model.onnx", "-o", "out/model.onnx", "--external-data"]);
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    let out = folder.path().join("out");
    assert!(out.join("model.onnx").metadata().unwrap().len() < 1000);
    assert_means(&out, &model.import().unwrap(), &tensors([("x", random(&[1, 30], 3))]));
}
