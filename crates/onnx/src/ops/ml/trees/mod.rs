//! Ensembles of decision trees.

mod forest;
mod walk;

use webnnc_ir::op::ReduceKind;
use webnnc_ir::{Builder, DType, Result, Tensor, Value, ensure, error};

use self::forest::{Forest, reals};
use self::walk::{Tally, Walk};
use super::labels::Labels;
use super::transform::{Score, Transform};
use super::{ml, samples};
use crate::node::Node;
use crate::ops::Operator;

pub(super) const OPERATORS: &[Operator] = &[
    ml("TreeEnsemble", 5, 1..=1).lower(ensemble),
    ml("TreeEnsembleClassifier", 1, 1..=1).lower_many(2, classify),
    ml("TreeEnsembleRegressor", 1, 1..=1).lower(regress),
];

/// Trees work in float64 on float64, and otherwise in float32.
fn features(g: &Builder, n: &Node) -> Result<Value> {
    let x = samples(g, n)?;
    if g.dtype(x) == DType::F64 { Ok(x) } else { g.cast(x, DType::F32) }
}

fn aggregate(g: &Builder, n: &Node, forest: &Forest, targets: usize, kind: ReduceKind) -> Result<Value> {
    let merge = if kind == ReduceKind::Mean { ReduceKind::Sum } else { kind };
    let scores = Walk::new(g, forest)?.tally(features(g, n)?, targets, merge)?.scores;
    if kind == ReduceKind::Mean { g.div(scores, forest.roots.len()) } else { Ok(scores) }
}

/// Adds a base value to each column. Those that are not listed are zero.
fn with_base(g: &Builder, scores: Value, base: &[f64]) -> Result<Value> {
    if base.is_empty() {
        return Ok(scores);
    }
    let (mut base, columns) = (base.to_vec(), g.known_size(g.shape(scores)[1], "the number of targets")?);
    ensure!(base.len() <= columns, "`base_values` has {} numbers for {columns} targets", base.len());
    base.resize(columns, 0.0);
    g.add(scores, g.constant(Tensor::vector(base).cast(g.dtype(scores)))?)
}

fn ensemble(g: &Builder, n: &Node) -> Result<Value> {
    use ReduceKind::*;
    let (targets, number): (usize, usize) = (n.required("n_targets")?, n.attr_or("aggregate_function", 1)?);
    let kind = [Mean, Sum, Min, Max].get(number).copied();
    let kind = kind.ok_or_else(|| error!("`aggregate_function` is {number}, but must be from 0 to 3"))?;
    let scores = aggregate(g, n, &Forest::by_places(n, targets)?, targets, kind)?;
    g.cast(Transform::numbered(n)?.apply(g, scores)?, g.dtype(n.input(0)?))
}

fn regress(g: &Builder, n: &Node) -> Result<Value> {
    use ReduceKind::*;
    let kind =
        n.choice("aggregate_function", &[("SUM", Sum), ("AVERAGE", Mean), ("MIN", Min), ("MAX", Max)])?;
    let targets = n.required("n_targets")?;
    let scores = aggregate(g, n, &Forest::by_ids(n, "target", targets)?, targets, kind)?;
    let scores = with_base(g, scores, &reals(n, "base_values")?)?;
    Transform::named(n)?.apply(g, g.cast(scores, DType::F32)?)
}

fn classify(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let labels = Labels::read(g, n, "classlabels_int64s")?;
    let forest = Forest::by_ids(n, "class", labels.count())?;
    let tally = Walk::new(g, &forest)?.tally(features(g, n)?, labels.count(), ReduceKind::Sum)?;
    let is_positive = forest.votes().all(|&(_, weight)| weight >= 0.0);
    let is_one_sided = tally.voted.iter().filter(|&&voted| voted).count() == 1;
    let verdict = Verdict {
        g,
        kind: if is_positive && is_one_sided { Score::Probability } else { Score::Margin },
        // With votes for both of two classes, ONNX Runtime forgets their labels.
        labels: if labels.count() == 2 && !is_one_sided { Labels::zero_and_one() } else { labels },
        transform: Transform::named(n)?,
        base: reals(n, "base_values")?,
        tally,
    };
    let [label, scores] = if verdict.labels.count() == 2 { verdict.of_two()? } else { verdict.of_many()? };
    Ok(vec![label, g.cast(scores, DType::F32)?])
}

