//! Operators from outside `ai.onnx`, and the layers that a program runs as loops.

use webnnc_ir::{Graph, Op, Tensor, eval};
use webnnc_onnx::proto::{AttributeProto, AttributeType};
use webnnc_onnx::{Blockers, ImportOptions, Model};

use crate::support::cases::{check_generated, check_generated_everywhere};
use crate::support::{Onnx, assert_close, assert_mentions, int, ints, random, tensors};

#[test]
fn contributed_operators_agree_with_onnxruntime() {
    check_generated("contrib_cases.py");
}

#[test]
fn what_exporters_and_optimisers_write_agrees_with_onnxruntime() {
    check_generated_everywhere("exporter_cases.py", 5);
}

#[test]
fn classical_models_agree_with_onnxruntime() {
    check_generated("ml_cases.py");
}

fn program(model: &Onnx) -> Graph {
    let model = Model::open(&model.save().path().join("model.onnx")).unwrap();
    model.import_program(&ImportOptions::default()).unwrap().cases.remove(0)
}

fn floats(name: &str, values: &[f32]) -> AttributeProto {
    let mut attribute = AttributeProto { floats: values.into(), ..ints(name, &[]) };
    attribute.set_type(AttributeType::Floats);
    attribute
}

fn texts(name: &str, values: &[&str]) -> AttributeProto {
    let strings = values.iter().map(|&value| value.to_owned().into()).collect();
    let mut attribute = AttributeProto { strings, ..ints(name, &[]) };
    attribute.set_type(AttributeType::Strings);
    attribute
}

fn named_classes() -> Onnx {
    let names = || texts("classlabels_strings", &["cat", "dog"]);
    let model = [names(), floats("coefficients", &[1.0, -1.0]), floats("intercepts", &[0.0, 0.0])];
    Onnx::new(21)
        .input("x", "float32[2, 1]")
        .node_with("ai.onnx.ml.LinearClassifier", &["x"], &["class", "scores"], model)
        .node("Identity", &["class"], "label")
        .node_with("ai.onnx.ml.ZipMap", &["scores"], &["map"], [names()])
}

#[test]
fn final_maps_and_strings_become_numbers_with_a_note() {
    let graph = named_classes().output("label").output("map").import().unwrap();
    let outputs = eval::run(&graph, &tensors([("x", Tensor::new([2, 1], vec![-2_f32, 3.]))])).unwrap();
    let scores = Tensor::new([2, 2], vec![-2_f32, 2., 3., -3.]);
    assert_close(&outputs, &tensors([("label", Tensor::vector(vec![1_i64, 0])), ("map", scores)]));
    let notes: Vec<&str> = graph.notes().iter().map(|note| &*note.message).collect();
    assert_mentions(notes[0], &["position", r#""cat", "dog""#]);
    assert_mentions(notes[1], &["ZipMap", r#""cat", "dog""#]);
}

#[test]
fn strings_that_the_model_reads_are_refused() {
    let model = named_classes().node_with("Cast", &["label"], &["y"], [int("to", 7)]).output("y");
    let blockers = model.import().unwrap_err();
    assert_mentions(&blockers.to_string(), &["LinearClassifier", "strings", "Cast", "--outputs"]);
}

/// Copies of a tree with one branch, whose children are these nodes.
fn stumps(count: i64, feature: i64, [yes, no]: [i64; 2]) -> Result<Graph, Blockers> {
    let each = |name, values: [i64; 3]| ints(name, &values.repeat(count as usize));
    let trees: Vec<i64> = (0..count).collect();
    let attributes = [
        ints("nodes_treeids", &trees.iter().flat_map(|&tree| [tree; 3]).collect::<Vec<_>>()),
        each("nodes_nodeids", [0, 1, 2]),
        each("nodes_featureids", [feature, 0, 0]),
        each("nodes_truenodeids", [yes, 0, 0]),
        each("nodes_falsenodeids", [no, 0, 0]),
        texts("nodes_modes", &["BRANCH_LT", "LEAF", "LEAF"].repeat(trees.len())),
        floats("nodes_values", &[0.0; 3].repeat(trees.len())),
        ints("target_treeids", &trees),
        ints("target_nodeids", &vec![1; trees.len()]),
        ints("target_ids", &vec![0; trees.len()]),
        floats("target_weights", &vec![1.0; trees.len()]),
        int("n_targets", 1),
    ];
    let model = Onnx::new(21).input("x", "float32[n, 2]");
    model.node_with("ai.onnx.ml.TreeEnsembleRegressor", &["x"], &["y"], attributes).output("y").import()
}

#[test]
fn a_graph_does_not_grow_with_the_number_of_trees() {
    let size = |count| crate::support::operators(&stumps(count, 1, [1, 2]).unwrap()).len();
    assert_eq!(size(300), size(3));
}

#[test]
fn malformed_trees_are_refused() {
    for (feature, children, phrase) in
        [(0, [1, 0], "cycle"), (0, [1, 3], "no node 3"), (2, [1, 2], "feature 2")]
    {
        assert_mentions(&stumps(1, feature, children).unwrap_err().to_string(), &[phrase]);
    }
}

#[test]
fn a_loop_holds_only_the_recurrent_product() {
    let model = Onnx::new(22)
        .input("x", "float32[steps, batch, 5]")
        .weight("w", random(&[1, 4, 5], 0))
        .weight("r", random(&[1, 4, 4], 1))
        .node("RNN", &["x", "w", "r"], "y")
        .output("y");
    let graph = program(&model);
    let widths = |graph: &Graph| -> Vec<_> {
        let products = graph.nodes().filter_map(|(_, node)| match &node.op {
            Op::Gemm(product) => graph.shape(product.a)[1].as_int(),
            _ => None,
        });
        products.collect()
    };
    assert_eq!(graph.with_nested().into_iter().map(widths).collect::<Vec<_>>(), [[5], [4]]);
    for steps in [0, 1, 30] {
        let outputs = eval::run(&graph, &tensors([("x", random(&[steps, 2, 5], 2))])).unwrap();
        assert_eq!(outputs["y"].shape(), [steps, 1, 2, 4]);
    }
}

#[test]
fn a_program_gives_each_expert_only_its_own_tokens() {
    let model = Onnx::new(22)
        .input("x", "float32[6, 4]")
        .input("logits", "float32[6, 3]")
        .weight("up", random(&[3, 5, 4], 0))
        .weight("down", random(&[3, 4, 5], 1))
        .node("com.microsoft.MoE", &["x", "logits", "up", "", "down"], "y")
        .output("y");
    let graph = program(&model);
    let heights = graph.nodes().filter_map(|(_, node)| match &node.op {
        Op::Gemm(product) => Some(graph.shape(product.a)[0].as_int()),
        _ => None,
    });
    assert_eq!(heights.collect::<Vec<_>>(), [None; 6]);
}
