//! A product's right operand. Kernels read a weight as it is stored, so nearly none is copied.

use webnnc_ir::{DType, Dim, dims};
use webnnc_module::Quantization;
use webnnc_plan::View;
use webnnc_plan::task::{IntegerMatrix, StoredForm, StoredMatrix};

use super::map::bound_operands;
use super::{Gpu, Planner};
use crate::kernel::{Call, Definition};

/// The step of a shader that takes one octet at a time.
pub(super) const OCTET: i64 = 8;

/// A run that is longer than any column.
const WHOLE_COLUMN: i32 = 1 << 30;

#[derive(Clone)]
pub(crate) enum Matrix {
    /// `[outer, inner, columns, depth]`.
    Plain(View),
    Halves(Halves),
    Quantized(Box<Quantized>),
}

/// A float16 weight.
#[derive(Clone)]
pub(crate) struct Halves {
    /// `[columns, depth / 4]`, with four in each element.
    quads: View,
    allows_half_sums: bool,
}

#[derive(Clone)]
pub(crate) struct Quantized {
    /// `[columns, depth]` in bytes, or `[columns, depth / 8]` in words of four-bit integers.
    integers: View,
    depth: Dim,
    /// How many of a column's elements share a scale.
    run: i32,
    /// `[columns, runs]`, as are the zero points.
    scales: View,
    zero_points: View,
}

impl Matrix {
    pub(super) fn columns(&self) -> Dim {
        match self {
            Self::Plain(view) => view.shape[2],
            Self::Halves(halves) => halves.quads.shape[0],
            Self::Quantized(quantized) => quantized.integers.shape[0],
        }
    }

    pub(super) fn depth(&self) -> Dim {
        match self {
            Self::Plain(view) => view.shape[3],
            Self::Halves(halves) => halves.quads.shape[1] * 4,
            Self::Quantized(quantized) => quantized.depth,
        }
    }

    /// At most.
    pub(super) fn bindings(&self, planner: &Planner) -> usize {
        match self {
            Self::Plain(_) | Self::Halves(_) => 1,
            Self::Quantized(quantized) => {
                1 + bound_operands(planner, [&quantized.scales, &quantized.zero_points])
            }
        }
    }

    pub(super) fn allows_half_sums(&self) -> bool {
        matches!(self, Self::Halves(halves) if halves.allows_half_sums)
    }

    /// Whether each column is bytes with one zero point.
    pub(super) fn is_bytes(&self) -> bool {
        matches!(self, Self::Quantized(own) if own.integers.dtype == DType::U8 && own.run == WHOLE_COLUMN)
    }

    /// Gives a call what `matrix.wgsl` needs. Its shader goes along the inner axis in steps of this length.
    pub(super) fn bind(&self, call: Call, step: i64) -> Call {
        let call = call
            .flag("ragged", self.depth().modulo(step) != 0)
            .size("columns", self.columns())
            .size("depth", self.depth());
        match self {
            Self::Plain(view) => {
                let factor = if view.dtype.is_float() { DType::F32 } else { view.dtype };
                call.alias("Operand", factor).size("matrices", view.shape[1]).read_quads("matrix", view)
            }
            Self::Halves(Halves { quads, .. }) => {
                call.flag("halves", true).alias("Operand", DType::F32).read("matrix", quads)
            }
            Self::Quantized(quantized) => {
                let Quantized { integers, run, scales, zero_points, .. } = &**quantized;
                let has_nibbles = integers.dtype == DType::U32;
                let call = if has_nibbles {
                    call.read("matrix", integers)
                } else {
                    call.read_quads("matrix", integers)
                };
                call.flag("quantized", true)
                    .flag("nibbles", has_nibbles)
                    .alias("Operand", DType::F32)
                    .define(Definition::Constant { name: "RUN", value: *run })
                    .read("scale", scales)
                    .read("zero_point", zero_points)
            }
        }
    }
}

