//! A cache of a fixed length, which ONNX Runtime changes in place. An input says how much of it is in use.

use webnnc_ir::{Builder, DType, Dim, Result, Value, dims, ensure};

use crate::ops::nn::heads::{key_positions, sizes};
use crate::ops::shape::gather::check_indices;

#[derive(Clone, Copy)]
pub(super) struct SharedBuffer {
    /// The tokens before this step.
    pub used: Value,
    /// In a beam search, which beam of its group holds each earlier token of a sequence.
    pub beams: Option<Value>,
}

impl SharedBuffer {
    pub fn new(g: &Builder, used: Value, beams: Option<Value>) -> Result<Self> {
        ensure!(g.ty(used).volume() == 1, "`past_sequence_length` is {}, but must be one number", g.ty(used));
        Ok(Self { used: g.cast(g.reshape(used, &[])?, DType::I32)?, beams })
    }

    /// The buffer, with the new rows after those in use.
    pub fn write(self, g: &Builder, past: Value, new: Value) -> Result<Value> {
        let [_, _, capacity, _] = sizes(g, past, "the cache")?;
        let count = g.shape(new)[2];
        let last = check_indices(g, g.add(self.used, count - 1)?, &[capacity])?;
        let slots = g.iota(DType::I32, capacity)?;
        let offsets = g.add(g.sub(slots, last)?, count - 1)?;
        let nearest = g.min(g.max(offsets, 0)?, count - 1)?;
        g.select(g.along_axis(g.equal(offsets, nearest)?, 2, 4)?, g.gather(new, nearest, 2)?, past)
    }

    /// Which slots hold a token, once `count` have been added.
    pub fn is_filled(self, g: &Builder, capacity: Dim, count: Dim) -> Result<Value> {
        g.lesser(key_positions(g, capacity)?, g.add(self.used, count)?)
    }

    /// What each sequence attends to. The other slots become zeros, since they may hold anything.
    pub fn read(self, g: &Builder, present: Value, count: Dim) -> Result<Value> {
        let [sequences, heads, capacity, _] = sizes(g, present, "the cache")?;
        let mut rows = present;
        if let Some(beams) = self.beams {
            let [_, width, _] = sizes(g, beams, "cache_indirection")?;
            let own = g.coordinates(DType::I32, g.shape(present), 0)?;
            let first_of_group = g.mul(g.div(own, width)?, width)?;
            let slots = g.coordinates(DType::I32, g.shape(present), 2)?;
            // ONNX Runtime follows the beams only in a step of one token.
            let is_earlier = g.lesser(slots, g.mul(self.used, count.is_equal(1))?)?;
            let beams = g.reshape(g.cast(beams, DType::I32)?, &dims![sequences, 1, capacity, 1])?;
            let beams =
                check_indices(g, g.select(is_earlier, beams, g.sub(own, first_of_group)?)?, &[width])?;
            let head = g.coordinates(DType::I32, g.shape(present), 1)?;
            let lanes = g.add(g.mul(g.add(first_of_group, beams)?, heads)?, head)?;
            let places = g.squeeze(g.add(g.mul(lanes, capacity)?, slots)?, &[3])?;
            rows = g.gather(g.flatten(present, &[3])?, places, 0)?;
        }
        g.select(g.transpose_matrices(self.is_filled(g, capacity, count)?)?, rows, 0)
    }
}

/// A mask or a bias need cover only the slots in use.
pub(super) fn covering(g: &Builder, mask: Value, capacity: Dim) -> Result<Value> {
    let Some(last) = g.rank(mask).checked_sub(1).filter(|&last| last > 0) else { return Ok(mask) };
    let covered = g.shape(mask)[last].min(capacity);
    g.pad_axis(g.narrow(mask, last, 0, covered)?, last, [Dim::ZERO, capacity - covered], 0)
}
