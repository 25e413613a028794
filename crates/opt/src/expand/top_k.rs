//! The best `k` elements along an axis: one by one if they are few, and otherwise by a sorting network.

use webnnc_ir::op::{Number, ReduceKind, TopK};
use webnnc_ir::{Builder, DType, Dim, MAX_SIZE, Result, Value, dims};

/// Up to here, a pass over the data for each result takes fewer nodes and less time than the network.
const FEW: usize = 16;

/// The position of what must lose every tie: padding, and elements that are taken already.
const NOWHERE: i64 = MAX_SIZE;

pub(super) fn expand(g: &Builder, op: &TopK) -> Result<Vec<Value>> {
    let &TopK { input, k, axis, largest } = op;
    let size = g.shape(input)[axis];
    let most = match k.range().1.min(size.range().1) {
        bound if bound <= u16::MAX.into() => bound as usize,
        _ => g.known_size(k, "`K`")?,
    };
    let sorter = Sorter { g, largest };
    let entries = sorter.entries(input, axis)?;
    let sorted = if most <= FEW {
        sorter.selection_sort(entries, axis, most)?
    } else {
        sorter.bitonic_sort(entries, axis, most)?
    };
    let mut indices = g.narrow(sorted, axis, 0, k)?;
    if g.dtype(input).is_float() {
        indices = g.wrap_indices(indices, size)?;
    }
    Ok(vec![g.gather_elements(input, indices, axis)?, g.cast(indices, DType::I64)?])
}

/// The positions that sort a vector of `count` integers upwards. Equal ones keep their order.
pub(super) fn ascending_order(g: &Builder, keys: Value, count: usize) -> Result<Value> {
    let sorter = Sorter { g, largest: false };
    g.narrow(sorter.bitonic_sort(sorter.entries(keys, 0)?, 0, count)?, 0, 0, count)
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

struct Sorter<'a> {
    g: &'a Builder<'a>,
    largest: bool,
}

impl Sorter<'_> {
    /// Keys in the order of `x` that compare without casts. NaN becomes infinity, and whichever of the two
    /// must come first wins the tie by counting its position from the end, which makes it negative.
    fn entries(&self, x: Value, axis: usize) -> Result<Entries> {
        let (g, dtype) = (self.g, self.g.dtype(x));
        let positions = g.coordinates(DType::I32, g.shape(x), axis)?;
        if !dtype.is_float() {
            return Ok(Entries {
                keys: if dtype.bits() < 32 { g.cast(x, DType::I32)? } else { x },
                positions,
            });
        }
        let (is_nan, from_end) = (g.is_nan(x)?, g.sub(positions, g.shape(x)[axis])?);
        let [of_nan, of_number] = if self.largest { [from_end, positions] } else { [positions, from_end] };
        Ok(Entries {
            keys: g.select(is_nan, f64::INFINITY, x)?,
            positions: g.select(is_nan, of_nan, of_number)?,
        })
    }

    fn worst(&self, keys: Value) -> Number {
        let ends = self.g.dtype(keys).integer_range().map(|(low, high)| [low, high].map(Number::Int));
        ends.unwrap_or([f64::NEG_INFINITY, f64::INFINITY].map(Number::Float))[usize::from(!self.largest)]
    }

    /// The positions of the best `count` keys, in order.
    fn selection_sort(&self, entries: Entries, axis: usize, count: usize) -> Result<Value> {
        let (g, kind) = (self.g, if self.largest { ReduceKind::Max } else { ReduceKind::Min });
        let Entries { mut keys, mut positions } = entries;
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

    /// Like [`Sorter::selection_sort`], by a bitonic merge sort that drops the worse half of each run once
    /// runs are long enough. Runs are `[length, how many, other axes]`, so that slices stay contiguous.
    fn bitonic_sort(&self, entries: Entries, axis: usize, count: usize) -> Result<Value> {
        let (g, shape) = (self.g, self.g.shape(entries.keys));
        let (size, leading) = (shape[axis], entries.map(|x| g.move_axis(g.expand(x, shape)?, axis, 0))?);
        let (mut runs, mut length) = (leading.map(|x| g.flatten(x, &[0, 1]))?, 1);
        for _ in 0..g.doublings(size)? {
            let [first, second] = self.pair_up(runs)?;
            let second = if length > 1 { second.map(|x| g.reverse(x, &[0]))? } else { second };
            let [better, worse] = self.exchange(first, second)?;
            runs = if length < count { better.zip(worse, |a, b| g.concat(&[a, b], 0))? } else { better };
            runs = self.bitonic_merge(runs, length)?;
            length *= if length < count { 2 } else { 1 };
        }
        let best = g.narrow(runs.positions, 1, 0, 1)?;
        let shape = [&dims![length], &g.shape(leading.keys)[1..]].concat();
        g.move_axis(g.reshape(best, &shape)?, 0, axis)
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
    fn bitonic_merge(&self, mut runs: Entries, stretch: usize) -> Result<Entries> {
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
        let wins_tie = g.and(g.equal(a.keys, b.keys)?, g.lesser(a.positions, b.positions)?)?;
        let wins = g.or(is_ahead, wins_tie)?;
        Ok([a.zip(b, |a, b| g.select(wins, a, b))?, b.zip(a, |b, a| g.select(wins, b, a))?])
    }
}
