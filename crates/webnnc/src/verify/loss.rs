//! What a lossy option saves, and what it costs a decoder.

use std::fmt;

use itertools::{Itertools, izip};
use serde::Serialize;
use webnnc_ir::Tensor;
use webnnc_ir::op::{Leaf, Op};

use super::reference::Reference;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Saving {
    pub weight_bytes: u64,
    /// Of the weights as the model has them.
    pub original_bytes: u64,
    #[serde(skip)]
    is_decoder: bool,
}

impl Saving {
    pub fn new(model: &Reference, weight_bytes: u64) -> Self {
        let graphs = model.graphs[0].with_nested();
        let constants =
            graphs.iter().flat_map(|graph| graph.nodes()).filter_map(|(_, node)| match &node.op {
                Op::Leaf(Leaf::Constant(constant)) => Some(constant.unmoved()),
                _ => None,
            });
        let original_bytes = constants.unique().map(|constant| constant.byte_len() as u64).sum();
        Self { weight_bytes, original_bytes, is_decoder: model.inputs.contains_key("input_ids") }
    }

    /// Whether an output is a decoder's logits.
    pub fn predicts_tokens(self, name: &str, output: &Tensor) -> bool {
        self.is_decoder && name == "logits" && output.shape().len() == 3 && !output.is_empty()
    }

    pub fn next_token(self, name: &str, actual: &Tensor, expected: &Tensor) -> Option<NextToken> {
        let is_comparable = self.predicts_tokens(name, expected) && actual.ty() == expected.ty();
        is_comparable.then(|| NextToken::new(&actual.elements(), &expected.elements(), expected.shape()[2]))
    }
}

/// How a decoder's predictions differ from the original's, as means over the positions.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NextToken {
    /// Kullback and Leibler's, from the original distribution, in nats.
    pub divergence: f64,
    /// The share of positions whose likeliest token is the same.
    pub equal_top_tokens: f64,
    pub positions: usize,
}

impl NextToken {
    fn new(actual: &[f32], expected: &[f32], vocabulary: usize) -> Self {
        let rows = || izip!(actual.chunks(vocabulary), expected.chunks(vocabulary));
        let positions = rows().count();
        let total: f64 = rows().map(|(actual, expected)| divergence(actual, expected)).sum();
        let top = |logits: &[f32]| logits.iter().position_max_by(|a, b| a.total_cmp(b));
        let equal = rows().filter(|(actual, expected)| top(actual) == top(expected)).count();
        Self {
            divergence: total / positions as f64,
            equal_top_tokens: equal as f64 / positions as f64,
            positions,
        }
    }
}

fn log_probabilities(logits: &[f32]) -> impl Iterator<Item = f64> {
    let most = f64::from(logits.iter().copied().fold(f32::NEG_INFINITY, f32::max));
    let total: f64 = logits.iter().map(|&logit| (f64::from(logit) - most).exp()).sum();
    logits.iter().map(move |&logit| f64::from(logit) - most - total.ln())
}

fn divergence(actual: &[f32], expected: &[f32]) -> f64 {
    let pairs = izip!(log_probabilities(actual), log_probabilities(expected));
    pairs
        .filter(|(_, original)| original.is_finite())
        .map(|(own, original)| original.exp() * (original - own))
        .sum()
}

impl fmt::Display for NextToken {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { divergence, equal_top_tokens, positions } = self;
        let share = 100.0 * equal_top_tokens;
        write!(f, "divergence {divergence:.4} nats, and {share:.1}% of {positions} top tokens equal")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_divergence_is_from_the_original_and_ignores_an_offset() {
        // From (1/2, 1/2) to (1/4, 3/4) is ln(4/3) / 2. The second position only adds 7 to its logits.
        let found = NextToken::new(&[0.0, 3_f32.ln(), 8.0, 7.0], &[1e-6, 0.0, 1.0, 0.0], 2);
        assert!((found.divergence - (4.0_f64 / 3.0).ln() / 4.0).abs() < 1e-6, "{found:?}");
        assert_eq!((found.equal_top_tokens, found.positions), (0.5, 2));
    }
}
