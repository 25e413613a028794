//! Where the WebAssembly back end's time goes, and how near its products come to the machine's peak.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use xshell::Shell;

use super::site::Site;
use super::{Cases, limits, release_build};

/// Families with less of the time than this are left out.
const LEAST_SHARE: f64 = 0.02;

/// Show each kernel family's share of the time, and its rate against the measured peak
#[derive(clap::Args)]
pub struct BenchKernels {
    #[command(flatten)]
    cases: Cases,
}

#[derive(Deserialize)]
struct Profile {
    calls: Vec<Call>,
}

#[derive(Deserialize)]
struct Call {
    kernel: String,
    ms: f64,
    operations: f64,
}

impl BenchKernels {
    pub fn run(self, sh: &Shell) -> Result<()> {
        let (webnnc, mut known_peak) = (release_build(sh)?, None);
        let mut table =
            "| Model | Share of the time (rate, as a share of the peak) |\n| --- | --- |\n".to_string();
        for case in self.cases.list(sh)? {
            let site = Site::new(sh, &webnnc, &case, &[case.pinning(), vec!["--profile".into()]].concat())?;
            let peak =
                known_peak.map_or_else(|| limits::measure(sh, &site).map(|limits| limits.operations), Ok)?;
            known_peak = Some(peak);
            let (Profile { calls }, _) = site.call(sh, "inference", json!({ "engine": "wasm" }))?;
            table += &format!("| {} | {} |\n", case.name, shares(&calls, peak).join(", "));
        }
        table += &format!(
            "\nThe peak is {:.0} billion operations a second.\n",
            known_peak.unwrap_or_default() / 1e9
        );
        self.cases.publish(sh, "kernels", &table)
    }
}

/// The slowest family first.
fn shares(calls: &[Call], peak: f64) -> Vec<String> {
    let mut families: BTreeMap<&str, (f64, f64)> = BTreeMap::new();
    for call in calls {
        let (ms, operations) = families.entry(&call.kernel).or_default();
        (*ms, *operations) = (*ms + call.ms, *operations + call.operations);
    }
    let total: f64 = calls.iter().map(|call| call.ms).sum();
    let mut families: Vec<_> =
        families.into_iter().filter(|(_, (ms, _))| ms / total >= LEAST_SHARE).collect();
    families.sort_by(|(_, (a, _)), (_, (b, _))| b.total_cmp(a));
    let describe = |(name, (ms, operations)): (&str, (f64, f64))| {
        let rate = operations / (ms / 1e3) / peak;
        let rate = if operations > 0.0 { format!(" ({:.0}%)", 100.0 * rate) } else { String::new() };
        format!("{name} {:.0}%{rate}", 100.0 * ms / total)
    };
    families.into_iter().map(describe).collect()
}
