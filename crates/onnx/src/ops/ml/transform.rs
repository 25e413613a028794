//! `post_transform`, which turns scores into probabilities. Scores are `[samples, columns]`.

use std::f64::consts::{PI, SQRT_2};

use webnnc_ir::{Builder, Result, Value, error};

use crate::node::Node;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    None,
    Softmax,
    Logistic,
    SoftmaxZero,
    Probit,
}

/// In the order of their numbers.
const TRANSFORMS: [(&str, Transform); 5] = [
    ("NONE", Transform::None),
    ("SOFTMAX", Transform::Softmax),
    ("LOGISTIC", Transform::Logistic),
    ("SOFTMAX_ZERO", Transform::SoftmaxZero),
    ("PROBIT", Transform::Probit),
];

/// What the second class's score is, and so how the first's follows from it.
#[derive(Clone, Copy)]
pub(super) enum Score {
    Probability,
    Margin,
}

impl Score {
    /// The score above which the second class wins.
    pub fn middle(self) -> f64 {
        match self {
            Self::Probability => 0.5,
            Self::Margin => 0.0,
        }
    }
}

impl Transform {
    pub fn named(n: &Node) -> Result<Self> {
        n.choice("post_transform", &TRANSFORMS)
    }

    pub fn numbered(n: &Node) -> Result<Self> {
        let number: usize = n.attr_or("post_transform", 0)?;
        let known = TRANSFORMS.get(number).map(|&(_, transform)| transform);
        known.ok_or_else(|| error!("`post_transform` is {number}, but must be from 0 to 4"))
    }

    /// A lone column takes no transform but the probit.
    pub fn apply(self, g: &Builder, scores: Value) -> Result<Value> {
        match self {
            Self::Probit => probit(g, scores),
            _ if g.shape(scores)[1] == 1 => Ok(scores),
            Self::None => Ok(scores),
            Self::Softmax => g.softmax(scores, 1),
            Self::Logistic => g.sigmoid(scores),
            Self::SoftmaxZero => softmax_of_nonzero(g, scores),
        }
    }

    /// The columns of two classes, from the one score of the second.
    pub fn apply_to_pair(self, g: &Builder, score: Value, kind: Score) -> Result<Value> {
        let pair = |first| g.concat(&[first, score], 1);
        match (self, kind) {
            (Self::Logistic, _) => g.sigmoid(pair(g.neg(score)?)?),
            // ONNX Runtime leaves a column unwritten here. This is the one that makes sense.
            (Self::Probit, _) => probit(g, pair(g.sub(1, score)?)?),
            (_, Score::Probability) => pair(g.sub(1, score)?),
            (_, Score::Margin) => pair(g.neg(score)?),
        }
    }
}

fn softmax_of_nonzero(g: &Builder, scores: Value) -> Result<Value> {
    let powers = g.exp(g.sub(scores, g.max_over(scores, &[1])?)?)?;
    let powers = g.select(g.greater(g.abs(scores)?, 1e-7)?, powers, 0)?;
    g.div(powers, g.sum_over(powers, &[1])?)
}

/// `√2 · erf⁻¹(2p - 1)` by Winitzki's approximation, which is ONNX Runtime's and ONNX's own.
fn probit(g: &Builder, p: Value) -> Result<Value> {
    const A: f64 = 0.147;
    let x = g.sub(g.mul(p, 2)?, 1)?;
    let log = g.log(g.mul(g.sub(1, x)?, g.add(1, x)?)?)?;
    let middle = g.add(g.mul(log, 0.5)?, 2.0 / (PI * A))?;
    let root = g.sqrt(g.sub(g.mul(middle, middle)?, g.div(log, A)?)?)?;
    g.mul(g.mul(g.sqrt(g.abs(g.sub(root, middle)?)?)?, SQRT_2)?, g.sign(x)?)
}
