//! Scheduling the kernels that have an epilogue: products, convolutions and pools.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{DType, Dim, Result, Stage, Value, dims, internal, volume};

use super::elementwise::Fused;
use super::lower::Frame;
use super::statement::Expression;
use super::view::View;
use super::weights::{Packed, behind, integer_weight};
use super::{Scheduler, Work};
use crate::kernels::product::{FEW_ROWS, Product, ProductArguments, Rows, SUM_BYTES, UNIT_PANELS};
use crate::kernels::window::{Combination, Geometry, TAP_BYTES, Window, WindowArguments};
use crate::kernels::{PANEL_BYTES, TILE_ROWS};

/// The elements of the left operand that a block of rows should have, to stay in the second-level cache.
const BLOCK_ELEMENTS: i64 = 48 << 10;

/// With fewer channels than this, padding the image pays, since a window's line is then one piece.
const FEW_CHANNELS: i64 = 16;

/// What follows a producer, and the tensor that it ends in.
pub(super) struct Epilogue {
    pub fused: Fused,
    pub result: View,
}

/// The left operand of a stack of products.
struct Left {
    /// `[stack, rows, depth]` with dense rows. For windows, its rows are the image's pixels.
    view: View,
    windows: Option<Geometry<Dim>>,
    rows: Dim,
}

impl Left {
    fn of(view: View) -> Self {
        Self { rows: view.shape[1], view, windows: None }
    }
}

impl Frame<'_, '_> {
    /// Starts a producer's epilogue with its sums and its bias.
    pub(super) fn sums(&mut self, op: &Op, shape: &[Dim], dtype: DType, fused: &mut Fused) -> Result<Value> {
        let sums = fused.accumulator(dtype);
        match *op {
            Op::Gemm(Gemm { c: Some(bias), .. })
            | Op::Conv2d(Conv2d { bias: Some(bias), .. })
            | Op::ConvTranspose2d(ConvTranspose2d { bias: Some(bias), .. }) => {
                Ok(fused.combine(BinaryKind::Add, self.view(bias)?.broadcast(shape)))
            }
            Op::Pool2d(Pool2d { kind: PoolKind::L2, .. }) => {
                Ok(fused.apply(Unary::new(UnaryKind::Sqrt, sums), dtype))
            }
            _ => Ok(sums),
        }
    }

    /// `shape` is that of the producer's own result.
    pub(super) fn produce(&mut self, op: &Op, shape: &[Dim], epilogue: Epilogue) -> Result<()> {
        match op {
            Op::Gemm(op) => {
                let oriented =
                    |view: View, is_transposed| if is_transposed { view.transposed() } else { view };
                let right = match self.stored(op.b).filter(|_| op.b_transpose) {
                    Some(packed) => packed,
                    None => self.packed(op.b, |_, b| oriented(b, !op.b_transpose))?,
                };
                let left = oriented(self.view(op.a)?, op.a_transpose);
                let left = self.s.as_rows(&left);
                self.s.multiply(Left::of(left), &right, false, epilogue);
            }
            Op::Matmul(op) => self.matmul(op, shape, epilogue)?,
            Op::IntegerMatmul(op) => {
                let weight = integer_weight(self.graph, op)?;
                let right =
                    self.s.pack_stored(&weight, true).ok_or_else(|| internal!("integers do not pack"))?;
                let left = self.view(op.a)?;
                let mut centred = Fused::of(&left);
                centred.cast(DType::I16);
                centred.combine(BinaryKind::Sub, self.view(op.a_zero_point)?.broadcast(&left.shape));
                let left = self.s.map(centred, &left.shape);
                let left = self.s.as_rows(&left);
                self.s.multiply(Left::of(left), &right, false, epilogue);
            }
            Op::Conv2d(op) => self.convolve(op, shape, epilogue)?,
            Op::ConvTranspose2d(op) => self.convolve_transposed(op, shape, epilogue)?,
            Op::Pool2d(op) => {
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
            }
            _ => return Err(internal!("{} has no epilogue", op.name())),
        }
        Ok(())
    }

    fn stored(&mut self, weight: Value) -> Option<Packed> {
        self.s.pack_stored(behind(self.graph, weight)?, false)
    }

    /// Packs an operand once as the model loads if it can, and otherwise on each run.
    fn packed(
        &mut self,
        operand: Value,
        arrange: impl FnOnce(&mut Scheduler, View) -> View,
    ) -> Result<Packed> {
        let view = self.view(operand)?;
        let pack = |s: &mut Scheduler| {
            let matrices = arrange(s, view);
            s.pack(&matrices)
        };
        Ok(if self.graph.stage(operand) == Stage::Compile { self.s.in_setup(pack) } else { pack(self.s) })
    }

    fn matmul(&mut self, op: &Matmul, shape: &[Dim], epilogue: Epilogue) -> Result<()> {
        let (stack, right_shape) = (&shape[..shape.len() - 2], self.graph.shape(op.b));
        let (own_stack, matrix) = right_shape.split_at(right_shape.len() - 2);
        let left = self.view(op.a)?;
        let left = left.broadcast(&[stack, &left.shape[left.rank() - 2..]].concat());
        let arrange = |s: &mut Scheduler, right: View, stack: &[Dim]| {
            let (inner, outer) = stack.split_last().unwrap_or((&Dim::ONE, &[]));
            s.reshape(&right, &[volume(outer), *inner, matrix[0], matrix[1]]).transposed()
        };
        let (right, items) = if volume(own_stack) == 1 {
            (self.packed(op.b, |s, right| arrange(s, right, &[]))?, Dim::ONE)
        } else if own_stack.iter().filter(|&&size| size != 1).eq(stack.iter().filter(|&&size| size != 1)) {
            (self.packed(op.b, |s, right| arrange(s, right, own_stack))?, volume(stack))
        } else {
            let right = self.view(op.b)?.broadcast(&[stack, matrix].concat());
            let right = arrange(self.s, right, stack);
            (self.s.pack(&right), volume(stack))
        };
        let left = match items == 1 {
            true => self.s.as_rows(&left),
            false => {
                let stacked = self.s.reshape(&left, &[items, shape[shape.len() - 2], matrix[0]]);
                self.s.with_dense_rows(&stacked)
            }
        };
        self.s.multiply(Left::of(left), &right, false, epilogue);
        Ok(())
    }

