//! All that a back end must do: take optimised graphs, ask for weights, and write a script for its engine.

use indexmap::IndexMap;
use webnnc_ir::op::Layout;
use webnnc_ir::{Constant, Graph, Interface, Node, Result, Type, internal};
use webnnc_opt::Observer;
use webnnc_opt::partition::{Partition, hoist};

use crate::{Description, Script, WeightTable};

/// What is known of a back end without a model.
#[derive(Debug)]
pub struct BackendInfo {
    /// As `--backend` and `load({ backend })` spell it.
    pub name: &'static str,
    /// As a sentence does.
    pub title: &'static str,
    /// Where it holds tensors, as a sentence says it.
    pub memory: &'static str,
    pub form: Form,
    /// The names of its own passes, in order.
    pub passes: fn() -> Vec<&'static str>,
    /// Whether it can time its kernels.
    pub profiles: bool,
}

/// The kind of graph that a back end runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// One graph whose sizes are fixed when it is built. It neither branches nor loops.
    Static,
    /// A program with nothing assumed: any size on any run, sizes from values, branches and loops.
    Dynamic,
}

pub trait Backend: Sync {
    /// The layout in which it wants images, and so their filters.
    fn image_layout(&self) -> Layout;

    /// Whether a node can be in its part of a model that it cannot hold whole. Only a dynamic back end is asked.
    fn admits(&self, _node: &Node) -> bool {
        true
    }

    /// Rewrites the graphs into what it can run, or says why it cannot.
    fn prepare(&self, job: Job, observe: &mut Observer) -> Result<Box<dyn Prepared>>;
}

/// A model after the shared passes.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// A run takes the first whose assumptions hold. A static back end gets one.
    pub cases: &'a [Graph],
    /// The one that the shared passes chose, for all the back ends and their one set of weights.
    pub image_layout: Layout,
    /// Each output that stays in the back end to feed the next run, and the input that it feeds.
    pub state: &'a [(String, String)],
    /// Present if the graph is a step of a text generator, whose state is its cache.
    pub steps: Option<&'a Steps>,
}

/// How a text generator steps.
#[derive(Clone, Debug)]
pub struct Steps {
    /// The most tokens that the cache holds.
    pub capacity: usize,
    /// The inputs that the caller gives, once for each call.
    pub given: IndexMap<String, Type>,
    /// Whether a step can read several tokens.
    pub reads_many: bool,
    pub cache: CacheShape,
}

#[derive(Clone, Copy, Debug)]
pub enum CacheShape {
    /// It has one size, and tokens sit at its start or at its end.
    Fixed { fills_from_start: bool },
    /// It has its true length. If steps only append to it, one that is cut short is that of a shorter text.
    Growing { only_appends: bool },
}

/// A generator's step, and what is computed for it once in each call.
pub struct Hoisted {
    pub prelude: Option<Graph>,
    pub step: Graph,
}

impl Steps {
    /// Takes out of a step what depends on the given inputs alone.
    pub fn hoist(&self, step: Graph) -> Result<Hoisted> {
        if self.given.is_empty() {
            return Ok(Hoisted { prelude: None, step });
        }
        let Partition { first, rest } = hoist(&step, &|name| self.given.contains_key(name))?;
        Ok(Hoisted { prelude: Some(first), step: rest })
    }
}

/// A model in a back end's own operators.
pub trait Prepared: Send + Sync {
    fn graphs(&self) -> Graphs<'_>;

    /// The ports of its first case, in the model's own types.
    fn declared(&self) -> Interface;

    /// Takes on what is left of the model after another back end's part, and gives its place among the rests.
    fn add_rest(&mut self, _optimised: &Graph, _observe: &mut Observer) -> Result<usize> {
        Err(internal!("this back end cannot finish another's run"))
    }

    /// The constants that it will ask the weight table for, in order of use.
    fn constants(&self) -> Result<Vec<Constant>>;

    fn emit(&self, description: &Description, weights: &WeightTable) -> Result<Emitted>;
}

/// The graphs that a back end's engine can be asked to run.
#[derive(Clone, Default)]
pub struct Graphs<'a> {
    /// What a text generator computes once for each call.
    pub prelude: Option<&'a Graph>,
    pub cases: Vec<&'a Graph>,
    /// What is left after each other back end's part.
    pub rest: Vec<&'a Graph>,
}

impl<'a> Graphs<'a> {
    pub fn all(&self) -> impl Iterator<Item = &'a Graph> + use<'a> {
        itertools::chain!(self.prelude, self.cases.clone(), self.rest.clone())
    }
}

/// What a back end adds to a module.
pub struct Emitted {
    /// It declares `program`, which is given to the engine.
    pub script: Script,
    /// The class in the runtime that implements `Engine`.
    pub engine: &'static str,
    /// Whether the script is also that of a Worker.
    pub is_worker: bool,
    pub files: Vec<Asset>,
    /// The bytes that the weights take, as the engine holds them.
    pub weight_memory: u64,
    /// The most that a run's tensors take, if that is known.
    pub run_memory: Option<u64>,
    /// Why it can never load the model, if the weights as it holds them are what shows that.
    pub overflow: Option<String>,
    /// Present if `auto` should take it only for some models and sizes.
    pub suitability: Option<Suitability>,
}

/// Whether a model is worth a device that each run must travel to and back from.
pub struct Suitability {
    /// A run's work at typical sizes, over the work that would repay the trip.
    pub payoff: f64,
    /// For each of the description's open dimensions.
    pub growth: Vec<Growth>,
    /// Why the results there might not be exact.
    pub caveat: Option<String>,
}

/// The work grows as a power of a dimension's size.
pub struct Growth {
    pub typical_size: u64,
    pub exponent: f64,
}

/// A file that an engine may fetch.
pub struct Asset {
    /// Its name among the back end's `files` in the runtime.
    pub key: &'static str,
    pub stem: &'static str,
    pub extension: &'static str,
    pub contents: Vec<u8>,
    /// Whether it counts towards a visitor's download. Of several variants, one does.
    pub is_usually_fetched: bool,
}
