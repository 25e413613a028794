//! Matrix products and convolutions, with an epilogue that runs while their sums are in the cache.
//!
//! A convolution needs no unfolded copy of its input: a tile reads its rows through a table of addresses.

use webnnc_ir::Dim;
use webnnc_plan::task::Direction;

use super::bytes::{self, ByteRows};
use super::map::Map;
use super::pack::Packed;
use super::panel::{Encoding, Panel};
use super::tile::{Lanes, PANEL_BYTES, Span, TILE_ROWS, Tile};
use super::window::GeometryArguments;
use super::{Call, Count, Work, arguments, element};
use crate::lang::*;

/// The panels in a unit. Their sums for one row fill two cache lines.
const UNIT_PANELS: i32 = 4;

/// The size of one row of a unit's sums.
pub(super) const SUM_BYTES: i32 = UNIT_PANELS * PANEL_BYTES;

/// Up to this many rows go one by one, and more in tiles.
pub(crate) const FEW_ROWS: i32 = 2;

/// The elements of the left operand that a block of rows should have, to stay in the second-level cache.
const BLOCK_ELEMENTS: i64 = 48 << 10;

/// The least and the most tiles in a block. With fewer, fetching or expanding a panel takes too much of its time.
const BLOCK_TILES: [i64; 2] = [14, 28];

arguments!(
    /// A stack of products, each `rows` by `depth` by `columns`. Strides are in bytes, and the right one in panels.
    /// The arguments of the blocks, of a convolution's geometry and of the epilogue follow.
    ProductArguments {
        left, left_stride, row_stride, right, right_stride, rows, columns,
        /// In words of the right operand. A convolution's is that of all taps together.
        depth,
        /// The rows in a unit: a multiple of the tile's.
        block_rows,
    }
);

/// How the left operand's rows are found and multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rows {
    Few,
    Many,
    /// Their number is known only at run time.
    Any,
    /// Each is a window of an image whose pixels are `row_stride` apart.
    Windows,
}

/// A unit is a block of rows by `UNIT_PANELS` panels. The epilogue's axes are the stack, rows and columns.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Product {
    pub encoding: Encoding,
    pub rows: Rows,
    pub epilogue: Map,
}

#[derive(Clone, Copy)]
pub(crate) struct ProductSizes {
    pub items: Dim,
    pub rows: Dim,
    pub block_rows: Dim,
    /// The pieces that a row comes in.
    pub taps: Dim,
}

/// A thread's scratch memory. Its parts lie in the order of these methods.
struct Scratch<T> {
    block_rows: T,
    taps: T,
    /// Those of a panel, once it is expanded.
    steps: T,
}

impl<T: Count> Scratch<T> {
    fn sums_bytes(&self) -> T {
        self.block_rows * SUM_BYTES
    }

    /// The address of each row's piece for each tap. The next part starts on a cache line.
    fn table_bytes(&self) -> T {
        self.block_rows * self.taps * 4
    }

    fn panels_bytes(&self) -> T {
        self.steps * (Span::Wide as i32 * PANEL_BYTES)
    }

    /// The zeros that a tap in a convolution's padding reads: as many of the widest elements as it has steps.
    fn padding_bytes(steps_of_tap: T) -> T {
        steps_of_tap * 8
    }
}

impl Scratch<Dim> {
    /// With room to align the panel, and to write the zeros in whole vectors.
    fn bytes(&self) -> Dim {
        self.sums_bytes() + self.table_bytes() + self.panels_bytes() + Self::padding_bytes(self.steps) + 128
    }
}

impl Product {
    /// The rows in a unit: whole tiles, in blocks of about one size.
    pub fn block_rows(rows: Dim, depth: Dim) -> Dim {
        let [least, most] = BLOCK_TILES;
        let fitting =
            depth.as_int().map_or(least, |depth| BLOCK_ELEMENTS / i64::from(TILE_ROWS) / depth.max(1));
        let limit = fitting.clamp(least, most);
        let tiles = rows.div_ceil(TILE_ROWS).max(1);
        match tiles.as_int() {
            Some(_) => tiles.div_ceil(tiles.div_ceil(limit)) * TILE_ROWS,
            None => Dim::int(limit) * TILE_ROWS,
        }
    }

    pub fn work(&self, ProductSizes { items, rows, block_rows, taps }: ProductSizes, right: &Packed) -> Work {
        let steps = right.expanded_depth();
        let unit_columns = UNIT_PANELS * self.encoding.panel_columns();
        let units = items * rows.div_ceil(block_rows) * right.columns.div_ceil(unit_columns);
        let cost = (rows.min(block_rows) + 2) * (steps + self.epilogue.cost() + 4) * UNIT_PANELS;
        let byte_rows =
            if self.may_take_bytes() { bytes::scratch_bytes(block_rows, steps) } else { Dim::ZERO };
        Work::new(units, cost)
            .with_scratch(Scratch { block_rows, taps, steps }.bytes() + byte_rows)
            .with_multiply_adds(items * rows * right.columns * steps)
    }

    fn may_take_bytes(&self) -> bool {
        self.encoding == bytes::ENCODING && self.rows != Rows::Few
    }

    fn lanes(&self) -> Lanes {
        match self.encoding {
            Encoding::Integer { .. } => Lanes::Pairs,
            encoding => Lanes::Of(element::scalar(encoding.dtype()).vector()),
        }
    }

