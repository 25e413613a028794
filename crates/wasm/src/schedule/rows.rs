//! Scheduling the kernels that work along axes, or pick and place rows.

use itertools::{Itertools, izip};
use webnnc_ir::op::{self, *};
use webnnc_ir::{DType, Dim, Result, dims, volume};

use super::elementwise::Fused;
use super::statement::{Expression, Statement};
use super::view::View;
use super::weights::Packed;
use super::{Scheduler, Work};
use crate::kernels::PANEL_BYTES;
use crate::kernels::attention::{self, AttentionArguments, BLOCK_ROWS, Strides, TABLE_BYTES};
use crate::kernels::indexing::{self, CheckArguments, GatherArguments, ScatterArguments};
use crate::kernels::normalize::{Norm, Normalize, NormalizeArguments};
use crate::kernels::pack::{Lookup, LookupArguments};
use crate::kernels::reduce::{self, COLUMNS, ReduceArguments, Walk};
use crate::kernels::select::{self, NonzeroArguments, SuppressArguments, TopKArguments};

/// Up to this many queries do not repay packing the keys and values.
const FEW_QUERIES: i64 = 4;

/// The order of axes that puts these last.
fn moved_last(rank: usize, axes: &[usize]) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect()
}

/// The counts before, along and after some neighbouring axes.
fn around(shape: &[Dim], first: usize, count: usize) -> [Dim; 3] {
    [&shape[..first], &shape[first..first + count], &shape[first + count..]].map(volume)
}

