//! A model as the evaluator runs it, whether or not it is one static graph.

use std::collections::BTreeSet;
use std::path::Path;

use indexmap::IndexMap;
use itertools::izip;
use webnnc_format::document::GraphFile;
use webnnc_ir::{Bindings, ErrorKind, Graph, NamedTensors, Op, Port, Result, Symbol, Type, eval, symbols};
use webnnc_onnx::{Defaults, Program};

use super::seeded;
use crate::error::InFile;
use crate::{Error, Options, source};

/// Both sides of a comparison start their random operators from this.
pub(crate) const RANDOM_SEED: u32 = 0;

pub(crate) struct Reference {
    /// With the model's own names for their sizes.
    pub inputs: IndexMap<String, Type>,
    /// Its static graph, if it has one, and then the cases of its program. There is at least one.
    pub graphs: Vec<Graph>,
    pub defaults: Defaults,
}

impl Reference {
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        if GraphFile::is_at(path) {
            let Program { inputs, cases } = source::open(path, options)?.into();
            return Ok(Self { inputs, graphs: cases, defaults: Defaults::default() });
        }
        let (model, import) = source::open_onnx(path, options)?;
        let Program { inputs, cases } = if options.is_static() {
            model.import(&import).in_file(path)?.into()
        } else {
            let mut program = model.import_program(&import).in_file(path)?;
            program.cases.splice(..0, model.import(&import).ok());
            program
        };
        Ok(Self { inputs, graphs: cases, defaults: model.defaults(&import).in_file(path)? })
    }

    /// The dimensions that the inputs without a default leave open.
    pub fn symbols(&self) -> BTreeSet<Symbol> {
        let required = self.inputs.iter().filter(|(name, _)| !self.defaults.optional.contains_key(*name));
        symbols(required.flat_map(|(_, ty)| &ty.shape).copied())
    }

    /// The sizes that these inputs give the dimensions, unless two give one of them different sizes.
    pub fn sizes_of(&self, inputs: &NamedTensors) -> Option<Bindings> {
        let mut sizes = Bindings::new();
        for (name, ty) in &self.inputs {
            for (dim, &size) in izip!(&ty.shape, inputs.get(name)?.shape()) {
                let Some(name) = dim.as_symbol() else { continue };
                if *sizes.entry(name.into()).or_insert(size as u64) != size as u64 {
                    return None;
                }
            }
        }
        Some(sizes)
    }

    /// The graph that suits these inputs, with their sizes.
    pub fn bind(&self, inputs: &NamedTensors) -> Result<Graph> {
        self.first_that_suits(|graph| graph.bind(&graph.sizes_of(inputs)?))
    }

    pub fn run(&self, inputs: &NamedTensors) -> Result<NamedTensors> {
        self.first_that_suits(|graph| {
            eval::seed_random_numbers(RANDOM_SEED);
            eval::run(graph, inputs)
        })
    }

    /// What a module must be loaded with to draw the numbers that [`Reference::run`] does, if it draws any.
    pub fn random_seed(&self) -> Option<u32> {
        let mut graphs = self.graphs.iter().flat_map(Graph::with_nested);
        graphs
            .any(|graph| graph.nodes().any(|(_, node)| matches!(node.op, Op::Random(_))))
            .then_some(RANDOM_SEED)
    }

    /// Random inputs of these sizes, and the default of each that has one.
    pub fn seeded_inputs(&self, sizes: &Bindings, seed: u64) -> Result<NamedTensors> {
        self.first_that_suits(|graph| {
            let mut inputs = seeded::inputs(&graph.bind(&self.sizes_in(graph, sizes))?, seed)?;
            inputs.extend(self.defaults.optional.clone());
            Ok(inputs)
        })
    }

    /// The model's sizes under a graph's own names too. A program has one for each axis.
    pub fn sizes_in(&self, graph: &Graph, sizes: &Bindings) -> Bindings {
        let declared = |input: &Port| izip!(graph.shape(input.value), &self.inputs[&input.name].shape);
        let own = graph.inputs().iter().flat_map(declared).filter_map(|(own, declared)| {
            Some((own.as_symbol()?.into(), *sizes.get(declared.as_symbol()?)?))
        });
        sizes.clone().into_iter().chain(own).chain(self.sizes_of_defaults(graph)).collect()
    }

    fn sizes_of_defaults(&self, graph: &Graph) -> Bindings {
        let axes = graph.inputs().iter().filter_map(|input| {
            Some(izip!(graph.shape(input.value), self.defaults.optional.get(&input.name)?.shape()))
        });
        axes.flatten().filter_map(|(dim, &size)| Some((dim.as_symbol()?.into(), size as u64))).collect()
    }

    /// If none does, the error is the first that says more than that a graph is for other sizes.
    fn first_that_suits<T>(&self, attempt: impl Fn(&Graph) -> Result<T>) -> Result<T> {
        let mut errors = Vec::new();
        for graph in &self.graphs {
            match attempt(graph) {
                Ok(result) => return Ok(result),
                Err(error) => errors.push(error),
            }
        }
        let telling = errors.iter().position(|error| error.kind() != ErrorKind::OpenDimension);
        Err(errors.swap_remove(telling.unwrap_or(0)))
    }
}
