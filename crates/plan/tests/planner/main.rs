//! The planner alone, with a device that has no kernels.

mod memory;
mod recorder;
mod tasks;
mod views;

use std::rc::Rc;

use webnnc_ir::op::Layout;
use webnnc_ir::{Builder, DType, Dialect, Dim, Port, Result, Tensor, Type, Value};
use webnnc_module::{Job, WeightTable};
use webnnc_plan::schedule::{Readback, Statement};
use webnnc_plan::{Program, passes};

use self::recorder::Recorder;

type Schedule = webnnc_plan::Schedule<&'static str>;

fn plan(build: impl FnOnce(&Builder) -> Result<Vec<Value>>) -> Schedule {
    plan_for(&Recorder { accepts: true }, build)
}

fn plan_for(device: &Recorder, build: impl FnOnce(&Builder) -> Result<Vec<Value>>) -> Schedule {
    let g = Builder::new(Dialect::Extended).with_dynamic(Rc::default()).keeping_weights();
    let outputs = build(&g).unwrap();
    let graph = g
        .finish((0..).zip(outputs).map(|(index, value)| Port { name: format!("y{index}"), value }).collect());
    let job = Job { cases: &[graph], image_layout: Layout::Nhwc, state: &[], steps: None };
    let program = Program::new(job, |graph| passes::expand(graph, device)).unwrap();
    let weights = WeightTable::new(&[program.constants().unwrap()]).unwrap();
    program.schedule(device, &weights).unwrap()
}

fn input<const RANK: usize>(g: &Builder, name: &str, shape: [impl Into<Dim>; RANK]) -> Result<Value> {
    g.input(name, Type::new(DType::F32, shape))
}

/// Its elements count up from `first`.
fn weight(g: &Builder, shape: &[usize], first: usize) -> Result<Value> {
    let elements = (first..).take(shape.iter().product()).map(|element| element as f32);
    g.constant(Tensor::new(shape, elements.collect()))
}

/// The statements that do work or wait, in words.
fn outline(schedule: &Schedule, statements: &[Statement]) -> String {
    let inner = |statement: &Statement| {
        let blocks = statement.blocks().into_iter().map(|block| outline(schedule, &block.statements));
        blocks.collect::<Vec<_>>().join(" | ")
    };
    let words = statements.iter().filter_map(|statement| {
        Some(match statement {
            Statement::Dispatch(dispatch) => schedule.kernels[dispatch.kernel].into(),
            Statement::Readback(Readback::Size { .. }) => "read size".into(),
            Statement::Readback(Readback::Flag { .. }) => "read flag".into(),
            Statement::Readback(Readback::IndexFault { .. }) => "read fault".into(),
            Statement::Branch { .. } => format!("if ({})", inner(statement)),
            Statement::Loop { .. } => format!("loop ({})", inner(statement)),
            Statement::Await(place) => format!("await {place}"),
            _ => return None,
        })
    });
    words.collect::<Vec<String>>().join(", ")
}

fn run_statements(schedule: &Schedule) -> &[Statement] {
    &schedule.entries.cases[0].body.statements
}

fn run_outline(schedule: &Schedule) -> String {
    outline(schedule, run_statements(schedule))
}
