//! This back end's passes, with no browser.

#[path = "../../../opt/tests/passes/harness.rs"]
mod harness;

use harness::Setup;
use webnnc_opt::Tuning;
use webnnc_wasm::PASSES;

#[test]
fn every_pass_gives_its_snapshots_and_keeps_the_results() {
    harness::check_table(PASSES, |pass| Setup {
        settings: Tuning::default(),
        prepare: |graph| graph,
        // The evaluator rounds each float16 step, and this pass only the last.
        tolerance: if pass == "wasm-types" { 2e-3 } else { 1e-5 },
    });
}