impl Scheduler<'_> {
    pub(super) fn reduce(&mut self, reduction: reduce::Reduction, x: &View, axes: &[usize], result: &View) {
        let axes = axes.iter().copied().sorted().collect_vec();
        let are_neighbours = axes.iter().tuple_windows().all(|(a, b)| a + 1 == *b);
        let (x, first) = match axes.first() {
            Some(&first) if are_neighbours => (self.contiguous(x), first),
            _ => (self.contiguous(&x.permuted(&moved_last(x.rank(), &axes))), x.rank() - axes.len()),
        };
        let [outer, length, inner] = around(&x.shape, first, axes.len());
        let is_fold = matches!(reduction, reduce::Reduction::Fold(_) | reduce::Reduction::Mean);
        let (walk, work) = match is_fold && x.dtype == DType::F32 {
            true if inner == 1 => (Walk::Rows, Work::new(outer, length.div_ceil(2) + 20)),
            true => (Walk::Columns, Work::new(outer * inner.div_ceil(COLUMNS), length * 8 + 20)),
            false => (Walk::Elements, Work::new(outer * inner, length * 3 + 20)),
        };
        let given = ReduceArguments {
            input: x.address(),
            output: result.address(),
            length: length.into(),
            inner: inner.into(),
        };
        self.call(reduce::Reduce { dtype: x.dtype, reduction, walk }, work, given.list(), result.buffer);
    }

    pub(super) fn normalize(
        &mut self,
        norm: Norm,
        x: &View,
        axes: &[usize],
        epsilon: f64,
        affine: [Option<View>; 2],
    ) -> View {
        let order = moved_last(x.rank(), axes);
        let rows = self.contiguous(&x.permuted(&order));
        let result = self.allocate(x.dtype, &rows.shape);
        let [count, length, _] = around(&rows.shape, x.rank() - axes.len(), axes.len());
        let kernel = Normalize {
            norm,
            epsilon: epsilon.to_bits(),
            has_scale: affine[0].is_some(),
            has_bias: affine[1].is_some(),
        };
        let [scale, bias] =
            affine.map(|given| given.map_or(0.into(), |parameter| self.contiguous(&parameter).address()));
        let given = NormalizeArguments {
            input: rows.address(),
            output: result.address(),
            length: length.into(),
            scale,
            bias,
        };
        let work = match norm {
            Norm::Softmax => Work::new(count, length * 4 + 50).with_scratch(length * 4 + 32),
            _ => Work::new(count, length + 50),
        };
        self.call(kernel, work, given.list(), result.buffer);
        result.permuted(&inverse_permutation(&order))
    }

    pub(super) fn attend(
        &mut self,
        [query, key, value]: [View; 3],
        mask: Option<View>,
        zeroes_nan: bool,
    ) -> Result<View> {
        let [batch, heads, queries, key_width] = query.shape[..] else { unreachable!("queries have rank 4") };
        let (keys, value_width) = (key.shape[2], value.shape[3]);
        let query = self.with_dense_rows(&query);
        let mask = mask.map(|mask| {
            let rows = mask.broadcast(&[&mask.shape[..3], &[keys]].concat());
            self.with_dense_rows(&rows)
        });
        // The heads of a token lie together, as the next product wants them.
        let result = self.allocate(DType::F32, &[batch, queries, heads, value_width]).permuted(&[0, 2, 1, 3]);
        let strides = |view: &View| {
            let [batch, head, row] = [0, 1, 2].map(|axis| view.step(axis).into());
            Strides { address: view.address(), batch, head, row }.list()
        };
        let packed_strides = |packed: Packed| {
            let head = packed.columns.div_ceil(8) * packed.depth * PANEL_BYTES;
            Strides {
                address: packed.words.address(),
                batch: (head * key.shape[1]).into(),
                head: head.into(),
                row: 0.into(),
            }
        };
        let schedule = |this: &mut Self, is_tiled: bool| {
            let shared = if is_tiled {
                [key.clone(), value.transposed()].map(|matrices| packed_strides(this.pack(&matrices)).list())
            } else {
                [&key, &value].map(|rows| strides(&this.with_dense_rows(rows)))
            };
            let counts = AttentionArguments { heads, group: heads.div_floor(key.shape[1]), queries, keys };
            let counts = counts.list().into_iter().map(Expression::from).collect();
            let mask_strides = mask.as_ref().map_or(vec![0.into(); 4], strides);
            let arguments =
                [counts, strides(&query), shared.concat(), mask_strides, strides(&result)].concat();
            let rows = if is_tiled { BLOCK_ROWS } else { 1 };
            let cost =
                (keys + 8) * rows * (key_width + value_width + 32).div_ceil(if is_tiled { 8 } else { 3 });
            let scratch = (keys + value_width + 16) * rows * 4 + TABLE_BYTES + 64;
            let [key_width, value_width] =
                [key_width, value_width].map(|width| width.as_int().unwrap_or(0) as i32);
            let kernel = attention::Attention {
                key_width,
                value_width,
                has_mask: mask.is_some(),
                zeroes_nan,
                is_tiled,
            };
            let work = Work::new(batch * heads * queries.div_ceil(rows), cost).with_scratch(scratch);
            let work = work.with_multiply_adds(batch * heads * queries * keys * (key_width + value_width));
            this.call(kernel, work, arguments, result.buffer);
        };
        let has_many = queries.at_least(FEW_QUERIES + 1);
        match has_many.truth() {
            Some(is_tiled) => schedule(self, is_tiled),
            None => {
                let [tiled, direct] = [true, false].map(|is_tiled| {
                    self.nested(|this| {
                        schedule(this, is_tiled);
                        Ok(())
                    })
                });
                self.push(Statement::Branch(Expression::Test(has_many), [tiled?, direct?]));
            }
        }
        Ok(result)
    }

    pub(super) fn top_k(&mut self, op: &TopK, x: &View) -> Vec<View> {
        let order = moved_last(x.rank(), &[op.axis]);
        let rows = self.contiguous(&x.permuted(&order));
        let (outer, length) = (&rows.shape[..x.rank() - 1], x.shape[op.axis]);
        let [values, indices] =
            [x.dtype, DType::I64].map(|dtype| self.allocate(dtype, &[outer, &[op.k]].concat()));
        let given = TopKArguments {
            input: rows.address(),
            values: values.address(),
            indices: indices.address(),
            length: length.into(),
            count: op.k.into(),
        };
        let work = Work::new(volume(outer) * op.k.min(1), length * 5 + op.k * 100).with_scratch(op.k * 4);
        self.call(select::TopK { dtype: x.dtype, largest: op.largest }, work, given.list(), values.buffer);
        [values, indices].map(|result| result.permuted(&inverse_permutation(&order))).into()
    }

    pub(super) fn gather(&mut self, x: &View, indices: &View, axis: usize, result: &View) {
        let (x, indices) = (self.contiguous(x), self.contiguous(indices));
        let [outer, length, inner] = around(&x.shape, axis, 1);
        let row_bytes = inner * x.width();
        let row = [DType::U8, DType::U16, DType::I32, DType::I64]
            .into_iter()
            .find(|dtype| row_bytes == dtype.bytes_for(1) as i64);
        let given = GatherArguments {
            input: x.address(),
            indices: indices.address(),
            output: result.address(),
            length: length.into(),
            count: indices.volume().into(),
            row_bytes: row_bytes.into(),
        };
        let work = Work::new(outer * indices.volume(), row_bytes.div_ceil(8) + 15);
        self.call(indexing::Gather { index: indices.dtype, row }, work, given.list(), result.buffer);
    }

    pub(super) fn look_up(&mut self, table: &Packed, indices: &View, shape: &[Dim]) -> View {
        let (indices, result) = (self.contiguous(indices), self.allocate(DType::F32, shape));
        let given = LookupArguments {
            words: table.words.address(),
            depth: table.depth.into(),
            columns: table.columns.into(),
            indices: indices.address(),
            target: result.address(),
        };
        let steps = table.depth * table.encoding.per_word();
        let work = Work::new(indices.volume(), steps * 8).with_scratch(steps * PANEL_BYTES);
        let kernel = Lookup { encoding: table.encoding, index: indices.dtype };
        self.call(kernel, work, [given.list(), table.blocks.clone()].concat(), result.buffer);
        result
    }

    pub(super) fn scatter(&mut self, reduction: op::Reduction, [x, rows, updates]: [View; 3]) -> View {
        let (rows, updates, result) =
            (self.contiguous(&rows), self.contiguous(&updates), self.map(Fused::of(&x), &x.shape));
        let given = ScatterArguments {
            matrix: result.address(),
            rows: rows.address(),
            updates: updates.address(),
            length: x.shape[0].into(),
            count: rows.volume().into(),
            columns: x.shape[1].into(),
        };
        let kernel =
            indexing::Scatter { dtype: x.dtype, index: rows.dtype, reduction: reduction.operator(x.dtype) };
        self.call(kernel, Work::new(x.shape[0].min(1), 1), given.list(), result.buffer);
        result
    }

    pub(super) fn pad(&mut self, x: &View, before: &[Dim], after: &[Dim], value: Number) -> Result<View> {
        let shape =
            izip!(before, &x.shape, after).map(|(&before, size, after)| before + size + after).collect_vec();
        let (result, filler) = (self.allocate(x.dtype, &shape), self.scalar(x.dtype, value)?);
        let mut inside = result.clone();
        for (axis, &size) in x.shape.iter().enumerate() {
            for (start, count) in [(Dim::ZERO, before[axis]), (before[axis] + size, after[axis])] {
                let border = inside.narrowed(axis, start, count);
                if count != 0 {
                    self.copy(&filler.broadcast(&border.shape), &border);
                }
            }
            inside = inside.narrowed(axis, before[axis], size);
        }
        self.copy(x, &inside);
        Ok(result)
    }

    pub(super) fn check_indices(&mut self, indices: &View, size: Dim) -> View {
        let indices = self.contiguous(indices);
        let given = CheckArguments { indices: indices.address(), size: size.into() };
        self.call(
            indexing::CheckIndices { index: indices.dtype },
            Work::new(indices.volume(), 2),
            given.list(),
            indices.buffer,
        );
        let arguments = vec![Expression::text(&self.origin.to_string()), size.into()];
        self.push(Statement::Do(Expression::Apply("checkIndices", arguments), None));
        indices
    }

    pub(super) fn nonzero(&mut self, mask: &View, count: Dim) -> View {
        let (mask, result) = (self.contiguous(mask), self.allocate(DType::I64, &dims![count]));
        let given = NonzeroArguments {
            mask: mask.address(),
            positions: result.address(),
            length: mask.volume().into(),
            count: count.into(),
        };
        self.call(select::Nonzero, Work::new(1, 1), given.list(), result.buffer);
        result
    }

    pub(super) fn suppress(&mut self, operands: [View; 5]) -> View {
        let shape = operands[1].shape.clone();
        let [boxes, scores, limit, overlap, threshold] =
            operands.map(|operand| self.contiguous(&operand).address());
        let (result, classes, count) = (self.allocate(DType::I32, &shape), shape[1].into(), shape[2].into());
        let given = SuppressArguments {
            boxes,
            scores,
            limit,
            overlap,
            threshold,
            kept: result.address(),
            classes,
            count,
        };
        let work = Work::new(shape[0] * shape[1], shape[2] * 20).with_scratch(shape[2] * 12);
        self.call(select::Suppress, work, given.list(), result.buffer);
        result
    }
}
