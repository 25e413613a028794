//! Choosing the scale and the zero point of each block of a weight, from its numbers alone.

use half::f16;
use rayon::prelude::*;
use webnnc_ir::DType;

pub(super) const FLOAT16_MAX: f32 = 65504.0;

/// How many steps of 4 bits a block's range is tried at. Past 15 its extremes are clipped, for finer steps between.
const SPANS: [f32; 7] = [14.6, 15.0, 15.4, 15.8, 16.2, 16.7, 17.3];

/// Adding this rounds a small float32 to an integer, in one instruction that every processor has for vectors.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

const LANES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Width {
    /// From −127 to 127, around 0.
    Byte,
    /// From 0 to 15, around a zero point.
    Nibble,
}

impl Width {
    pub fn dtype(self) -> DType {
        if self == Self::Byte { DType::I8 } else { DType::U4 }
    }
}

/// Whether scales of about this size keep their precision in float16, whose normal numbers end at 2⁻¹⁴.
pub(super) fn is_normal_in_float16(scale: f32) -> bool {
    scale >= f16::MIN_POSITIVE.to_f32()
}

pub(super) struct Grids {
    pub scales: Vec<f32>,
    pub zero_points: Vec<u8>,
}

impl Grids {
    pub fn fit(weights: &[f32], block_size: usize, width: Width) -> Self {
        let steps = if width == Width::Byte { 127.0 } else { 7.5 };
        let blocks = weights.chunks(block_size);
        let mean_peak = blocks.clone().map(|block| f64::from(peak(block))).sum::<f64>() / blocks.len() as f64;
        let is_narrow = is_normal_in_float16(mean_peak as f32 / steps);
        // A block of zeros still needs a scale to divide by.
        let least = f16::MIN_POSITIVE_SUBNORMAL.to_f32();
        let storable = |scale: f32| match is_narrow {
            true => f16::from_f32(scale.max(least)).to_f32(),
            false => scale.max(f32::MIN_POSITIVE),
        };
        let grid = |block: &[f32]| match width {
            Width::Byte => (storable(peak(block) / steps), 0),
            Width::Nibble => best_for_nibbles(block, storable),
        };
        let (scales, zero_points) = weights.par_chunks(block_size).map(grid).unzip();
        Self { scales, zero_points }
    }
}

fn peak(block: &[f32]) -> f32 {
    block.iter().fold(0.0, |peak, weight| if weight.abs() > peak { weight.abs() } else { peak })
}

/// Of several grids that nearly span the block and 0, the one with the least squared error.
fn best_for_nibbles(block: &[f32], storable: impl Fn(f32) -> f32) -> (f32, u8) {
    let low = block.iter().copied().fold(0.0, f32::min);
    let high = block.iter().copied().fold(0.0, f32::max);
    let mut best = (f64::INFINITY, 1.0, 0);
    for span in SPANS {
        let scale = storable((high - low) / span);
        let centred = (7.5 - (low + high) / 2.0 / scale) as u8;
        for zero_point in [centred, centred + 1].map(|point| point.min(15)) {
            let error = squared_error(block, scale, zero_point);
            if error < best.0 {
                best = (error, scale, zero_point);
            }
        }
    }
    (best.1, best.2)
}

fn squared_error(block: &[f32], scale: f32, zero_point: u8) -> f64 {
    let per_step = scale.recip();
    let lowest = -f32::from(zero_point);
    let highest = lowest + 15.0;
    let mut sums = [0.0; LANES];
    for weights in block.as_chunks::<LANES>().0 {
        for (sum, weight) in sums.iter_mut().zip(weights) {
            let steps = weight * per_step;
            let nearest = steps.clamp(lowest, highest) + ROUNDER - ROUNDER;
            *sum += (steps - nearest) * (steps - nearest);
        }
    }
    f64::from(sums.iter().sum::<f32>()) * f64::from(scale).powi(2)
}
