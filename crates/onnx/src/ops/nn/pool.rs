//! Pooling in any number of dimensions. Every pool is separable, so it runs an axis or two at a time.

use itertools::Itertools;
use webnnc_ir::op::{Pool2d, PoolKind, ReduceKind};
use webnnc_ir::{Builder, DType, Dim, Result, Value, ensure, volume};

use super::window::{self, AutoPad, Window};
use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("AveragePool", 1, 1..=1).direct(&["averagePool2d"]).lower(|g, n| average_pool(g, n, n.input(0)?, 19)),
    op("GlobalAveragePool", 1, 1..=1)
        .direct(&["reduceMean", "globalAveragePool"])
        .lower(|g, n| global(g, n.input(0)?, ReduceKind::Mean)),
    op("GlobalLpPool", 1, 1..=1).direct(&["reduceL2"]).lower(global_lp_pool),
    op("GlobalMaxPool", 1, 1..=1)
        .direct(&["reduceMax", "globalMaxPool"])
        .lower(|g, n| global(g, n.input(0)?, ReduceKind::Max)),
    op("LpPool", 1, 1..=1).direct(&["l2Pool2d"]).lower(lp_pool),
    op("MaxPool", 1, 1..=1).direct(&["maxPool2d"]).lower_many(2, max_pool),
];

/// A pool's windows. Each end padding is what the last window needs, which `ceil_mode` can make more or
/// less than was `declared`.
struct Windows {
    actual: Vec<Window>,
    declared: Vec<[Dim; 2]>,
}

impl Windows {
    fn read(g: &Builder, n: &Node, x: Value, ceil_since: i64, dilations_since: i64) -> Result<Self> {
        let kernel = n.required::<Vec<usize>>("kernel_shape")?.into_iter().map(Dim::from).collect_vec();
        let mut actual = Window::read(g, n, x, &kernel, dilations_since)?;
        let declared = actual.iter().map(|window| window.padding).collect();
        // With `auto_pad`, the specification's formulas give one size for both roundings.
        if n.attr_since(ceil_since, "ceil_mode", false)? && AutoPad::of(n)? == AutoPad::NotSet {
            for window in &mut actual {
                let up_to_end = window.size + window.padding[0];
                let rounded_up = (window.padded() - window.reach(Dim::ONE)).div_ceil(window.stride) + 1;
                let count = rounded_up.min(up_to_end.div_ceil(window.stride));
                window.padding[1] = (window.reach(count) - up_to_end).max(0);
            }
        }
        Ok(Self { actual, declared })
    }
}

/// Padding takes no part in a window, as in the IR's own pools.
fn pool(g: &Builder, kind: PoolKind, mut x: Value, windows: &[Window]) -> Result<Value> {
    let pool2d = |x, pair: [Window; 2]| {
        let (padding, strides, dilations) = window::options(pair);
        g.push(Pool2d {
            padding,
            strides,
            dilations,
            ..Pool2d::new(kind, x, pair.map(|window| window.kernel))
        })
    };
    let mut shape = g.shape(x).to_vec();
    let mut singles = windows;
    if let Some((rest, &pair)) = windows.split_last_chunk() {
        let axis = 2 + rest.len();
        x = pool2d(g.flatten(x, &[1, axis, axis + 1])?, pair)?;
        shape[axis..].copy_from_slice(&g.shape(x)[2..]);
        singles = rest;
    }
    for (axis, &window) in (2..).zip(singles) {
        x = g.flatten(g.reshape(x, &shape)?, &[1, axis, axis + 1])?;
        x = pool2d(x, [window, Window::unit(g.shape(x)[3])])?;
        shape[axis] = g.shape(x)[2];
    }
    g.reshape(x, &shape)
}

/// Makes some of each window's padding into real zeros, which an average then counts.
fn pad_with_zeros(g: &Builder, x: Value, windows: &mut [Window], limits: &[[Dim; 2]]) -> Result<Value> {
    let mut zeros = [vec![Dim::ZERO; 2], vec![Dim::ZERO; 2]];
    for (window, limit) in windows.iter_mut().zip(limits) {
        for end in 0..2 {
            let amount = window.padding[end].min(limit[end]);
            zeros[end].push(amount);
            (window.size, window.padding[end]) = (window.size + amount, window.padding[end] - amount);
        }
    }
    g.pad(x, &zeros[0], &zeros[1], 0)
}

