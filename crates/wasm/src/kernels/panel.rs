//! One panel of a packed matrix, whose weights may stay in few bits.
//!
//! A 32-bit word may hold several of a column's elements. The words are expanded only in registers, or a panel at a time.

use itertools::{Itertools, iproduct};
use webnnc_ir::DType;

use super::tile::PANEL_BYTES;
use super::{Call, arguments, element};
use crate::lang::*;

/// The weights of a word that are multiplied between two shifts. With more, their masks and sums outgrow x86's registers.
const PLACES: i32 = 3;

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
    BlockArguments { scales, zeros, count }
);

/// One panel of a packed matrix.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    pub encoding: Encoding,
    pub words: Val,
    /// In words.
    pub depth: Val,
    pub blocks: BlockArguments<Val>,
}

impl Panel {
    /// The first panel. It takes the arguments of the blocks, if the encoding has any.
    pub fn first(encoding: Encoding, words: Val, depth: Val, call: &Call) -> Self {
        let blocks = if encoding.has_blocks() {
            BlockArguments::read(call)
        } else {
            BlockArguments { scales: U32.of(0), zeros: U32.of(0), count: U32.of(1) }
        };
        Self { encoding, words, depth, blocks }
    }

    pub fn nth(self, index: Val) -> Self {
        let words = self.words + index * self.depth * PANEL_BYTES;
        if !self.encoding.has_blocks() {
            return Self { words, ..self };
        }
        let BlockArguments { scales, zeros, count } = self.blocks;
        let offset = index * count * PANEL_BYTES;
        Self {
            words,
            blocks: BlockArguments { scales: scales + offset, zeros: zeros + offset, count },
            ..self
        }
    }

    /// Calls `body` as a subroutine, with this panel and two more arguments.
    fn subroutine(self, [x, y]: [Val; 2], body: impl FnOnce(Self, [Val; 2]) + 'static) {
        let Self { encoding, words, depth, blocks: BlockArguments { scales, zeros, count } } = self;
        let arguments = [words, depth, scales, zeros, count, x, y];
        subroutine(encoding, arguments, move |encoding, [words, depth, scales, zeros, count, x, y]| {
            body(Self { encoding, words, depth, blocks: BlockArguments { scales, zeros, count } }, [x, y]);
        });
    }

