//! Reordering, repeating and masking elements.

use webnnc_ir::op::{Tile, Transpose, Triangular};
use webnnc_ir::{Builder, Dim, MAX_SIZE, Result, Stage, Value, ensure};

use crate::node::{self, Node};
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("Tile", 6, 2..=2)
        .direct(&["tile"])
        .lower(|g, n| g.push(Tile::new(n.input(0)?, n.sizes(1, "repeats")?))),
    op("Transpose", 1, 1..=1).direct(&["transpose"]).lower(transpose),
    op("Trilu", 14, 1..=2).direct(&["triangular"]).lower(trilu),
    microsoft("Trilu", 1..=2).direct(&["triangular"]).lower(trilu),
];

fn transpose(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let permutation = match n.attr::<Vec<i64>>("perm")? {
        Some(listed) => node::axes(&listed, g.rank(x))?,
        None => (0..g.rank(x)).rev().collect(),
    };
    g.push(Transpose::new(x, permutation))
}

fn trilu(g: &Builder, n: &Node) -> Result<Value> {
    let (x, upper) = (n.input(0)?, n.attr_or("upper", true)?);
    if let Some(k) = n.optional(1)?.filter(|&k| g.stage(k) == Stage::Run) {
        ensure!(g.rank(x) >= 2, "{} is not a matrix", g.ty(x));
        let coordinates = |axis| g.coordinates(g.dtype(k), &g.shape(x)[g.rank(x) - 2..], axis);
        let (diagonals, k) = (g.sub(coordinates(1)?, coordinates(0)?)?, g.reshape(k, &[])?);
        let is_kept =
            if upper { g.greater_or_equal(diagonals, k)? } else { g.lesser_or_equal(diagonals, k)? };
        return g.select(is_kept, x, 0);
    }
    let diagonal = n.dim(1, "k")?.unwrap_or(Dim::ZERO);
    let diagonal = diagonal.as_int().map_or(diagonal, |int| Dim::int(int.clamp(-MAX_SIZE, MAX_SIZE)));
    g.push(Triangular { input: x, upper, diagonal })
}
