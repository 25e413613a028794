//! A decoder as a text generator: a step for each back end, after a prelude that reads a call's own inputs.

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::{Builder, Dialect, Graph, Interface, Port, Result, Type, error};
use webnnc_module::{Description, Generator, WasmSteps, check_interface};
use webnnc_onnx::Blockers;
use webnnc_opt::partition::{Partition, hoist};
use webnnc_opt::{Decoder, FixedStep, GrowingStep};

use super::build::{Backends, Compiled, Pipeline, Source};
use super::describe;

impl Pipeline {
    pub(super) fn build_generator(&self, source: Source, tokens: usize) -> Result<Compiled, Blockers> {
        if !self.state.is_empty() {
            return Err(error!("a text generator manages its own state, so it takes no other").into());
        }
        let (inputs, dialect) = match source {
            Source::Onnx(model, options) => (model.open_inputs(options)?, Dialect::Extended),
            Source::Graph(graph) => (graph.interface().inputs, graph.dialect()),
        };
        let call = |g: &Builder, arguments: &[Port]| match source {
            Source::Onnx(model, options) => model.call(options, g, arguments),
            Source::Graph(graph) => Ok(graph.call(g, arguments)?),
        };
        let decoder = Decoder::new(&inputs, dialect, &call, tokens)?;
        let (state, given) = (decoder.state(), decoder.given());
        check_interface(&Interface { inputs: given.clone(), outputs: IndexMap::new() })?;

        let Backends { webnn, wasm, refusal } = self.for_each_backend(
            || {
                let FixedStep { graph, fills_from_start } = decoder.fixed_step()?;
                let optimised = self.optimise(&webnnc_opt::with_state(&graph, &state)?, true)?;
                let (prelude, step) = split(optimised, &given)?;
                let prelude = prelude.map(|graph| self.legalize(&graph)).transpose()?;
                Ok((prelude, self.legalize(&step)?, fills_from_start))
            },
            |shows_shared_passes| {
                let GrowingStep { graph, reads_many, only_appends } = decoder.growing_step()?;
                let (prelude, step) =
                    split(self.prepare_wasm(&self.optimise(&graph, shows_shared_passes)?)?, &given)?;
                let types = |graph: &Graph, ports: &[Port]| {
                    ports.iter().map(|port| graph.ty(port.value).clone()).collect_vec()
                };
                let carried = prelude
                    .iter()
                    .flat_map(|graph| types(graph, graph.outputs()))
                    .map(|ty| ty.dtype)
                    .collect();
                let mut caches = types(&step, &step.inputs()[1..=state.len()]);
                caches.iter_mut().for_each(|Type { shape, .. }| {
                    *shape.iter_mut().nth_back(1).expect("it counts tokens") = tokens.into()
                });
                Ok((prelude, step, WasmSteps { caches, carried, reads_many, only_appends }))
            },
        )?;

        let mut compiled = Compiled::new(
            self,
            describe::generator(webnn.as_ref().map(|(_, step, _)| step), &given, refusal),
        );
        let mut generator = Generator { tokens, given, ..Generator::default() };
        if let Some((prelude, step, fills_from_start)) = webnn {
            (generator.vocabulary, generator.fills_from_start) = (vocabulary(&step)?, fills_from_start);
            (compiled.webnn_prelude, compiled.webnn) = (prelude, Some(step));
        }
        if let Some((prelude, step, steps)) = wasm {
            (generator.vocabulary, generator.wasm) = (vocabulary(&step)?, Some(steps));
            (compiled.wasm_prelude, compiled.wasm) = (prelude, vec![step]);
        }
        compiled.description = Description { generator: Some(generator), ..compiled.description };
        compiled.state = state;
        Ok(compiled)
    }
}

fn split(step: Graph, given: &IndexMap<String, Type>) -> Result<(Option<Graph>, Graph)> {
    if given.is_empty() {
        return Ok((None, step));
    }
    let Partition { first, rest } = hoist(&step, &|name| given.contains_key(name))?;
    Ok((Some(first), rest))
}

fn vocabulary(step: &Graph) -> Result<usize> {
    let logits = step.ty(step.outputs()[0].value);
    logits.volume().as_usize().ok_or_else(|| error!("--kv-cache: the logits are {logits}, but need one size"))
}
