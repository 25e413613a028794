//! `Unique`: sorting brings equal slices together.

use std::cmp::Ordering;

use itertools::Itertools;
use webnnc_ir::op::{CumulativeSum, ReduceKind, ScatterElements, TopK};
use webnnc_ir::{Builder, DType, Number, Result, Value, ensure};

use super::filter::{MAX_SEARCHED, REASON, constant, indices, input_and_axis, is_searched_later};
use crate::node::Node;
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Unique", 11, 1..=1).dynamic(REASON).lower_many(4, |g, n| unique(g, n, n.attr_or("sorted", true)?)),
    microsoft("Unique", 1..=1).dynamic(REASON).lower_many(3, |g, n| {
        let mut results = unique(g, n, false)?;
        results.remove(1);
        Ok(results)
    }),
];

/// The groups of equal rows, as int64 vectors.
struct Groups {
    /// Each group's first row.
    firsts: Value,
    /// Each row's group.
    inverse: Value,
    counts: Value,
}

fn unique(g: &Builder, n: &Node, is_sorted: bool) -> Result<Vec<Value>> {
    let (x, axis) = input_and_axis(g, n)?;
    let group = if is_searched_later(g, x) { group_on_each_run } else { group_now };
    let rows = g.flatten(g.move_axis(x, axis, 0)?, &[1])?;
    let Groups { firsts, inverse, counts } = group(g, rows, is_sorted)?;
    Ok(vec![g.gather(x, firsts, axis)?, firsts, inverse, counts])
}

fn group_on_each_run(g: &Builder, rows: Value, is_sorted: bool) -> Result<Groups> {
    let rows = if g.dtype(rows) == DType::Bool { g.cast(rows, DType::U8)? } else { rows };
    let order = row_order(g, rows)?;
    let opens_group = differs_from_previous(g, g.gather(rows, order, 0)?)?;
    let starts = g.true_positions(opens_group)?;
    let edges = g.concat(&[starts, g.vector(DType::I64, g.shape(order))?], 0)?;
    let counts = g.sub(g.narrow(edges, 0, 1, g.shape(starts)[0])?, starts)?;
    let numbers = g.sub(g.push(CumulativeSum::new(g.cast(opens_group, DType::I64)?, 0))?, 1)?;
    let (firsts, inverse) = (g.gather(order, starts, 0)?, unpermute(g, numbers, order)?);
    if is_sorted {
        return Ok(Groups { firsts, inverse, counts });
    }
    let by_arrival = stable_order(g, firsts)?;
    let renumbered = unpermute(g, g.iota(DType::I64, g.shape(firsts)[0])?, by_arrival)?;
    Ok(Groups {
        firsts: g.gather(firsts, by_arrival, 0)?,
        inverse: g.gather(renumbered, inverse, 0)?,
        counts: g.gather(counts, by_arrival, 0)?,
    })
}

/// The permutation that sorts a vector, and keeps equal elements in their order.
fn stable_order(g: &Builder, keys: Value) -> Result<Value> {
    Ok(g.push_all(TopK { input: keys, k: g.shape(keys)[0], axis: 0, largest: false })?[1])
}

/// The permutation that sorts a matrix's rows: one stable sort for each column, from the last to the first.
fn row_order(g: &Builder, rows: Value) -> Result<Value> {
    let (count, width) = (g.shape(rows)[0], g.shape(rows)[1]);
    if width == 1 {
        return stable_order(g, g.flatten(rows, &[])?);
    }
    let results = g.repeat_times(width, &[g.iota(DType::I64, count)?], &|region, trip, carried| {
        let (g, order) = (&region.g, carried[0]);
        let keys = g.gather(g.pick(region.capture(rows)?, 1, width - 1 - trip)?, order, 0)?;
        Ok(vec![g.gather(order, stable_order(g, keys)?, 0)?])
    })?;
    Ok(results[0])
}

/// Undoes a gather by this permutation.
fn unpermute(g: &Builder, x: Value, permutation: Value) -> Result<Value> {
    g.push(ScatterElements::new(x, permutation, x))
}

/// True for the first row, and for each that is not the one before it. NaNs count as equal.
fn differs_from_previous(g: &Builder, rows: Value) -> Result<Value> {
    let numbers = g.iota(DType::I32, g.shape(rows)[0])?;
    let previous = g.gather(rows, g.max(g.sub(numbers, 1)?, 0)?, 0)?;
    let mut differs = g.not_equal(rows, previous)?;
    if g.dtype(rows).is_float() {
        differs = g.and(differs, g.not(g.and(g.is_nan(rows)?, g.is_nan(previous)?)?)?)?;
    }
    let differences = g.reduce(ReduceKind::Sum, g.cast(differs, DType::I32)?, &[1], false)?;
    g.or(g.equal(numbers, 0)?, g.greater(differences, 0)?)
}

fn group_now(g: &Builder, rows: Value, is_sorted: bool) -> Result<Groups> {
    let slices = constant(g, rows)?;
    ensure!(slices.shape()[0] <= MAX_SEARCHED, "the input is past the limit of {MAX_SEARCHED} slices");
    let (count, numbers) = (slices.shape()[0], slices.numbers());
    let width = numbers.len() / count.max(1);
    let slice = |index: usize| numbers[index * width..][..width].iter();
    let compare = |&a: &usize, &b: &usize| {
        slice(a)
            .zip(slice(b))
            .map(|(&a, &b)| order(a, b))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    };

    // The sort is stable, so each group starts with its first occurrence.
    let sorted = (0..count).sorted_by(compare).collect_vec();
    let mut groups = sorted.chunk_by(|a, b| compare(a, b).is_eq()).collect_vec();
    if !is_sorted {
        groups.sort_by_key(|group| group[0]);
    }
    let mut inverse = vec![0; count];
    for (place, group) in groups.iter().enumerate() {
        group.iter().for_each(|&index| inverse[index] = place);
    }
    let firsts = indices(g, groups.iter().map(|group| group[0]))?;
    let counts = indices(g, groups.iter().map(|group| group.len()))?;
    Ok(Groups { firsts, inverse: indices(g, inverse)?, counts })
}

/// As NumPy sorts: the two zeros are equal, and NaN comes last.
fn order(a: Number, b: Number) -> Ordering {
    if let (Number::Int(a), Number::Int(b)) = (a, b) {
        return a.cmp(&b);
    }
    let (a, b) = (a.as_f64(), b.as_f64());
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}
