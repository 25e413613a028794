//! The phase of a spectrum, as PyTorch exports `atan2(y, x)`:
//!
//! ```text
//! angle = Atan(y / x)
//! Where(x < 0, Where(y > 0, angle + π, angle − π), angle)
//! ```
//!
//! That gives −π for `y = 0`, where PyTorch gives π, and NaN at the origin. A real signal's first bin always has
//! `y = 0`, so there the formula gets the meaning that the model was trained with.

use std::f64::consts::{FRAC_PI_2, PI};

use rustc_hash::FxHashMap;
use webnnc_ir::{Result, Value};

use crate::binding::Binding;
use crate::proto::NodeProto;
use crate::scope::Scope;

/// What may lie between a transform and the parts of its numbers: these pick, arrange or scale their first input.
const PASSING: &[&str] = &[
    "Cast",
    "Div",
    "Flatten",
    "Gather",
    "Identity",
    "Mul",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
];

/// Wide enough for π in float16.
const PI_TOLERANCE: f64 = 1e-3;

/// Finds the formula among the nodes of one graph.
pub(crate) struct Phases<'a> {
    /// Empty if the graph has no transform.
    producers: FxHashMap<&'a str, &'a NodeProto>,
}

struct Parts {
    real: Value,
    imaginary: Value,
}

fn is_transform(node: &NodeProto) -> bool {
    matches!(node.op_type.as_str(), "DFT" | "STFT")
}

impl<'a> Phases<'a> {
    pub fn among(nodes: &[&'a NodeProto]) -> Self {
        let searched = if nodes.iter().any(|node| is_transform(node)) { nodes } else { &[] };
        let results = searched.iter().flat_map(|&node| node.output.iter().map(move |name| (&**name, node)));
        Self { producers: results.collect() }
    }

    /// A node's results, with PyTorch's values on the axes if it ends the formula.
    pub fn corrected(&self, scope: &Scope, node: &NodeProto, results: Vec<Binding>) -> Result<Vec<Binding>> {
        let Some(Parts { real, imaginary }) = self.parts(scope, node) else { return Ok(results) };
        let g = scope.builder();
        let upright = g.mul(g.sign(imaginary)?, FRAC_PI_2)?;
        let phase = g.select(g.equal(real, 0)?, upright, results[0].tensor("the phase")?)?;
        let is_half_turn = g.and(g.equal(imaginary, 0)?, g.lesser(real, 0)?)?;
        Ok(vec![Binding::Tensor(g.select(is_half_turn, PI, phase)?)])
    }

    fn parts(&self, scope: &Scope, node: &NodeProto) -> Option<Parts> {
        let [is_left, turned, angle] = self.operands("Where", node.output.first()?)?;
        let [is_above, raised, lowered] = self.operands("Where", turned)?;
        let [slope] = self.operands("Atan", angle)?;
        let [imaginary, real] = self.operands("Div", slope)?;
        let tensor = |name| scope.lookup(name).ok()?.tensor(name).ok();
        // Whether a tensor is `operator(first, number)`.
        let is = |name, operator, first, number: f64| {
            self.operands(operator, name).is_some_and(|[a, b]| {
                let given = tensor(b).and_then(|b| scope.builder().as_scalar(b));
                a == first
                    && given.is_some_and(|given| (given.as_f64() - number).abs() <= number * PI_TOLERANCE)
            })
        };
        let is_phase = is(is_left, "Less", real, 0.0)
            && is(is_above, "Greater", imaginary, 0.0)
            && is(raised, "Add", angle, PI)
            && is(lowered, "Sub", angle, PI)
            && self.is_from_transform(imaginary);
        is_phase.then_some(Parts { real: tensor(real)?, imaginary: tensor(imaginary)? })
    }

    /// The inputs of the node that gives a tensor, if it is this operator.
    fn operands<const N: usize>(&self, operator: &str, name: &str) -> Option<[&'a str; N]> {
        let node = self.producers.get(name).filter(|node| node.op_type == operator)?;
        Some(<&[String; N]>::try_from(&node.input[..]).ok()?.each_ref().map(String::as_str))
    }

    fn is_from_transform(&self, name: &str) -> bool {
        let earlier = |node: &&&NodeProto| {
            let source = node.input.first().filter(|_| PASSING.contains(&node.op_type.as_str()))?;
            self.producers.get(source.as_str())
        };
        // A tensor that a cut has made an input may close a cycle.
        let chain = std::iter::successors(self.producers.get(name), earlier);
        chain.take(self.producers.len()).any(|node| is_transform(node))
    }
}
