//! A whole graph as a function that the runtime calls.

use itertools::izip;
use webnnc_ir::{Graph, Result, Type};

use super::Lowering;
use super::control::Handover;
use crate::schedule::{BufferKind, Entry, Output, Statement};
use crate::{Device, Planner, View};

/// Inputs that keep their place between runs, and grow there along their second-last axis.
#[derive(Clone, Copy)]
pub(crate) struct Cache<'a> {
    /// The length that they have room for.
    pub capacity: usize,
    /// Each output that is such an input with more at its end, and that input.
    pub state: &'a [(String, String)],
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
        let mut room = shape.clone();
        if let Some(cache) = cache.filter(|_| state.iter().any(|(_, cached)| *cached == input.name)) {
            room[shape.len() - 2] = cache.capacity.into();
        }
        let buffer = planner.new_buffer(BufferKind::Input(number));
        inputs.push(View { shape: shape.clone(), ..View::whole(buffer, *dtype, &room) });
    }
    let cache_of = |output: &str| {
        let (_, cached) = state.iter().find(|(name, _)| name == output)?;
        graph.inputs().iter().position(|input| input.name == *cached).map(|number| &inputs[number])
    };

    let (body, outcome) = planner.nested(|planner| {
        let mut lowering = Lowering::new(planner, graph, &inputs);
        lowering.growing.extend(state.iter().filter_map(|(output, _)| Some(cache_of(output)?.buffer)));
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
