//! Sharing a group's threads out among results, as `team.wgsl` does.

use webnnc_ir::Dim;

use crate::kernel::{Call, Work};

/// The most threads that every adapter allows in a group.
pub(super) const MOST_THREADS: i32 = 256;

#[derive(Clone, Copy)]
pub(super) struct Teams {
    pub count: Dim,
    /// In a group.
    pub threads: i32,
    /// In a team. It is a power of two.
    pub lanes: i32,
    pub neighbours: Neighbours,
}

/// Whose elements lie side by side in memory, and so whose threads should.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Neighbours {
    Lanes,
    Teams,
}

/// Enough lanes that each has at most `share` of some items, up to `most`. An open count gets `typical`.
pub(super) fn lanes_for(items: Dim, share: i64, LaneLimits { typical, most }: LaneLimits) -> i32 {
    let enough =
        |items: i64| (items.max(1) as u64).div_ceil(share as u64).next_power_of_two().min(most as u64) as i32;
    match items.as_int() {
        Some(count) => enough(count),
        None => enough(items.range().1).min(typical),
    }
}

#[derive(Clone, Copy)]
pub(super) struct LaneLimits {
    pub typical: i32,
    pub most: i32,
}

impl Teams {
    pub fn bind(self, call: Call) -> Call {
        let spacing = if self.neighbours == Neighbours::Lanes { 1 } else { self.threads / self.lanes };
        call.size("teams", self.count).size("lanes", self.lanes).size("spacing", spacing)
    }

    pub fn work(self, team_cost: Dim) -> Work {
        Work {
            threads: self.threads,
            groups: self.count.div_ceil(self.threads / self.lanes),
            thread_cost: team_cost.div_ceil(self.lanes),
        }
    }
}
