//! The cheapest path through a matrix of costs, by which Whisper times its words.

use webnnc_ir::{Builder, DType, Dim, Result, Type, Value, dims};

use crate::node::Node;
use crate::ops::iterate::iterate;
use crate::ops::nn::heads::sizes;
use crate::ops::{Operator, microsoft};

pub(super) const OPERATORS: &[Operator] = &[microsoft("DynamicTimeWarping", 1..=1)
    .never_static("the length of its path is known only at run time, and WebNN needs it before")
    .lower(time_warping)];

/// Where a cell is reached from, as the rows and the columns that it goes back, in two bits.
const UP: i32 = 1;
const LEFT: i32 = 2;

fn time_warping(g: &Builder, n: &Node) -> Result<Value> {
    let given = n.input(0)?;
    let costs = if g.rank(given) == 3 { g.squeeze(given, &[0])? } else { given };
    let [rows, columns] = sizes(g, costs, "input")?;
    g.require(rows.min(columns).at_least(1), || "the matrix is empty".into())?;
    let diagonals = rows + columns - 1;
    let moves = g.flatten(best_moves(g, costs, diagonals)?, &[])?;

    let corner = [g.scalar(DType::I32, rows - 1)?, g.scalar(DType::I32, columns - 1)?];
    let walked = iterate(g, diagonals, &corner, &|body, _, place| {
        let (g, row, column) = (body.g, place[0], place[1]);
        let cell = g.max(g.add(g.mul(g.add(row, column)?, rows)?, row)?, 0)?;
        let back = g.gather(body.capture(moves)?, cell, 0)?;
        let leftwards = g.div(back, LEFT)?;
        let upwards = g.sub(back, g.mul(leftwards, LEFT)?)?;
        Ok(vec![g.sub(row, upwards)?, g.sub(column, leftwards)?, g.stack(place, 0)?])
    })?;
    let path = g.transpose_matrices(g.reverse(walked[2], &[0])?)?;
    let is_inside = g.greater_or_equal(g.squeeze(g.min_over(path, &[0])?, &[0])?, 0)?;
    g.gather(path, g.true_positions(is_inside)?, 1)
}

/// The cells of an antidiagonal depend only on the two before it. The result has one in each row, by the cells' rows.
fn best_moves(g: &Builder, costs: Value, diagonals: Dim) -> Result<Value> {
    let [rows, columns] = sizes(g, costs, "input")?;
    // Each holds the cheapest total for every row, after that of a row above the matrix.
    let unreached = g.full(&Type::new(g.dtype(costs), dims![rows + 1]), f64::INFINITY)?;
    let start = g.select(g.equal(g.iota(DType::I32, rows + 1)?, 0)?, 0, unreached)?;
    let swept = iterate(g, diagonals, &[start, unreached], &|body, diagonal, totals| {
        let g = body.g;
        let across = g.narrow(totals[0], 0, 0, rows)?;
        let above = g.narrow(totals[1], 0, 0, rows)?;
        let beside = g.narrow(totals[1], 0, 1, rows)?;
        let is_least = |x, a, b| g.and(g.lesser(x, a)?, g.lesser(x, b)?);
        let goes_across = is_least(across, above, beside)?;
        let goes_up = is_least(above, across, beside)?;
        let before = g.select(goes_across, across, g.select(goes_up, above, beside)?)?;
        let moves = g.select(goes_across, UP | LEFT, g.select(goes_up, g.scalar(DType::I32, UP)?, LEFT)?)?;

        let row = g.iota(DType::I32, rows)?;
        let column = g.sub(diagonal, row)?;
        let nearest = g.min(g.max(column, 0)?, columns - 1)?;
        let own =
            g.gather(g.flatten(body.capture(costs)?, &[])?, g.add(g.mul(row, columns)?, nearest)?, 0)?;
        let total = g.select(g.equal(column, nearest)?, g.add(before, own)?, f64::INFINITY)?;
        Ok(vec![totals[1], g.pad_axis(total, 0, [Dim::ONE, Dim::ZERO], f64::INFINITY)?, moves])
    })?;
    Ok(swept[2])
}