    fn convolve(&mut self, op: &Conv2d, shape: &[Dim], epilogue: Epilogue) -> Result<()> {
        let to_ohwi = layout_permutation(op.filter_layout.name(), "ohwi");
        let [outputs, height, width, inputs] = permuted(self.graph.shape(op.filter), &to_ohwi)[..] else {
            return Err(internal!("a filter's rank is not 4"));
        };
        let mut image = self.view(op.input)?;
        let mut geometry =
            geometry(&image.shape, shape, [height, width], op.padding, op.strides, op.dilations);
        if inputs == 1 && outputs == op.groups as i64 && op.groups > 1 {
            let weights = self.taps_first(op.filter, &permuted(&to_ohwi, &[1, 2, 3, 0]))?;
            self.s.window(Combination::Weighted, false, (&image, Some(&weights)), geometry, shape, epilogue);
            return Ok(());
        }

        let per_group = dims![op.groups, outputs.div_floor(op.groups), height * width * inputs];
        let right = match (op.groups == 1 && to_ohwi.is_sorted()).then(|| self.stored(op.filter)).flatten() {
            Some(packed) => packed,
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
        let image = self.s.contiguous(&image);
        let pixels =
            self.s.reshape(&image, &dims![volume(&image.shape[..3]), op.groups, inputs]).permuted(&[1, 0, 2]);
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
    fn convolve_transposed(&mut self, op: &ConvTranspose2d, shape: &[Dim], epilogue: Epilogue) -> Result<()> {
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

fn arguments_of(geometry: Geometry<Dim>) -> Vec<Expression> {
    geometry.list().into_iter().map(Expression::from).collect()
}

impl Scheduler<'_> {
    /// All the rows of a tensor as one matrix.
    fn as_rows(&mut self, view: &View) -> View {
        let (depth, outer) = view.shape.split_last().expect("it has rows");
        let matrix = self.reshape(view, &[Dim::ONE, volume(outer), *depth]);
        self.with_dense_rows(&matrix)
    }

    /// If `is_grouped`, the stack lies between the rows and the columns in the result, as a convolution's groups do.
    fn multiply(
        &mut self,
        left: Left,
        right: &Packed,
        is_grouped: bool,
        Epilogue { fused, result }: Epilogue,
    ) {
        let (items, rows, columns, encoding) = (left.view.shape[0], left.rows, right.columns, right.encoding);
        let steps = right.depth * encoding.per_word();
        let kind = match rows.range() {
            _ if left.windows.is_some() => Rows::Windows,
            (_, most) if most <= FEW_ROWS.into() => Rows::Few,
            (least, _) if least > FEW_ROWS.into() => Rows::Many,
            _ => Rows::Any,
        };
        let block_rows = block_rows(rows, left.view.shape[2], encoding.per_word() > 1);
        let taps = left.windows.map_or(Dim::ONE, |windows| windows.window_height * windows.window_width);
        let unit_columns = UNIT_PANELS * encoding.panel_columns();
        let units = items * rows.div_ceil(block_rows) * columns.div_ceil(unit_columns);
        let cost = (rows.min(block_rows) + 2) * (steps + fused.formula.cost() + 4) * UNIT_PANELS;
        let scratch = block_rows * (taps * 4 + SUM_BYTES) + steps * (PANEL_BYTES + 8) + 128;

        let given = ProductArguments {
            left: left.view.address(),
            left_stride: left.view.step(0).into(),
            row_stride: left.view.strides[1].into(),
            right: right.words.address(),
            right_stride: right.stride.into(),
            rows: rows.into(),
            columns: columns.into(),
            depth: right.depth.into(),
            block_rows: block_rows.into(),
        };
        let (shape, order) = if is_grouped {
            ([rows, items, columns], [1, 0, 2])
        } else {
            ([items, rows, columns], [0, 1, 2])
        };
        let (epilogue, operands) = self.epilogue(fused, &result, &shape, &order);
        let arguments =
            [given.list(), right.blocks.clone(), left.windows.map_or(Vec::new(), arguments_of), operands];
        let work =
            Work::new(units, cost).with_scratch(scratch).with_multiply_adds(items * rows * columns * steps);
        self.call(Product { encoding, rows: kind, epilogue }, work, arguments.concat(), result.buffer);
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

/// The rows in a unit: whole tiles, in blocks of about one size. Panels that must be expanded want more rows.
fn block_rows(rows: Dim, depth: Dim, is_expanded: bool) -> Dim {
    let (fewest, most) = if is_expanded { (14, 28) } else { (4, 14) };
    let fitting = depth.as_int().map_or(8, |depth| BLOCK_ELEMENTS / i64::from(TILE_ROWS) / depth.max(1));
    let (limit, tiles) = (fitting.clamp(fewest, most), rows.div_ceil(TILE_ROWS).max(1));
    match tiles.as_int() {
        Some(_) => tiles.div_ceil(tiles.div_ceil(limit)) * TILE_ROWS,
        None => Dim::int(limit) * TILE_ROWS,
    }
}
