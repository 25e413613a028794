//! A decoder as a text generator: a step for each back end, in the form that it runs.

use indexmap::IndexMap;
use webnnc_ir::{Builder, Dialect, Graph, Interface, Port, Result, error};
use webnnc_module::{CacheShape, Description, Form, Generation, Steps, check_interface};
use webnnc_onnx::Blockers;
use webnnc_opt::{Decoder, FixedStep, GrowingStep};

use super::build::{Attempts, Imported, Pipeline, Source};
use super::compiled::{Compiled, Share};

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
        let declared = Interface { inputs: decoder.given(), outputs: IndexMap::new() };
        check_interface(&declared)?;

        let Attempts { earlier, last } = self.attempt_all(&|form| step(&decoder, form, tokens))?;
        let generation = Generation { tokens, vocabulary: vocabulary(&last.optimised.cases[0])? };
        let attempts = earlier.into_iter().chain([Ok(last)]);
        Ok(Compiled {
            description: Description { declared, generation: Some(generation), ..Description::default() },
            shares: self
                .backends
                .iter()
                .zip(attempts)
                .map(|(backend, own)| Share::of(backend.info, own))
                .collect(),
        })
    }
}

fn step(decoder: &Decoder<Blockers>, form: Form, capacity: usize) -> Result<Imported, Blockers> {
    let state = decoder.state();
    let steps = |reads_many, cache| Some(Steps { capacity, given: decoder.given(), reads_many, cache });
    Ok(match form {
        Form::Static => {
            let FixedStep { graph, reads_many, fills_from_start } = decoder.fixed_step()?;
            Imported {
                program: webnnc_opt::with_state(&graph, &state)?.into(),
                state,
                steps: steps(reads_many, CacheShape::Fixed { fills_from_start }),
            }
        }
        Form::Dynamic => {
            let GrowingStep { graph, reads_many, only_appends } = decoder.growing_step()?;
            Imported {
                program: graph.into(),
                state,
                steps: steps(reads_many, CacheShape::Growing { only_appends }),
            }
        }
    })
}

fn vocabulary(step: &Graph) -> Result<usize> {
    let logits = step.ty(step.outputs()[0].value);
    logits.volume().as_usize().ok_or_else(|| error!("--kv-cache: the logits are {logits}, but need one size"))
}
