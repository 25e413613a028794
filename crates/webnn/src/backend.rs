//! WebNN as one of a module's back ends.

use webnnc_ir::op::Layout;
use webnnc_ir::{Constant, Graph, Interface, Result};
use webnnc_module::{
    Backend, BackendInfo, Description, Emitted, Form, Graphs, Hoisted, Job, Prepared, WeightTable,
};
use webnnc_opt::{Observer, Tuning, with_image_layout};

use crate::emit::Program;
use crate::{Legalizer, PASSES, Ports, Target};

pub static INFO: BackendInfo = BackendInfo {
    name: "webnn",
    title: "WebNN",
    memory: "memory",
    form: Form::Static,
    passes: || PASSES.iter().map(|pass| pass.name).collect(),
    profiles: false,
};

pub struct Webnn {
    pub target: Target,
    pub tuning: Tuning,
}

impl Backend for Webnn {
    fn image_layout(&self) -> Layout {
        self.target.preferred_layout()
    }

    fn prepare(&self, job: Job, observe: &mut Observer) -> Result<Box<dyn Prepared>> {
        let mut legalize = |graph: &Graph| {
            let legalizer = Legalizer::new(self.target.clone(), Ports::Converted, self.tuning);
            if job.image_layout == self.image_layout() {
                return legalizer.run(graph, observe);
            }
            legalizer.run(&with_image_layout(graph, self.image_layout())?, observe)
        };
        let whole = &job.cases[0];
        let hoisted = job.steps.map(|steps| steps.hoist(whole.clone())).transpose()?;
        let (prelude, graph) = match &hoisted {
            Some(Hoisted { prelude, step }) => (prelude.as_ref(), step),
            None => (None, whole),
        };
        Ok(Box::new(Program {
            prelude: prelude.map(&mut legalize).transpose()?,
            graph: legalize(graph)?,
            state: job.state.to_vec(),
            steps: job.steps.cloned(),
        }))
    }
}

impl Prepared for Program {
    fn graphs(&self) -> Graphs<'_> {
        Graphs { prelude: self.prelude.as_deref(), cases: vec![&self.graph], rest: Vec::new() }
    }

    fn declared(&self) -> Interface {
        self.graph.declared().clone()
    }

    fn constants(&self) -> Result<Vec<Constant>> {
        Ok(self.read_constants())
    }

    fn emit(&self, description: &Description, weights: &WeightTable) -> Result<Emitted> {
        self.write(description, weights)
    }
}
