//! Support vector machines, in LIBSVM's layout.

mod coupling;
mod kernel;

use std::cmp::Ordering;

use itertools::Itertools;
use webnnc_ir::op::ReduceKind;
use webnnc_ir::recurrent::project;
use webnnc_ir::{Builder, DType, Dim, Result, Tensor, Value, ensure, error};

use self::kernel::Kernel;
use super::labels::Labels;
use super::transform::{Score, Transform};
use super::{float_samples, floats, matrix, ml};
use crate::node::Node;
use crate::ops::Operator;

pub(super) const OPERATORS: &[Operator] =
    &[ml("SVMClassifier", 1, 1..=1).lower_many(2, classify), ml("SVMRegressor", 1, 1..=1).lower(regress)];

/// No pair's probability comes nearer than this to 0 or 1.
const MARGIN: f64 = 1e-7;

/// What the coefficients weigh: each sample's kernels with the support vectors, or with none its features.
fn basis(g: &Builder, n: &Node, vectors: usize) -> Result<Value> {
    let (x, kernel) = (float_samples(g, n)?, Kernel::read(n)?);
    floats(n, "support_vectors")?;
    if vectors == 0 { Ok(x) } else { kernel.apply(g, x, matrix(n, "support_vectors", vectors)?) }
}

fn weighed(g: &Builder, n: &Node, basis: Value, columns: usize) -> Result<Value> {
    let rho = *floats(n, "rho")?.first().ok_or_else(|| error!("the attribute `rho` is missing"))?;
    g.add(project(g, basis, g.constant(matrix(n, "coefficients", columns)?)?, None)?, f64::from(rho))
}

fn regress(g: &Builder, n: &Node) -> Result<Value> {
    let score = weighed(g, n, basis(g, n, n.attr_or("n_supports", 0)?)?, 1)?;
    // ONNX Runtime applies none.
    Transform::named(n)?;
    if !n.attr_or("one_class", false)? {
        return Ok(score);
    }
    g.select(g.greater(score, 0)?, g.scalar(DType::F32, 1)?, -1)
}

fn classify(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let (labels, transform) = (Labels::read(g, n, "classlabels_ints")?, Transform::named(n)?);
    let (counts, classes) = (n.attr_or("vectors_per_class", Vec::<usize>::new())?, labels.count());
    let (is_calibrated, _) = (!floats(n, "prob_a")?.is_empty(), floats(n, "prob_b")?);
    let vectors = counts.iter().sum();
    let basis = basis(g, n, vectors)?;
    if vectors == 0 {
        let scores = weighed(g, n, basis, classes)?;
        let label = if classes == 2 && !is_calibrated {
            linear_side(g, n, &labels, scores)?
        } else {
            labels.of_best(g, scores)?
        };
        return Ok(vec![label, transform.apply(g, scores)?]);
    }

    ensure!(classes >= 2 && counts.len() == classes, "`vectors_per_class` must list two or more classes");
    let pairs = Pairs { g, classes };
    let margins = pairs.margins(n, basis, &counts)?;
    let wins = pairs.table(g.cast(g.greater(margins, 0)?, DType::F32)?)?;
    let label = labels.of_best(g, g.reduce(ReduceKind::Sum, wins, &[2], false)?)?;
    let scores = if is_calibrated {
        let logits = g.affine(margins, Some(pairs.read(n, "prob_a")?), Some(pairs.read(n, "prob_b")?))?;
        let chances = g.clamp(g.sigmoid(g.neg(logits)?)?, MARGIN, 1.0 - MARGIN)?;
        transform.apply(g, coupling::couple(g, pairs.table(chances)?, classes)?)?
    } else if classes == 2 {
        let kind = if transform == Transform::None { Score::Margin } else { Score::Probability };
        transform.apply_to_pair(g, margins, kind)?
    } else {
        transform.apply(g, margins)?
    };
    Ok(vec![label, scores])
}

/// Of two linear scores, the second class takes the greater if that is high enough, whichever it is.
fn linear_side(g: &Builder, n: &Node, labels: &Labels, scores: Value) -> Result<Value> {
    let is_positive = floats(n, "coefficients")?.iter().all(|&weight| weight >= 0.0);
    let best = g.max_over(scores, &[1])?;
    let is_high = if is_positive { g.greater_or_equal(best, 0.5)? } else { g.greater(best, 0)? };
    let is_second = g.or(is_high, g.greater(g.narrow(scores, 1, 1, 1)?, g.narrow(scores, 1, 0, 1)?)?)?;
    labels.of_side(g, g.cast(is_second, DType::F32)?, 0.5)
}

/// Each class meets each later one, in order.
struct Pairs<'a> {
    g: &'a Builder<'a>,
    classes: usize,
}

impl Pairs<'_> {
    fn count(&self) -> usize {
        self.classes * (self.classes - 1) / 2
    }

    /// An attribute with a number for each pair.
    fn read(&self, n: &Node, name: &str) -> Result<Value> {
        let (numbers, count) = (floats(n, name)?, self.count());
        ensure!(numbers.len() == count, "`{name}` has {} numbers, but must have {count}", numbers.len());
        self.g.constant(Tensor::vector(numbers))
    }

    /// `[samples, pairs]`: by how much the earlier class wins. A vector has a coefficient for each other class.
    fn margins(&self, n: &Node, kernels: Value, counts: &[usize]) -> Result<Value> {
        let (g, others, rho) = (self.g, self.classes - 1, self.read(n, "rho")?);
        let by_class = |all| g.split(all, 1, &counts.iter().map(|&count| count.into()).collect_vec());
        let coefficients = by_class(g.constant(matrix(n, "coefficients", others)?)?)?;
        let sums = by_class(kernels)?.into_iter().zip(coefficients).map(|(x, own)| project(g, x, own, None));
        let sums = g.concat(&sums.collect::<Result<Vec<_>>>()?, 1)?;
        let places = |(a, b)| ((a * others + b - 1) as i32, (b * others + a) as i32);
        let (earlier, later) = (0..self.classes).tuple_combinations().map(places).unzip();
        let side = |places| g.gather(sums, g.constant(Tensor::vector::<i32>(places))?, 1);
        g.add(g.add(side(earlier)?, side(later)?)?, rho)
    }

    /// `[samples, classes, classes]`, with each pair's chance above the diagonal and its complement below.
    fn table(&self, chances: Value) -> Result<Value> {
        let (g, classes) = (self.g, self.classes);
        let pair = |a: usize, b: usize| a * (2 * classes - a - 1) / 2 + b - a - 1;
        let place = |(row, column): (usize, usize)| match row.cmp(&column) {
            Ordering::Less => pair(row, column),
            Ordering::Greater => self.count() + pair(column, row),
            Ordering::Equal => 2 * self.count(),
        };
        let places = (0..classes).cartesian_product(0..classes).map(|at| place(at) as i32).collect();
        let listed = g.pad_axis(g.concat(&[chances, g.sub(1, chances)?], 1)?, 1, [Dim::ZERO, Dim::ONE], 0)?;
        g.gather(listed, g.constant(Tensor::new([classes, classes], places))?, 1)
    }
}
