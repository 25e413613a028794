//! Linear models.

use webnnc_ir::recurrent::project;
use webnnc_ir::{Builder, Result, Tensor, Value, ensure};

use super::labels::Labels;
use super::transform::{Score, Transform};
use super::{float_samples, floats, matrix, ml};
use crate::node::Node;
use crate::ops::Operator;

pub(super) const OPERATORS: &[Operator] = &[
    ml("LinearClassifier", 1, 1..=1).lower_many(2, classify),
    ml("LinearRegressor", 1, 1..=1).lower(regress),
];

fn scores(g: &Builder, n: &Node, columns: usize) -> Result<Value> {
    let (weights, intercepts) = (matrix(n, "coefficients", columns)?, floats(n, "intercepts")?);
    let count = intercepts.len();
    ensure!(count == 0 || count == columns, "`intercepts` has {count} numbers, but must have {columns}");
    let bias = (count > 0).then(|| g.constant(Tensor::vector(intercepts))).transpose()?;
    project(g, float_samples(g, n)?, g.constant(weights)?, bias)
}

fn regress(g: &Builder, n: &Node) -> Result<Value> {
    Transform::named(n)?.apply(g, scores(g, n, n.attr_or("targets", 1)?)?)
}

fn classify(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let (labels, transform) = (Labels::read(g, n, "classlabels_ints")?, Transform::named(n)?);
    // It tells how the model was trained.
    n.attr::<i64>("multi_class")?;
    let intercepts = floats(n, "intercepts")?.len();
    let columns = if intercepts == 0 { labels.count() } else { intercepts };
    let scores = scores(g, n, columns)?;
    Ok(match (columns, labels.count()) {
        (1, 2) => {
            vec![labels.of_side(g, scores, 0.0)?, transform.apply_to_pair(g, scores, Score::Probability)?]
        }
        (1, _) => vec![Labels::zero_and_one().of_side(g, scores, 0.0)?, transform.apply(g, scores)?],
        _ => vec![labels.of_best(g, scores)?, transform.apply(g, scores)?],
    })
}
