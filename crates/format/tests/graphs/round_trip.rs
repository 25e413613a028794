//! Printing a graph and parsing it gives the same graph, in both notations.

use std::collections::BTreeSet;

use webnnc_format::document::{Description, Document, Style};
use webnnc_format::source::Source;
use webnnc_format::text::format;
use webnnc_ir::op::{Leaf, signatures};
use webnnc_ir::{Builder, DType, Dialect, Dim, Graph, Op, Port, Tensor, Type, Value, dims};

use crate::{lower, parse};

const OPERATORS: &str = include_str!("operators.webnn");

fn describe(graph: &Graph) -> Document {
    Description::new(graph, Style { inline_weights: true, portable_names: false }).unwrap().document
}

fn json(document: &Document) -> String {
    let mut bytes = Vec::new();
    document.write_json(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn same_value(a: &Graph, x: Value, b: &Graph, y: Value) -> bool {
    let (left, right) = (a.op(x), b.op(y));
    let mut theirs = right.operands().into_iter();
    let same_operands =
        left.operands().into_iter().zip(right.operands()).all(|(x, y)| same_value(a, x, b, y));
    same_operands && x.index() == y.index() && left.map_operands(|own| theirs.next().unwrap_or(own)) == *right
}

/// Checks both notations, and returns the text.
#[track_caller]
fn round_trip(graph: &Graph) -> String {
    let document = describe(graph);
    let guards =
        |graph: &Graph| BTreeSet::from_iter(graph.guards().iter().map(|guard| guard.condition.to_string()));
    let text = document.to_string();
    for written in [&text, &json(&document)] {
        let read = lower(written).unwrap_or_else(|error| panic!("{error}\n{written}"));
        assert!(read.interface().inputs.iter().eq(&graph.interface().inputs), "{written}");
        assert!(read.interface().outputs.iter().eq(&graph.interface().outputs), "{written}");
        assert_eq!(guards(&read), guards(graph), "{written}");
        let mut outputs = graph.outputs().iter().zip(read.outputs());
        assert!(outputs.all(|(x, y)| same_value(graph, x.value, &read, y.value)), "{written}");
        assert_eq!(describe(&read).to_string(), text);
    }
    assert_eq!(format(&Source::new("g.webnn", &text)).unwrap(), text);
    text
}

fn finish(g: Builder, outputs: &[(&str, Value)]) -> Graph {
    g.finish(outputs.iter().map(|&(name, value)| Port { name: name.into(), value }).collect())
}

#[test]
fn every_kind_of_operator_prints_as_it_was_written() {
    let graph = lower(OPERATORS).unwrap();
    assert_eq!(round_trip(&graph), OPERATORS.replace("\r\n", "\n"));

    let parameters = |name| {
        let signature = signatures().into_iter().find(|signature| signature.name == name)?;
        Some(Vec::from_iter(signature.parameters.iter().map(|parameter| parameter.name)))
    };
    let covered = BTreeSet::from_iter(graph.nodes().filter_map(|(_, node)| parameters(node.op.name())));
    assert_eq!(covered, signatures().iter().filter_map(|signature| parameters(signature.name)).collect());
}

#[test]
fn text_and_json_hold_the_same_document() {
    let document = parse(OPERATORS).unwrap().document;
    let through_json = parse(&json(&document)).unwrap().document;
    assert_eq!(json(&parse(&through_json.to_string()).unwrap().document), json(&document));
}

#[test]
fn plain_dimensions_need_only_version_2() {
    let (g, n) = (Builder::new(Dialect::Extended), Dim::symbol("n"));
    let x = g.input("x", Type::new(DType::F32, dims![n, 2, 3])).unwrap();
    g.require(Dim::int(8).at_least(n), String::new).unwrap();
    let y = g.reshape(x, &dims![n, 6]).unwrap();
    let text = round_trip(&finish(g, &[("y", y)]));
    assert!(text.starts_with("webnn_graph \"graph\" v2 {"), "{text}");
    assert!(text.contains("x: f32[dyn(\"n\", 8), 2, 3];"), "{text}");
    assert!(text.contains("y = reshape(x, newShape=[{\"name\": \"n\", \"maxSize\": 8}, 6]);"), "{text}");
}

#[test]
fn version_3_holds_the_rest_of_the_ir() {
    let (g, n, odd) = (Builder::new(Dialect::Extended), Dim::symbol("n"), Dim::symbol("it's \"odd\""));
    let x = g.input("an input\\", Type::new(DType::F64, [n, odd, n * 2])).unwrap();
    let empty = g.input("true", Type::new(DType::BF16, [0])).unwrap();
    g.require(n.modulo(4).equals(0), String::new).unwrap();
    let positions = g.iota(DType::I16, n * odd).unwrap();
    let sizes = g.vector(DType::I64, [n.div_ceil(3), Dim::int(-1)]).unwrap();
    let (mask, same) = (g.lesser(x, 0.1).unwrap(), g.cast(empty, DType::F32).unwrap());
    let outputs =
        [("a", positions), ("b c", sizes), ("mask", mask), ("again", mask), ("true", same), ("x", x)];
    let text = round_trip(&finish(g, &outputs));
    assert!(text.starts_with("webnn_graph \"graph\" v3 @extended {"), "{text}");
    assert!(text.contains("\"n - 4 * floor(n / 4) == 0\";"), "{text}");
}

fn random_dim(rng: &mut fastrand::Rng, depth: usize) -> Dim {
    let choice = rng.usize(..if depth == 0 { 3 } else { 9 });
    let leaves = [Dim::symbol("n"), Dim::symbol("a b"), Dim::int(rng.i64(-9..30))];
    if choice < leaves.len() {
        return leaves[choice];
    }
    let (a, b) = (random_dim(rng, depth - 1), random_dim(rng, depth - 1));
    [a + b, a - b, a * b, a.div_floor(b.max(1)), a.min(b), a.max(b)][choice - leaves.len()]
}

#[test]
fn formulas_survive() {
    let mut rng = fastrand::Rng::with_seed(3);
    let g = Builder::verbatim(Dialect::WebNN);
    g.input("x", Type::new(DType::F32, [Dim::symbol("n"), Dim::symbol("a b")])).unwrap();
    let random = (0..1000).map(|_| random_dim(&mut rng, 3)).filter(|dim| dim.is_defined());
    let y = g.vector(DType::I64, random.chain([Dim::symbol("n") + i64::MIN, Dim::int(i64::MIN)])).unwrap();
    round_trip(&finish(g, &[("y", y)]));
}

#[test]
fn constants_and_options_keep_every_bit() {
    let mut rng = fastrand::Rng::with_seed(5);
    for &dtype in DType::ALL.iter().filter(|&&dtype| dtype != DType::Bool) {
        let g = Builder::verbatim(Dialect::Extended);
        let mut constant = |shape: &[usize]| {
            let bytes = (0..dtype.bytes_for(shape.iter().product())).map(|_| rng.u8(..)).collect::<Vec<_>>();
            g.constant(Tensor::from_bytes(dtype, shape, bytes).unwrap()).unwrap()
        };
        let mut values = Vec::from_iter((0..60).map(|index| constant(if index == 0 { &[3] } else { &[] })));
        values.extend([-0.0, 1.0, 1e-5].map(|number| g.scalar(dtype, number).unwrap()));
        let x = g.input("x", Type::new(DType::F32, [1])).unwrap();
        let alphas = (0..20).map(|_| f64::from_bits(rng.u64(..))).filter(|alpha| !alpha.is_nan());
        values.extend(alphas.map(|alpha| g.push(webnnc_ir::op::Elu { input: x, alpha }).unwrap()));
        let outputs =
            values.into_iter().enumerate().map(|(index, value)| Port { name: format!("y{index}"), value });
        round_trip(&g.finish(outputs.collect()));
    }
}

#[test]
fn portable_names_are_distinct_identifiers() {
    let g = Builder::new(Dialect::WebNN);
    let inputs =
        ["a.b", "a_b", "onnx::0", "7", "é", "nullable"].map(|name| g.input(name, Type::new(DType::F32, [1])));
    let y = g.concat(&inputs.map(Result::unwrap), 0).unwrap();
    let style = Style { portable_names: true, ..Style::default() };
    let Description { document, renamed, .. } = Description::new(&finish(g, &[("a_b", y)]), style).unwrap();
    let text = document.to_string();
    assert!(text.contains("a_b_3 = concat(a_b_2, a_b, onnx__0, _7, _, \"nullable\", axis=0);"), "{text}");
    assert_eq!((document.version, renamed.len()), (1, 5));
}

#[test]
fn large_constants_are_left_for_the_weights_file() {
    let g = Builder::new(Dialect::WebNN);
    let weight = g.constant(Tensor::vector(vec![1f32; 100])).unwrap();
    g.set_name(weight, "layer.weight");
    let y = g.add(g.input("x", Type::new(DType::F32, [1])).unwrap(), weight).unwrap();
    let description = Description::new(&finish(g, &[("y", y)]), Style::default()).unwrap();
    assert!(description.tensors.keys().eq(["layer_weight"]));

    let lowered = parse(&description.document.to_string()).unwrap().lower(None).unwrap();
    assert_eq!(lowered.unbound["layer_weight"], "layer_weight");
    assert!(matches!(lowered.graph.op(lowered.graph.inputs()[1].value), Op::Leaf(Leaf::Input { .. })));
}
