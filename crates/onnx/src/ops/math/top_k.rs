//! The best `k` elements along an axis: one by one if they are few, and otherwise by a sorting network.

use webnnc_ir::op::{Number, ReduceKind};
use webnnc_ir::{Builder, DType, Dim, MAX_SIZE, Result, Type, Value, dims, error};

use super::prefix::doublings;
use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[op("TopK", 1, 1..=2).lower_many(2, top_k)];

/// Up to here, a pass over the data for each result takes fewer nodes and less time than the network.
const FEW: usize = 16;

/// The position of what must lose every tie: padding, and elements that are taken already.
const NOWHERE: i64 = MAX_SIZE;

fn top_k(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, k) = (n.input(0)?, n.dim(1, "K")?.ok_or_else(|| error!("`k` is missing"))?);
    let (axis, largest) = (n.axis(x, -1)?, n.attr_since(11, "largest", true)?);
    // Sorted results are right either way.
    n.attr_since(11, "sorted", true)?;
    let size = g.shape(x)[axis];
    let failure = || format!("`K` is {k}, but must be from 0 to the axis's size, {size}");
    g.require(k.at_least(0), failure)?;
    g.require(size.at_least(k), failure)?;

    let mut shape = g.shape(x).to_vec();
    shape[axis] = k;
    if shape.contains(&Dim::ZERO) {
        return [g.dtype(x), DType::I64]
            .map(|dtype| g.full(&Type::new(dtype, &shape), 0))
            .into_iter()
            .collect();
    }
    let most = match k.range().1.min(size.range().1) {
        bound if bound <= u16::MAX.into() => bound as usize,
        _ => g.known_size(k, "`K`")?,
    };
    let (contest, keys) = (Contest { g, largest }, keys(g, x)?);
    let best = if most <= FEW {
        contest.one_by_one(keys, axis, most)?
    } else {
        contest.network(keys, axis, most)?
    };
    let best = g.narrow(best, axis, 0, k)?;
    Ok(vec![g.gather_elements(x, best, axis)?, g.cast(best, DType::I64)?])
}

/// The positions that sort a vector of `count` integers upwards. Equal ones keep their order.
pub(crate) fn ascending_order(g: &Builder, keys: Value, count: usize) -> Result<Value> {
    g.narrow(Contest { g, largest: false }.network(keys, 0, count)?, 0, 0, count)
}

/// Values in the same order that compare without casts, and with NaN as the greatest.
fn keys(g: &Builder, x: Value) -> Result<Value> {
    match g.dtype(x) {
        dtype if dtype.is_float() => g.select(g.is_nan(x)?, f64::INFINITY, x),
        dtype if dtype.bits() < 32 => g.cast(x, DType::I32),
        _ => Ok(x),
    }
}

/// Keys, and where on the axis each came from.
#[derive(Clone, Copy)]
struct Entries {
    keys: Value,
    positions: Value,
}

impl Entries {
    fn map(self, f: impl Fn(Value) -> Result<Value>) -> Result<Self> {
        Ok(Self { keys: f(self.keys)?, positions: f(self.positions)? })
    }

    fn zip(self, other: Self, f: impl Fn(Value, Value) -> Result<Value>) -> Result<Self> {
        Ok(Self { keys: f(self.keys, other.keys)?, positions: f(self.positions, other.positions)? })
    }
}

struct Contest<'a> {
    g: &'a Builder<'a>,
    largest: bool,
}

