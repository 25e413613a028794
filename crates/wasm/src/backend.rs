//! WebAssembly as one of a module's back ends.

use itertools::{Itertools, chain};
use webnnc_ir::op::Layout;
use webnnc_ir::{Constant, Graph, Interface, Port, Result};
use webnnc_module::syntax::{Object, Sizes, list, string};
use webnnc_module::{
    Asset, Backend, BackendInfo, CacheShape, Description, Emitted, Form, Graphs, Hoisted, Imports, Job,
    Prepared, Script, Steps, WeightTable, check_interface,
};
use webnnc_opt::{Observer, Tuning};

use crate::passes::{PASSES, prepare};
use crate::schedule::{self, Cache, Plan};

pub static INFO: BackendInfo = BackendInfo {
    name: "wasm",
    title: "WebAssembly",
    form: Form::Dynamic,
    passes: || PASSES.iter().map(|pass| pass.name).collect(),
    profiles: true,
};

#[derive(Clone, Copy, Default)]
pub struct Wasm {
    pub tuning: Tuning,
    /// Whether the module reports the time of each kernel call.
    pub profiles: bool,
}

impl Wasm {
    fn prepare_graph(self, optimised: &Graph, observe: &mut Observer) -> Result<Graph> {
        check_interface(&optimised.interface())?;
        prepare(optimised, self.tuning, observe)
    }
}

impl Backend for Wasm {
    fn image_layout(&self) -> Layout {
        Layout::Nhwc
    }

    fn prepare(&self, job: Job, observe: &mut Observer) -> Result<Box<dyn Prepared>> {
        let mut program = Program {
            backend: *self,
            prelude: None,
            cases: job.cases.iter().map(|graph| self.prepare_graph(graph, observe)).try_collect()?,
            rest: None,
            state: job.state.to_vec(),
            steps: job.steps.cloned(),
        };
        if let Some(steps) = job.steps {
            let Hoisted { prelude, step } = steps.hoist(program.cases.remove(0))?;
            program.prelude = prelude;
            program.cases = vec![step];
        }
        Ok(Box::new(program))
    }
}

struct Program {
    backend: Wasm,
    prelude: Option<Graph>,
    cases: Vec<Graph>,
    rest: Option<Graph>,
    state: Vec<(String, String)>,
    steps: Option<Steps>,
}

impl Prepared for Program {
    fn graphs(&self) -> Graphs<'_> {
        Graphs {
            prelude: self.prelude.as_ref(),
            cases: self.cases.iter().collect(),
            rest: self.rest.as_ref(),
        }
    }

    fn declared(&self) -> Interface {
        self.cases[0].interface()
    }

    fn add_rest(&mut self, optimised: &Graph, observe: &mut Observer) -> Result<()> {
        self.rest = Some(self.backend.prepare_graph(optimised, observe)?);
        Ok(())
    }

    fn constants(&self) -> Result<Vec<Constant>> {
        self.graphs().all().map(schedule::stored_constants).flatten_ok().collect()
    }

    fn emit(&self, description: &Description, weights: &WeightTable) -> Result<Emitted> {
        let cache =
            self.steps.as_ref().map(|steps| Cache { capacity: steps.capacity, state: self.state.clone() });
        let plan = Plan {
            cases: &self.cases,
            rest: self.rest.as_slice(),
            prelude: self.prelude.as_slice(),
            cache: cache.as_ref(),
            profiles: self.backend.profiles,
        };
        let part = schedule::emit(plan, weights)?;

        let imports = Imports::default();
        let (engine, instance) = match self.steps {
            Some(_) => ("WasmGenerator", "GeneratorInstance"),
            None => ("WasmEngine", "Instance"),
        };
        let model = Object::new()
            .field("Instance", imports.name(instance))
            .field("inputNames", list(description.declared.inputs.keys().map(|name| string(name))))
            .field("schedule", "schedule");
        let program = Object::new()
            .field("createServer", format!("{}({model})", imports.name("serve")))
            .field("memoryFlagsAt", part.sharing_flag)
            .optional("steps", self.steps.as_ref().map(|steps| self.steps_object(steps)));

        let binary = |key, contents| Asset {
            key,
            stem: "kernels",
            extension: "wasm",
            contents,
            is_usually_fetched: key == "plain",
        };
        Ok(Emitted {
            script: Script { code: format!("{}\nconst program = {program};\n", part.script), imports },
            engine,
            is_worker: true,
            files: chain([binary("plain", part.plain)], part.relaxed.map(|bytes| binary("relaxed", bytes)))
                .collect(),
            weight_memory: part.weight_memory,
            run_memory: part.run_memory,
        })
    }
}

impl Program {
    /// The runtime's `WasmSteps`.
    fn steps_object(&self, steps: &Steps) -> Object {
        let step = &self.cases[0];
        let cache = |port: &Port| {
            let mut room = step.shape(port.value).to_vec();
            *room.iter_mut().nth_back(1).expect("it counts tokens") = steps.capacity.into();
            format!("['{}', {}]", step.dtype(port.value), Sizes::default().shape(&room))
        };
        let carried = self.prelude.iter().flat_map(|prelude| prelude.interface().outputs.into_values());
        Object::new()
            // The ids come first.
            .field("caches", list(step.inputs()[1..=self.state.len()].iter().map(cache)))
            .field("carried", list(carried.map(|ty| format!("'{}'", ty.dtype))))
            .field("readsMany", steps.reads_many)
            .field("onlyAppends", matches!(steps.cache, CacheShape::Growing { only_appends: true }))
    }
}
