//! How much a call of a kernel has to do, so that the runtime can share it out among threads.

use std::ops::{Add, Mul};

use webnnc_ir::Dim;
use webnnc_plan::Launch;

use crate::lang::Val;

#[derive(Clone, Copy)]
pub(crate) struct Work {
    units: Dim,
    /// Roughly the processor cycles of one unit.
    cost: Dim,
    /// The bytes that each thread needs.
    scratch: Dim,
    multiply_adds: Dim,
}

impl Work {
    pub(super) fn new(units: impl Into<Dim>, cost: impl Into<Dim>) -> Self {
        Self { units: units.into(), cost: cost.into(), scratch: Dim::ZERO, multiply_adds: Dim::ZERO }
    }

    pub(super) fn with_scratch(self, scratch: Dim) -> Self {
        Self { scratch, ..self }
    }

    /// Those of the whole call, where they are what takes its time.
    pub(super) fn with_multiply_adds(self, multiply_adds: Dim) -> Self {
        Self { multiply_adds, ..self }
    }
}

/// In the order of the runtime's `call`.
impl From<Work> for Launch {
    fn from(Work { units, cost, scratch, multiply_adds }: Work) -> Self {
        Self { sizes: vec![units, cost, scratch], operations: multiply_adds * 2 }
    }
}

/// A size, as the schedule or as a kernel has it. A layout of scratch memory is written once, for both.
pub(super) trait Count:
    Copy + Add<Output = Self> + Mul<Output = Self> + Mul<i32, Output = Self>
{
    fn groups_of(self, size: i32) -> Self;
}

impl Count for Dim {
    fn groups_of(self, size: i32) -> Self {
        self.div_ceil(size)
    }
}

impl Count for Val {
    fn groups_of(self, size: i32) -> Self {
        self.div_ceil(size)
    }
}
