//! ONNX Runtime's own operators.

mod bitsandbytes;
mod block_weights;
mod experts;
mod fused;
mod fused_norm;
mod group_query;
mod multi_head;

use super::Operator;

pub(super) const TABLES: &[&[Operator]] = &[
    bitsandbytes::OPERATORS,
    block_weights::OPERATORS,
    experts::OPERATORS,
    fused::OPERATORS,
    fused_norm::OPERATORS,
    group_query::OPERATORS,
    multi_head::OPERATORS,
];
