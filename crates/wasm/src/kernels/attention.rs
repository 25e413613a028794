//! `softmax(query · keyᵀ + mask) · value`, a few rows of scores at a time.

use webnnc_ir::Dim;

use super::normalize::Row;
use super::product::Block;
use super::tile::{Lanes, PANEL_BYTES, Span, TILE_ROWS, Tile};
use super::{Call, Count, Work, arguments};
use crate::lang::*;

/// The queries in a unit of the tiled kernel.
const BLOCK_ROWS: i32 = 4 * TILE_ROWS;

arguments!(
    /// `group` heads of queries share one of keys and values. Five operands' [`Strides`] follow: the query's,
    /// key's, value's, mask's and result's. Packed keys and values have no stride for rows.
    AttentionArguments { heads, group, queries, keys }
);

arguments!(Strides { address, batch, head, row });

impl Strides<Val> {
    fn row(self, batch: Val, head: Val, row: Val) -> Val {
        self.address + batch * self.batch + head * self.head + row * self.row
    }
}

/// A unit is one head's block of queries, or one query. Scratch memory has a table of rows, and then for each
/// query its result and its scores, in whole panels.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Attention {
    /// Multiples of 4.
    pub key_width: i32,
    pub value_width: i32,
    pub has_mask: bool,
    /// Whether a row of NaN weights, as when every key is masked, counts as zeros.
    pub zeroes_nan: bool,
    pub method: Method,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    /// Blocks of queries, by packed keys and values.
    Tiled,
    /// One query at a time, by keys and values with dense rows.
    Direct,
}

/// Room for the table of a block's queries, that of its scores, and its sums of weights.
const TABLE_BYTES: i32 = 16 * BLOCK_ROWS;

/// A query's scores, in whole panels.
fn score_bytes<T: Count>(keys: T) -> T {
    keys.groups_of(8) * PANEL_BYTES
}

impl Attention {
    /// The queries in a unit.
    fn block_rows(&self) -> i32 {
        if self.method == Method::Tiled { BLOCK_ROWS } else { 1 }
    }

    /// A query's result, in whole panels.
    fn mixed_bytes(&self) -> i32 {
        (self.value_width + 7) / 8 * PANEL_BYTES
    }

    pub fn work(
        &self,
        batch: Dim,
        AttentionArguments { heads, queries, keys, .. }: AttentionArguments<Dim>,
    ) -> Work {
        let rows = self.block_rows();
        let widths = Dim::from(self.key_width + self.value_width);
        let steps_per_cycle = if self.method == Method::Tiled { 8 } else { 3 };
        let cost = (keys + 8) * rows * (widths + 32).div_ceil(steps_per_cycle);
        Work::new(batch * heads * queries.div_ceil(rows), cost)
            .with_scratch((score_bytes(keys) + self.mixed_bytes()) * rows + TABLE_BYTES)
            .with_multiply_adds(batch * heads * queries * keys * widths)
    }

    pub(super) fn write(&self, call: &Call) {
        let AttentionArguments { heads, group, queries, keys } = AttentionArguments::read(call);
        let [query, key, value, mask, result] = [(); 5].map(|()| Strides::read(call));
        let block_rows = self.block_rows();
        let table = call.scratch;
        let totals = call.scratch + 8 * BLOCK_ROWS;
        let mixed = table + TABLE_BYTES;
        let mixed_stride = self.mixed_bytes();
        let scores = mixed + block_rows * mixed_stride;
        let score_stride = score_bytes(keys);

        call.for_each_unit(|unit| {
            let (stacked_head, block) = unit.div_rem(queries.div_ceil(block_rows));
            let (batch, head) = stacked_head.div_rem(heads);
            let first_row = block * block_rows;
            let rows = (queries - first_row).min(block_rows);
            let own_queries =
                Block { left: query.row(batch, head, U32.of(0)), stride: query.row, first_row, rows };
            let [own_keys, own_values] =
                [key, value].map(|shared| shared.row(batch, head / group, U32.of(0)));

            if self.method == Method::Tiled {
                multiply(own_queries, table, U32.of(self.key_width), own_keys, keys, scores, score_stride);
            } else {
                self.dot_keys(query.row(batch, head, first_row), own_keys, key.row, keys, scores);
            }
            range(0, rows, |row| {
                let scores = scores + row * score_stride;
                let mask = mask.row(batch, head, first_row + row);
                store(totals + row * 4, self.weigh(Row { start: scores, length: keys }, mask).lane(0));
            });
            if self.method == Method::Tiled {
                let weights = Block { left: scores, stride: score_stride, first_row: U32.of(0), rows };
                let columns = U32.of(self.value_width);
                let stride = U32.of(mixed_stride);
                multiply(weights, table, keys, own_values, columns, mixed, stride);
            } else {
                self.mix_values(scores, own_values, value.row, keys, mixed);
            }
            range(0, rows, |row| {
                let total = load_splat(F32x4, totals + row * 4);
                // With no keys at all, the sums are empty.
                let is_void = if self.zeroes_nan { total.eq(0) | total.is_nan() } else { total.eq(0) };
                let from = mixed + row * mixed_stride;
                let to = result.row(batch, head, first_row + row);
                let factor = F32x4.of(1) / total;
                range_by(0, 4 * self.value_width, 16, |at| {
                    store(to + at, is_void.select(F32x4.of(0), load(F32x4, from + at) * factor));
                });
            });
        });
    }

