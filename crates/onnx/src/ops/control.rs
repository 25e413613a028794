//! Control flow, which a static graph resolves at compile time.

use webnnc_ir::{Builder, Result, ensure};

use super::{MANY, Operator, op};
use crate::node::{Binding, Node};

pub(super) const OPERATORS: &[Operator] = &[op("If", 1, 1..=1).folded().lower_bindings(MANY, branch)];

fn branch(g: &Builder, n: &Node) -> Result<Vec<Binding>> {
    let (then, otherwise) = (n.required("then_branch")?, n.required("else_branch")?);
    let condition = g.force(n.input(0)?, "the condition")?;
    ensure!(condition.len() == 1, "the condition must have one element, not {}", condition.len());
    n.scope.call(if condition.elements::<u8>()[0] != 0 { then } else { otherwise }, Vec::new())
}
