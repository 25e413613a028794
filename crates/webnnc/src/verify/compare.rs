//! Whether an output agrees with its reference.

use std::fmt;

use serde::Serialize;
use webnnc_ir::op::{Leaf, Op};
use webnnc_ir::{DType, Graph, Node, Number, Stage, Tensor};

/// Integers must always be equal.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tolerance {
    /// For each element. The default is 1e-3, or 1e-2 for float16.
    pub relative: Option<f64>,
    /// For each element. The default is the relative tolerance of the median size, and at least 1e-5.
    pub absolute: Option<f64>,
    /// If set, floats are judged by the norm of their error instead of element by element.
    pub norm: Option<f64>,
    /// Whether the model rounds to float16 on the way, whatever type its outputs have.
    pub passes_through_float16: bool,
}

/// What a [`Tolerance`] comes to for one output. The page of `try` applies it too.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(crate) enum Limit {
    Equal,
    Norm { relative: f64 },
    Elements { relative: f64, absolute: f64 },
}

impl Tolerance {
    pub fn limit_for(self, expected: &Tensor) -> Limit {
        if !expected.dtype().is_float() {
            return Limit::Equal;
        }
        if let Some(relative) = self.norm {
            return Limit::Norm { relative };
        }
        let is_coarse = self.passes_through_float16 || expected.dtype().bits() == 16;
        let relative = self.relative.unwrap_or(if is_coarse { 1e-2 } else { 1e-3 });
        let absolute = || (relative * median(&mut finite_sizes(&expected.elements()))).max(1e-5);
        Limit::Elements { relative, absolute: self.absolute.unwrap_or_else(absolute) }
    }

    /// Through a deep model rounding differences spread, so that only the error's norm means much.
    pub fn suited_to(mut self, graph: &Graph) -> Self {
        let graphs = graph.with_nested();
        let nodes = || graphs.iter().flat_map(|graph| graph.nodes()).map(|(_, node)| node);
        let constants = nodes().filter_map(|node| match &node.op {
            Op::Leaf(Leaf::Constant(constant)) => Some(constant),
            _ => None,
        });
        let is_deep =
            nodes().count() > 30 && constants.map(|constant| constant.byte_len()).sum::<usize>() > 1 << 20;
        let is_float16 = |node: &Node| node.types.iter().any(|ty| ty.dtype == DType::F16);
        let rounds = nodes().any(|node| {
            matches!(node.op, Op::QuantizeLinear(_) | Op::DequantizeLinear(_)) || is_float16(node)
        });
        // Stored weights and inputs are the same on both sides, so only computed values count.
        self.passes_through_float16 = nodes()
            .any(|node| node.stage == Stage::Run && !matches!(node.op, Op::Leaf(_)) && is_float16(node));
        if is_deep && self.relative.is_none() && self.absolute.is_none() {
            self.norm.get_or_insert(if rounds { 0.05 } else { 1e-3 });
        }
        self
    }
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Comparison {
    /// The largest difference of one element.
    pub max_error: f64,
    /// Which element that is.
    #[serde(skip)]
    pub worst: usize,
    /// The norm of the differences over the norm of the reference.
    pub relative_error: f64,
    /// What is wrong, if the two do not agree.
    pub mismatch: Option<String>,
}

pub(crate) fn compare(actual: &Tensor, expected: &Tensor, tolerance: Tolerance) -> Comparison {
    if actual.ty() != expected.ty() {
        let mismatch = Some(format!("it is {}, not {}", actual.ty(), expected.ty()));
        return Comparison { max_error: f64::NAN, worst: 0, relative_error: f64::NAN, mismatch };
    }
    let (got, wanted) = (actual.elements::<f64>(), expected.elements::<f64>());
    // Equal infinities, and NaN where NaN is expected, are no error.
    let error = |index: usize| match (got[index], wanted[index]) {
        (a, b) if a == b || (a.is_nan() && b.is_nan()) => 0.0,
        (a, b) if (a - b).is_nan() => f64::INFINITY,
        (a, b) => (a - b).abs(),
    };
    let sizes = finite_sizes(&wanted);
    let norm = |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>().sqrt();
    let error_norm = norm(&mut (0..wanted.len()).map(error));
    let relative_error = if error_norm == 0.0 { 0.0 } else { error_norm / norm(&mut sizes.iter().copied()) };

    let differing = |is_wrong: &dyn Fn(usize) -> bool, show: &dyn Fn(usize) -> [Number; 2]| {
        let mut wrong = (0..wanted.len()).filter(|&index| is_wrong(index));
        let first = wrong.next()?;
        let ([got, wanted], total) = (show(first), wanted.len());
        Some(format!(
            "{} of {total} elements differ: [{first}] is {got:?}, not {wanted:?}",
            1 + wrong.count()
        ))
    };
    let mismatch = match tolerance.limit_for(expected) {
        Limit::Equal => {
            let (got, wanted) = (actual.numbers(), expected.numbers());
            differing(&|index| got[index] != wanted[index], &|index| [got[index], wanted[index]])
        }
        Limit::Norm { relative } => {
            (relative_error > relative).then(|| format!("the relative error is above {relative}"))
        }
        Limit::Elements { relative, absolute } => {
            let is_wrong = |index| {
                error(index).is_infinite() || error(index) > absolute + relative * wanted[index].abs()
            };
            differing(&is_wrong, &|index| [got[index].into(), wanted[index].into()])
        }
    };
    let worst = (0..wanted.len()).rev().max_by(|&a, &b| error(a).total_cmp(&error(b)));
    Comparison { max_error: worst.map_or(0.0, error), worst: worst.unwrap_or(0), relative_error, mismatch }
}

fn finite_sizes(values: &[f64]) -> Vec<f64> {
    values.iter().filter(|value| value.is_finite()).map(|value| value.abs()).collect()
}

fn median(values: &mut [f64]) -> f64 {
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1 }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "max error {:.1e}, relative error {:.1e}", self.max_error, self.relative_error)?;
        self.mismatch.as_ref().map_or(Ok(()), |mismatch| write!(f, "; {mismatch}"))
    }
}

