//! The check of a visitor's GPU: a small program that uses each kind of kernel that the model does.
//!
//! The runtime makes up its inputs by a formula, and holds a weighted sum of each output against the evaluator's.

mod cases;

use itertools::{Itertools, izip};
use webnnc_ir::op::Layout;
use webnnc_ir::{Builder, Dialect, Graph, NamedTensors, Port, Result, Tensor, eval};
use webnnc_module::syntax::{Object, list, rows};
use webnnc_module::{Job, WeightTable};
use webnnc_opt::Tuning;
use webnnc_plan::{Program, Schedule, passes};

use crate::PASSES;
use crate::device::Gpu;
use crate::kernel::Kernel;

pub(crate) struct Check {
    pub schedule: Schedule<Kernel>,
    graph: Graph,
    weight_lengths: Vec<usize>,
    weight_bytes: Vec<u8>,
    /// The weighted sum of each output, and that of its magnitudes.
    sums: Vec<[f64; 2]>,
}

impl Check {
    pub fn of(kernels: &[Kernel], gpu: &Gpu) -> Result<Self> {
        Self::with_cases(cases::ALL.iter().filter(|case| kernels.iter().any(case.covers)), gpu)
    }

    fn with_cases<'a>(needed: impl Iterator<Item = &'a cases::Case>, gpu: &Gpu) -> Result<Self> {
        let g = Builder::new(Dialect::Extended).keeping_weights();
        let operands = cases::Operands::new(&g);
        let outputs = needed.map(|case| Ok(Port { name: case.name.into(), value: (case.build)(&operands)? }));
        let outputs = outputs.collect::<Result<_>>()?;
        let graph = g.finish(outputs);

        let job =
            Job { cases: std::slice::from_ref(&graph), image_layout: Layout::Nhwc, state: &[], steps: None };
        let program =
            Program::new(job, |graph| passes::run(PASSES, graph, &Tuning::default(), &mut |_, _| {}))?;
        let (table, weight_bytes) = WeightTable::with_bytes(program.constants()?)?;
        Ok(Self {
            schedule: program.schedule(gpu, &table)?,
            weight_lengths: table.lengths().to_vec(),
            weight_bytes,
            sums: eval::run(&graph, &inputs(&graph))?.values().map(weighted_sums).collect(),
            graph,
        })
    }

    /// The runtime's `GpuCheck`, given its code.
    pub fn describe(&self, code: Object) -> Object {
        let graph = &self.graph;
        let input = |port: &Port| graph.ty(port.value).volume().to_string();
        let output = |(port, [sum, magnitude]): (&Port, &[f64; 2])| {
            format!("['{}', '{}', {sum:.6e}, {magnitude:.2e}]", port.name, graph.dtype(port.value))
        };
        code.field("weightLengths", list(self.weight_lengths.iter().map(usize::to_string)))
            .field("weightBytes", format!("[{}]", self.weight_bytes.iter().format(",")))
            .field("inputLengths", list(graph.inputs().iter().map(input)))
            .field("outputs", rows(izip!(graph.outputs(), &self.sums).map(output)))
    }
}

/// As the runtime makes them: eighths from -1 to 1.
fn inputs(graph: &Graph) -> NamedTensors {
    let tensor = |(number, port): (usize, &Port)| {
        let shape = graph.ty(port.value).sizes().expect("the cases have no open sizes");
        let element = |index: usize| ((index * index + 7 * index + 5 * number) % 17) as f32 / 8.0 - 1.0;
        (port.name.clone(), Tensor::new(&*shape, (0..shape.iter().product()).map(element).collect()))
    };
    graph.inputs().iter().enumerate().map(tensor).collect()
}

/// The weights differ, so that elements in the wrong places show.
fn weighted_sums(tensor: &Tensor) -> [f64; 2] {
    let terms =
        izip!(tensor.numbers(), (1..=7).cycle()).map(|(number, weight)| number.as_f64() * f64::from(weight));
    terms.fold([0.0; 2], |[sum, magnitude], term| [sum + term, magnitude + term.abs()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_case_runs_a_kernel_of_the_kind_that_it_covers() {
        let gpu = Gpu::new(&Tuning { computes_in_float16: true, ..Tuning::default() });
        for case in cases::ALL {
            let check = Check::with_cases([case].into_iter(), &gpu).unwrap();
            assert!(check.schedule.kernels.iter().any(case.covers), "{}", case.name);
        }
    }
}
