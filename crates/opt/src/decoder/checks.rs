//! What must hold of a step before a generator relies on it.

use webnnc_ir::op::*;
use webnnc_ir::{Dim, Graph, NodeId, Result, Stage, error, symbols};

use super::probe::Probe;
use super::{PAST, TOKENS};

/// Whether no guard singles out some numbers of tokens. A bound on the whole text is checked by [`positions`].
pub(super) fn takes_any_count(step: &Graph) -> bool {
    let holds_for = |guard: &webnnc_ir::Guard, count: i64| {
        let sized = |size: Dim| size.substitute(&|name| (name == TOKENS).then_some(count.into()));
        guard.condition.map(sized).truth() != Some(false)
    };
    step.guards().iter().all(|guard| !guard.is_assumption && (1..=3).all(|count| holds_for(guard, count)))
}

/// Whether self-attention gives the first of two new tokens no view of the second, whatever their scores.
pub(super) fn is_causal(step: &Graph) -> bool {
    let has_own_keys = |shape: &[Dim]| symbols(shape.last().copied()).contains(TOKENS);
    let weights = step
        .nodes()
        .find(|(_, node)| matches!(node.op, Op::Softmax(_)) && has_own_keys(&node.types[0].shape));
    let sizes: Vec<_> =
        step.symbols().into_iter().map(|name| (name, if name == TOKENS { 2 } else { 1 })).collect();
    let is_scores = |id: NodeId| matches!(step.node(id).op, Op::Matmul(_));
    let probe = Probe { graph: step, sizes: &sizes, is_given: &is_scores };
    let weights = weights.and_then(|(id, _)| probe.run(id.into(), |g, _, ty| g.full(ty, 1)).ok());
    weights.is_some_and(|weights| {
        let keys = weights.shape().last().copied().unwrap_or(1);
        weights.numbers().get(keys - 1).is_some_and(|weight| weight.as_f64() == 0.0)
    })
}

/// Refuses a cache that is longer than the model's table of positions, which WebNN would clamp to unnoticed.
pub(super) fn positions(step: &Graph, capacity: usize) -> Result<()> {
    let sizes = [(TOKENS, 1), (PAST, capacity - 1)];
    let last_step = Probe { graph: step, sizes: &sizes, is_given: &|_| false };
    for (_, node) in step.nodes() {
        let Op::Gather(Gather { input: table, mut indices, axis }) = node.op else { continue };
        if let Op::CheckIndices(checked) = step.op(indices) {
            indices = checked.indices;
        }
        let Some(known) = step.shape(table)[axis].as_usize().filter(|_| step.stage(indices) == Stage::Load)
        else {
            continue;
        };
        let reached = last_step.run(indices, |g, _, ty| g.full(ty, 0));
        let furthest = reached.ok().and_then(|all| all.numbers().into_iter().map(Number::as_i128).max());
        if let Some(excess) =
            furthest.and_then(|furthest| (furthest as usize).checked_sub(known).filter(|_| furthest > 0))
        {
            let most = capacity.saturating_sub(excess + 1);
            return Err(error!("the model knows only {most} positions")
                .at(&node.origin)
                .with_help(format!("use --kv-cache {most} or less")));
        }
    }
    let is_broken =
        |guard: &&webnnc_ir::Guard| guard.condition.map(|side| last_step.sized(side)).truth() == Some(false);
    step.guards().iter().find(is_broken).map_or(Ok(()), |guard| {
        Err(error!("a text of {capacity} tokens breaks the rule {}", guard.condition)
            .at(&guard.origin)
            .with_help("use a smaller --kv-cache"))
    })
}
