//! Matrices in panels, and weights that stay in few bits there.
//!
//! A 32-bit word may hold several of a column's elements, so one kernel packs every encoding, and the words
//! are expanded only in registers or a panel at a time.

use itertools::Itertools;
use webnnc_ir::DType;

use super::tile::PANEL_BYTES;
use super::{Call, arguments, element};
use crate::lang::*;

/// How a packed matrix holds its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Encoding {
    Plain(DType),
    Float16,
    /// Unsigned integers of 4 or 8 bits. A block of a column has a float32 scale, and a zero point if they share none.
    Quantized {
        bits: i32,
        shared_zero: Option<u8>,
    },
    /// Unsigned bytes that are multiplied as integers, less a zero point for each column or for all.
    Integer {
        shared_zero: Option<u8>,
    },
}

impl Encoding {
    pub fn per_word(self) -> i32 {
        match self {
            Self::Plain(_) => 1,
            Self::Float16 => 2,
            Self::Quantized { bits, .. } => 32 / bits,
            Self::Integer { .. } => 4,
        }
    }

    /// The type of the sums.
    pub fn dtype(self) -> DType {
        match self {
            Self::Plain(dtype) => dtype,
            Self::Integer { .. } => DType::I32,
            _ => DType::F32,
        }
    }

    pub fn panel_columns(self) -> i32 {
        PANEL_BYTES / element::bytes(self.dtype())
    }

    pub fn has_blocks(self) -> bool {
        matches!(self, Self::Quantized { .. } | Self::Integer { .. })
    }
}

arguments!(
    /// What an encoding with blocks needs. Scales and zero points are float32, packed like the words.
    Blocks { scales, zeros, count }
);

/// One panel of a packed matrix.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    pub encoding: Encoding,
    pub words: Val,
    /// In words.
    pub depth: Val,
    pub blocks: Blocks<Val>,
}

impl Panel {
    /// The first panel. It takes the arguments of the blocks, if the encoding has any.
    pub fn first(encoding: Encoding, words: Val, depth: Val, call: &Call) -> Self {
        let (none, one) = (U32.of(0), U32.of(1));
        let blocks = if encoding.has_blocks() {
            Blocks::read(call)
        } else {
            Blocks { scales: none, zeros: none, count: one }
        };
        Self { encoding, words, depth, blocks }
    }

    pub fn nth(self, index: Val) -> Self {
        let words = self.words + index * self.depth * PANEL_BYTES;
        if !self.encoding.has_blocks() {
            return Self { words, ..self };
        }
        let Blocks { scales, zeros, count } = self.blocks;
        let offset = index * count * PANEL_BYTES;
        Self { words, blocks: Blocks { scales: scales + offset, zeros: zeros + offset, count }, ..self }
    }

    fn subroutine(self, name: &str, [x, y]: [Val; 2], body: impl FnOnce(Self, [Val; 2])) {
        let Self { encoding, words, depth, blocks: Blocks { scales, zeros, count } } = self;
        let arguments = [words, depth, scales, zeros, count, x, y];
        subroutine(
            &format!("{name} {encoding:?}"),
            arguments,
            |[words, depth, scales, zeros, count, x, y]| {
                body(Self { encoding, words, depth, blocks: Blocks { scales, zeros, count } }, [x, y]);
            },
        );
    }

    /// Visits each block with its zero points and scales, and a function that visits its words.
    fn for_each_block(self, body: impl FnOnce([Val; 2], &dyn Fn() -> [Val; 2], &dyn Fn(&dyn Fn([Val; 2])))) {
        let block_bytes = self.depth / self.blocks.count * PANEL_BYTES;
        let halves = |ty, address: Val| [0, 16].map(|half| load(ty, address.at(half)));
        range_by(0, self.blocks.count * PANEL_BYTES, PANEL_BYTES, |block| {
            let zeros = match self.encoding {
                Encoding::Quantized { shared_zero, .. } | Encoding::Integer { shared_zero } => shared_zero
                    .map_or_else(
                        || halves(F32x4, self.blocks.zeros + block),
                        |zero| [F32x4.of(i32::from(zero)); 2],
                    ),
                _ => [F32x4.of(0); 2],
            };
            body(zeros, &|| halves(F32x4, self.blocks.scales + block), &|visit| {
                let end = self.words + block_bytes;
                do_while(|| {
                    visit(halves(I32x4, self.words));
                    self.words.advance(PANEL_BYTES);
                    self.words.ne(end)
                });
            });
        });
    }

    /// The element at this place in each word, before its zero point and scale.
    fn element(self, words: Val, place: i32) -> Val {
        let bits = 32 / self.encoding.per_word();
        let shifted = if place == 0 { words } else { words.shr_unsigned(place * bits) };
        match self.encoding {
            Encoding::Float16 => element::from_float16(shifted),
            _ if (place + 1) * bits == 32 => shifted.to(F32x4),
            _ => (shifted & ((1 << bits) - 1)).to(F32x4),
        }
    }

