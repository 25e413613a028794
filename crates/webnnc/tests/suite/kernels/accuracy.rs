//! The vector functions against `libm`, within the bounds that the manual states.

use itertools::{Itertools, iproduct};
use webnnc::internal::Source;
use webnnc_ir::Tensor;

use super::node::{Job, run_in_node};
use crate::support::*;

type Function = fn(f64, f64) -> f64;

/// The operator, its bound in units in the last place, and its definition.
const BOUNDS: &[(&str, f64, Function)] = &[
    ("Exp", 2.0, |x, _| libm::exp(x)),
    ("Log", 3.0, |x, _| libm::log(x)),
    ("Tanh", 3.0, |x, _| libm::tanh(x)),
    ("Erf", 3.0, |x, _| libm::erf(x)),
    ("Sin", 2.0, |x, _| libm::sin(x)),
    ("Cos", 2.0, |x, _| libm::cos(x)),
    ("Pow", 1.0, libm::pow),
    ("Tan", 4.0, |x, _| libm::tan(x)),
    ("Sigmoid", 3.0, |x, _| 1.0 / (1.0 + libm::exp(-x))),
    ("Softplus", 4.0, |x, _| x.max(0.0) + libm::log1p(libm::exp(-x.abs()))),
];

/// Every pair of special values, then floats of every magnitude, of everyday size, and beside the functions' zeros.
fn arguments() -> (Vec<f32>, Vec<f32>) {
    let special =
        [0.0, 1e-45, 1e-40, f32::MIN_POSITIVE, 0.5, 1.0, 2.0, 3.0, 88.72, 88.73, 103.9, 1e6, f32::MAX];
    let special = special.into_iter().chain([f32::INFINITY, f32::NAN]).flat_map(|x| [x, -x]).collect_vec();
    let mut pairs = iproduct!(special.clone(), special).collect_vec();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..super::seeds(20_000).end {
        let mut within = |limit: f64| ((random.f64() * 2.0 - 1.0) * limit) as f32;
        let quarter_turns = f64::from(within(6e5).round()) * std::f64::consts::FRAC_PI_2;
        pairs.extend([
            (within(1.0), within(30.0)),
            (within(4.0), within(60.0).round()),
            (within(105.0), within(20.0)),
        ]);
        pairs.extend([(1.0 + within(1e-3), within(1e5)), (quarter_turns as f32, within(6.0))]);
        pairs.push((f32::from_bits(random.u32(..)), random.f32() * 2.0 - 1.0));
    }
    // Whole vectors of arguments that are alike, since a large one sends its neighbours to the host's sine.
    pairs.into_iter().sorted_by(|a, b| a.0.abs().total_cmp(&b.0.abs())).unzip()
}

/// In units of the spacing of float32s at the exact result.
fn error(actual: f32, exact: f64) -> f64 {
    let nearest = exact as f32;
    if !(nearest.is_finite() && actual.is_finite()) {
        return if actual == nearest || (actual.is_nan() && nearest.is_nan()) { 0.0 } else { f64::INFINITY };
    }
    let exponent = libm::ilogb(exact).max(f32::MIN_EXP - 1);
    (f64::from(actual) - exact).abs() / libm::ldexp(f32::EPSILON.into(), exponent)
}

#[test]
fn elementary_functions_keep_their_stated_bounds() {
    let (xs, ys) = arguments();
    let model = Onnx::new(21).input("x", "float32[n]").input("y", "float32[n]");
    let model = BOUNDS.iter().fold(model, |model, &(name, ..)| {
        model.node(name, if name == "Pow" { &["x", "y"] } else { &["x"] }, name).output(name)
    });
    let module = compiled_to_wasm(Source::Graph(&model.import().unwrap())).unwrap();
    let inputs = tensors([("x", Tensor::vector(xs.clone())), ("y", Tensor::vector(ys.clone()))]);
    let variants = run_in_node(&[Job { module, inputs }]).remove(0);
    assert_eq!(variants.len(), 2);

    let mut failures = Vec::new();
    for (outputs, &(name, bound, function)) in iproduct!(&variants, BOUNDS) {
        let results = outputs.as_ref().unwrap()[name].elements::<f32>();
        let errors = (0..xs.len()).map(|at| (error(results[at], function(xs[at].into(), ys[at].into())), at));
        let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let finding =
            format!("{name}({:e}, {:e}) is {:e}, off by {worst:.2} units", xs[at], ys[at], results[at]);
        println!("{finding}");
        failures.extend((worst > bound).then_some(finding));
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn the_manual_states_those_bounds() {
    let manual = std::fs::read_to_string(workspace().join("docs/targets.md")).unwrap();
    for (name, bound, _) in BOUNDS {
        assert_mentions(&manual, &[&format!("| `{name}` | {bound} |")]);
    }
}
