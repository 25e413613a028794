//! ONNX Runtime's own operators.

mod bitsandbytes;
mod block_weights;
mod experts;
mod fused;
mod fused_norm;
mod gated;
mod group_query;
mod minifloat_weights;
mod multi_head;
mod quantized_cache;
mod shared_buffer;
mod tensors;
mod time_warping;

use super::Operator;

pub(super) const TABLES: &[&[Operator]] = &[
    bitsandbytes::OPERATORS,
    block_weights::OPERATORS,
    experts::OPERATORS,
    fused::OPERATORS,
    fused_norm::OPERATORS,
    gated::OPERATORS,
    group_query::OPERATORS,
    minifloat_weights::OPERATORS,
    multi_head::OPERATORS,
    tensors::OPERATORS,
    time_warping::OPERATORS,
];
