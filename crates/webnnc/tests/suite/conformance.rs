//! ONNX's own test data, and models for faults that other converters' users have reported.

use itertools::Itertools;
use webnnc::internal::Source;
use webnnc_onnx::{ImportOptions, Model};
use webnnc_webnn::Target;

use crate::support::cases::{Engine, Tally, check_folder, check_sample};
use crate::support::webgpu::{firefox_on_vulkan, validate_shaders};
use crate::support::{browser, compiled_to_webgpu, firefox, tool, workspace};

/// Prefixes of the cases that WebNN cannot hold. Each is explained in the file.
const REFUSED: &str = include_str!("refused.txt");

/// Images are for the page to decode.
const REFUSED_EVERYWHERE: [&str; 1] = ["image_decoder_"];

/// Their expected values are one generator's random numbers. `random.rs` tests the distributions.
const DRAWN_BY_NUMPY: [&str; 2] = ["bernoulli", "training_dropout"];

/// Its input is nearer to -1 than a float32 can be. `compile` notes that float64 is computed as float32.
const NEEDS_FLOAT64: &str = "log1p_near_negative_one_float64";

/// Only a module's loader can convert a port of uint64 or four bits, or give empty outputs with no graph.
const NEEDS_LOADER: [&str; 2] = ["which a browser's graph cannot convert", "every output is empty"];

#[track_caller]
fn assert_conforms(mut tally: Tally) {
    tally.failed.retain(|(name, why)| !(name == NEEDS_FLOAT64 && why.starts_with("browser: y[")));
    tally.assert_none_failed();
    let is_listed = |name: &str| REFUSED.lines().any(|prefix| !prefix.is_empty() && name.starts_with(prefix));
    let surprises = tally.refused.iter().filter(|(name, _)| !is_listed(name));
    let surprises = surprises.map(|(name, why)| format!("{name}: {}", why.replace('\n', " "))).join("\n");
    assert!(surprises.is_empty(), "refused:\n{surprises}");
    println!("{} pass and {} are refused", tally.passed, tally.refused.len());
}

#[test]
fn onnx_operator_tests() {
    assert_conforms(check_folder(&tool("onnx-cases/current"), &Target::portable()));
}

/// The front end is all that differs at older opsets, so the back ends get a sample.
#[test]
fn onnx_operator_tests_at_older_opsets() {
    let cases = tool("onnx-cases/older");
    let mut browser = browser();
    assert_conforms(check_sample(&mut browser, &cases, Engine::Evaluator, 1));
    assert_conforms(check_sample(&mut browser, &cases, Engine::Webnn(&Target::portable()), 7));
}

#[test]
fn some_operator_tests_for_the_browsers_own_limits() {
    let script = "return JSON.stringify((await navigator.ml.createContext()).opSupportLimits());";
    let mut browser = browser();
    let limits = browser.script(workspace(), script, ().into()).unwrap();
    let target = Target::from_json(limits.as_str().unwrap()).unwrap();
    assert_conforms(check_sample(&mut browser, &tool("onnx-cases/current"), Engine::Webnn(&target), 5));
}

#[test]
fn reported_faults() {
    assert_conforms(check_folder(&workspace().join("crates/webnnc/tests/cases"), &Target::portable()));
}

#[test]
fn operator_tests_and_reported_faults_through_emit_js() {
    let mut browser = browser();
    for (folder, stride) in
        [(tool("onnx-cases/current"), 3), (workspace().join("crates/webnnc/tests/cases"), 1)]
    {
        let mut tally = check_sample(&mut browser, &folder, Engine::BuildGraph, stride);
        tally.refused.retain(|(_, why)| !NEEDS_LOADER.iter().any(|reason| why.contains(reason)));
        assert_conforms(tally);
    }
}

#[track_caller]
fn assert_conforms_at_any_size(mut tally: Tally) {
    let is_drawn = |name: &str| DRAWN_BY_NUMPY.iter().any(|prefix| name.starts_with(prefix));
    tally.failed.retain(|(name, why)| !(is_drawn(name) && why.contains(": y[")));
    tally.assert_none_failed();
    let surprises = tally
        .refused
        .iter()
        .filter(|(name, _)| !REFUSED_EVERYWHERE.iter().any(|prefix| name.starts_with(prefix)));
    let surprises = surprises.map(|(name, why)| format!("{name}: {}", why.replace('\n', " "))).join("\n");
    assert!(surprises.is_empty(), "refused:\n{surprises}");
    println!("{} pass and {} are refused", tally.passed, tally.refused.len());
}

#[test]
fn onnx_operator_tests_on_wasm() {
    assert_conforms_at_any_size(check_sample(&mut browser(), &tool("onnx-cases/current"), Engine::Wasm, 1));
}

#[test]
fn some_older_opsets_on_wasm() {
    assert_conforms_at_any_size(check_sample(&mut browser(), &tool("onnx-cases/older"), Engine::Wasm, 11));
}

#[test]
fn some_operator_tests_in_firefox() {
    assert_conforms_at_any_size(check_sample(&mut firefox(), &tool("onnx-cases/current"), Engine::Wasm, 17));
}

#[test]
fn reported_faults_on_wasm() {
    let cases = workspace().join("crates/webnnc/tests/cases");
    assert_conforms_at_any_size(check_sample(&mut browser(), &cases, Engine::Wasm, 1));
}

#[test]
fn naga_validates_the_shaders_of_every_operator_test() {
    let mut count = 0;
    for case in tool("onnx-cases/current").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let model = Model::open(&case.join("model.onnx"));
        let module =
            model.and_then(|model| compiled_to_webgpu(Source::Onnx(&model, &ImportOptions::default())));
        count += module.map_or(0, |module| validate_shaders(module.path()));
    }
    assert!(count > 2000, "only {count} shaders were found");
}

/// A software adapter compiles slowly, so each compiler of shaders gets a sample.
#[test]
fn some_operator_tests_on_webgpu_with_tint() {
    let cases = tool("onnx-cases/current");
    assert_conforms_at_any_size(check_sample(&mut browser(), &cases, Engine::Webgpu, 37));
}

#[test]
fn some_operator_tests_on_webgpu_with_naga() {
    let cases = tool("onnx-cases/current");
    assert_conforms_at_any_size(check_sample(&mut firefox_on_vulkan(), &cases, Engine::Webgpu, 41));
}

#[test]
fn reported_faults_on_webgpu() {
    let cases = workspace().join("crates/webnnc/tests/cases");
    assert_conforms_at_any_size(check_sample(&mut firefox_on_vulkan(), &cases, Engine::Webgpu, 1));
}
