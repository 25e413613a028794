//! The random operators' distributions, and `load({ seed })`.

use itertools::Itertools;
use serde_json::json;
use webnnc::internal::Source;
use webnnc_ir::{DType, Tensor};
use webnnc_onnx::{ImportOptions, Model};

use crate::support::*;

const DRAWS: usize = 20_000;

/// The Kolmogorov-Smirnov distance that right numbers exceed once in a million times.
const FARTHEST: f64 = 0.019;

/// For each seed, two runs of one loaded model. A run has each output's numbers.
fn draws(model: Onnx, seeds: &[Option<u32>]) -> Vec<[Vec<Vec<f64>>; 2]> {
    let (folder, options) = (model.save(), ImportOptions::default());
    let model = Model::open(&folder.path().join("model.onnx")).unwrap();
    let module = compiled_to_wasm(Source::Onnx(&model, &options)).unwrap();
    let script = "
        const { load } = await import(`${base}model.js`);
        const loads = [];
        for (const seed of argument) {
          const model = await load({ seed: seed ?? undefined });
          const run = async () => Object.values(await model.run({})).map(({ data }) => Array.from(data, Number));
          loads.push([await run(), await run()]);
          model.dispose();
        }
        return loads;";
    serde_json::from_value(browser().script(module.path(), script, json!(seeds)).unwrap()).unwrap()
}

fn share(numbers: &[f64], test: impl Fn(f64) -> bool) -> f64 {
    numbers.iter().filter(|&&number| test(number)).count() as f64 / numbers.len() as f64
}

/// Each point is a number, and the chance of being at most that.
#[track_caller]
fn assert_distributed(numbers: &[f64], points: &[(f64, f64)]) {
    assert_eq!(numbers.len(), DRAWS);
    for &(point, chance) in points {
        let found = share(numbers, |number| number <= point);
        assert!(
            (found - chance).abs() < FARTHEST,
            "{found} of the numbers are at most {point}, not {chance}"
        );
    }
}

#[test]
fn each_operator_draws_from_its_distribution() {
    let shape = || ints("shape", &[DRAWS as i64]);
    let logits = Tensor::new([1, 4], [1.0_f32, 0.0, 2.0, 7.0].map(f32::ln).into());
    let model = Onnx::new(17)
        .weight("chances", Tensor::vector(vec![0.3_f32; DRAWS]))
        .weight("logits", logits)
        .weight("ratio", Tensor::scalar(DType::F32, 0.25))
        .weight("trains", Tensor::scalar(DType::Bool, 1))
        .node_with("RandomUniform", &[], &["a"], [shape(), float("low", -1.0), float("high", 3.0)])
        .node_with("RandomNormal", &[], &["b"], [shape(), float("mean", 5.0), float("scale", 2.0)])
        .node("RandomUniformLike", &["chances"], "c")
        .node("RandomNormalLike", &["chances"], "d")
        .node("Bernoulli", &["chances"], "e")
        .node_with("Multinomial", &["logits"], &["f"], [int("sample_size", DRAWS as i64)])
        .node("Dropout", &["chances", "ratio", "trains"], "g");
    let model = ["a", "b", "c", "d", "e", "f", "g"].into_iter().fold(model, Onnx::output);
    let [outputs, _] = draws(model, &[Some(1)]).remove(0);
    let [a, b, c, d, e, f, g] = &outputs[..] else { panic!("there are seven outputs") };

    let uniform = [0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0].map(|point| (point, point));
    let normal = [(-2.0, 0.0228), (-1.0, 0.1587), (0.0, 0.5), (0.5, 0.6915), (1.0, 0.8413), (2.0, 0.9772)];
    assert_distributed(a, &uniform.map(|(point, chance)| (point * 4.0 - 1.0, chance)));
    assert_distributed(b, &normal.map(|(point, chance)| (point * 2.0 + 5.0, chance)));
    assert_distributed(c, &uniform);
    assert_distributed(d, &normal);
    assert_distributed(e, &[(-0.5, 0.0), (0.0, 0.7), (0.99, 0.7), (1.0, 1.0)]);
    assert_distributed(f, &[(0.0, 0.1), (2.0, 0.3), (3.0, 1.0)]);
    assert!(!f.contains(&1.0), "a class without a chance was drawn");
    assert_distributed(g, &[(0.0, 0.25), (0.399, 0.25), (0.401, 1.0)]);

    // The product of two independent uniform numbers is at most x with the chance x - x ln x.
    let product = [0.1_f64, 0.3, 0.6].map(|x| (x, x - x * x.ln()));
    assert_distributed(&a.iter().zip(c).map(|(a, c)| (a + 1.0) / 4.0 * c).collect_vec(), &product);
    assert_distributed(&c.iter().circular_tuple_windows().map(|(c, next)| c * next).collect_vec(), &product);
}

#[test]
fn a_seed_repeats_the_runs_of_a_load() {
    let model = Onnx::new(17).node_with("RandomNormal", &[], &["y"], [ints("shape", &[8])]).output("y");
    let loads = draws(model, &[Some(7), Some(7), Some(8), None, None]);
    assert_eq!(loads[0], loads[1]);
    for (one, other) in loads[1..].iter().flatten().tuple_combinations() {
        assert_ne!(one, other);
    }
}