    /// Writes the panel as float32s, or for an integer product as pairs of 16-bit integers.
    pub fn expand(self, target: Val) {
        self.subroutine("expand", [target, U32.of(0)], |panel, [target, _]| {
            panel.for_each_block(|zeros, scales, for_each_word| {
                let is_integer = matches!(panel.encoding, Encoding::Integer { .. });
                let steps = if is_integer { 2 } else { panel.encoding.per_word() };
                let zeros = if is_integer { zeros.map(|zero| zero.to(I32x4) * 0x1_0001) } else { zeros };
                let scales = matches!(panel.encoding, Encoding::Quantized { .. }).then(scales);
                for_each_word(&|words| {
                    for (step, half) in itertools::iproduct!(0..steps, 0..2) {
                        let expanded = match scales {
                            _ if is_integer => byte_pair(words[half], step).combine(I::I16x8Sub, zeros[half]),
                            Some(scales) => (panel.element(words[half], step) - zeros[half]) * scales[half],
                            None => panel.element(words[half], step),
                        };
                        store(target.at(step * PANEL_BYTES + 16 * half as i32), expanded);
                    }
                    target.advance(steps * PANEL_BYTES);
                });
            });
        });
    }

    /// Multiplies one row by the panel, which is expanded only in registers.
    pub fn multiply_row(self, row: Val, result: Val) {
        self.subroutine("row of", [row, result], |panel, [row, result]| {
            let totals = match panel.encoding {
                Encoding::Integer { .. } => panel.integer_sums(row),
                Encoding::Quantized { bits, .. } => panel.quantized_sums(bits, row),
                _ => panel.float16_sums(row),
            };
            store(result, totals[0]);
            store(result.at(16), totals[1]);
        });
    }

    fn float16_sums(self, row: Val) -> [Val; 2] {
        // Each place has sums of its own, so that one need not wait for the other.
        let sums = [[0; 2]; 2].map(|halves| halves.map(|zero| var(F32x4.of(zero))));
        self.for_each_block(|_, _, for_each_word| {
            for_each_word(&|words| {
                for (place, sums) in (0..).zip(sums) {
                    let x = load_splat(F32x4, row.at(4 * place));
                    for (sum, words) in sums.into_iter().zip(words) {
                        sum.set(self.element(words, place).mul_add(x, sum));
                    }
                }
                row.advance(8);
            });
        });
        [0, 1].map(|half| sums[0][half] + sums[1][half])
    }

    /// A block adds `scale (Σ x q - zero Σ x)`. A weight is only masked where it stands in its half of a word,
    /// and so each place has sums of its own, too large by a power of two.
    fn quantized_sums(self, bits: i32, row: Val) -> [Val; 2] {
        let zeros = || [0; 2].map(|zero| var(F32x4.of(zero)));
        let (totals, per_word, places) = (zeros(), 32 / bits, 16 / bits);
        self.for_each_block(|zero_points, scales, for_each_word| {
            let (sums, row_sum) = ((0..places).map(|_| zeros()).collect_vec(), var(F32x4.of(0)));
            for_each_word(&|words| {
                for (first, words) in [(0, words), (places, words.map(|words| words.shr_unsigned(16)))] {
                    for (place, sums) in (0..).zip(&sums) {
                        let x = load_splat(F32x4, row.at(4 * (first + place)));
                        for (sum, words) in sums.iter().zip(words) {
                            let weights = words & (((1 << bits) - 1) << (place * bits));
                            sum.set(weights.to(F32x4).mul_add(x, *sum));
                        }
                    }
                }
                (0..per_word / 4).for_each(|vector| row_sum.advance(load(F32x4, row.at(16 * vector))));
                row.advance(4 * per_word);
            });
            let (row_sum, scales) = (row_sum.across_lanes(|a, b| a + b), scales());
            for half in 0..2 {
                let from_the_top = sums.iter().rev().map(|sums| sums[half]);
                let sum = from_the_top.reduce(|higher, sum| higher.mul_add(2_f64.powi(-bits), sum));
                let centred = sum.expect("there are places") - zero_points[half] * row_sum;
                totals[half].set(centred.mul_add(scales[half], totals[half]));
            }
        });
        totals
    }

    fn integer_sums(self, row: Val) -> [Val; 2] {
        let totals = [0; 2].map(|zero| var(I32x4.of(zero)));
        self.for_each_block(|zeros, _, for_each_word| {
            let zeros = zeros.map(|zero| zero.to(I32x4) * 0x1_0001);
            for_each_word(&|words| {
                for (step, half) in itertools::iproduct!(0..2, 0..2) {
                    let weights = byte_pair(words[half], step).combine(I::I16x8Sub, zeros[half]);
                    totals[half]
                        .advance(weights.combine(I::I32x4DotI16x8S, load_splat(I32x4, row.at(4 * step))));
                }
                row.advance(8);
            });
        });
        totals
    }
}