/// Kernels read any strides, so only a weight is worth a copy that puts each column in one piece.
pub(super) fn pack(planner: &mut Planner, matrices: &View) -> Matrix {
    let view = if planner.is_in_set_up() { planner.with_dense_rows(matrices) } else { matrices.clone() };
    Matrix::Plain(view.broadcast(&[&[Dim::ONE; 4][view.rank()..], &view.shape].concat()))
}

/// Gives `None` if an octet of the weight would span two scales, or two words.
pub(super) fn pack_weight(planner: &mut Planner, weight: &StoredMatrix, gpu: &Gpu) -> Option<Matrix> {
    let &StoredMatrix { columns, depth, ref form, ref elements } = weight;
    let plain = |dtype| Some(Matrix::Plain(elements.reinterpreted(dtype, &dims![1, 1, columns, depth])));
    let (quantization, scales, zero_points) = match form {
        StoredForm::Float32 => return plain(DType::F32),
        StoredForm::Float16 if depth.is_multiple_of(4) && elements.offset.modulo(8) == 0 => {
            let quads = elements.reinterpreted(DType::U64, &dims![columns, depth / 4]);
            return Some(Matrix::Halves(Halves { quads, allows_half_sums: gpu.computes_in_float16 }));
        }
        StoredForm::Float16 => return plain(DType::F16),
        StoredForm::Quantized { quantization, scales, zero_points } => {
            (quantization, scales.clone(), zero_points)
        }
        StoredForm::Integers { quantization, zero_points } => {
            (quantization, planner.scalar(DType::F32, 1), zero_points)
        }
    };
    let &Quantization { bits, run, scales: count, shared_zero, scale_type } = quantization;
    let has_own_runs = count * run == columns * depth && depth.is_multiple_of(run);
    let (run, runs) = match count {
        1 => (WHOLE_COLUMN, 1),
        _ if has_own_runs && run == depth => (WHOLE_COLUMN, 1),
        _ if has_own_runs && run.is_multiple_of(8) => (run as i32, depth / run),
        _ => return None,
    };
    if bits == 4 && !depth.is_multiple_of(8) {
        return None;
    }

    let grid = dims![columns, runs];
    let on_grid = |view: View| {
        if view.volume() == 1 { view.broadcast(&grid) } else { view.reinterpreted(view.dtype, &grid) }
    };
    let zero_points =
        zero_points.clone().unwrap_or_else(|| planner.scalar(DType::U8, i32::from(shared_zero.unwrap_or(0))));
    let mut parts = [elements.clone(), scales, zero_points];
    // Zero points may leave the integers between words, and narrow scales have been widened. Copying every part lets
    // the stored weight go.
    if elements.offset.modulo(4) != 0 || (scale_type != DType::F32 && elements.offset != 0) {
        parts = parts.map(|part| if part.buffer == elements.buffer { planner.copy(&part) } else { part });
    }
    let [bytes, scales, zero_points] = parts;
    let integers = match bits {
        4 => bytes.reinterpreted(DType::U32, &dims![columns, depth / 8]),
        _ => bytes.reinterpreted(DType::U8, &dims![columns, depth]),
    };
    let quantized = Quantized {
        integers,
        depth: depth.into(),
        run,
        scales: on_grid(scales),
        zero_points: on_grid(zero_points),
    };
    Some(Matrix::Quantized(quantized.into()))
}

pub(super) fn pack_integers(
    planner: &mut Planner,
    IntegerMatrix { bytes, zero_points }: &IntegerMatrix,
) -> Matrix {
    let quantized = Quantized {
        integers: bytes.clone(),
        depth: bytes.shape[1],
        run: WHOLE_COLUMN,
        scales: planner.scalar(DType::F32, 1).broadcast(&zero_points.shape),
        zero_points: zero_points.clone(),
    };
    Matrix::Quantized(quantized.into())
}
