//! What a model takes and gives.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use crate::{Graph, Port, Symbol, Type, symbols};

/// The inputs and outputs as the model's author declared them.
#[derive(Clone, Debug, Default, PartialEq)]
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

impl Interface {
    /// The dimensions that the inputs leave open.
    pub fn symbols(&self) -> BTreeSet<Symbol> {
        symbols(self.inputs.values().flat_map(|ty| ty.shape.clone()))
    }
}
