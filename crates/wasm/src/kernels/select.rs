//! Choosing elements by their values.

use webnnc_ir::{DType, Dim};

use super::{Call, Work, arguments, element};
use crate::lang::*;

/// Which elements are the best.
#[derive(Clone, Copy, PartialEq)]
struct Order {
    dtype: DType,
    largest: bool,
}

/// A binary heap of positions in a row. The root is the one that ranks last.
struct Heap {
    order: Order,
    row: Val,
    entries: Val,
}

impl Heap {
    fn entry(&self, slot: Val) -> Val {
        load(U32, self.entries + slot * 4)
    }

    fn key(&self, position: Val) -> Val {
        element::read(self.order.dtype, self.row + position * element::bytes(self.order.dtype))
    }

    /// NaN is the greatest, and the lower position wins a tie.
    fn ranks_before(&self, a: Val, b: Val) -> Val {
        let [x, y] = if self.order.largest { [a, b] } else { [b, a] }.map(|position| self.key(position));
        let exceeds = |x: Val, y: Val| x.gt(y) | (x.is_nan() & y.eq(y));
        exceeds(x, y) | (exceeds(y, x).eq(0) & a.lt(b))
    }

    /// Puts a position in a slot, and moves it down for as long as a child ranks after it.
    fn sift_down(&self, position: Val, slot: Val, size: Val) {
        subroutine(
            self.order,
            [self.row, self.entries, position, slot, size],
            |order, [row, entries, position, slot, size]| {
                let heap = Self { order, row, entries };
                let child = var(slot * 2 + 1);
                repeat_while(
                    || child.lt(size),
                    || {
                        when((child + 1).lt(size), || {
                            child.advance(heap.ranks_before(heap.entry(child), heap.entry(child + 1)));
                        });
                        let descend = || {
                            store(entries + slot * 4, heap.entry(child));
                            slot.set(child);
                            child.set(slot * 2 + 1);
                        };
                        either(heap.ranks_before(position, heap.entry(child)), descend, || child.set(size));
                    },
                );
                store(entries + slot * 4, position);
            },
        );
    }

    /// Leaves the positions of the best `count` elements of the row in the entries, the best first.
    fn select(&self, length: Val, count: Val) {
        range(0, count, |placed| {
            let slot = count - 1 - placed;
            self.sift_down(slot, slot, count);
        });
        let root = U32.of(0);
        range(count, length, |position| {
            when(self.ranks_before(position, self.entry(root)), || self.sift_down(position, root, count));
        });
        range(1, count, |sorted| {
            let size = count - sorted;
            let moved = self.entry(size);
            store(self.entries + size * 4, self.entry(root));
            self.sift_down(moved, root, size);
        });
    }
}

arguments!(TopKArguments { input, values, indices, length, count });

/// A unit is a row. Scratch memory holds `count` positions.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct TopK {
    pub dtype: DType,
    pub largest: bool,
}

impl TopK {
    pub fn work(rows: Dim, length: Dim, count: Dim) -> Work {
        Work::new(rows * count.min(1), length * 5 + count * 100).with_scratch(count * 4)
    }

    pub(super) fn write(&self, call: &Call) {
        let TopKArguments { input, values, indices, length, count } = TopKArguments::read(call);
        let dtype = self.dtype;
        let width = element::bytes(self.dtype);
        call.for_each_unit(|unit| {
            let heap = Heap {
                order: Order { dtype, largest: self.largest },
                row: input + unit * length * width,
                entries: call.scratch,
            };
            heap.select(length, count);
            range(0, count, |rank| {
                let position = heap.entry(rank);
                let at = unit * count + rank;
                element::write(dtype, values + at * width, heap.key(position));
                store(indices + at * 8, position.to(I64));
            });
        });
    }
}

arguments!(NonzeroArguments { mask, positions, length, count });

/// The positions of the first `count` true elements, as one unit. Those that are missing are 0.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Nonzero;

impl Nonzero {
    pub fn work() -> Work {
        Work::new(1, 1)
    }

    pub(super) fn write(&self, call: &Call) {
        let NonzeroArguments { mask, positions, length, count } = NonzeroArguments::read(call);
        let found = var(U32.of(0));
        range(0, length, |position| {
            when(element::read(DType::Bool, mask + position).ne(0) & found.lt(count), || {
                store(positions + found * 8, position.to(I64));
                found.advance(1);
            });
        });
        range(found, count, |missing| store(positions + missing * 8, I64.of(0)));
    }
}

arguments!(
    /// `limit`, `overlap` and `threshold` are the addresses of an int64 and two float32s.
    SuppressArguments { boxes, scores, limit, overlap, threshold, kept, classes, count }
);

/// Greedy non-maximum suppression. A unit is one class of one image. For each box, scratch memory has room
/// for three words: a candidate's score, its number, and its rank.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Suppress;

impl Suppress {
    pub fn work(classes: Dim, boxes: Dim) -> Work {
        Work::new(classes, boxes * 20).with_scratch(boxes * 12)
    }

    pub(super) fn write(&self, call: &Call) {
        let given = SuppressArguments::read(call);
        let limit = load(I64, given.limit).clamp(0, given.count.to(I64)).to(U32);
        let [overlap, threshold] = [given.overlap, given.threshold].map(|address| load(F32, address));
        let [keys, numbers, entries] = [0, 4, 8].map(|words| call.scratch + given.count * words);
        call.for_each_unit(|unit| {
            let scores = given.scores + unit * given.count * 4;
            let kept = given.kept + unit * given.count * 4;
            let boxes = given.boxes + unit / given.classes * given.count * 16;
            let candidates = var(U32.of(0));
            let found = var(U32.of(0));
            let rank = var(U32.of(0));
            range(0, given.count, |number| {
                let score = load(F32, scores + number * 4);
                store(kept + number * 4, I32.of(-1));
                when(score.gt(threshold), || {
                    store(keys + candidates * 4, score);
                    store(numbers + candidates * 4, number);
                    candidates.advance(1);
                });
            });
            let heap = Heap { order: Order { dtype: DType::F32, largest: true }, row: keys, entries };
            heap.select(candidates, candidates);
            repeat_while(
                || rank.lt(candidates) & found.lt(limit),
                || {
                    let number = load(U32, numbers + heap.entry(rank) * 4);
                    let earlier = var(U32.of(0));
                    let is_clear = var(I32.of(1));
                    repeat_while(
                        || earlier.lt(found) & is_clear,
                        || {
                            let pair = [number, load(U32, kept + earlier * 4)].map(|each| boxes + each * 16);
                            is_clear.set(intersection_over_union(pair).gt(overlap).eq(0));
                            earlier.advance(1);
                        },
                    );
                    when(is_clear, || {
                        store(kept + found * 4, number);
                        found.advance(1);
                    });
                    rank.advance(1);
                },
            );
        });
    }
}

/// A box is its two lower coordinates and then its two higher ones.
fn intersection_over_union(addresses: [Val; 2]) -> Val {
    let [a, b] = addresses.map(|address| load(F32x4, address));
    let area = |low: Val, high: Val| {
        let sides = (high.shuffle(high, [2, 3, 2, 3]) - low).at_least(0);
        sides.lane(0) * sides.lane(1)
    };
    let intersection = area(a.at_least(b), a.at_most(b));
    intersection / (area(a, a) + area(b, b) - intersection)
}