/// How a classifier's tally becomes its label and its scores.
struct Verdict<'a> {
    g: &'a Builder<'a>,
    tally: Tally,
    base: Vec<f64>,
    labels: Labels,
    kind: Score,
    transform: Transform,
}

impl Verdict<'_> {
    /// A class with neither a vote nor a base value cannot win.
    fn of_many(&self) -> Result<[Value; 2]> {
        let (g, Tally { scores, has_vote, voted }) = (self.g, &self.tally);
        let scores = with_base(g, *scores, &self.base)?;
        let flags = |is_set: &dyn Fn(usize) -> bool| {
            let flags = (0..voted.len()).map(|class| u8::from(is_set(class))).collect();
            g.constant(Tensor::vector(flags).cast(DType::Bool))
        };
        let has_base = |class| class < self.base.len();
        let may_win = match *has_vote {
            _ if has_base(voted.len() - 1) => None,
            Some(has_vote) => Some(g.or(has_vote, flags(&has_base)?)?),
            None if voted.contains(&false) => Some(flags(&|class| voted[class] || has_base(class))?),
            None => None,
        };
        let ranked = may_win.map_or(Ok(scores), |may_win| g.select(may_win, scores, f64::NEG_INFINITY))?;
        Ok([self.labels.of_best(g, ranked)?, self.transform.apply(g, scores)?])
    }

    fn of_two(&self) -> Result<[Value; 2]> {
        let g = self.g;
        ensure!(self.base.len() <= 2, "`base_values` has {} numbers for 2 classes", self.base.len());
        let Some(has_vote) = self.tally.has_vote.filter(|_| self.tally.voted[1]) else {
            return if self.tally.voted[1] { self.with_second() } else { self.without_second() };
        };
        let (with, without, has_second) =
            (self.with_second()?, self.without_second()?, g.narrow(has_vote, 1, 1, 1)?);
        Ok([
            g.select(g.flatten(has_second, &[])?, with[0], without[0])?,
            g.select(has_second, with[1], without[1])?,
        ])
    }

    /// What exporters write: votes under the first class's number, that speak for the second.
    fn without_second(&self) -> Result<[Value; 2]> {
        let (g, first) = (self.g, self.first(self.base.first())?);
        let scores = match self.base.len() {
            2 => self.transform.apply(g, g.concat(&[first, g.full(g.ty(first), 0)?], 1)?)?,
            _ => self.transform.apply_to_pair(g, first, self.kind)?,
        };
        Ok([self.labels.of_side(g, first, self.kind.middle())?, scores])
    }

    fn with_second(&self) -> Result<[Value; 2]> {
        let g = self.g;
        let (first, second) = match *self.base {
            [_, base] => {
                let margin = g.add(self.first(None)?, base)?;
                (self.if_first_voted(g.neg(margin)?)?, margin)
            }
            _ => (self.first(self.base.first())?, g.narrow(self.tally.scores, 1, 1, 1)?),
        };
        let scores = self.transform.apply(g, g.concat(&[first, second], 1)?)?;
        Ok([self.labels.of_side(g, second, self.kind.middle())?, scores])
    }

    fn first(&self, base: Option<&f64>) -> Result<Value> {
        let score = self.g.narrow(self.tally.scores, 1, 0, 1)?;
        base.map_or(Ok(score), |&base| self.if_first_voted(self.g.add(score, base)?))
    }

    /// A class with no vote scores zero, whatever its base value.
    fn if_first_voted(&self, score: Value) -> Result<Value> {
        let g = self.g;
        match self.tally.has_vote {
            Some(has_vote) => g.select(g.narrow(has_vote, 1, 0, 1)?, score, 0),
            None if self.tally.voted[0] => Ok(score),
            None => g.full(g.ty(score), 0),
        }
    }
}