impl Contest<'_> {
    fn worst(&self, keys: Value) -> Number {
        let ends = self.g.dtype(keys).integer_range().map(|(low, high)| [low, high].map(Number::Int));
        ends.unwrap_or([f64::NEG_INFINITY, f64::INFINITY].map(Number::Float))[usize::from(!self.largest)]
    }

    /// The positions of the best `count` keys, in order.
    fn one_by_one(&self, mut keys: Value, axis: usize, count: usize) -> Result<Value> {
        let (g, kind) = (self.g, if self.largest { ReduceKind::Max } else { ReduceKind::Min });
        let mut positions = g.coordinates(DType::I32, g.shape(keys), axis)?;
        let mut winners = Vec::new();
        for _ in 0..count {
            let is_best = g.equal(keys, g.reduce(kind, keys, &[axis], true)?)?;
            let winner = g.min_over(g.select(is_best, positions, NOWHERE)?, &[axis])?;
            let is_taken = g.equal(positions, winner)?;
            keys = g.select(is_taken, self.worst(keys), keys)?;
            positions = g.select(is_taken, NOWHERE, positions)?;
            winners.push(winner);
        }
        g.concat(&winners, axis)
    }

    /// Like [`Contest::one_by_one`], by a bitonic merge sort that drops the worse half of each run once
    /// runs are long enough. Runs are `[length, how many, other axes]`, so that slices stay contiguous.
    fn network(&self, keys: Value, axis: usize, count: usize) -> Result<Value> {
        let (g, size) = (self.g, self.g.shape(keys)[axis]);
        let leading = g.move_axis(keys, axis, 0)?;
        let keys = g.flatten(leading, &[0, 1])?;
        let positions = g.expand(g.coordinates(DType::I32, g.shape(keys), 1)?, g.shape(keys))?;
        let (mut runs, mut length) = (Entries { keys, positions }, 1);
        for _ in 0..doublings(g, size)? {
            let [first, second] = self.pair_up(runs)?;
            let second = if length > 1 { second.map(|x| g.reverse(x, &[0]))? } else { second };
            let [better, worse] = self.exchange(first, second)?;
            runs = if length < count { better.zip(worse, |a, b| g.concat(&[a, b], 0))? } else { better };
            runs = self.sort_bitonic(runs, length)?;
            length *= if length < count { 2 } else { 1 };
        }
        let best = g.narrow(runs.positions, 1, 0, 1)?;
        g.move_axis(g.reshape(best, &[&dims![length], &g.shape(leading)[1..]].concat())?, 0, axis)
    }

    /// Deals the runs into two equal groups, with a run of padding if their number may be odd.
    fn pair_up(&self, mut runs: Entries) -> Result<[Entries; 2]> {
        let (g, count) = (self.g, self.g.shape(runs.keys)[1]);
        let half = count.div_ceil(2);
        if half * 2 != count {
            let padded = |x, fill: Number| g.pad_axis(x, 1, [Dim::ZERO, Dim::ONE], fill);
            let keys = padded(runs.keys, self.worst(runs.keys))?;
            runs = Entries { keys, positions: padded(runs.positions, NOWHERE.into())? };
        }
        Ok([runs.map(|x| g.narrow(x, 1, 0, half))?, runs.map(|x| g.narrow(x, 1, half, half))?])
    }

    /// Sorts each stretch of this length, given that it rises and then falls or the other way round.
    fn sort_bitonic(&self, mut runs: Entries, stretch: usize) -> Result<Entries> {
        let (g, shape) = (self.g, self.g.shape(runs.keys));
        for distance in (0..stretch.ilog2()).rev().map(|step| 1_usize << step) {
            let span = shape[1] * shape[2] * distance;
            let rows = runs.map(|x| g.reshape(x, &dims![shape[0].div_floor(2 * distance), span * 2]))?;
            let half = |start| rows.map(|x| g.narrow(x, 1, start, span));
            let [better, worse] = self.exchange(half(Dim::ZERO)?, half(span)?)?;
            runs = better.zip(worse, |a, b| g.concat(&[a, b], 1))?;
        }
        runs.map(|x| g.reshape(x, shape))
    }

    /// The better and the worse of each pair. The lower position wins a tie.
    fn exchange(&self, a: Entries, b: Entries) -> Result<[Entries; 2]> {
        let g = self.g;
        let is_ahead = if self.largest { g.greater(a.keys, b.keys)? } else { g.lesser(a.keys, b.keys)? };
        let wins = g.or(is_ahead, g.and(g.equal(a.keys, b.keys)?, g.lesser(a.positions, b.positions)?)?)?;
        Ok([a.zip(b, |a, b| g.select(wins, a, b))?, b.zip(a, |b, a| g.select(wins, b, a))?])
    }
}
