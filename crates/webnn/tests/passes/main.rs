//! The legalizer's passes, with no browser.

#[path = "../../../opt/tests/passes/harness.rs"]
mod harness;
mod limits;
mod memory;
mod numbers;

use harness::Setup;
use itertools::Itertools;
use webnnc_ir::op::Layout;
use webnnc_opt::{Tuning, optimise};
use webnnc_webnn::{Legalizer, PASSES, Ports, Quirk, Seen, Target};

#[test]
fn every_pass_gives_its_snapshots_and_keeps_the_results() {
    harness::check_table(PASSES, |pass| Setup {
        settings: Legalizer::new(Target::portable(), Ports::Converted, Tuning::default()),
        // No file can spell a composite, but the shared passes find one in its formula.
        prepare: if pass == "expand" {
            |graph| optimise(&graph, Layout::Nhwc).unwrap()
        } else {
            |graph| graph
        },
        tolerance: 1e-5,
    });
}

#[test]
fn no_two_passes_share_a_name() {
    let shared = webnnc_opt::PASSES.iter().map(|pass| pass.name);
    assert!(shared.chain(PASSES.iter().map(|pass| pass.name)).all_unique());
}

#[test]
fn the_manual_lists_every_quirk() {
    let row = |&quirk: &Quirk| {
        let description = quirk.description();
        let place = match description.seen {
            Seen::Chromium => "Chromium",
            Seen::Chromium147 => "Chromium 147",
            Seen::CoreMlSource => "Core ML",
        };
        format!("| `{quirk:?}` | {place} | {} | {} |\n", description.fault, description.remedy)
    };
    let table: String = Quirk::ALL.iter().map(row).collect();
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/targets.md")).unwrap();
    assert!(manual.contains(&table), "docs/targets.md should have these rows:\n{table}");
}
