//! Classical machine learning, as scikit-learn, XGBoost and LightGBM are exported.
//!
//! The specification leaves much unsaid, above all for two classes. Exporters are tested against ONNX Runtime,
//! so there we follow it.

mod labels;
mod linear;
mod preprocess;
mod svm;
mod tf_idf;
mod transform;
mod trees;

use std::ops::RangeInclusive;

use webnnc_ir::{Builder, DType, Result, Tensor, Value, ensure};

use super::{Operator, op};
use crate::node::Node;

pub(super) const TABLES: &[&[Operator]] = &[
    labels::OPERATORS,
    linear::OPERATORS,
    preprocess::OPERATORS,
    svm::OPERATORS,
    tf_idf::OPERATORS,
    trees::OPERATORS,
];

/// Like [`op`], for the domain `ai.onnx.ml`.
const fn ml(name: &'static str, since: i64, inputs: RangeInclusive<usize>) -> Operator {
    Operator { domain: "ai.onnx.ml", opsets: since..=5, ..op(name, since, inputs) }
}

/// The first input as `[samples, features]`. A vector is one sample.
fn samples(g: &Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    ensure!(matches!(g.rank(x), 1 | 2), "the input is {}, but must have rank 1 or 2", g.ty(x));
    g.with_rank(x, 2)
}

fn float_samples(g: &Builder, n: &Node) -> Result<Value> {
    g.cast(samples(g, n)?, DType::F32)
}

/// A list of floats, which is empty if the attribute is missing.
fn floats(n: &Node, name: &str) -> Result<Vec<f32>> {
    n.attr_or(name, Vec::new())
}

/// A list of floats that holds so many rows.
fn matrix(n: &Node, name: &str, rows: usize) -> Result<Tensor> {
    let elements: Vec<f32> = n.required(name)?;
    let count = elements.len();
    ensure!(
        count > 0 && count.is_multiple_of(rows),
        "`{name}` has {count} numbers, which are not {rows} rows"
    );
    Ok(Tensor::new([rows, count / rows], elements))
}
