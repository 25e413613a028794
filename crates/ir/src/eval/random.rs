//! Random numbers: those of a module's `seed`, so that the two can be compared. Each thread has a sequence.

use std::cell::Cell;

use crate::Tensor;

thread_local!(static COUNTER: Cell<u32> = const { Cell::new(0) });

/// Starts this thread's sequence again.
pub fn seed_random_numbers(seed: u32) {
    COUNTER.set(seed);
}

pub(super) fn uniform(count: usize) -> Tensor {
    Tensor::vector((0..count).map(|_| (next() >> 8) as f32 / (1 << 24) as f32).collect())
}

/// As `seededRandom` in the runtime.
fn next() -> u32 {
    let counter = COUNTER.get().wrapping_add(0x9e37_79b9);
    COUNTER.set(counter);
    let once = (counter ^ (counter >> 16)).wrapping_mul(0x85eb_ca6b);
    let twice = (once ^ (once >> 13)).wrapping_mul(0xc2b2_ae35);
    twice ^ (twice >> 16)
}