/// The first or second two bytes of each word, widened to 16 bits.
fn byte_pair(words: Val, which: i32) -> Val {
    const ZERO: u8 = 16;
    let source = |byte: usize| {
        if byte % 2 == 1 { ZERO } else { (byte / 4 * 4 + byte % 4 / 2) as u8 + 2 * which as u8 }
    };
    words.shuffle_bytes(I32x4.of(0), std::array::from_fn(source))
}

arguments!(
    /// The matrices are in a grid of some rows and `inner` columns.
    PackArguments { source, outer_stride, inner_stride, inner, column_stride, depth_stride, columns, depth, target }
);

/// Which axis of a matrix has its elements side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dense {
    Columns,
    Depth,
    Neither,
}

/// A unit is a panel. The last one's spare columns hold anything.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Pack {
    pub word_bytes: i32,
    pub dense: Dense,
}

impl Pack {
    pub(super) fn write(&self, call: &Call) {
        let given = PackArguments::read(call);
        let width = PANEL_BYTES / self.word_bytes;
        call.for_each_unit(|unit| {
            let (matrix, panel) = unit.div_rem(given.columns.div_ceil(width));
            let (outer, inner) = matrix.div_rem(given.inner);
            let matrix = given.source + outer * given.outer_stride + inner * given.inner_stride;
            let column =
                |index: Val| matrix + (panel * width + index).min(given.columns - 1) * given.column_stride;
            let target = given.target + unit * given.depth * PANEL_BYTES;
            let mut done = U32.of(0);
            if self.dense == Dense::Columns {
                let first = column(U32.of(0));
                return range(0, given.depth, |step| {
                    let (from, to) = (first + step * given.depth_stride, target + step * PANEL_BYTES);
                    [0, 16].into_iter().for_each(|half| store(to.at(half), load(I32x4, from.at(half))));
                });
            }
            if self.dense == Dense::Depth && self.word_bytes == 4 {
                done = given.depth & -4;
                let columns: [Val; 8] = std::array::from_fn(|index| column(U32.of(index as i32)));
                range_by(0, done * 4, 16, |at| {
                    for (half, &four) in (0..).zip(columns.as_chunks::<4>().0) {
                        for (step, row) in (0..).zip(transposed(four.map(|column| load(I32x4, column + at))))
                        {
                            store((target + at * 8).at(step * PANEL_BYTES + 16 * half), row);
                        }
                    }
                });
            }
            let word = if self.word_bytes == 4 { I32 } else { I64 };
            range(0, width, |index| {
                let (from, to) = (column(index), target + index * self.word_bytes);
                range(done, given.depth, |step| {
                    store(to + step * PANEL_BYTES, load(word, from + step * given.depth_stride));
                });
            });
        });
    }
}

fn transposed([a, b, c, d]: [Val; 4]) -> [Val; 4] {
    let interleaved = |lanes| [a.shuffle(b, lanes), c.shuffle(d, lanes)];
    let (low, high) = (interleaved([0, 4, 1, 5]), interleaved([2, 6, 3, 7]));
    let joined = |[ab, cd]: [Val; 2], lanes| ab.shuffle(cd, lanes);
    [
        joined(low, [0, 1, 4, 5]),
        joined(low, [2, 3, 6, 7]),
        joined(high, [0, 1, 4, 5]),
        joined(high, [2, 3, 6, 7]),
    ]
}

arguments!(
    /// `depth` counts words. The arguments of the blocks follow.
    LookupArguments { words, depth, columns, indices, target }
);

/// Reads columns of a packed matrix as rows of float32s, so that an embedding table needs no second copy.
/// A unit is an index.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Lookup {
    pub encoding: Encoding,
    pub index: DType,
}

impl Lookup {
    pub(super) fn write(&self, call: &Call) {
        let given = LookupArguments::read(call);
        let first = Panel::first(self.encoding, given.words, given.depth, call);
        let length = given.depth * self.encoding.per_word();
        call.for_each_unit(|unit| {
            let column = super::indexing::position(self.index, given.indices, unit, given.columns);
            let (panel, lane) = column.div_rem(8);
            let mut floats = first.nth(panel).words;
            if self.encoding.per_word() > 1 {
                floats = call.scratch;
                first.nth(panel).expand(floats);
            }
            let (from, to) = (floats + lane * 4, given.target + unit * length * 4);
            range(0, length, |step| store(to + step * 4, load(I32, from + step * PANEL_BYTES)));
        });
    }
}
