//! Scheduling matrix products, and the epilogues that they share with convolutions and pools.

use webnnc_ir::op::*;
use webnnc_ir::{DType, Dim, NodeId, Result, Stage, Value, internal, volume};

use super::elementwise::Fused;
use super::lower::Frame;
use super::statement::Expression;
use super::view::View;
use super::weights::{Packed, behind, integer_weight};
use super::{Scheduler, Work};
use crate::kernels::product::{FEW_ROWS, Product, ProductArguments, Rows, SUM_BYTES, UNIT_PANELS};
use crate::kernels::window::Geometry;
use crate::kernels::{PANEL_BYTES, TILE_ROWS};

/// The elements of the left operand that a block of rows should have, to stay in the second-level cache.
const BLOCK_ELEMENTS: i64 = 48 << 10;

/// What follows a producer, and the tensor that it ends in.
pub(super) struct Epilogue {
    pub fused: Fused,
    pub result: View,
}

/// The left operand of a stack of products.
pub(super) struct Left {
    /// `[stack, rows, depth]` with dense rows. For windows, its rows are the image's pixels.
    pub view: View,
    pub windows: Option<Geometry<Dim>>,
    pub rows: Dim,
}

impl Left {
    pub fn of(view: View) -> Self {
        Self { rows: view.shape[1], view, windows: None }
    }
}

impl Frame<'_, '_> {
    /// Starts a producer's epilogue with its sums and its bias.
    pub(super) fn sums(&mut self, op: &Op, shape: &[Dim], dtype: DType, fused: &mut Fused) -> Result<Value> {
        let sums = match self.integer_operands(op) {
            Some(operands) => self.rescaled_sums(operands, shape, fused)?,
            None => fused.accumulator(dtype),
        };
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

    pub(super) fn produce(&mut self, id: NodeId, epilogue: Epilogue) -> Result<()> {
        let (op, shape) = (&self.graph.node(id).op, self.graph.shape(id.into()));
        match op {
            Op::Gemm(_) if let Some(operands) = self.integer_operands(op) => {
                let (left, right) = (self.centred_input(operands)?, self.packed_integers(operands)?);
                let left = self.s.as_rows(&left);
                self.s.multiply(Left::of(left), &right, false, epilogue);
            }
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
            Op::Conv2d(op) => self.convolve(op, id, epilogue)?,
            Op::ConvTranspose2d(op) => self.convolve_transposed(op, shape, epilogue)?,
            Op::Pool2d(op) => self.pool(op, shape, epilogue)?,
            _ => return Err(internal!("{} has no epilogue", op.name())),
        }
        Ok(())
    }

    pub(super) fn stored(&mut self, weight: Value) -> Option<Packed> {
        self.s.pack_stored(behind(self.graph, weight)?, false)
    }

    /// Packs an operand once as the model loads if it can, and otherwise on each run.
    pub(super) fn packed(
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
}

pub(super) fn arguments_of(geometry: Geometry<Dim>) -> Vec<Expression> {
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
    pub(super) fn multiply(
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
