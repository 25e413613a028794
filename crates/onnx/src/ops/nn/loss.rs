//! Classification losses.

use itertools::Itertools;
use webnnc_ir::op::ReduceKind;
use webnnc_ir::{Builder, Result, Value, bail, ensure};

use crate::node::Node;
use crate::ops::math::arithmetic::in_full_precision;
use crate::ops::math::elementary::{decay, log1p};
use crate::ops::{Operator, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("NegativeLogLikelihoodLoss", 12, 2..=3)
        .lower(|g, n| in_full_precision(g, n.input(0)?, |x| negative_log_likelihood(g, n, x))),
    op("SoftmaxCrossEntropyLoss", 12, 2..=3).lower_many(2, cross_entropy),
];

#[derive(Clone, Copy)]
enum Reduction {
    Mean,
    Sum,
    None,
}

fn cross_entropy(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let scores = n.input(0)?;
    ensure!(g.rank(scores) >= 2, "{} has no class axis", g.ty(scores));
    let log_probabilities = precise_log_softmax(g, g.widened(scores)?)?;
    let results = [negative_log_likelihood(g, n, log_probabilities)?, log_probabilities];
    results.into_iter().map(|result| g.cast(result, g.dtype(scores))).collect()
}

/// A confident prediction's loss is all in the other classes' share, which adding the peak's 1 would
/// round away.
fn precise_log_softmax(g: &Builder, scores: Value) -> Result<Value> {
    let shifted = g.sub(scores, g.max_over(scores, &[1])?)?;
    let is_peak = g.equal(shifted, 0)?;
    let peak_count = g.sum_over(g.cast(is_peak, g.dtype(scores))?, &[1])?;
    let ties = g.sub(peak_count, 1)?;
    let shares = g.select(g.is_nan(shifted)?, shifted, decay(g, shifted)?)?;
    let others = g.sum_over(g.select(is_peak, 0, shares)?, &[1])?;
    g.sub(shifted, log1p(g, g.add(others, ties)?)?)
}

fn negative_log_likelihood(g: &Builder, n: &Node, log_probabilities: Value) -> Result<Value> {
    let (labels, dtype) = (n.input(1)?, g.dtype(log_probabilities));
    let &[batch, classes, ref rest @ ..] = g.shape(log_probabilities) else {
        bail!("{} has no class axis", g.ty(log_probabilities));
    };
    g.require_shape("the target", g.shape(labels), &[&[batch], rest].concat())?;
    let counts = n.attr::<i64>("ignore_index")?.map(|ignored| g.not_equal(labels, ignored)).transpose()?;
    let unless_ignored = |x| counts.map_or(Ok(x), |counts| g.select(counts, x, 0));

    let labels = unless_ignored(labels)?;
    let weights = match n.optional(2)? {
        Some(weights) => {
            g.require_shape("the weights", g.shape(weights), &[classes])?;
            g.gather(g.cast(weights, dtype)?, labels, 0)?
        }
        None => g.full(&g.ty(labels).with_dtype(dtype), 1)?,
    };
    let picked = g.gather_elements(log_probabilities, g.unsqueeze(labels, &[1])?, 1)?;
    let losses = unless_ignored(g.mul(g.neg(g.squeeze(picked, &[1])?)?, weights)?)?;

    let total = |x| g.reduce(ReduceKind::Sum, x, &(0..g.rank(x)).collect_vec(), false);
    match n.choice(
        "reduction",
        &[("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)],
    )? {
        Reduction::Mean => g.div(total(losses)?, total(unless_ignored(weights)?)?),
        Reduction::Sum => total(losses),
        Reduction::None => Ok(losses),
    }
}
