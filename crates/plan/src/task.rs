//! The work that a device is asked to do. Each task has one form, whichever operators it came from.
//!
//! A view is contiguous where that is said, and may have any strides otherwise. Images are `[batch, height, width,
//! channels]`.

use webnnc_ir::op::{ArgKind, BinaryKind};
use webnnc_ir::{DType, Dim};
use webnnc_module::Quantization;

use crate::{Formula, View};

/// Computes a formula for each element. As an *epilogue* it follows another task, whose sums it reads.
#[derive(Clone, Debug)]
pub struct Map {
    pub formula: Formula,
    /// Each has the result's shape.
    pub operands: Vec<View>,
    pub result: View,
}

/// A stack of matrix products.
pub struct Product<Matrix> {
    /// `[stack, rows, depth]`, with dense rows.
    pub left: View,
    /// One matrix for the whole stack, or one for each item.
    pub right: Matrix,
    /// Over `[stack, rows, columns]`. If it reads a second accumulator, the matrix has twice as many columns.
    pub epilogue: Map,
}

/// A product whose rows are the windows of an image.
pub struct Convolution<Matrix> {
    pub image: View,
    pub groups: usize,
    pub geometry: Geometry,
    /// For each group, a column for each output channel. Along it lie the window's lines, taps and input channels.
    pub filter: Matrix,
    /// Over `[groups, pixels, channels of a group]`.
    pub epilogue: Map,
}

/// How a grid of windows lies over an image. Each pair is for the height and then the width.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub image: [Dim; 2],
    pub grid: [Dim; 2],
    pub window: [Dim; 2],
    pub strides: [usize; 2],
    pub dilations: [usize; 2],
    pub padding_before: [Dim; 2],
    pub padding_after: [Dim; 2],
}

impl Geometry {
    pub fn taps(&self) -> Dim {
        self.window[0] * self.window[1]
    }
}

/// Windows that keep channels apart: pools and depthwise convolutions.
pub struct Window {
    pub combination: Combination,
    pub direction: Direction,
    /// How many images there are.
    pub batch: Dim,
    /// Contiguous. For [`Combination::Overlap`], each pixel has a row of channels for each tap.
    pub image: View,
    /// For [`Combination::Weighted`]: a contiguous row of channels for each tap.
    pub weights: Option<View>,
    pub geometry: Geometry,
    /// Over `[pixels, channels]`.
    pub epilogue: Map,
}

/// A convolution or a pool of float32s on separate planes, for a device that [prefers](crate::Device::prefers_planes)
/// that. Its images are `[batch, channels, height, width]`.
pub struct Stencil {
    /// Not [`Combination::Overlap`].
    pub combination: Combination,
    pub image: View,
    pub groups: Dim,
    /// For [`Combination::Weighted`]: contiguous `[outputs, inputs of a group, height, width]`.
    pub weights: Option<View>,
    pub geometry: Geometry,
    pub epilogue: Map,
}

/// What a device knows when it chooses between a [`Stencil`] and a task whose channels come last.
#[derive(Clone, Copy)]
pub struct Channels {
    pub groups: Dim,
    /// Of one group, as are the outputs.
    pub inputs: Dim,
    pub outputs: Dim,
    /// Whether the image lies in planes already.
    pub are_planes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combination {
    Weighted,
    Max,
    /// Padding does not count.
    Average,
    Sum,
    /// The second half of a transposed convolution: each tap adds its own share of a pixel.
    Overlap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// A window gathers pixels of the image.
    Forward,
    /// Each pixel of the image spreads over a window of the grid.
    Transposed,
}

/// Works along the middle axis of a contiguous `[outer, length, inner]`.
pub struct Reduction {
    pub kind: ReductionKind,
    pub input: View,
    /// Contiguous.
    pub result: View,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReductionKind {
    Fold(BinaryKind),
    Mean,
    /// The position of the first extreme, as this type.
    Position(ArgKind, DType),
    RunningSum {
        exclusive: bool,
        reversed: bool,
    },
}

/// Normalizes each row of a contiguous `[rows, length]`. All its views are contiguous.
pub struct Normalization {
    pub norm: Norm,
    pub epsilon: f64,
    pub input: View,
    pub scale: Option<View>,
    pub bias: Option<View>,
    pub result: View,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Norm {
    Softmax,
    Layer,
    RootMeanSquare,
}

/// `softmax(query · keyᵀ + mask) · value`, on `[batch, heads, length, width]`. Neighbouring query heads may share
/// a head of keys and values.
pub struct Attention {
    /// With dense rows.
    pub query: View,
    pub key: View,
    pub value: View,
    /// With a dense row as long as the keys. Its other axes may have size 1.
    pub mask: Option<View>,
    /// Whether a row of NaN weights, as when every key is masked, counts as zeros.
    pub zeroes_nan: bool,
    /// With dense rows.
    pub result: View,
}

/// Picks along the middle axis of `[outer, length, inner]`. All its views are contiguous.
///
/// Here and below, a negative index counts from the end, and one that is out of range is clamped.
pub struct Gather {
    pub input: View,
    pub indices: View,
    pub result: View,
    /// Whether it is also the [`IndexCheck`] of its indices. Only costly dispatches get this.
    pub checks: bool,
}

/// Picks columns of a product's weight, as rows of float32s, so that an embedding table needs no second copy.
pub struct Lookup<Matrix> {
    pub table: Matrix,
    /// Contiguous, as is the result.
    pub indices: View,
    pub result: View,
    /// As for a [`Gather`].
    pub checks: bool,
}

/// Updates rows of a matrix in place, one after another. All its views are contiguous.
pub struct Scatter {
    pub matrix: View,
    pub rows: View,
    pub updates: View,
    /// Without one, an update replaces its row.
    pub reduction: Option<BinaryKind>,
}

/// Records a fault if one of some contiguous indices lies outside `-size..size`. A readback then reports it.
pub struct IndexCheck {
    pub indices: View,
    pub size: Dim,
}

/// Fills a contiguous vector with 0, 1, 2 and so on.
pub struct Iota {
    pub result: View,
}

/// The best elements of each row of `[rows, length]`, in order. All its views are contiguous.
pub struct TopK {
    pub input: View,
    pub largest: bool,
    /// `[rows, k]`, as are the int64 indices.
    pub values: View,
    pub indices: View,
}

/// The positions of the first true elements of a contiguous vector.
pub struct Nonzero {
    pub mask: View,
    pub positions: View,
}

/// Greedy non-maximum suppression, as the operator `suppress` defines it. All its views are contiguous.
pub struct Suppression {
    pub boxes: View,
    pub scores: View,
    pub limit: View,
    pub overlap: View,
    pub threshold: View,
    pub kept: View,
}

/// A weight as the download holds it, with each of a product's columns in one piece.
pub struct StoredMatrix {
    pub columns: usize,
    pub depth: usize,
    pub form: StoredForm,
    /// A vector of their bytes.
    pub elements: View,
}

pub enum StoredForm {
    Float32,
    Float16,
    /// The zero points are bytes, and absent if the quantization has one for all.
    Quantized {
        quantization: Quantization,
        scales: View,
        zero_points: Option<View>,
    },
    /// Like `Quantized`, to be multiplied as integers. Its scales are all 1.
    Integers {
        quantization: Quantization,
        zero_points: Option<View>,
    },
}

/// Unsigned bytes, each less the zero point of its column. Both views are contiguous.
pub struct IntegerMatrix {
    /// `[columns, depth]`.
    pub bytes: View,
    /// `[columns, 1]`, as float32s.
    pub zero_points: View,
}
