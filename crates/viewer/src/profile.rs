//! Measured times, put on the steps that they belong to.

use indexmap::IndexSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{Picture, Step};

/// One kernel's time in one run, as `verify --profile` reports it.
#[derive(Deserialize)]
pub struct Measurement {
    /// The name of the source's node.
    pub node: String,
    pub operator: String,
    pub kernel: String,
    pub ms: f64,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timing {
    ms: f64,
    kernels: Vec<String>,
    /// Whether `ms` is this step's estimated part of a time that was measured for several.
    is_shared: bool,
}

impl Picture {
    /// Gives the steps their mean times over `runs`, and returns the nodes that no step came from.
    pub fn add_profile<'a>(&mut self, runs: &'a [Vec<Measurement>]) -> IndexSet<&'a str> {
        let operators = self.steps.iter().enumerate().filter(|(_, step)| step.is_operator());
        let by_node = operators.map(|(index, step)| (step.name.clone(), index)).into_group_map();
        let (mut strays, mut stray_ms) = (IndexSet::new(), 0.0);
        for measured in runs.iter().flatten() {
            let ms = measured.ms / runs.len() as f64;
            if let Some(steps) = by_node.get(&measured.node) {
                self.share_out(ms, measured, steps);
            } else {
                strays.insert(&*measured.node);
                stray_ms += ms;
            }
        }
        if runs.len() > 1 {
            self.facts.push(("Times".into(), format!("the mean of {} runs", runs.len())));
        }
        if !strays.is_empty() {
            self.facts.push(("Time of nodes not shown".into(), format!("{stray_ms:.2} ms")));
        }
        strays
    }

    /// A node may become several steps. Those of the measured operator, or else all, share by their cost.
    fn share_out(&mut self, ms: f64, measured: &Measurement, steps: &[usize]) {
        let is_measured = |&index: &usize| self.steps[index].op.eq_ignore_ascii_case(&measured.operator);
        let exact = steps.iter().copied().filter(is_measured).collect_vec();
        let sharers = if exact.is_empty() { steps } else { &exact };
        let weight = |step: &Step| step.flops.unwrap_or_default().max(1.0);
        let total: f64 = sharers.iter().map(|&index| weight(&self.steps[index])).sum();
        for &index in sharers {
            let share = weight(&self.steps[index]) / total;
            let timing = self.steps[index].timing.get_or_insert_default();
            timing.ms += ms * share;
            timing.is_shared |= sharers.len() > 1;
            if !timing.kernels.contains(&measured.kernel) {
                timing.kernels.push(measured.kernel.clone());
            }
        }
    }
}
