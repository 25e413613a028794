//! The elementary functions against `libm`, within the bounds that the manual states.

use itertools::{Itertools, iproduct};
use webnnc::internal::Source;
use webnnc_ir::Tensor;

use super::node::{Device, Job, run_in_node};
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

/// Correctly rounded, which takes care on a GPU.
const ARITHMETIC: &[(&str, f64, Function)] = &[
    ("Add", 0.5, |x, y| x + y),
    ("Mul", 0.5, |x, y| x * y),
    ("Div", 0.5, |x, y| x / y),
    ("Sqrt", 0.5, |x, _| x.sqrt()),
    ("Floor", 0.0, |x, _| x.floor()),
    ("Ceil", 0.0, |x, _| x.ceil()),
    ("Round", 0.0, |x, _| x.round_ties_even()),
    ("Min", 0.0, |x, y| if x.is_nan() || y.is_nan() { f64::NAN } else { x.min(y) }),
];

/// `is_excused` is given the arguments and the exact result.
#[track_caller]
fn check_bounds(device: Device, is_excused: fn([f64; 3]) -> bool) {
    let (xs, ys) = arguments();
    let functions = [BOUNDS, ARITHMETIC].concat();
    let model = Onnx::new(21).input("x", "float32[n]").input("y", "float32[n]");
    let model = functions.iter().fold(model, |model, &(name, ..)| {
        let is_binary = ["Pow", "Add", "Mul", "Div", "Min"].contains(&name);
        model.node(name, if is_binary { &["x", "y"] } else { &["x"] }, name).output(name)
    });
    let module = device.compile(Source::Graph(&model.import().unwrap())).unwrap();
    let inputs = tensors([("x", Tensor::vector(xs.clone())), ("y", Tensor::vector(ys.clone()))]);
    let variants = run_in_node(device, &[Job { module, inputs }]).remove(0);

    let mut failures = Vec::new();
    for (outputs, &(name, bound, function)) in iproduct!(&variants, &functions) {
        let results = outputs.as_ref().unwrap()[name].elements::<f32>();
        let errors = (0..xs.len()).filter_map(|at| {
            let [x, y] = [xs[at], ys[at]].map(f64::from);
            let exact = function(x, y);
            (!is_excused([x, y, exact])).then(|| (error(results[at], exact), at))
        });
        let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let finding =
            format!("{name}({:e}, {:e}) is {:e}, off by {worst:.2} units", xs[at], ys[at], results[at]);
        println!("{finding}");
        failures.extend((worst > bound).then_some(finding));
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn elementary_functions_keep_their_stated_bounds() {
    check_bounds(Device::Wasm, |_| false);
}

#[test]
fn a_gpu_keeps_them_too_but_for_subnormals() {
    check_bounds(Device::Gpu, |numbers| numbers.iter().any(|&number| (number as f32).is_subnormal()));
}

#[test]
fn the_manual_states_those_bounds() {
    let manual = std::fs::read_to_string(workspace().join("docs/targets.md")).unwrap();
    for (name, bound, _) in BOUNDS {
        assert_mentions(&manual, &[&format!("| `{name}` | {bound} |")]);
    }
}
