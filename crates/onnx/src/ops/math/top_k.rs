//! The largest or smallest elements along an axis.

use webnnc_ir::op::TopK;
use webnnc_ir::{Builder, Result, Value, error};

use crate::node::Node;
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[op("TopK", 1, 1..=2).lower_many(2, top_k)];

fn top_k(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let (input, k) = (n.input(0)?, n.dim(1, "K")?.ok_or_else(|| error!("`k` is missing"))?);
    let k = g.abbreviate(k, "`K`")?;
    // Sorted results are right either way.
    n.attr_since(11, "sorted", true)?;
    g.push_all(TopK { input, k, axis: n.axis(input, -1)?, largest: n.attr_since(11, "largest", true)? })
}
