//! WebAssembly as one of a module's back ends.

use itertools::chain;
use webnnc_ir::op::Layout;
use webnnc_ir::{Constant, Graph, Interface, Result};
use webnnc_module::syntax::{Object, list, string};
use webnnc_module::{
    Asset, Backend, BackendInfo, Description, Emitted, Form, Graphs, Imports, Job, Prepared, Script,
    WeightTable, check_interface,
};
use webnnc_opt::{Observer, Tuning};
use webnnc_plan::{Device, Printing, Program, Readbacks, Schedule, passes};

use crate::device::Cpu;
use crate::kernels;
use crate::lang::Simd;
use crate::passes::PASSES;

pub static INFO: BackendInfo = BackendInfo {
    name: "wasm",
    title: "WebAssembly",
    memory: "memory",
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
    fn run_passes(self, optimised: &Graph, observe: &mut Observer) -> Result<Graph> {
        check_interface(&optimised.interface())?;
        passes::run(PASSES, optimised, &self.tuning, observe)
    }
}

impl Backend for Wasm {
    fn image_layout(&self) -> Layout {
        Layout::Nhwc
    }

    fn prepare(&self, job: Job, observe: &mut Observer) -> Result<Box<dyn Prepared>> {
        let program = Program::new(job, |graph| self.run_passes(graph, observe))?;
        Ok(Box::new(PreparedWasm { backend: *self, program }))
    }
}

struct PreparedWasm {
    backend: Wasm,
    program: Program,
}

/// Room for a run whose sizes are not known, and for the threads' scratch.
const SPARE_BYTES: u64 = 32 << 20;

/// A model with more weights than this cannot read them in less time than a trip to the Worker takes.
const TWIN_BYTES: usize = 4 << 20;

/// All that 32-bit addresses reach.
const MEMORY_BYTES: u64 = 1 << 32;

impl PreparedWasm {
    /// What is in memory before any run.
    fn resident_bytes<Kernel>(&self, schedule: &Schedule<Kernel>) -> u64 {
        let caches = self.program.full_caches().into_iter().filter_map(|cache| cache.byte_len());
        schedule.weight_memory() + caches.sum::<usize>() as u64
    }

    fn overflow<Kernel>(&self, schedule: &Schedule<Kernel>) -> Option<String> {
        let needed = self.resident_bytes(schedule);
        let [size, limit] = [needed, MEMORY_BYTES].map(|bytes| format!("{:.1} GB", bytes as f64 / 1e9));
        (needed >= MEMORY_BYTES)
            .then(|| format!("it takes {size} before any run, and memory there ends at {limit}"))
    }

    /// The time of each kernel, a state and a cache must all be in one place.
    fn may_have_twin(&self, weights: &WeightTable) -> bool {
        let is_small = weights.lengths().iter().sum::<usize>() <= TWIN_BYTES;
        is_small && !self.backend.profiles && self.program.state.is_empty()
    }

    /// The shared memory to ask for at first. More starves other models on a phone, and less costs a move.
    fn reservation<Kernel>(&self, schedule: &Schedule<Kernel>, weights: &WeightTable) -> u64 {
        // A weight is held twice while it is packed. Runs use that room afterwards.
        let largest_weight = weights.lengths().iter().max().map_or(0, |&length| length as u64);
        let live = self.resident_bytes(schedule) + largest_weight + schedule.run_memory().unwrap_or(0);
        let gaps = live / 4;
        live + gaps + SPARE_BYTES
    }
}

impl Prepared for PreparedWasm {
    fn graphs(&self) -> Graphs<'_> {
        self.program.graphs()
    }

    fn declared(&self) -> Interface {
        self.program.cases[0].interface()
    }

    fn add_rest(&mut self, optimised: &Graph, observe: &mut Observer) -> Result<usize> {
        self.program.rest.push(self.backend.run_passes(optimised, observe)?);
        Ok(self.program.rest.len() - 1)
    }

    fn constants(&self) -> Result<Vec<Constant>> {
        self.program.constants()
    }

    fn emit(&self, description: &Description, weights: &WeightTable) -> Result<Emitted> {
        let schedule = self.program.schedule(&Cpu, weights)?;
        let function = schedule.to_javascript(Printing {
            readbacks: Readbacks::Immediate,
            kernel_name: self.backend.profiles.then_some(Cpu::kernel_name),
        })?;
        let [plain, relaxed] =
            [Simd::Plain, Simd::Relaxed].map(|simd| kernels::binary(simd, &schedule.kernels));

        let imports = Imports::default();
        let (engine, instance) = match self.program.steps {
            Some(_) => ("WasmGenerator", "GeneratorInstance"),
            None => ("WasmEngine", "Instance"),
        };
        let model = Object::new()
            .field("Instance", imports.name(instance))
            .field("inputNames", list(description.declared.inputs.keys().map(|name| string(name))))
            .field("schedule", "schedule");
        let program = Object::new()
            .field("createServer", format!("{}({model})", imports.name("serve")))
            .field("memoryFlagsAt", plain.memory_flags_at)
            .field("reservation", self.reservation(&schedule, weights))
            .field("mayHaveTwin", self.may_have_twin(weights))
            .optional("steps", self.program.steps_object());

        let relaxed = (relaxed != plain).then(|| binary("relaxed", relaxed.bytes));
        let plain = Asset { is_usually_fetched: true, ..binary("plain", plain.bytes) };
        Ok(Emitted {
            script: Script { code: format!("{function}\nconst program = {program};\n"), imports },
            engine,
            is_worker: true,
            files: chain([plain], relaxed).collect(),
            weight_memory: schedule.weight_memory(),
            run_memory: schedule.run_memory(),
            overflow: self.overflow(&schedule),
            suitability: None,
        })
    }
}

fn binary(key: &'static str, contents: Vec<u8>) -> Asset {
    Asset { key, stem: "kernels", extension: "wasm", contents, is_usually_fetched: false }
}
