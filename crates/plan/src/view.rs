//! Tensors as strided views of buffers. Rearranging one moves no data.

use itertools::{Itertools, izip};
use webnnc_ir::op::{Slice, permuted};
use webnnc_ir::{DType, Dim, volume};

use crate::Argument;
use crate::schedule::Buffer;

/// The offset and the strides are in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub buffer: Buffer,
    pub dtype: DType,
    pub offset: Dim,
    pub shape: Vec<Dim>,
    pub strides: Vec<Dim>,
}

#[derive(Clone, Copy)]
struct Run {
    length: Dim,
    stride: Dim,
}

impl View {
    /// A row-major tensor at the start of a buffer.
    pub fn whole(buffer: Buffer, dtype: DType, shape: &[Dim]) -> Self {
        let stride = |axis: usize| volume(&shape[axis + 1..]) * dtype.bytes_for(1);
        Self {
            buffer,
            dtype,
            offset: Dim::ZERO,
            shape: shape.to_vec(),
            strides: (0..shape.len()).map(stride).collect(),
        }
    }

    /// The bytes from this view's start on, as another row-major tensor.
    pub fn reinterpreted(&self, dtype: DType, shape: &[Dim]) -> Self {
        Self { offset: self.offset, ..Self::whole(self.buffer, dtype, shape) }
    }

    /// As the argument of a kernel that reads it.
    pub fn read(&self) -> Argument {
        Argument::Read(self.clone())
    }

    /// As the argument of a kernel that writes it.
    pub fn written(&self) -> Argument {
        Argument::Write(self.clone())
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The bytes of one element.
    pub fn width(&self) -> Dim {
        self.dtype.bytes_for(1).into()
    }

    pub fn volume(&self) -> Dim {
        volume(&self.shape)
    }

    /// The stride of an axis, or 0 if it is never taken.
    pub fn step(&self, axis: usize) -> Dim {
        if self.shape[axis] == 1 { Dim::ZERO } else { self.strides[axis] }
    }

    /// Whether the elements along an axis lie side by side.
    pub fn is_dense_along(&self, axis: usize) -> bool {
        self.shape[axis] == 1 || self.strides[axis] == self.width()
    }

    pub fn is_contiguous(&self) -> bool {
        match self.runs()[..] {
            [] => true,
            [run] => run.stride == self.width(),
            _ => false,
        }
    }

    /// The axes that are left when those of size 1 go, and those that run on from each other merge.
    fn runs(&self) -> Vec<Run> {
        let axes = izip!(&self.shape, &self.strides).map(|(&length, &stride)| Run { length, stride });
        let merge = |outer: Run, inner: Run| match outer.stride == inner.length * inner.stride {
            true => Ok(Run { length: outer.length * inner.length, ..inner }),
            false => Err((outer, inner)),
        };
        axes.filter(|axis| axis.length != 1).coalesce(merge).collect()
    }

    /// The same elements in another shape, unless they would have to move.
    pub fn reshaped(&self, shape: &[Dim]) -> Option<Self> {
        let mut runs = self.runs();
        let mut strides = Vec::new();
        let mut covered = Dim::ONE;
        for &size in shape.iter().rev() {
            let Run { length, stride } =
                runs.last().copied().unwrap_or(Run { length: Dim::ONE, stride: self.width() });
            strides.insert(0, stride * covered);
            covered = covered * size;
            // Guards may make sizes equal that are written differently, so the first run takes whatever is left.
            if covered == length && runs.len() > 1 {
                runs.pop();
                covered = Dim::ONE;
            }
        }
        (runs.len() <= 1).then(|| Self { shape: shape.to_vec(), strides, ..self.clone() })
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        Self { shape: permuted(&self.shape, order), strides: permuted(&self.strides, order), ..self.clone() }
    }

    /// Swaps the last two axes.
    pub fn transposed(&self) -> Self {
        let last = self.rank() - 1;
        self.permuted(&(0..last - 1).chain([last, last - 1]).collect_vec())
    }

    pub fn broadcast(&self, shape: &[Dim]) -> Self {
        let added = std::iter::repeat_n(Dim::ZERO, shape.len() - self.rank());
        let strides = added.chain((0..self.rank()).map(|axis| self.step(axis))).collect();
        Self { shape: shape.to_vec(), strides, ..self.clone() }
    }

    pub fn narrowed(&self, axis: usize, start: Dim, count: Dim) -> Self {
        let mut view = Self { offset: self.offset + start * self.strides[axis], ..self.clone() };
        view.shape[axis] = count;
        view
    }

    pub fn sliced(&self, slice: &Slice, shape: &[Dim]) -> Self {
        (0..self.rank()).fold(self.clone(), |view, axis| {
            let mut view = view.narrowed(axis, slice.starts[axis], shape[axis]);
            view.strides[axis] = view.strides[axis] * slice.stride(axis);
            view
        })
    }

    pub fn reversed(&self, axes: &[usize]) -> Self {
        axes.iter().fold(self.clone(), |view, &axis| {
            let mut view = view.narrowed(axis, self.shape[axis] - 1, self.shape[axis]);
            view.strides[axis] = -view.strides[axis];
            view
        })
    }
}

/// Drops the axes of size 1 from views of one shape, and merges those that run on in all. One axis stays.
pub fn merge_axes(views: &mut [View]) {
    struct Axis {
        size: Dim,
        /// In each view.
        strides: Vec<Dim>,
    }

    let mut axes: Vec<Axis> = Vec::new();
    for (index, &size) in views[0].shape.iter().enumerate().filter(|(_, size)| **size != 1) {
        let strides = views.iter().map(|view| view.strides[index]).collect_vec();
        match axes.last_mut() {
            Some(outer) if izip!(&outer.strides, &strides).all(|(&outer, &inner)| outer == inner * size) => {
                *outer = Axis { size: outer.size * size, strides };
            }
            _ => axes.push(Axis { size, strides }),
        }
    }
    if axes.is_empty() {
        axes.push(Axis { size: Dim::ONE, strides: views.iter().map(View::width).collect() });
    }
    for (index, view) in views.iter_mut().enumerate() {
        view.shape = axes.iter().map(|axis| axis.size).collect();
        view.strides = axes.iter().map(|axis| axis.strides[index]).collect();
    }
}
