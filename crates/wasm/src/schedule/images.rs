//! Scheduling convolutions and pools, on images whose channels come last.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Dim, NodeId, Result, Stage, Value, dims, internal, volume};

use super::elementwise::Fused;
use super::lower::Frame;
use super::products::{Epilogue, Left, arguments_of};
use super::view::View;
use super::{Scheduler, Work};
use crate::kernels::window::{Combination, Geometry, TAP_BYTES, Window, WindowArguments};

/// With fewer channels than this, padding the image pays, since a window's line is then one piece.
const FEW_CHANNELS: i64 = 16;

impl Frame<'_, '_> {
    pub(super) fn convolve(&mut self, op: &Conv2d, id: NodeId, epilogue: Epilogue) -> Result<()> {
        let shape = self.graph.shape(id.into());
        let to_ohwi = layout_permutation(op.filter_layout.name(), "ohwi");
        let [outputs, height, width, inputs] = permuted(self.graph.shape(op.filter), &to_ohwi)[..] else {
            return Err(internal!("a filter's rank is not 4"));
        };
        let integers = self.integer_operands(&self.graph.node(id).op);
        let mut image = match integers {
            Some(operands) => self.centred_input(operands)?,
            None => self.view(op.input)?,
        };
        let mut geometry =
            geometry(&image.shape, shape, [height, width], op.padding, op.strides, op.dilations);
        if inputs == 1 && outputs == op.groups as i64 && op.groups > 1 {
            let weights = self.taps_first(op.filter, &permuted(&to_ohwi, &[1, 2, 3, 0]))?;
            self.s.window(Combination::Weighted, false, (&image, Some(&weights)), geometry, shape, epilogue);
            return Ok(());
        }

        let per_group = dims![op.groups, outputs.div_floor(op.groups), height * width * inputs];
        let is_stored_in_rows = op.groups == 1 && to_ohwi.is_sorted();
        let right = match integers {
            Some(operands) => self.packed_integers(operands)?,
            None if is_stored_in_rows && let Some(packed) = self.stored(op.filter) => packed,
            None => self.packed(op.filter, |s, filter| s.reshape(&filter.permuted(&to_ohwi), &per_group))?,
        };
        let sides = [op.padding[2], op.padding[3]];
        let is_unpadded = sides == [Dim::ZERO; 2];
        if op.groups == 1
            && op.dilations[1] == 1
            && width != 1
            && (is_unpadded || inputs.range().1 < FEW_CHANNELS)
        {
            if !is_unpadded {
                let [before, after] = sides.map(|side| dims![0, 0, side, 0]);
                image = self.s.pad(&image, &before, &after, 0.into())?;
            }
            geometry =
                Geometry { width: image.shape[2], window_width: Dim::ONE, left: Dim::ZERO, ..geometry };
        }
        let is_pointwise =
            [height, width] == [Dim::ONE; 2] && op.strides == [1, 1] && op.padding == [Dim::ZERO; 4];
        // A window's line is one piece only if nothing lies between its pixels.
        let pixels =
            if geometry.window_width == width { self.s.pixels(&image) } else { self.s.contiguous(&image) };
        let pixels = self
            .s
            .reshape(&pixels, &dims![volume(&image.shape[..3]), op.groups, inputs])
            .permuted(&[1, 0, 2]);
        let left =
            Left { view: pixels, windows: (!is_pointwise).then_some(geometry), rows: volume(&shape[..3]) };
        self.s.multiply(left, &right, true, epilogue);
        Ok(())
    }

    /// A depthwise filter with the weights of each tap side by side.
    fn taps_first(&mut self, filter: Value, order: &[usize]) -> Result<View> {
        let view = self.view(filter)?.permuted(order);
        let is_constant = self.graph.stage(filter) == Stage::Compile;
        Ok(if is_constant { self.s.in_setup(|s| s.contiguous(&view)) } else { self.s.contiguous(&view) })
    }

