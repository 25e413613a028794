use webnnc_ir::Tensor;

use super::{check, floats, longs};
use crate::support::*;

fn scatter(model: Onnx, reduction: &str) -> Onnx {
    model.node_with(
        "ScatterElements",
        &["data", "indices", "updates"],
        &["y"],
        [text("reduction", reduction)],
    )
}

/// Repeats are found by sorting, by comparing pairs, by marking rows, or at compile time, so each way gets its turn.
#[test]
fn reductions_take_in_every_repeated_index() {
    const SIZE: usize = 300;
    let (browser, mut random) = (&mut browser(), fastrand::Rng::with_seed(1));
    for (count, declared, is_constant) in
        [(1500, "1500", false), (700, "700", false), (900, "n", false), (800, "800", true)]
    {
        let indices: Vec<i64> = (0..count).map(|_| random.i64(-(SIZE as i64)..SIZE as i64)).collect();
        let [data, updates] =
            [SIZE, count].map(|count| (0..count).map(|_| random.i32(-99..99)).collect::<Vec<_>>());
        let mut groups: Vec<Vec<i32>> = data.iter().map(|&old| vec![old]).collect();
        indices
            .iter()
            .zip(&updates)
            .for_each(|(at, &new)| groups[at.rem_euclid(SIZE as i64) as usize].push(new));

        let mut inputs = tensors([("data", Tensor::vector(data)), ("updates", Tensor::vector(updates))]);
        let model = Onnx::new(29).input("data", "int32[300]").input("updates", &format!("int32[{declared}]"));
        let model = if is_constant {
            model.weight("indices", longs(&indices))
        } else {
            inputs.insert("indices".into(), longs(&indices));
            model.input("indices", &format!("int64[{declared}]"))
        };
        for reduction in ["none", "add", "min", "mean"] {
            let reduce = |group: &Vec<i32>| match reduction {
                "none" => group[group.len() - 1],
                "add" => group.iter().sum(),
                "min" => *group.iter().min().unwrap(),
                _ => group.iter().sum::<i32>().div_euclid(group.len() as i32),
            };
            let dims = if declared == "n" { &[("n", count)][..] } else { &[] };
            let expected = Tensor::vector(groups.iter().map(reduce).collect());
            check(browser, &scatter(model.clone(), reduction), dims, &inputs, expected);
        }
    }
}

#[test]
fn an_infinite_update_reaches_only_its_own_place() {
    let model =
        Onnx::new(18).input("data", "float32[3]").input("indices", "int64[3]").input("updates", "float32[3]");
    let inputs = tensors([
        ("data", floats([3], &[1.0, 2.0, 3.0])),
        ("indices", longs(&[0, 2, 2])),
        ("updates", floats([3], &[f32::INFINITY, 4.0, 5.0])),
    ]);
    check(&mut browser(), &scatter(model, "add"), &[], &inputs, floats([3], &[f32::INFINITY, 2.0, 12.0]));
}

#[test]
fn overlapping_windows_unpool_a_shared_maximum_once() {
    let model = Onnx::new(11)
        .input("x", "float32[1, 1, 4]")
        .node_with("MaxPool", &["x"], &["peaks", "places"], [ints("kernel_shape", &[2])])
        .node_with("MaxUnpool", &["peaks", "places"], &["y"], [ints("kernel_shape", &[2])]);
    let x = tensors([("x", floats([1, 1, 4], &[1.0, 5.0, 2.0, 3.0]))]);
    check(&mut browser(), &model, &[], &x, floats([1, 1, 4], &[0.0, 5.0, 0.0, 3.0]));
}

#[test]
fn only_indices_that_may_repeat_are_searched_for_repeats() {
    let searches = |model: Onnx| {
        let model = model.input("data", "float32[50, 3]").input("updates", "float32[n, 3]");
        let model = model.weight("axes", longs(&[1])).node("Unsqueeze", &["rows", "axes"], "indices");
        let graph = model.node("ScatterND", &["data", "indices", "updates"], "y").output("y").import();
        operators(&graph.unwrap()).contains(&"scatterRows")
    };
    let scalar = |value: i64| Tensor::new([], vec![value]);
    let counted = Onnx::new(18)
        .weight("zero", scalar(0))
        .weight("one", scalar(1))
        .node("Shape", &["updates"], "shape")
        .node("Gather", &["shape", "zero"], "count")
        .node("Range", &["zero", "count", "one"], "range");
    assert!(!searches(counted.clone().node("Add", &["range", "count"], "rows")));
    assert!(searches(counted.node("Min", &["range", "one"], "rows")));
    assert!(searches(Onnx::new(18).input("rows", "int64[n]")));
}
