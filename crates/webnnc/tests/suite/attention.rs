//! Attention, and the fused operators of ONNX Runtime.

use webnnc_ir::Op;

use crate::support::cases::check_generated;
use crate::support::{Onnx, int};

#[test]
fn agrees_with_onnxruntime() {
    check_generated("attention_cases.py");
}

#[test]
fn grouped_heads_share_their_keys_and_values() {
    let model = Onnx::new(23)
        .input("q", "float32[batch, 8, 1, 16]")
        .input("k", "float32[batch, 2, keys, 16]")
        .input("v", "float32[batch, 2, keys, 16]")
        .node_with("Attention", &["q", "k", "v"], &["y"], [int("is_causal", 1)])
        .output("y");
    let graph = webnnc_opt::expand(&model.import().unwrap()).unwrap().unwrap();
    let heads = graph.nodes().filter_map(|(_, node)| match &node.op {
        Op::Matmul(product) => graph.shape(product.b)[1].as_int(),
        _ => None,
    });
    assert_eq!(heads.collect::<Vec<_>>(), [2, 2]);
}
