//! ONNX's own test data, and models for faults that other converters' users have reported.

use itertools::Itertools;
use webnnc_webnn::Target;

use crate::support::cases::{Tally, check_folder};
use crate::support::{browser, tool, workspace};

/// Prefixes of the cases that we refuse. Each is explained in the file.
const REFUSED: &str = include_str!("refused.txt");

/// Its input is nearer to -1 than a float32 can be. `compile` notes that float64 is computed as float32.
const NEEDS_FLOAT64: &str = "log1p_near_negative_one_float64";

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

#[test]
fn onnx_operator_tests_at_older_opsets() {
    assert_conforms(check_folder(&tool("onnx-cases/older"), &Target::portable()));
}

#[test]
fn onnx_operator_tests_for_the_browsers_own_limits() {
    let script = "return JSON.stringify((await navigator.ml.createContext()).opSupportLimits());";
    let limits = browser().script(workspace(), script, ().into()).unwrap();
    assert_conforms(check_folder(
        &tool("onnx-cases/current"),
        &Target::from_json(limits.as_str().unwrap()).unwrap(),
    ));
}

#[test]
fn reported_faults() {
    assert_conforms(check_folder(&workspace().join("crates/webnnc/tests/cases"), &Target::portable()));
}
