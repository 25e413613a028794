//! Walking a result in order while reading operands through strides. Broadcasting is a stride of 0.

use bytemuck::{Pod, zeroed_vec};
use rayon::prelude::*;

/// Work on fewer elements than this is not worth a second thread.
pub(super) const GRAIN: usize = 1 << 15;

/// Where an operand's element is, for each coordinate of the result.
#[derive(Clone)]
pub(super) struct View {
    pub offset: isize,
    pub strides: Vec<isize>,
}

impl View {
    pub fn contiguous(shape: &[usize]) -> Self {
        let mut strides = vec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis] as isize;
        }
        Self { offset: 0, strides }
    }

    pub fn broadcast(shape: &[usize], rank: usize) -> Self {
        let own = Self::contiguous(shape).strides.into_iter().zip(shape);
        let own = own.map(|(stride, &size)| if size == 1 { 0 } else { stride });
        Self { offset: 0, strides: std::iter::repeat_n(0, rank - shape.len()).chain(own).collect() }
    }
}

pub(super) fn broadcast_shape(a: &[usize], b: &[usize]) -> Vec<usize> {
    let size = |shape: &[usize], back: usize| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
    (1..=a.len().max(b.len()))
        .rev()
        .map(|back| if size(a, back) == 1 { size(b, back) } else { size(a, back) })
        .collect()
}

/// The result's axes as `(size, each view's stride)`, merged wherever all views run straight through.
pub(super) fn merged_axes<const N: usize>(shape: &[usize], views: &[View; N]) -> Vec<(usize, [isize; N])> {
    let mut axes: Vec<(usize, [isize; N])> = Vec::new();
    for (axis, &size) in shape.iter().enumerate().filter(|(_, size)| **size != 1) {
        let strides = views.each_ref().map(|view| view.strides[axis]);
        match axes.last_mut() {
            Some(outer) if outer.1 == strides.map(|stride| stride * size as isize) => {
                *outer = (outer.0 * size, strides)
            }
            _ => axes.push((size, strides)),
        }
    }
    axes
}

/// Makes a result of this shape. `run` fills a stretch of it, given where each view starts and its step.
pub(super) fn fill<T: Pod + Send, const N: usize>(
    shape: &[usize],
    views: [View; N],
    run: impl Fn(&mut [T], [isize; N], [isize; N]) + Sync,
) -> Vec<T> {
    let mut axes = merged_axes(shape, &views);
    let (length, steps) = axes.pop().unwrap_or((1, [0; N]));
    let mut result = zeroed_vec(shape.iter().product());
    for_each_chunk(&mut result, GRAIN, &|chunk, mut stretch| {
        let mut position = chunk * GRAIN;
        while !stretch.is_empty() {
            let (mut row, column) = (position / length, position % length);
            let mut starts: [isize; N] =
                std::array::from_fn(|view| views[view].offset + column as isize * steps[view]);
            for (size, strides) in axes.iter().rev() {
                starts
                    .iter_mut()
                    .zip(strides)
                    .for_each(|(start, stride)| *start += (row % size) as isize * stride);
                row /= size;
            }
            let (head, tail) = stretch.split_at_mut((length - column).min(stretch.len()));
            run(head, starts, steps);
            position += head.len();
            stretch = tail;
        }
    });
    result
}

/// Calls `work` with each chunk and its index, on all cores if there is enough to do.
pub(super) fn for_each_chunk<T: Send>(items: &mut [T], size: usize, work: &(dyn Fn(usize, &mut [T]) + Sync)) {
    let size = size.max(1);
    if items.len() <= GRAIN {
        items.chunks_mut(size).enumerate().for_each(|(index, chunk)| work(index, chunk));
    } else {
        let chunks = items.par_chunks_mut(size).with_min_len(GRAIN.div_ceil(size));
        chunks.enumerate().for_each(|(index, chunk)| work(index, chunk));
    }
}

/// Fills each element with `element(each view's index)`.
pub(super) fn map<T: Pod + Send, const N: usize>(
    shape: &[usize],
    views: [View; N],
    element: impl Fn([usize; N]) -> T + Sync,
) -> Vec<T> {
    fill(shape, views, |stretch, starts, steps| {
        for (index, slot) in stretch.iter_mut().enumerate() {
            *slot =
                element(std::array::from_fn(|view| (starts[view] + index as isize * steps[view]) as usize));
        }
    })
}