    /// The body must visit each block's words, which moves the panel on to the next block.
    fn for_each_block(self, body: impl FnOnce(Block)) {
        let bytes = self.depth / self.blocks.count * PANEL_BYTES;
        range_by(0, self.blocks.count * PANEL_BYTES, PANEL_BYTES, |offset| {
            body(Block { panel: self, offset, bytes })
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
        self.subroutine([target, U32.of(0)], |panel, [target, _]| {
            panel.for_each_block(|block| match panel.encoding {
                Encoding::Integer { .. } => block.expand_integers(target),
                _ => block.expand_floats(target),
            });
        });
    }

    /// Multiplies one row by the panel, which is expanded only in registers.
    pub fn multiply_row(self, row: Val, result: Val) {
        self.subroutine([row, result], |panel, [row, result]| {
            let totals = match panel.encoding {
                Encoding::Integer { .. } => panel.integer_sums(row),
                Encoding::Quantized { bits, .. } => panel.quantized_sums(bits, row),
                _ => panel.float16_sums(row),
            };
            store(result, totals[0]);
            store(result.at(16), totals[1]);
        });
    }

    fn float16_sums(self, row: Val) -> Halves {
        // Each place has sums of its own, so that one need not wait for the other.
        let sums = [(); 2].map(|()| zero_sums(F32x4));
        self.for_each_block(|block| {
            block.for_each_word(|words| {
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

    /// A block adds `scale (Σ x q - zero Σ x)`. One shift of a word serves several places, whose weights are only
    /// masked where they stand. So each place has sums of its own, too large by a power of two.
    fn quantized_sums(self, bits: i32, row: Val) -> Halves {
        let totals = zero_sums(F32x4);
        let per_word = 32 / bits;
        let masks = (0..PLACES).map(|place| var(I32x4.of(((1 << bits) - 1) << (place * bits)))).collect_vec();
        self.for_each_block(|block| {
            let sums = (0..PLACES).map(|_| zero_sums(F32x4)).collect_vec();
            let row_sum = var(F32x4.of(0));
            block.for_each_word(|mut words| {
                for (index, (&mask, sums)) in (0..per_word).zip(masks.iter().zip(&sums).cycle()) {
                    let is_lowest = index % PLACES == 0;
                    if is_lowest && index > 0 {
                        words = words.map(|words| words.shr_unsigned(PLACES * bits));
                    }
                    let stands_alone = is_lowest && index + 1 == per_word;
                    let x = load_splat(F32x4, row.at(4 * index));
                    for (sum, words) in sums.iter().zip(words) {
                        let weights = if stands_alone { words } else { words & mask };
                        sum.set(weights.to(F32x4).mul_add(x, *sum));
                    }
                }
                (0..per_word / 4).for_each(|vector| row_sum.advance(load(F32x4, row.at(16 * vector))));
                row.advance(4 * per_word);
            });
            let row_sum = row_sum.across_lanes(|a, b| a + b);
            let zero_points = block.zero_points();
            let scales = block.scales();
            for half in 0..2 {
                let from_the_top = sums.iter().rev().map(|sums| sums[half]);
                let sum = from_the_top.reduce(|higher, sum| higher.mul_add(2_f64.powi(-bits), sum));
                let centred = sum.expect("there are places") - zero_points[half] * row_sum;
                totals[half].set(centred.mul_add(scales[half], totals[half]));
            }
        });
        totals
    }

    fn integer_sums(self, row: Val) -> Halves {
        let totals = zero_sums(I32x4);
        self.for_each_block(|block| {
            let zero_points = block.zero_point_pairs();
            block.for_each_word(|words| {
                for (step, half) in iproduct!(0..2, 0..2) {
                    let weights = byte_pair(words[half], step).combine(I::I16x8Sub, zero_points[half]);
                    totals[half]
                        .advance(weights.combine(I::I32x4DotI16x8S, load_splat(I32x4, row.at(4 * step))));
                }
                row.advance(8);
            });
        });
        totals
    }
}

/// A value for each of a panel's eight columns, in two vectors.
type Halves = [Val; 2];

fn load_halves(ty: Ty, address: Val) -> Halves {
    [0, 16].map(|offset| load(ty, address.at(offset)))
}

fn zero_sums(ty: Ty) -> Halves {
    [(); 2].map(|()| var(ty.of(0)))
}

/// The stretch of a panel whose columns have one scale and zero point each. A float panel is one block.
#[derive(Clone, Copy)]
struct Block {
    panel: Panel,
    /// That of its parameters, among the panel's.
    offset: Val,
    bytes: Val,
}

impl Block {
    fn scales(self) -> Halves {
        load_halves(F32x4, self.panel.blocks.scales + self.offset)
    }

    fn zero_points(self) -> Halves {
        match self.panel.encoding {
            Encoding::Quantized { shared_zero: Some(zero), .. }
            | Encoding::Integer { shared_zero: Some(zero) } => [F32x4.of(i32::from(zero)); 2],
            _ => load_halves(F32x4, self.panel.blocks.zeros + self.offset),
        }
    }

    /// Each as two 16-bit integers.
    fn zero_point_pairs(self) -> Halves {
        self.zero_points().map(|zero| zero.to(I32x4) * 0x1_0001)
    }

    fn for_each_word(self, body: impl FnOnce(Halves)) {
        let words = self.panel.words;
        let end = words + self.bytes;
        do_while(|| {
            body(load_halves(I32x4, words));
            words.advance(PANEL_BYTES);
            words.ne(end)
        });
    }

    /// Stores `expanded(words, step, half)` for each of a word's steps, and moves `target` on.
    fn expand_words(self, target: Val, steps: i32, expanded: impl Fn(Val, i32, usize) -> Val) {
        self.for_each_word(|words| {
            for (step, half) in iproduct!(0..steps, 0..2) {
                store(target.at(step * PANEL_BYTES + 16 * half as i32), expanded(words[half], step, half));
            }
            target.advance(steps * PANEL_BYTES);
        });
    }

    fn expand_integers(self, target: Val) {
        let zero_points = self.zero_point_pairs();
        self.expand_words(target, 2, |words, step, half| {
            byte_pair(words, step).combine(I::I16x8Sub, zero_points[half])
        });
    }

    fn expand_floats(self, target: Val) {
        let panel = self.panel;
        let steps = panel.encoding.per_word();
        if !panel.encoding.has_blocks() {
            return self.expand_words(target, steps, |words, step, _| panel.element(words, step));
        }
        let zero_points = self.zero_points();
        let scales = self.scales();
        self.expand_words(target, steps, |words, step, half| {
            (panel.element(words, step) - zero_points[half]) * scales[half]
        });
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