#[cfg(test)]
mod tests {
    use webnnc_ir::{Builder, Dialect, Port, Type};

    use super::*;

    fn agrees(actual: &[f32], expected: &[f32], tolerance: Tolerance) -> bool {
        compare(&Tensor::vector(actual.to_vec()), &Tensor::vector(expected.to_vec()), tolerance)
            .mismatch
            .is_none()
    }

    #[test]
    fn floats_agree_to_a_thousandth() {
        assert!(agrees(&[100.1, 0.0, 100.0], &[100.0, 0.05, 100.0], Tolerance::default()));
        assert!(!agrees(&[100.3, 0.05, 100.0], &[100.0, 0.05, 100.0], Tolerance::default()));
    }

    #[test]
    fn float32_that_was_computed_in_float16_agrees_to_a_hundredth() {
        let tolerance = |computed_in| {
            let g = Builder::new(Dialect::Extended);
            let x = g.cast(g.input("x", Type::new(DType::F16, [1])).unwrap(), computed_in).unwrap();
            let value = g.cast(g.tanh(x).unwrap(), DType::F32).unwrap();
            Tolerance::default().suited_to(&g.finish(vec![Port { name: "y".into(), value }]))
        };
        assert!(agrees(&[100.5], &[100.0], tolerance(DType::F16)));
        assert!(!agrees(&[103.0], &[100.0], tolerance(DType::F16)));
        assert!(!agrees(&[100.5], &[100.0], tolerance(DType::F32)));
    }

    #[test]
    fn nan_and_infinity_agree_only_with_themselves() {
        for tolerance in [Tolerance::default(), Tolerance { norm: Some(0.05), ..Tolerance::default() }] {
            assert!(agrees(&[f32::NAN, f32::INFINITY, 1.0], &[f32::NAN, f32::INFINITY, 1.0], tolerance));
            assert!(!agrees(&[f32::NAN, 1.0], &[1.0, 1.0], tolerance));
            assert!(!agrees(&[1e30, 1.0], &[f32::INFINITY, 1.0], tolerance));
        }
    }

    #[test]
    fn integers_must_be_equal_even_past_the_precision_of_floats() {
        let [a, b] = [i64::MAX, i64::MAX - 1].map(|value| Tensor::vector(vec![value]));
        assert!(compare(&a, &b, Tolerance::default()).mismatch.is_some());
    }
}
