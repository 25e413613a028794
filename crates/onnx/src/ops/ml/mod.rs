//! Classical machine learning.

mod tf_idf;

use super::Operator;

pub(super) const TABLES: &[&[Operator]] = &[tf_idf::OPERATORS];
