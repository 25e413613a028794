//! Reductions and running totals.

use webnnc_ir::op::{ArgKind, ArgMinMax, CumulativeSum, ReduceKind};
use webnnc_ir::{Builder, DType, Result, Value, bail};

use super::arithmetic::through_floats;
use crate::node::{self, Node};
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("ArgMax", 1, 1..=1).direct(&["argMax"]).lower(|g, n| arg(g, n, ArgKind::Max)),
    op("ArgMin", 1, 1..=1).direct(&["argMin"]).lower(|g, n| arg(g, n, ArgKind::Min)),
    op("CumSum", 11, 2..=2).direct(&["cumulativeSum"]).lower(|g, n| g.push(cumulative(g, n)?)),
    op("ReduceL1", 1, 1..=2).direct(&["reduceL1"]).lower(|g, n| reduce(g, n, ReduceKind::L1)),
    op("ReduceL2", 1, 1..=2).direct(&["reduceL2"]).lower(|g, n| reduce(g, n, ReduceKind::L2)),
    op("ReduceLogSum", 1, 1..=2).direct(&["reduceLogSum"]).lower(|g, n| reduce(g, n, ReduceKind::LogSum)),
    op("ReduceLogSumExp", 1, 1..=2)
        .direct(&["reduceLogSumExp"])
        .lower(|g, n| reduce(g, n, ReduceKind::LogSumExp)),
    op("ReduceMax", 1, 1..=2).direct(&["reduceMax"]).lower(|g, n| reduce(g, n, ReduceKind::Max)),
    op("ReduceMean", 1, 1..=2).direct(&["reduceMean"]).lower(|g, n| reduce(g, n, ReduceKind::Mean)),
    op("ReduceMin", 1, 1..=2).direct(&["reduceMin"]).lower(|g, n| reduce(g, n, ReduceKind::Min)),
    op("ReduceProd", 1, 1..=2).direct(&["reduceProduct"]).lower(|g, n| reduce(g, n, ReduceKind::Product)),
    op("ReduceSum", 1, 1..=2).direct(&["reduceSum"]).lower(|g, n| reduce(g, n, ReduceKind::Sum)),
    op("ReduceSumSquare", 1, 1..=2)
        .direct(&["reduceSumSquare"])
        .lower(|g, n| reduce(g, n, ReduceKind::SumSquare)),
];

fn reduce(g: &Builder, n: &Node, kind: ReduceKind) -> Result<Value> {
    let (x, keep) = (n.input(0)?, n.attr_or("keepdims", true)?);
    let empty_means_none =
        n.attr_since(if kind == ReduceKind::Sum { 13 } else { 18 }, "noop_with_empty_axes", false)?;
    let mut axes = node::axes(&n.ints(1, "axes")?.unwrap_or_default(), g.rank(x))?;
    if axes.is_empty() && !empty_means_none {
        axes.extend(0..g.rank(x));
    }
    axes.sort();
    match kind {
        ReduceKind::Mean if !g.dtype(x).is_float() => {
            let count: webnnc_ir::Dim = axes.iter().map(|&axis| g.shape(x)[axis]).product();
            g.div(g.reduce(ReduceKind::Sum, x, &axes, keep)?, count)
        }
        ReduceKind::L2 | ReduceKind::LogSum | ReduceKind::LogSumExp => {
            through_floats(g, x, |x| g.reduce(kind, x, &axes, keep))
        }
        _ => g.reduce(kind, x, &axes, keep),
    }
}

fn arg(g: &Builder, n: &Node, kind: ArgKind) -> Result<Value> {
    let x = n.input(0)?;
    let (axis, keep_dimensions) = (n.axis(x, 0)?, n.attr_or("keepdims", true)?);
    let first =
        |input| g.push(ArgMinMax { kind, input, axis, keep_dimensions, output_data_type: DType::I64 });
    if n.attr_since(12, "select_last_index", false)? {
        g.sub(g.shape(x)[axis] - 1, first(g.reverse(x, &[axis])?)?)
    } else {
        first(x)
    }
}

/// The inputs and attributes that `CumSum` shares with `CumProd`.
pub(crate) fn cumulative(g: &Builder, n: &Node) -> Result<CumulativeSum> {
    let input = n.input(0)?;
    let Some(&[axis]) = n.ints(1, "axis")?.as_deref() else { bail!("`axis` must be one number") };
    let (exclusive, reversed) = (n.attr_or("exclusive", false)?, n.attr_or("reverse", false)?);
    Ok(CumulativeSum { input, axis: node::axis(axis, g.rank(input))?, exclusive, reversed })
}