    /// Turns scores into weights that are not yet normalised, and returns their sum.
    fn weigh(&self, scores: Row, mask: Val) -> Val {
        let peak = scores.peak(|at, score| {
            if !self.has_mask {
                return score;
            }
            let masked = score + load(F32x4, mask + at);
            store(scores.start + at, masked);
            masked
        });
        scores.exponentiate(peak, scores.start)
    }

    fn dot_keys(&self, query: Val, keys: Val, stride: Val, count: Val, scores: Val) {
        let vectors = vectors_at_a_time(self.key_width, 4);
        range(0, count, |index| {
            let key = keys + index * stride;
            let sums = zeros(vectors);
            range_by(0, 4 * self.key_width, 16 * vectors, |offset| {
                let query = query + offset;
                let key = key + offset;
                sums.iter().for_each(|&(at, sum)| {
                    sum.set(load(F32x4, query.at(at)).mul_add(load(F32x4, key.at(at)), sum))
                });
            });
            let total = sums.into_iter().map(|(_, sum)| sum).reduce(|a, b| a + b).expect("there are sums");
            store(scores + index * 4, total.across_lanes(|a, b| a + b).lane(0));
        });
    }

    fn mix_values(&self, weights: Val, values: Val, stride: Val, count: Val, mixed: Val) {
        let vectors = vectors_at_a_time(self.value_width, 8);
        range_by(0, 4 * self.value_width, 16 * vectors, |offset| {
            let sums = zeros(vectors);
            range(0, count, |index| {
                let weight = load_splat(F32x4, weights + index * 4);
                let value = values + offset + index * stride;
                sums.iter().for_each(|&(at, sum)| sum.set(load(F32x4, value.at(at)).mul_add(weight, sum)));
            });
            sums.into_iter().for_each(|(at, sum)| store((mixed + offset).at(at), sum));
        });
    }
}

fn vectors_at_a_time(width: i32, most: i32) -> i32 {
    (1..=most).rev().find(|vectors| width % (4 * vectors) == 0).unwrap_or(1)
}

/// Sums for consecutive vectors, each with its offset.
fn zeros(vectors: i32) -> Vec<(i32, Val)> {
    (0..vectors).map(|index| (16 * index, var(F32x4.of(0)))).collect()
}

/// A block of rows times a packed matrix, in whole tiles and panels.
fn multiply(block: Block, table: Val, depth: Val, packed: Val, columns: Val, result: Val, stride: Val) {
    block.list_rows(table);
    Span::cover(U32.of(0), columns.div_ceil(8), |span, panel| {
        let words = packed + panel * depth * PANEL_BYTES;
        let result = result + panel * PANEL_BYTES;
        range_by(0, block.rows, TILE_ROWS, |row| {
            let table = table + row * 4;
            let result = result + row * stride;
            Lanes::Of(F32x4).tile(span, Tile { table, taps: U32.of(1), depth, panel: words, result, stride });
        });
    });
}