/// Averages `x` with the attributes of `n`.
pub(crate) fn average_pool(g: &Builder, n: &Node, mut x: Value, dilations_since: i64) -> Result<Value> {
    let Windows { mut actual, declared } = Windows::read(g, n, x, 10, dilations_since)?;
    if n.attr_since(7, "count_include_pad", false)? {
        // Does the overhang that `ceil_mode` adds count? The specification is silent. PyTorch and ONNX Runtime
        // say no. ONNX's test data covers only dilated windows, which PyTorch lacks, and says yes.
        let counted = |(window, declared): (&Window, [Dim; 2])| {
            let has_gaps = window.dilation > 1 && window.kernel != 1;
            if has_gaps { window.padding } else { declared }
        };
        let counted = actual.iter().zip(declared).map(counted).collect_vec();
        x = pad_with_zeros(g, x, &mut actual, &counted)?;
    }
    pool(g, PoolKind::Average, x, &actual)
}

fn norm_order(n: &Node) -> Result<f64> {
    let p = if n.opset < 2 { n.attr_or("p", 2.0)? } else { n.attr_or("p", 2_i64)? as f64 };
    ensure!(p > 0.0, "`p` must be positive, not {p}");
    Ok(p)
}

fn lp_pool(g: &Builder, n: &Node) -> Result<Value> {
    let (x, p) = (n.input(0)?, norm_order(n)?);
    let mut windows = Windows::read(g, n, x, 18, 18)?.actual;
    if p == 2.0 {
        return pool(g, PoolKind::L2, x, &windows);
    }
    let all = windows.iter().map(|window| window.padding).collect_vec();
    let powers = pad_with_zeros(g, g.pow(g.abs(x)?, p)?, &mut windows, &all)?;
    let taps: Dim = windows.iter().map(|window| window.kernel).product();
    g.pow(g.mul(pool(g, PoolKind::Average, powers, &windows)?, taps)?, p.recip())
}

/// With the attributes of `n`.
pub(crate) fn largest_in_windows(g: &Builder, n: &Node, x: Value) -> Result<Value> {
    pool(g, PoolKind::Max, x, &Windows::read(g, n, x, 10, 10)?.actual)
}

fn max_pool(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let windows = Windows::read(g, n, x, 10, 10)?.actual;
    let column_major = n.attr_since(8, "storage_order", false)?;
    let mut results = vec![pool(g, PoolKind::Max, x, &windows)?];
    if n.opset >= 8 && n.has_output(1) {
        results.push(winners(g, x, flat_indices(g, g.shape(x), column_major)?, &windows)?);
    }
    Ok(results)
}

/// Each element's place in the flattened tensor. Column-major order reverses only the spatial axes.
fn flat_indices(g: &Builder, shape: &[Dim], column_major: bool) -> Result<Value> {
    let mut order = (0..shape.len()).collect_vec();
    if column_major {
        order[2..].reverse();
    }
    let stored = order.iter().map(|&axis| shape[axis]).collect_vec();
    g.transpose(g.reshape(g.iota(DType::I64, volume(shape))?, &stored)?, &order)
}

/// The index of each window's first maximum. Going from the last axis keeps row-major order among ties.
fn winners(g: &Builder, mut values: Value, mut indices: Value, windows: &[Window]) -> Result<Value> {
    for (index, window) in windows.iter().enumerate().rev() {
        let axis = index + 2;
        let padded = [
            g.pad_axis(values, axis, window.padding, f64::NEG_INFINITY)?,
            g.pad_axis(indices, axis, window.padding, -1)?,
        ];
        let candidate = |tap| {
            Ok::<_, webnnc_ir::Error>((
                window.tap(g, padded[0], axis, tap)?,
                window.tap(g, padded[1], axis, tap)?,
            ))
        };
        let taps = window.taps(g)?;
        (values, indices) = candidate(0)?;
        for tap in 1..taps {
            let (value, index) = candidate(tap)?;
            let wins = g.or(g.greater(value, values)?, g.lesser(indices, 0)?)?;
            (values, indices) = (g.select(wins, value, values)?, g.select(wins, index, indices)?);
        }
    }
    Ok(indices)
}

pub(crate) fn global(g: &Builder, x: Value, kind: ReduceKind) -> Result<Value> {
    ensure!(g.rank(x) >= 2, "the input is {}, but must have a batch and a channel axis", g.ty(x));
    g.reduce(kind, x, &(2..g.rank(x)).collect_vec(), true)
}

fn global_lp_pool(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    match norm_order(n)? {
        1.0 => global(g, x, ReduceKind::L1),
        2.0 => global(g, x, ReduceKind::L2),
        p => g.pow(global(g, g.pow(g.abs(x)?, p)?, ReduceKind::Sum)?, p.recip()),
    }
}
