//! ONNX Runtime's own operators.

mod block_weights;
mod fused;
mod fused_norm;
mod group_query;
mod multi_head;

use super::Operator;

pub(super) const TABLES: &[&[Operator]] = &[
    block_weights::OPERATORS,
    fused::OPERATORS,
    fused_norm::OPERATORS,
    group_query::OPERATORS,
    multi_head::OPERATORS,
];