    /// A product gives each tap's share of every pixel, and a window adds up the shares that overlap.
    pub(super) fn convolve_transposed(
        &mut self,
        op: &ConvTranspose2d,
        shape: &[Dim],
        epilogue: Epilogue,
    ) -> Result<()> {
        let to_hwoi = layout_permutation(op.filter_layout.name(), "hwoi");
        let [height, width, outputs, all_inputs] = permuted(self.graph.shape(op.filter), &to_hwoi)[..] else {
            return Err(internal!("a filter's rank is not 4"));
        };
        let image = self.view(op.input)?;
        let geometry = geometry(&image.shape, shape, [height, width], op.padding, op.strides, op.dilations);
        let (taps, pixels, inputs) =
            (height * width, volume(&image.shape[..3]), all_inputs.div_floor(op.groups));
        if inputs == 1 && outputs == 1 {
            let weights = self.taps_first(op.filter, &to_hwoi)?;
            self.s.window(Combination::Weighted, true, (&image, Some(&weights)), geometry, shape, epilogue);
            return Ok(());
        }

        let right = self.packed(op.filter, |s, filter| {
            let split = s.reshape(&filter.permuted(&to_hwoi), &dims![taps * outputs, op.groups, inputs]);
            split.permuted(&[1, 0, 2])
        })?;
        let image = self.s.contiguous(&image);
        let left = self.s.reshape(&image, &dims![pixels, op.groups, inputs]).permuted(&[1, 0, 2]);
        let (mut fused, result) =
            (Fused::default(), self.s.allocate(image.dtype, &dims![pixels, op.groups, taps, outputs]));
        fused.accumulator(image.dtype);
        self.s.multiply(Left::of(left), &right, true, Epilogue { fused, result: result.clone() });
        let shares = self.s.contiguous(&result.permuted(&[0, 2, 1, 3]));
        self.s.window(Combination::Overlap, true, (&shares, None), geometry, shape, epilogue);
        Ok(())
    }

    pub(super) fn pool(&mut self, op: &Pool2d, shape: &[Dim], epilogue: Epilogue) -> Result<()> {
        let mut image = self.view(op.input)?;
        let combination = match op.kind {
            PoolKind::Max => Combination::Max,
            PoolKind::Average => Combination::Average,
            PoolKind::L2 => {
                let mut squares = Fused::of(&image);
                squares.combine(BinaryKind::Mul, image.clone());
                image = self.s.map(squares, &image.shape);
                Combination::Sum
            }
        };
        let geometry =
            geometry(&image.shape, shape, op.window_dimensions, op.padding, op.strides, op.dilations);
        self.s.window(combination, false, (&image, None), geometry, shape, epilogue);
        Ok(())
    }
}

fn geometry(
    image: &[Dim],
    grid: &[Dim],
    [window_height, window_width]: [Dim; 2],
    [top, _, left, _]: [Dim; 4],
    strides: [usize; 2],
    dilations: [usize; 2],
) -> Geometry<Dim> {
    let ([stride_y, stride_x], [dilation_y, dilation_x]) = (strides.map(Dim::from), dilations.map(Dim::from));
    let (height, width, grid_height, grid_width) = (image[1], image[2], grid[1], grid[2]);
    Geometry {
        height,
        width,
        grid_height,
        grid_width,
        window_height,
        window_width,
        stride_y,
        stride_x,
        dilation_y,
        dilation_x,
        top,
        left,
    }
}

impl Scheduler<'_> {
    /// A matrix with a dense row of channels for each pixel. Some channels of a wider image need no copy.
    pub(super) fn pixels(&mut self, image: &View) -> View {
        let matrix = self.reshape(image, &[volume(&image.shape[..3]), image.shape[3]]);
        self.with_dense_rows(&matrix)
    }

    /// `shape` is that of the grid of windows, with its channels.
    fn window(
        &mut self,
        combination: Combination,
        is_transposed: bool,
        (image, weights): (&View, Option<&View>),
        geometry: Geometry<Dim>,
        shape: &[Dim],
        Epilogue { fused, result }: Epilogue,
    ) {
        let image = self.contiguous(image);
        let (pixels, channels, taps) =
            (volume(&shape[..3]), shape[3], geometry.window_height * geometry.window_width);
        let row_bytes = channels * image.width();
        let given = WindowArguments {
            input: image.address(),
            pixel_stride: if combination == Combination::Overlap { row_bytes * taps } else { row_bytes }
                .into(),
            weights: weights.map_or(0.into(), View::address),
            channels: channels.into(),
        };
        let cost = (taps + fused.formula.cost()) * (channels.div_ceil(4) + 4);
        let work = Work::new(pixels, cost)
            .with_scratch(taps * TAP_BYTES + row_bytes + 64)
            .with_multiply_adds(pixels * taps * channels);
        let (epilogue, operands) = self.epilogue(fused, &result, &[pixels, channels], &[0, 1]);
        let arguments = [given.list(), arguments_of(geometry), operands].into_iter().concat();
        self.call(
            Window { dtype: image.dtype, combination, is_transposed, epilogue },
            work,
            arguments,
            result.buffer,
        );
    }
}
