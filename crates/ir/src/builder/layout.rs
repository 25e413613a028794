//! Shorthands for the operators that move data. Each makes no node where it would change nothing.

use itertools::Itertools;

use super::Builder;
use crate::op::*;
use crate::{Dim, Result, Stage, Value, ensure, volume};

impl Builder<'_> {
    pub fn reshape(&self, x: Value, shape: &[Dim]) -> Result<Value> {
        if self.shape(x) == shape { Ok(x) } else { self.push(Reshape::new(x, shape.to_vec())) }
    }

    /// Merges the axes between each pair of cuts: `flatten(x, &[2])` gives a matrix, and `&[]` a vector.
    pub fn flatten(&self, x: Value, cuts: &[usize]) -> Result<Value> {
        let shape = self.shape(x);
        let edges = [&[0], cuts, &[shape.len()]].concat();
        self.reshape(
            x,
            &edges.iter().tuple_windows().map(|(&from, &to)| volume(&shape[from..to])).collect_vec(),
        )
    }

    /// Replaces one axis with several.
    pub fn unflatten(&self, x: Value, axis: usize, sizes: &[Dim]) -> Result<Value> {
        let shape = self.shape(x);
        self.reshape(x, &[&shape[..axis], sizes, &shape[axis + 1..]].concat())
    }

    /// Inserts axes of size 1, at these places in the result.
    pub fn unsqueeze(&self, x: Value, axes: &[usize]) -> Result<Value> {
        let mut shape = self.shape(x).to_vec();
        for &axis in axes.iter().sorted() {
            ensure!(axis <= shape.len(), "axis {axis} is out of range for rank {}", shape.len() + 1);
            shape.insert(axis, Dim::ONE);
        }
        self.reshape(x, &shape)
    }

    pub fn squeeze(&self, x: Value, axes: &[usize]) -> Result<Value> {
        let mut kept = Vec::new();
        for (axis, &size) in self.shape(x).iter().enumerate() {
            if axes.contains(&axis) {
                self.require(size.equals(1), || format!("cannot squeeze axis {axis} of {}", self.ty(x)))?;
            } else {
                kept.push(size);
            }
        }
        self.reshape(x, &kept)
    }

    /// Adds leading axes of size 1, as broadcasting does.
    pub fn with_rank(&self, x: Value, rank: usize) -> Result<Value> {
        self.unsqueeze(x, &(0..rank.saturating_sub(self.rank(x))).collect_vec())
    }

    /// Lays all of `x` along one axis of a tensor of this rank, so that it broadcasts per channel.
    pub fn along_axis(&self, x: Value, axis: usize, rank: usize) -> Result<Value> {
        let size = |other| if other == axis { self.ty(x).volume() } else { Dim::ONE };
        self.reshape(x, &(0..rank).map(size).collect_vec())
    }

    pub fn expand(&self, x: Value, shape: &[Dim]) -> Result<Value> {
        if self.shape(x) == shape { Ok(x) } else { self.push(Expand::new(x, shape.to_vec())) }
    }

    pub fn transpose(&self, x: Value, permutation: &[usize]) -> Result<Value> {
        let changes_nothing = permutation.iter().copied().eq(0..self.rank(x));
        if changes_nothing { Ok(x) } else { self.push(Transpose::new(x, permutation.to_vec())) }
    }

    /// Transposes between layouts spelled with a letter an axis: `relayout(x, "nchw", "nhwc")`.
    pub fn relayout(&self, x: Value, from: &str, to: &str) -> Result<Value> {
        self.transpose(x, &layout_permutation(from, to))
    }

    pub fn move_axis(&self, x: Value, from: usize, to: usize) -> Result<Value> {
        let mut order = (0..self.rank(x)).collect_vec();
        ensure!(from.max(to) < order.len(), "axis {} is out of range for {}", from.max(to), self.ty(x));
        order.remove(from);
        order.insert(to, from);
        self.transpose(x, &order)
    }

    /// Swaps the last two axes.
    pub fn transpose_matrices(&self, x: Value) -> Result<Value> {
        ensure!(self.rank(x) >= 2, "{} is not a matrix", self.ty(x));
        self.move_axis(x, self.rank(x) - 1, self.rank(x) - 2)
    }

    pub fn reverse(&self, x: Value, axes: &[usize]) -> Result<Value> {
        if axes.is_empty() { Ok(x) } else { self.push(Reverse::new(x, axes.to_vec())) }
    }

    /// Takes `counts[axis]` elements on each axis, from `starts[axis]` in steps of `strides[axis]`.
    pub fn slice(&self, x: Value, starts: &[Dim], counts: &[Dim], strides: &[usize]) -> Result<Value> {
        let strides = counts.iter().zip(strides).map(|(&count, &stride)| if count == 1 { 1 } else { stride });
        let mut strides = strides.collect_vec();
        let span =
            |(&count, &stride): (&Dim, &usize)| if count == 0 { count } else { (count - 1) * stride + 1 };
        let sizes = counts.iter().zip(&strides).map(span).collect_vec();
        if strides.iter().all(|&stride| stride == 1) {
            if sizes == self.shape(x) && starts.iter().all(|&start| start == 0) {
                return Ok(x);
            }
            strides.clear();
        }
        self.push(Slice { input: x, starts: starts.to_vec(), sizes, strides })
    }

    /// Like [`Builder::slice`], on one axis.
    pub fn stride(
        &self,
        x: Value,
        axis: usize,
        start: impl Into<Dim>,
        count: impl Into<Dim>,
        step: usize,
    ) -> Result<Value> {
        let rank = self.rank(x);
        ensure!(axis < rank, "axis {axis} is out of range for {}", self.ty(x));
        let (mut starts, mut counts, mut strides) =
            (vec![Dim::ZERO; rank], self.shape(x).to_vec(), vec![1; rank]);
        (starts[axis], counts[axis], strides[axis]) = (start.into(), count.into(), step);
        self.slice(x, &starts, &counts, &strides)
    }

    /// Takes `count` consecutive elements on one axis.
    pub fn narrow(
        &self,
        x: Value,
        axis: usize,
        start: impl Into<Dim>,
        count: impl Into<Dim>,
    ) -> Result<Value> {
        self.stride(x, axis, start, count, 1)
    }

    /// Takes one position on an axis, and drops the axis.
    pub fn pick(&self, x: Value, axis: usize, index: impl Into<Dim>) -> Result<Value> {
        self.squeeze(self.narrow(x, axis, index, 1)?, &[axis])
    }

    pub fn split(&self, x: Value, axis: usize, sizes: &[Dim]) -> Result<Vec<Value>> {
        let split = Split { input: x, splits: sizes.to_vec(), axis };
        if self.stage(x) == Stage::Run && sizes.len() > 1 {
            self.push_all(split)
        } else {
            self.split_by_slices(&split)
        }
    }

    /// Slices fold one at a time, where a `split` does not.
    pub fn split_by_slices(&self, split: &Split) -> Result<Vec<Value>> {
        self.infer(&split.clone().into())?;
        let starts =
            split.splits.iter().scan(Dim::ZERO, |next, &size| Some(std::mem::replace(next, *next + size)));
        starts
            .zip(&split.splits)
            .map(|(start, size)| self.narrow(split.input, split.axis, start, size))
            .collect()
    }

    pub fn concat(&self, inputs: &[Value], axis: usize) -> Result<Value> {
        match *inputs {
            [only] if axis < self.rank(only) => Ok(only),
            _ => self.push(Concat::new(inputs.to_vec(), axis)),
        }
    }

    /// Concatenates along a new axis.
    pub fn stack(&self, inputs: &[Value], axis: usize) -> Result<Value> {
        self.concat(&inputs.iter().map(|&x| self.unsqueeze(x, &[axis])).collect::<Result<Vec<_>>>()?, axis)
    }

    /// Pads with a constant.
    pub fn pad(&self, x: Value, before: &[Dim], after: &[Dim], value: impl Into<Number>) -> Result<Value> {
        if before.iter().chain(after).all(|&padding| padding == 0) {
            return Ok(x);
        }
        self.push(Pad { value: value.into(), ..Pad::new(x, before.to_vec(), after.to_vec()) })
    }

    /// Like [`Builder::pad`], on one axis.
    pub fn pad_axis(
        &self,
        x: Value,
        axis: usize,
        [before, after]: [Dim; 2],
        value: impl Into<Number>,
    ) -> Result<Value> {
        let only = |padding| {
            (0..self.rank(x)).map(|other| if other == axis { padding } else { Dim::ZERO }).collect_vec()
        };
        self.pad(x, &only(before), &only(after), value)
    }

    pub fn gather(&self, x: Value, indices: Value, axis: usize) -> Result<Value> {
        self.push(Gather { input: x, indices, axis })
    }

    pub fn gather_elements(&self, x: Value, indices: Value, axis: usize) -> Result<Value> {
        self.push(GatherElements { input: x, indices, axis })
    }

    /// Makes negative indices count from the end of an axis of this size.
    pub fn wrap_indices(&self, indices: Value, size: impl Into<super::Operand>) -> Result<Value> {
        if self.dtype(indices).is_unsigned() {
            return Ok(indices);
        }
        self.select(self.lesser(indices, 0)?, self.add(indices, size)?, indices)
    }
}
