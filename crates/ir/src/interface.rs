//! What a model takes and gives.

use indexmap::IndexMap;

use crate::{Graph, Port, Type};

/// The inputs and outputs as the model's author declared them.
#[derive(Clone, Debug, PartialEq)]
pub struct Interface {
    pub inputs: IndexMap<String, Type>,
    pub outputs: IndexMap<String, Type>,
}

impl Graph {
    pub fn interface(&self) -> Interface {
        let types = |ports: &[Port]| {
            ports.iter().map(|port| (port.name.clone(), self.ty(port.value).clone())).collect()
        };
        Interface { inputs: types(self.inputs()), outputs: types(self.outputs()) }
    }
}
