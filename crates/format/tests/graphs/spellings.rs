//! The spellings of webnn-graph's converter and of rustnn, against WebNN's own, worked by hand.

use webnnc_format::document::{Description, Style};
use webnnc_ir::{NamedTensors, Tensor, eval};

use crate::{graph_text, lower};

const INPUTS: &str = "x: f32[1, 2, 5, 6]; w: f32[2, 2, 2, 3]; b: f32[2]; m: f32[2, 3]; r: f32[3]; i: i32[4];
    q: i8[2, 3]; s: f32[]; d: f32[dyn(\"n\", 8), 6];";

fn canonical(nodes: &str) -> String {
    let graph = lower(&graph_text(INPUTS, "", nodes)).unwrap_or_else(|error| panic!("{error}"));
    let document = Description::new(&graph, Style::default()).unwrap().document;
    document.nodes.last().unwrap().to_string()
}

#[track_caller]
fn assert_means(pairs: &[(&str, &str)]) {
    for (written, meaning) in pairs {
        let statement = |call: &str| if call.starts_with('[') { call.into() } else { format!("y = {call}") };
        assert_eq!(canonical(&(statement(written) + ";")), statement(meaning));
    }
}

#[test]
fn webnn_graph_writes() {
    assert_means(&[
        ("conv2d(x, w, b)", "conv2d(x, w, bias=b, padding=[0, 0, 0, 0])"),
        ("conv2d(x, w, autoPad=\"same-upper\")", "conv2d(x, w, padding=[0, 1, 1, 1])"),
        (
            "conv2d(x, w, autoPad=\"same-lower\", strides=[2, 2])",
            "conv2d(x, w, padding=[1, 0, 1, 0], strides=[2, 2])",
        ),
        (
            "convTranspose2d(x, w, b, autoPad=\"same-upper\", strides=[2, 2])",
            "convTranspose2d(x, w, padding=[0, 0, 0, 1], strides=[2, 2], bias=b)",
        ),
        (
            "maxPool2d(x, windowDimensions=[2, 2], strides=[2, 2], roundingType=\"ceil\")",
            "maxPool2d(x, windowDimensions=[2, 2], padding=[0, 1, 0, 0], strides=[2, 2])",
        ),
        ("layerNormalization(m, r, r)", "layerNormalization(m, axes=[1], scale=r, bias=r)"),
        ("layerNormalization(m, m, axes=[0])", "layerNormalization(m, axes=[0, 1], scale=m)"),
        ("concat(m, m, axis=-1)", "concat(m, m, axis=1)"),
        ("unsqueeze(m, axes=[-1, 0])", "reshape(m, newShape=[1, 2, 3, 1])"),
        ("reshape(x, axes=[0])", "reshape(x, newShape=[2, 5, 6])"),
        ("reshape(x, newShape=[0, 0, -1])", "reshape(x, newShape=[1, 2, 30])"),
        ("reshape(d, newShape=[-1, 2, 3])", "reshape(d, newShape=[{\"name\": \"n\", \"maxSize\": 8}, 2, 3])"),
        ("expand(m, newShape=[4, 1, -1])", "expand(m, newShape=[4, 2, 3])"),
        ("cast(m, to=\"Int32\")", "cast(m, to=\"int32\")"),
        ("triangular(m, k=-1, upper=true)", "triangular(m, diagonal=-1)"),
        ("gather(m, i, axis=-1, shape=[2, 4])", "gather(m, i, axis=1)"),
        (
            "slice(x, starts=[-4, 1], ends=[9223372036854775807, -1], axes=[-1, 2], steps=[2, 1])",
            "slice(x, starts=[0, 0, 1, 2], sizes=[1, 2, 3, 4], strides=[1, 1, 1, 2])",
        ),
        ("[y, z] = split(x, axis=2)", "[y, z] = split(x, splits=[3, 2], axis=2)"),
        ("m", "identity(m)"),
    ]);
}

#[test]
fn rustnn_writes() {
    assert_eq!(canonical("[y] = relu(m, label=\"\");"), "y = relu(m)");
    assert_means(&[
        (
            "conv2d(x, w, b, bias=\"b\", dilations=[], groups=1, inputLayout=\"nchw\", padding=[], strides=[])",
            "conv2d(x, w, bias=b, padding=[0, 0, 0, 0])",
        ),
        ("gemm(m, m, c=null, bTranspose=true)", "gemm(m, m, bTranspose=true)"),
        ("reduceSum(m, axes=null)", "reduceSum(m, axes=[0, 1])"),
        ("reduceSum(m, axes=[])", "reduceSum(m, axes=[])"),
        ("transpose(m, permutation=[])", "transpose(m, permutation=[1, 0])"),
        ("globalMaxPool(x, layout=\"\")", "maxPool2d(x, windowDimensions=[5, 6], padding=[0, 0, 0, 0])"),
        (
            "globalAveragePool(x, layout=\"nhwc\", strides=[], windowDimensions=null)",
            "averagePool2d(x, windowDimensions=[2, 5], layout=\"nhwc\", padding=[0, 0, 0, 0])",
        ),
        ("squeeze(x, axes=[])", "reshape(x, newShape=[2, 5, 6])"),
        ("gather(m, i, batchDimensions=0)", "gather(m, i)"),
        ("clamp(m, minValue=\"-inf\", maxValue=null)", "clamp(m, minValue=\"-Infinity\")"),
        ("[y, z] = split(m, splits=2)", "[y, z] = split(m, splits=[1, 1])"),
    ]);
}

#[test]
fn people_write_webnn_calls() {
    assert_means(&[
        ("reshape(m, [3, 2])", "reshape(m, newShape=[3, 2])"),
        ("concat([m, m], 0)", "concat(m, m, axis=0)"),
        ("slice(m, [0, 1], [2, 2])", "slice(m, starts=[0, 1], sizes=[2, 2])"),
        ("cast(m, \"int8\")", "cast(m, to=\"int8\")"),
        ("clamp(m, maxValue=9223372036854775807)", "clamp(m, maxValue=9.223372036854776e+18)"),
        ("sub(b=r, a=m)", "sub(m, r)"),
        ("layerNormalization(x)", "layerNormalization(x, axes=[1, 2, 3])"),
    ]);
}

#[track_caller]
fn assert_gives(consts: &str, nodes: &str, expected: Tensor) {
    let graph = lower(&graph_text("", consts, nodes)).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(eval::run(&graph, &NamedTensors::new()).unwrap()["y"], expected);
}

#[test]
fn constants_have_their_values() {
    assert_gives("c: i32[3] @scalar(7);", "y = c;", Tensor::vector(vec![7; 3]));
    assert_gives("c: f32[2000] @scalar(0.5);", "y = c;", Tensor::vector(vec![0.5f32; 2000]));
    assert_gives("c: i64[] @scalar(9007199254740993);", "y = c;", Tensor::new([], vec![(1i64 << 53) + 1]));
    assert_gives("c: u8[2, 3] @scalar(0);", "y = shape(c);", Tensor::vector(vec![2i64, 3]));
    let digits = "y = constant(data=\"1234\", dataType=\"uint8\", shape=[3]);";
    assert_gives("", digits, Tensor::vector(vec![215u8, 109, 248]));
    for bytes in ["[241, 7]", "[1, 255, 7]"] {
        let consts = format!("c: i4[3] @bytes({bytes}); s: f32[] @scalar(2);");
        assert_gives(&consts, "y = dequantizeLinear(c, s);", Tensor::vector(vec![2f32, -2.0, 14.0]));
    }
}
