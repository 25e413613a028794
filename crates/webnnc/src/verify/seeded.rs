//! Random inputs that are the same on every run.

use webnnc_ir::{DType, Graph, NamedTensors, Result, Tensor, error};

/// Inputs for a graph whose sizes are all known.
pub(crate) fn inputs(graph: &Graph, seed: u64) -> Result<NamedTensors> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut tensors = NamedTensors::new();
    for input in graph.inputs() {
        let ty = graph.ty(input.value);
        let shape =
            ty.sizes().ok_or_else(|| error!("the input {:?} is {ty}, with sizes still open", input.name))?;
        let mut element = || match ty.dtype {
            _ if input.name.contains("mask") => 1.0,
            dtype if dtype.is_float() => random.f64() * 2.0 - 1.0,
            DType::I8 | DType::U8 => random.u8(..128).into(),
            _ => random.u8(..2).into(),
        };
        let elements = (0..shape.iter().product()).map(|_| element()).collect();
        tensors.insert(input.name.clone(), Tensor::new(shape, elements).cast(ty.dtype));
    }
    Ok(tensors)
}
