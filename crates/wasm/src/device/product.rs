//! Matrix products, and the convolutions that end in one.

use itertools::chain;
use webnnc_ir::{DType, Dim, dims, volume};
use webnnc_plan::task::{self, Convolution, Geometry};
use webnnc_plan::{Arm, View};

use super::Planner;
use super::map::{Bound, bind};
use super::matrices::Matrix;
use super::window::geometry_arguments;
use crate::kernels::pack::Packed;
use crate::kernels::product::{FEW_ROWS, Product, ProductArguments, ProductSizes, Rows};
use crate::kernels::unpacked::{Unpacked, UnpackedArguments, Walk};

/// With fewer channels than this, padding the image pays, since a window's line is then one piece.
const FEW_CHANNELS: i64 = 16;

/// A matrix of this many elements costs more to pack than to multiply by this many rows.
const TINY_MATRIX: i64 = 64;
const TINY_ROWS: i32 = 8;

/// The left operand of a stack of products.
struct Left {
    /// `[stack, rows, depth]` with dense rows. For windows, its rows are the image's pixels.
    view: View,
    windows: Option<Geometry>,
}

pub(super) fn product(planner: &mut Planner, task::Product { left, right, epilogue }: task::Product<Matrix>) {
    let in_panels = |planner: &mut Planner| {
        let right = right.packed(planner);
        multiply(planner, Left { view: left.clone(), windows: None }, &right, epilogue.clone());
    };
    let [items, rows, depth] = left.shape[..] else { unreachable!("the task says so") };
    let columns = epilogue.result.shape[2];
    let Some(stack) = loose_stack(&right, [items, columns, depth]) else { return in_panels(planner) };
    if columns == 1 && stack.is_dense_along(2) {
        // Transposed, it is a product of one row.
        let operands = epilogue.operands.iter().map(View::transposed).collect();
        let epilogue = task::Map { operands, result: epilogue.result.transposed(), ..epilogue };
        return multiply_unpacked(planner, &stack, &left, epilogue);
    }
    let is_tiny = (columns * depth).range().1 <= TINY_MATRIX;
    let most_rows = if is_tiny { TINY_ROWS } else { FEW_ROWS };
    planner.either(Dim::from(most_rows).at_least(rows), |planner, arm| match arm {
        Arm::Then => multiply_unpacked(planner, &left, &stack, epilogue.clone()),
        Arm::Otherwise => in_panels(planner),
    });
}

/// A right operand as `[stack, columns, depth]`, if a kernel can read it where it lies.
fn loose_stack(right: &Matrix, shape @ [_, columns, depth]: [Dim; 3]) -> Option<View> {
    let Matrix::Loose(view) = right else { return None };
    let matrices = volume(&view.shape[..view.rank() - 2]);
    let stack = view.reshaped(&[matrices, columns, depth])?.broadcast(&shape);
    (view.dtype == DType::F32 && (stack.is_dense_along(1) || stack.is_dense_along(2))).then_some(stack)
}

fn multiply_unpacked(planner: &mut Planner, left: &View, right: &View, epilogue: task::Map) {
    let [items, rows, columns] = epilogue.result.shape[..] else { unreachable!("the task says so") };
    let depth = left.shape[2];
    let has_dots = right.is_dense_along(2) && (depth != 1 || !right.is_dense_along(1));
    let own_arguments = UnpackedArguments {
        left: left.read(),
        left_stride: left.step(0).into(),
        row_stride: left.step(1).into(),
        right: right.read(),
        right_stride: right.step(0).into(),
        across: right.step(if has_dots { 1 } else { 2 }).into(),
        rows: rows.into(),
        columns: columns.into(),
        depth: depth.into(),
    };
    let Bound { map: epilogue, arguments: epilogue_arguments } = bind(epilogue);
    let kernel = Unpacked { walk: if has_dots { Walk::Dots } else { Walk::Rows }, epilogue };
    let work = kernel.work([items, rows, columns], depth);
    planner.dispatch(kernel, work, chain(own_arguments.list(), epilogue_arguments).collect());
}

pub(super) fn convolution(planner: &mut Planner, task: Convolution<Matrix>) {
    let Convolution { mut image, groups, mut geometry, filter, epilogue } = task;
    let filter = filter.packed(planner);
    let channels = image.shape[3].div_floor(groups);
    let is_pointwise = geometry.window == [Dim::ONE; 2]
        && geometry.strides == [1, 1]
        && [geometry.padding_before, geometry.padding_after] == [[Dim::ZERO; 2]; 2];
    let sides = [geometry.padding_before[1], geometry.padding_after[1]];
    let has_sides = sides != [Dim::ZERO; 2];
    let joins_lines = groups == 1
        && geometry.dilations[1] == 1
        && geometry.window[1] != 1
        && (!has_sides || channels.range().1 < FEW_CHANNELS);

    let pixel_count = |image: &View| volume(&image.shape[..3]);
    let pixels = if joins_lines {
        if has_sides {
            let [before, after] = sides.map(|side| dims![0, 0, side, 0]);
            let zero = planner.scalar(image.dtype, 0);
            image = planner.pad(&image, &before, &after, &zero);
        }
        // Each line of a window is one tap, which reads on through the pixels beside its own.
        geometry.image[1] = image.shape[2];
        geometry.window[1] = Dim::ONE;
        geometry.padding_before[1] = Dim::ZERO;
        planner.contiguous(&image)
    } else {
        // Some channels of a wider image need no copy.
        let matrix = planner.reshape(&image, &[pixel_count(&image), image.shape[3]]);
        planner.with_dense_rows(&matrix)
    };
    let view = planner.reshape(&pixels, &dims![pixel_count(&image), groups, channels]).permuted(&[1, 0, 2]);
    multiply(planner, Left { view, windows: (!is_pointwise).then_some(geometry) }, &filter, epilogue);
}

fn multiply(planner: &mut Planner, left: Left, right: &Packed, epilogue: task::Map) {
    let row_count = epilogue.result.shape[1];
    let rows = match row_count.range() {
        _ if left.windows.is_some() => Rows::Windows,
        (_, most) if most <= FEW_ROWS.into() => Rows::Few,
        (least, _) if least > FEW_ROWS.into() => Rows::Many,
        _ => Rows::Any,
    };
    let Bound { map: epilogue, arguments: epilogue_arguments } = bind(epilogue);
    let kernel = Product { encoding: right.encoding, rows, epilogue };
    let sizes = ProductSizes {
        items: left.view.shape[0],
        rows: row_count,
        block_rows: Product::block_rows(row_count, left.view.shape[2]),
        taps: left.windows.map_or(Dim::ONE, |geometry| geometry.taps()),
    };
    let own_arguments = ProductArguments {
        left: left.view.read(),
        left_stride: left.view.step(0).into(),
        row_stride: left.view.strides[1].into(),
        right: right.words.read(),
        right_stride: right.panels_to_next().into(),
        rows: row_count.into(),
        columns: right.columns.into(),
        depth: right.depth().into(),
        block_rows: sizes.block_rows.into(),
    };
    let geometry = left.windows.iter().flat_map(geometry_arguments);
    let arguments =
        chain!(own_arguments.list(), right.block_arguments(), geometry, epilogue_arguments).collect();
    let work = kernel.work(sizes, right);
    planner.dispatch(kernel, work, arguments);
}