    pub(super) fn write(&self, call: &Call) {
        let given = ProductArguments::read(call);
        let first_panel = Panel::first(self.encoding, given.right, given.depth, call);
        let geometry = (self.rows == Rows::Windows).then(|| GeometryArguments::take(call));
        let epilogue = self.epilogue.read(call);

        let taps = geometry.map_or(U32.of(1), |geometry| geometry.window_height * geometry.window_width);
        let steps = given.depth * if self.lanes() == Lanes::Pairs { 2 } else { self.encoding.per_word() };
        let scratch = Scratch { block_rows: given.block_rows, taps, steps };
        let sums = call.scratch;
        let table = sums + scratch.sums_bytes();
        let expanded = (table + scratch.table_bytes() + 63) & -64;
        let padding = expanded + scratch.panels_bytes();
        if geometry.is_some() {
            range_by(0, Scratch::padding_bytes(steps / taps), 16, |at| store(padding + at, I32x4.of(0)));
        }

        let byte_rows = (self.may_take_bytes() && simd() == Simd::Relaxed).then(|| {
            ByteRows::new(padding + Scratch::padding_bytes(steps) + 16, given.block_rows, given.depth)
        });

        let width = self.encoding.panel_columns();
        let panels = given.columns.div_ceil(width);
        let blocks = (given.rows + given.block_rows - 1) / given.block_rows;
        let tabled = var(U32.of(-1));
        call.for_each_unit(|unit| {
            let (stacked_block, group) = unit.div_rem(panels.div_ceil(UNIT_PANELS));
            let (item, block) = stacked_block.div_rem(blocks);
            let left = given.left + item * given.left_stride;
            let first_row = block * given.block_rows;
            let rows = (given.rows - first_row).min(given.block_rows);
            let first = group * UNIT_PANELS;
            let end = (first + UNIT_PANELS).min(panels);
            let panel = |index: Val| first_panel.nth(item * given.right_stride + index);
            let sums_of = |index: Val| sums + (index - first) * PANEL_BYTES;

            let one_by_one = || {
                range(0, rows, |row| {
                    let start = left + (first_row + row) * given.row_stride;
                    let offset = row * SUM_BYTES;
                    if self.encoding.per_word() > 1 {
                        return range(first, end, |index| {
                            panel(index).multiply_row(start, sums_of(index) + offset)
                        });
                    }
                    // The last panel stands in for those that a unit lacks.
                    let words =
                        std::array::from_fn(|index| panel((first + index as i32).min(panels - 1)).words);
                    self.lanes().row(start, steps, words, sums + offset);
                });
            };
            let in_tiles = || {
                when(tabled.ne(stacked_block), || {
                    tabled.set(stacked_block);
                    let block = Block { left, stride: given.row_stride, first_row, rows };
                    match geometry {
                        Some(geometry) => block.list_windows(table, geometry, padding),
                        None => block.list_rows(table),
                    }
                    if let Some(byte_rows) = byte_rows {
                        when(byte_rows.are_faster, || byte_rows.split(table, rows, taps));
                    }
                });
                let depth = steps / taps;
                let as_packed = |span: Span, index: Val| {
                    let mut words = panel(index).words;
                    if self.encoding.per_word() > 1 {
                        words = expanded;
                        (0..span as i32).for_each(|own| {
                            panel(index + own).expand(expanded + steps * (own * PANEL_BYTES))
                        });
                    }
                    range_by(0, rows, TILE_ROWS, |row| {
                        let tile = Tile {
                            table: table + row * taps * 4,
                            taps,
                            depth,
                            panel: words,
                            result: sums_of(index) + row * SUM_BYTES,
                            stride: U32.of(SUM_BYTES),
                        };
                        self.lanes().tile(span, tile);
                    });
                };
                Span::cover(first, end, |span, index| match byte_rows {
                    None => as_packed(span, index),
                    Some(byte_rows) => either(
                        byte_rows.are_faster,
                        || byte_rows.multiply(span, panel(index).words, expanded, rows, sums_of(index)),
                        || as_packed(span, index),
                    ),
                });
            };
            match self.rows {
                Rows::Few => one_by_one(),
                Rows::Many | Rows::Windows => in_tiles(),
                Rows::Any => either(given.rows.le(FEW_ROWS), one_by_one, in_tiles),
            }

            let column = first * width;
            let count = (given.columns - column).min(UNIT_PANELS * width);
            range(0, rows, |row| {
                epilogue.compute(&[item, first_row + row], column, count, Some(sums + row * SUM_BYTES));
            });
        });
    }
}

/// Some rows of the left operand.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub left: Val,
    pub stride: Val,
    pub first_row: Val,
    pub rows: Val,
}

impl Block {
    /// Visits each place in whole tiles, and its row. The last row fills the spare places.
    fn for_each_place(self, body: impl FnOnce(Val, Val)) {
        range(0, self.rows.div_ceil(TILE_ROWS) * TILE_ROWS, |place| {
            body(place, self.first_row + place.min(self.rows - 1));
        });
    }

    pub fn list_rows(self, table: Val) {
        self.for_each_place(|place, row| store(table + place * 4, self.left + row * self.stride));
    }

    fn list_windows(self, table: Val, geometry: GeometryArguments<Val>, padding: Val) {
        self.for_each_place(|place, row| {
            let (tile, in_tile) = place.div_rem(TILE_ROWS);
            let (line, x) = row.div_rem(geometry.grid_width);
            let (image, y) = line.div_rem(geometry.grid_height);
            let entries =
                table + (tile * geometry.window_height * geometry.window_width * TILE_ROWS + in_tile) * 4;
            geometry.for_each_tap(Direction::Forward, image, [y, x], |tap, is_inside, pixel| {
                store(
                    entries + tap * (4 * TILE_ROWS),
                    is_inside.select(self.left + pixel * self.stride, padding),
                );
            });
        });
    }
}
