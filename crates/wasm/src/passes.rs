//! The planner's passes, for what this device accepts.

use webnnc_opt::{Pass, Tuning};
use webnnc_plan::passes;

use crate::device::Cpu;

/// This back end's passes, in order.
pub const PASSES: &[Pass<Tuning>] = &[
    Pass { name: "wasm-weights", run: |graph, tuning| passes::keep_weights_quantized(graph, *tuning) },
    Pass { name: "wasm-loops", run: |graph, _| passes::recurrences_as_loops(graph) },
    Pass { name: "wasm-types", run: |graph, _| passes::widen_types(graph).map(Some) },
    Pass { name: "wasm-attention", run: |graph, _| passes::fuse_attention(graph, &Cpu) },
    Pass { name: "wasm-expand", run: |graph, _| passes::expand(graph, &Cpu).map(Some) },
];
