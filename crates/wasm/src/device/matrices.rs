//! Packing a product's right operand in panels.

use webnnc_ir::{DType, Dim, dims};
use webnnc_module::Quantization;
use webnnc_plan::View;
use webnnc_plan::task::{IntegerMatrix, StoredForm, StoredMatrix};

use super::Planner;
use crate::kernels::pack::{BlockParameters, Dense, Pack, PackArguments, Packed};
use crate::kernels::panel::Encoding;

#[derive(Clone)]
pub(crate) enum Matrix {
    Packed(Packed),
    /// As the planner has given it, in a run.
    Loose(View),
}

impl Matrix {
    pub(super) fn packed(&self, planner: &mut Planner) -> Packed {
        match self {
            Self::Packed(packed) => packed.clone(),
            Self::Loose(matrices) => pack(planner, matrices),
        }
    }
}

/// In the set-up, each view is packed once.
pub(super) fn packed(planner: &mut Planner, matrices: &View) -> Packed {
    planner.pack(matrices).packed(planner)
}

pub(super) fn pack(planner: &mut Planner, matrices: &View) -> Packed {
    let view = matrices.broadcast(&[&[Dim::ONE; 4][matrices.rank()..], &matrices.shape].concat());
    let [outer, inner, columns, depth] = view.shape[..] else { unreachable!("it was given rank 4") };
    let dense = if view.step(2) == view.width() {
        Dense::Columns
    } else if view.is_dense_along(3) {
        Dense::Depth
    } else {
        Dense::Neither
    };
    let kernel = Pack { word_bytes: view.dtype.bytes_for(1) as i32, dense };
    let words = planner.allocate(DType::U8, &kernel.packed_shape(outer * inner, columns, depth));
    let arguments = PackArguments {
        source: view.read(),
        outer_stride: view.step(0).into(),
        inner_stride: view.step(1).into(),
        inner: inner.into(),
        column_stride: view.step(2).into(),
        depth_stride: view.step(3).into(),
        columns: columns.into(),
        depth: depth.into(),
        target: words.written(),
    };
    let packed = Packed { encoding: Encoding::Plain(view.dtype), words, columns, blocks: None };
    planner.dispatch(kernel, Pack::work(&packed), arguments.list());
    packed
}

/// Gives `None` if the weight does not fill whole words and blocks.
pub(super) fn pack_weight(planner: &mut Planner, weight: &StoredMatrix) -> Option<Packed> {
    let (quantization, scales, zero_points) = match &weight.form {
        StoredForm::Float32 => return pack_words(planner, weight, Encoding::Plain(DType::F32)),
        StoredForm::Float16 => return pack_words(planner, weight, Encoding::Float16),
        StoredForm::Quantized { quantization, scales, zero_points } => {
            (quantization, Some(scales), zero_points)
        }
        StoredForm::Integers { quantization, zero_points } => (quantization, None, zero_points),
    };
    let &Quantization { bits, shared_zero, .. } = quantization;
    let encoding = match scales {
        Some(_) => Encoding::Quantized { bits: bits as i32, shared_zero },
        None => Encoding::Integer { shared_zero },
    };
    let count = blocks_in_column(weight, quantization)?;
    let words = pack_words(planner, weight, encoding)?;

    let grid = dims![weight.columns, count];
    let mut pack_floats = |parameters: &View| {
        let is_shared = quantization.scales == 1;
        let parameters =
            if is_shared { parameters.broadcast(&grid) } else { planner.reshape(parameters, &grid) };
        let floats = planner.cast(&parameters, DType::F32);
        packed(planner, &floats).words
    };
    let blocks = BlockParameters {
        scales: scales.map(&mut pack_floats),
        zero_points: zero_points.as_ref().map(&mut pack_floats),
        count,
    };
    Some(Packed { blocks: Some(blocks), ..words })
}

fn blocks_in_column(
    weight: &StoredMatrix,
    &Quantization { bits, run, scales, .. }: &Quantization,
) -> Option<usize> {
    if scales == 1 {
        return Some(1);
    }
    let has_own_blocks = weight.depth.is_multiple_of(run) && scales * run == weight.columns * weight.depth;
    let fills_words = run.is_multiple_of(32 / bits);
    (has_own_blocks && fills_words).then_some(weight.depth / run)
}

/// The kernel moves words, whatever they hold.
fn pack_words(planner: &mut Planner, weight: &StoredMatrix, encoding: Encoding) -> Option<Packed> {
    let per_word = encoding.per_word() as usize;
    weight.depth.is_multiple_of(per_word).then(|| {
        let words =
            weight.elements.reinterpreted(DType::F32, &dims![weight.columns, weight.depth / per_word]);
        Packed { encoding, ..packed(planner, &words) }
    })
}

pub(super) fn pack_integers(
    planner: &mut Planner,
    IntegerMatrix { bytes, zero_points }: &IntegerMatrix,
) -> Packed {
    let encoding = Encoding::Integer { shared_zero: None };
    let blocks =
        BlockParameters { scales: None, zero_points: Some(packed(planner, zero_points).words), count: 1 };
    let words =
        bytes.reinterpreted(DType::F32, &[bytes.shape[0], bytes.shape[1].div_floor(encoding.per_word())]);
    Packed { encoding, blocks: Some(blocks), ..packed(planner, &words) }
}
