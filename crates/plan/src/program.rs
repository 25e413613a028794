//! The graphs of one model that a device runs, and their schedule.

use itertools::Itertools;
use webnnc_ir::{Constant, Graph, Port, Result, Type};
use webnnc_module::syntax::{Object, Sizes, list};
use webnnc_module::{CacheShape, Graphs, Hoisted, Job, Steps, WeightTable};

use crate::lower::{Cache, entry};
use crate::schedule::Entries;
use crate::weights::{Weights, requests};
use crate::{Device, Planner, Schedule};

/// Each of its graphs has been through the [passes](crate::passes).
pub struct Program {
    /// What a text generator computes once for each call.
    pub prelude: Option<Graph>,
    /// A run takes the first whose assumptions hold.
    pub cases: Vec<Graph>,
    /// What is left after each other back end's part.
    pub rest: Vec<Graph>,
    /// Each output that feeds an input of the next run, and that input.
    pub state: Vec<(String, String)>,
    /// Present for a text generator, whose one case is its step.
    pub steps: Option<Steps>,
}

impl Program {
    /// `run_passes` is given each of the job's cases.
    pub fn new(job: Job, run_passes: impl FnMut(&Graph) -> Result<Graph>) -> Result<Self> {
        let mut program = Self {
            prelude: None,
            cases: job.cases.iter().map(run_passes).try_collect()?,
            rest: Vec::new(),
            state: job.state.to_vec(),
            steps: job.steps.cloned(),
        };
        if let Some(steps) = job.steps {
            let Hoisted { prelude, step } = steps.hoist(program.cases.remove(0))?;
            program.prelude = prelude;
            program.cases = vec![step];
        }
        Ok(program)
    }

    pub fn graphs(&self) -> Graphs<'_> {
        Graphs {
            prelude: self.prelude.as_ref(),
            cases: self.cases.iter().collect(),
            rest: self.rest.iter().collect(),
        }
    }

    /// What it will ask the weight table for, in order of use.
    pub fn constants(&self) -> Result<Vec<Constant>> {
        self.graphs().all().map(requests).flatten_ok().collect()
    }

    /// The runtime's `GrowingSteps`, for a text generator.
    pub fn steps_object(&self) -> Option<Object> {
        let steps = self.steps.as_ref()?;
        let cache = |(room, port): (Type, &Port)| {
            let grows = *self.cases[0].ty(port.value) != room;
            format!("['{}', {}, {grows}]", room.dtype, Sizes::default().shape(&room.shape))
        };
        let caches = self.full_caches().into_iter().zip(self.cache_ports());
        let carried = self.prelude.iter().flat_map(|prelude| prelude.interface().outputs.into_values());
        let object = Object::new()
            .field("caches", list(caches.map(cache)))
            .field("carried", list(carried.map(|ty| format!("'{}'", ty.dtype))))
            .field("readsMany", steps.reads_many)
            .field("onlyAppends", matches!(steps.cache, CacheShape::Growing { only_appends: true }));
        Some(object)
    }

    /// A text generator's caches, with room for all their tokens.
    pub fn full_caches(&self) -> Vec<Type> {
        let Some(cache) = self.cache() else { return Vec::new() };
        let step = &self.cases[0];
        let full = |port: &Port| Type::new(step.dtype(port.value), cache.room_for(step.shape(port.value)));
        self.cache_ports().iter().map(full).collect()
    }

    /// They follow the ids.
    fn cache_ports(&self) -> &[Port] {
        &self.cases[0].inputs()[1..=self.state.len()]
    }

    fn cache(&self) -> Option<Cache<'_>> {
        self.steps.as_ref().map(|steps| Cache { capacity: steps.capacity, state: &self.state })
    }

    pub fn schedule<D: Device>(&self, device: &D, table: &WeightTable) -> Result<Schedule<D::Kernel>> {
        let mut planner = Planner::new(device, Weights::new(table, self.graphs().all()));
        let cache = self.cache();
        let entries = Entries {
            prelude: self.prelude.as_ref().map(|graph| entry(&mut planner, graph, None)).transpose()?,
            cases: self.cases.iter().map(|graph| entry(&mut planner, graph, cache)).try_collect()?,
            rest: self.rest.iter().map(|graph| entry(&mut planner, graph, None)).try_collect()?,
        };
        Ok(planner.finish(entries))
    }
}
