//! Finding the updates that go to the same place.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::{Binary, BinaryKind, ReduceKind, ScatterND};
use webnnc_ir::{Builder, DType, Dim, Result, Stage, Tensor, Value};

use super::top_k::ascending_order;

/// Up to this many indices, comparing every pair is cheaper than sorting.
pub(super) const FEW: usize = 1024;

/// A sorting network needs its size at compile time. Without that, every pair is compared, up to this many.
const MAX_COMPARED: usize = 8192;

/// The updates to each place, as a linked list.
pub(super) struct Chains {
    /// For each update, the last one before it with the same target, or -1.
    previous: Value,
    /// No chain has more links.
    pub longest: usize,
    /// Whether an update ends its chain.
    pub is_last: Value,
}

impl Chains {
    /// `targets` is an int32 vector of non-negative indices.
    pub fn of(g: &Builder, targets: Value) -> Result<Self> {
        match g.shape(targets)[0].as_usize() {
            _ if g.stage(targets) == Stage::Compile => Self::at_compile_time(g, targets),
            Some(count) if count > FEW => Self::by_sorting(g, targets, count),
            _ => Self::by_comparing(g, targets),
        }
    }

    fn at_compile_time(g: &Builder, targets: Value) -> Result<Self> {
        let targets = g.force(targets, "the indices")?;
        let (targets, mut latest) = (targets.elements::<i32>(), FxHashMap::default());
        let previous =
            (0..).zip(&*targets).map(|(at, target)| latest.insert(target, at).unwrap_or(-1)).collect();
        let is_last = (0..).zip(&*targets).map(|(at, target)| u8::from(latest[target] == at)).collect();
        Ok(Self {
            previous: g.constant(Tensor::vector::<i32>(previous))?,
            longest: targets.iter().counts().into_values().max().unwrap_or_default(),
            is_last: g.constant(Tensor::vector(is_last).cast(DType::Bool))?,
        })
    }

    fn by_comparing(g: &Builder, targets: Value) -> Result<Self> {
        let count = g.shape(targets)[0];
        let longest = (count.range().1 as usize).min(MAX_COMPARED);
        g.require(Dim::from(longest).at_least(count), || format!("{count} indices are more than {longest}"))?;
        let at = g.iota(DType::I32, count)?;
        let matches = g.select(g.equal(g.unsqueeze(targets, &[1])?, targets)?, at, -1)?;
        let greatest = |of| g.reduce(ReduceKind::Max, of, &[1], false);
        Ok(Self {
            previous: greatest(g.select(g.lesser(at, g.unsqueeze(at, &[1])?)?, matches, -1)?)?,
            longest,
            is_last: g.equal(greatest(matches)?, at)?,
        })
    }

    fn by_sorting(g: &Builder, targets: Value, count: usize) -> Result<Self> {
        let order = ascending_order(g, targets, count)?;
        let sorted = g.gather(targets, order, 0)?;
        let (front, back) = (|x| g.narrow(x, 0, 0, count - 1), |x| g.narrow(x, 0, 1, count - 1));
        let continues = g.equal(front(sorted)?, back(sorted)?)?;
        // The neighbour on one side with the same target, put back in the updates' order.
        let link = |neighbours, padding: [i32; 2]| {
            let links = g.pad_axis(g.select(continues, neighbours, -1)?, 0, padding.map(Dim::from), -1)?;
            g.push(ScatterND::new(links, g.unsqueeze(order, &[1])?, links))
        };
        Ok(Self {
            previous: link(front(order)?, [1, 0])?,
            longest: count,
            is_last: g.lesser(link(back(order)?, [0, 1])?, 0)?,
        })
    }

    /// Combines each row with all before it in its chain. Every step doubles how far a link reaches.
    pub fn accumulate(&self, g: &Builder, kind: BinaryKind, mut rows: Value) -> Result<Value> {
        let mut previous = self.previous;
        for _ in 0..self.longest.next_power_of_two().ilog2() {
            let is_linked = g.greater_or_equal(previous, 0)?;
            let combined = g.push(Binary::new(kind, g.gather(rows, previous, 0)?, rows))?;
            rows = g.select(g.unsqueeze(is_linked, &[1])?, combined, rows)?;
            previous = g.select(is_linked, g.gather(previous, previous, 0)?, previous)?;
        }
        Ok(rows)
    }
}
