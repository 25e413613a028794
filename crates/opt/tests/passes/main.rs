//! The shared passes, with no browser.

mod exactness;
mod harness;

use harness::Setup;
use webnnc_ir::op::Layout;
use webnnc_opt::{Compression, PASSES, Settings, Tuning};

#[test]
fn every_pass_gives_its_snapshots_and_keeps_the_results() {
    harness::check_table(PASSES, |pass| {
        let (tuning, tolerance) = match pass {
            "float16" => (Tuning { computes_in_float16: true, ..Tuning::default() }, 2e-3),
            "compress" => (Tuning { compression: Some(Compression::Int8), ..Tuning::default() }, 2e-2),
            _ => (Tuning::default(), 1e-5),
        };
        Setup { settings: Settings { layout: Layout::Nhwc, tuning }, prepare: |graph| graph, tolerance }
    });
}
