//! A whole graph as a function that the runtime calls.

use itertools::izip;
use webnnc_ir::{Dim, Graph, Result, Type};

use super::Lowering;
use super::control::Handover;
use crate::schedule::{BufferKind, Entry, Output, Statement};
use crate::{Device, Planner, View};

/// Inputs that keep their place between runs, and grow there along their second-last axis if that is open.
#[derive(Clone, Copy)]
pub(crate) struct Cache<'a> {
    /// The length that they have room for.
    pub capacity: usize,
    /// Each output that is such an input with more at its end, and that input.
    pub state: &'a [(String, String)],
}

impl Cache<'_> {
    pub fn room_for(self, shape: &[Dim]) -> Vec<Dim> {
        shape.iter().map(|size| size.as_int().map_or(self.capacity.into(), Dim::int)).collect()
    }
}

pub(crate) fn entry<D: Device>(
    planner: &mut Planner<D>,
    graph: &Graph,
    cache: Option<Cache>,
) -> Result<Entry> {
    let state = cache.map_or(&[][..], |cache| cache.state);
    let mut inputs = Vec::new();
    for (number, input) in graph.inputs().iter().enumerate() {
        let Type { dtype, shape } = graph.ty(input.value);
        let own_cache = cache.filter(|_| state.iter().any(|(_, cached)| *cached == input.name));
        let room = own_cache.map_or_else(|| shape.clone(), |cache| cache.room_for(shape));
        let buffer = planner.new_buffer(BufferKind::Input(number));
        inputs.push(View { shape: shape.clone(), ..View::whole(buffer, *dtype, &room) });
    }
    let cache_of = |output: &str| {
        let (_, cached) = state.iter().find(|(name, _)| name == output)?;
        graph.inputs().iter().position(|input| input.name == *cached).map(|number| &inputs[number])
    };

    let (body, outcome) = planner.nested(|planner| {
        let mut lowering = Lowering::new(planner, graph, &inputs);
        let caches = state.iter().filter_map(|(output, _)| cache_of(output));
        lowering
            .growing
            .extend(caches.filter(|cache| cache.volume().as_int().is_none()).map(|cache| cache.buffer));
        let mut handover = Handover::default();
        let mut outputs = Vec::new();
        for (output, view) in izip!(graph.outputs(), lowering.lower()?) {
            match cache_of(&output.name) {
                Some(cache) if cache.buffer == view.buffer => {}
                Some(cache) => planner.copy_into(&view, &View { shape: view.shape.clone(), ..cache.clone() }),
                None => outputs.push(Output { buffer: handover.take(planner, &view), shape: view.shape }),
            }
        }
        planner.push(Statement::Return(outputs));
        Ok(())
    });
    outcome.map(|()| Entry { input_shapes: inputs.iter().map(|input| input.shape.clone()).collect(), body })
}
