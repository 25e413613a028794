//! WebGPU as one of a module's back ends.

use indexmap::IndexSet;
use itertools::Itertools;
use webnnc_ir::op::Layout;
use webnnc_ir::{Constant, Graph, Interface, Node, Result, Type};
use webnnc_module::syntax::{Object, list, rows, string};
use webnnc_module::{
    Backend, BackendInfo, Description, Emitted, Form, Graphs, Imports, Job, Prepared, Script, WeightTable,
    check_interface,
};
use webnnc_opt::{Observer, Tuning};
use webnnc_plan::{Device, Printing, Program, Readbacks, Schedule, passes};

use crate::check::Check;
use crate::choice;
use crate::device::Gpu;
use crate::kernel::{Kernel, Shader};
use crate::passes::{PASSES, check_kernels_exist, obstacle};
use crate::suitability::suitability;

pub static INFO: BackendInfo = BackendInfo {
    name: "webgpu",
    title: "WebGPU",
    memory: "the GPU's memory",
    form: Form::Dynamic,
    passes: || PASSES.iter().map(|pass| pass.name).collect(),
    profiles: true,
};

#[derive(Clone, Copy, Default)]
pub struct Webgpu {
    pub tuning: Tuning,
    /// Whether the module reports the time of each dispatch.
    pub profiles: bool,
}

impl Webgpu {
    fn run_passes(self, optimised: &Graph, observe: &mut Observer) -> Result<Graph> {
        check_interface(&optimised.interface())?;
        let prepared = passes::run(PASSES, optimised, &self.tuning, observe)?;
        check_kernels_exist(&prepared).map(|()| prepared)
    }
}

impl Backend for Webgpu {
    fn image_layout(&self) -> Layout {
        Layout::Nhwc
    }

    fn admits(&self, node: &Node) -> bool {
        obstacle(node).is_none()
    }

    fn prepare(&self, job: Job, observe: &mut Observer) -> Result<Box<dyn Prepared>> {
        let mut program = Program::new(job, |graph| self.run_passes(graph, observe))?;
        if job.steps.is_some() {
            let step = &program.cases[0];
            let choosers = choice::graphs(step.ty(step.outputs()[0].value).volume())?;
            // They are what is left to do after a step.
            program.rest =
                choosers.iter().map(|graph| self.run_passes(graph, &mut |_, _| {})).try_collect()?;
        }
        Ok(Box::new(PreparedWebgpu { backend: *self, program }))
    }
}

struct PreparedWebgpu {
    backend: Webgpu,
    program: Program,
}

impl Prepared for PreparedWebgpu {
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
        let gpu = Gpu::new(&self.backend.tuning);
        let schedule = self.program.schedule(&gpu, weights)?;
        let check = Check::of(&schedule.kernels, &gpu)?;
        let kernel_name = self.backend.profiles.then_some(Gpu::kernel_name as fn(&Kernel) -> _);
        let imports = Imports::default();
        let mut shaders = Shaders::default();

        let interface = self.declared();
        let output = |(name, ty): (&String, &Type)| list([string(name), format!("'{}'", ty.dtype)]);
        let program = Object::new()
            .field("inputNames", list(interface.inputs.keys().map(|name| string(name))))
            .field("outputs", list(interface.outputs.iter().map(output)))
            .optional("steps", self.program.steps_object())
            .optional("Profiler", self.backend.profiles.then(|| imports.name("GpuProfiler")))
            .optional("pictures", description.takes_pictures().then(|| pictures(&imports)))
            .field("model", shaders.code(&schedule, kernel_name)?)
            .field("check", check.describe(shaders.code(&check.schedule, None)?))
            .field("declarations", "declarations");
        let declarations = shaders.declarations.iter().map(|text| format!("`{text}`,\n")).join("");
        let code = format!("const declarations = [\n{declarations}];\n\nconst program = {program};\n");
        Ok(Emitted {
            script: Script { code, imports },
            engine: if self.program.steps.is_some() { "WebgpuGenerator" } else { "WebgpuEngine" },
            is_worker: false,
            files: Vec::new(),
            weight_memory: schedule.weight_memory(),
            run_memory: schedule.run_memory(),
            overflow: None,
            suitability: Some(suitability(&self.program, &schedule, description)?),
        })
    }
}

/// The runtime's `GpuProgram['pictures']`.
fn pictures(imports: &Imports) -> Object {
    let code =
        include_str!("../shaders/picture.wgsl").lines().filter(|line| !line.trim_start().starts_with("//"));
    Object::new()
        .field("Pictures", imports.name("GpuPictures"))
        .field("code", string(&code.format("\n").to_string()))
}

/// The top-level declarations of all the shaders, each once. No user's text is in them.
#[derive(Default)]
struct Shaders {
    declarations: IndexSet<String>,
}

impl Shaders {
    /// Its features, and the numbers of its declarations.
    fn entry(&mut self, Shader { features, declarations }: Shader) -> String {
        let numbers = declarations.into_iter().map(|text| self.declarations.insert_full(text).0);
        format!("[{features:?}, [{}]]", numbers.format(", "))
    }

    /// The runtime's `GpuCode`.
    fn code(
        &mut self,
        schedule: &Schedule<Kernel>,
        kernel_name: Option<fn(&Kernel) -> &'static str>,
    ) -> Result<Object> {
        let row = |kernel: &Kernel| {
            let shaders = kernel.shaders()?.into_iter().map(|shader| self.entry(shader));
            Ok(format!("['{}', '{}', {}]", kernel.shader, kernel.bindings(), list(shaders)))
        };
        let kernels: Vec<String> = schedule.kernels.iter().map(row).collect::<Result<_>>()?;
        let function = schedule.to_javascript(Printing { readbacks: Readbacks::Awaited, kernel_name })?;
        Ok(Object::new().field("kernels", rows(kernels)).field("schedule", function.trim_end()))
    }
}
