//! Whole numbers stay whole where a step function reads them.

use itertools::iproduct;
use webnnc_ir::op::Layout;
use webnnc_ir::{Graph, Tensor};
use webnnc_opt::partition::hoist;
use webnnc_opt::{optimise, with_state};

use crate::harness::{parse, run_converting};

/// Gives `x`, a row of two, to these nodes, the last of which is `y`.
fn optimised(divisor: u8, nodes: &str) -> Graph {
    let text = format!(
        "webnn_graph \"case\" v3 @extended {{
            inputs {{ x: f32[1, 2]; }}
            consts {{
                ones: f32[2, 2] @scalar(1); filter: f32[2, 2, 1, 1] @scalar(1); d: f32[] @scalar({divisor});
                one: f32[] @scalar(1); magic: f32[] @scalar(12582912); trained: f32[2, 2] @weights(\"w\");
            }}
            nodes {{ {nodes} }}
            outputs {{ y; }}
        }}"
    );
    optimise(&parse(&text), Layout::Nhwc).unwrap()
}

fn first_result(graph: &Graph, x: [f32; 2]) -> f64 {
    run_converting(graph, &[("x".into(), Tensor::vector(x.to_vec()))].into())["y"].elements::<f64>()[0]
}

#[test]
fn a_number_divided_by_itself_is_one_to_every_step_function() {
    let products = [
        "p = matmul(x, ones);",
        "t = transpose(x); u = sign(t); p = matmul(x, u);",
        "i = reshape(x, newShape=[1, 2, 1, 1]); c = conv2d(i, filter); p = reshape(c, newShape=[1, 2]);",
    ];
    let readers = [
        "y = floor(q);",
        "y = ceil(q);",
        "y = cast(q, to=\"int32\");",
        "y = equal(q, one);",
        "r = relu(q); m = reduceMax(r); y = greaterOrEqual(m, one);",
        "s = matmul(q, ones); y = floor(s);",
    ];
    for (product, reader, divisor) in iproduct!(products, readers, 2..64) {
        let graph = optimised(
            divisor,
            &format!(
                "{product} q = div(p, d); e = expand(q, newShape=[1, 2]); {}",
                reader.replace("(q", "(e")
            ),
        );
        let expected = if reader.contains("matmul") { 2.0 } else { 1.0 };
        assert_eq!(first_result(&graph, [divisor.into(), 0.0]), expected, "{product} / {divisor}; {reader}");
    }
}

#[test]
fn a_division_folds_where_no_whole_number_can_come_of_it() {
    for reader in
        ["y = relu(q);", "s = sigmoid(q); y = greater(s, one);", "s = matmul(q, trained); y = floor(s);"]
    {
        let graph = optimised(41, &format!("p = matmul(x, ones); q = div(p, d); {reader}"));
        assert!(graph.nodes().all(|(_, node)| node.op.name() != "div"), "{reader}");
    }
}

#[test]
fn a_large_term_that_is_added_and_taken_away_still_rounds() {
    let graph = optimised(1, "p = matmul(x, ones); a = add(p, magic); m = neg(magic); y = add(a, m);");
    assert_eq!(first_result(&graph, [2.25, 0.5]), 3.0);
}

#[test]
fn the_first_part_of_a_partition_knows_what_the_rest_reads_exactly() {
    // It hands on its input, and the mean.
    for (reader, exact_outputs) in [("floor", 2), ("sigmoid", 0)] {
        let graph = parse(&format!(
            "webnn_graph \"case\" v3 @extended {{
                inputs {{ x: f32[41]; z: f32[]; }}
                nodes {{ m = reduceMean(x); s = add(m, z); y = {reader}(s); }}
                outputs {{ y; }}
            }}"
        ));
        let first = hoist(&graph, &|name| name == "x").unwrap().first;
        assert_eq!(optimise(&first, Layout::Nhwc).unwrap().exact_outputs().count(), exact_outputs);
    }
}

#[test]
fn state_is_exact_if_a_later_run_reads_it_exactly() {
    // The mean reaches the reader two runs later.
    let state = [("mean", "new"), ("moved", "old")].map(|(output, input)| (output.into(), input.into()));
    for (reader, exact_outputs) in [("floor", 2), ("sigmoid", 0)] {
        let graph = parse(&format!(
            "webnn_graph \"case\" v3 @extended {{
                inputs {{ x: f32[41]; new: f32[]; old: f32[]; }}
                nodes {{ mean = reduceMean(x); moved = neg(new); y = {reader}(old); }}
                outputs {{ y; mean; moved; }}
            }}"
        ));
        let stateful = with_state(&graph, &state).unwrap();
        assert_eq!(optimise(&stateful, Layout::Nhwc).unwrap().exact_outputs().count(), exact_outputs);
    }
}
