//! Why an output is wrong, as text and as JSON.

use std::fmt;
use std::path::Path;

use itertools::Itertools;
use serde::Serialize;
use webnnc_ir::{DType, Graph, NamedTensors, Result, Tensor, Value};

use super::{Trial, case};
use crate::cli::output::{self, BAD};
use crate::verify::compare::{Comparison, Tolerance, compare};
use crate::verify::locate::{Fault, Finder, MOST_NODES, NonFinite, Side};
use crate::verify::reference::Reference;
use crate::verify::session::Session;

/// How many elements of each side are shown.
const SHOWN: usize = 6;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Diagnosis {
    backend: &'static str,
    #[serde(flatten)]
    cause: Cause,
    non_finite: Vec<Appearance>,
}

#[derive(Serialize)]
#[serde(tag = "cause", rename_all = "camelCase")]
enum Cause {
    /// The browser and the evaluator agree with each other.
    Reference,
    /// The graph is right once its sizes are pinned.
    NotReproduced,
    Node(Box<FaultReport>),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FaultReport {
    at: Place,
    isolated: bool,
    /// The other nodes that an isolated fault needs.
    with: Vec<Place>,
    #[serde(flatten)]
    comparison: Comparison,
    first_shown: usize,
    browser: Vec<String>,
    evaluator: Vec<String>,
    /// The command that runs the saved case.
    reproduce: Option<String>,
}

#[derive(Serialize)]
struct Appearance {
    what: NonFinite,
    side: Side,
    at: Place,
}

/// A value, by its operation and the source's node.
#[derive(Serialize)]
struct Place {
    operation: &'static str,
    r#type: String,
    operator: String,
    node: String,
    tensor: Option<String>,
}

/// Looks into a trial in which the browser gave wrong `outputs`.
pub(super) fn diagnose(
    session: &mut Session,
    model: &Reference,
    trial: &Trial,
    outputs: &NamedTensors,
    tolerance: Tolerance,
    case_folder: Option<&Path>,
) -> Result<Diagnosis> {
    let graph = &model.bind(&trial.inputs)?;
    let backend = session.backend;
    let first_unlike = |reference: &NamedTensors| {
        let is_unlike = |name| {
            reference
                .get(name)
                .is_some_and(|right| compare(&outputs[name], right, tolerance).mismatch.is_some())
        };
        graph.outputs().iter().find(|port| is_unlike(&port.name)).map(|port| port.value)
    };
    let wrong = first_unlike(&trial.expected);
    let parting = if trial.data.is_some() { first_unlike(&model.run(&trial.inputs)?) } else { wrong };

    let mut runner = |subgraph: &Graph, inputs: &NamedTensors| session.run(subgraph, inputs);
    let mut finder = Finder::new(graph, &trial.inputs, tolerance, &mut runner);
    let cause = match parting.map(|output| finder.locate(output)).transpose()? {
        None => Cause::Reference,
        Some(None) => Cause::NotReproduced,
        Some(Some(fault)) => {
            let saved = case_folder.map(|folder| case::save(folder, &fault.probe, backend));
            let reproduce = saved.and_then(|saved| {
                saved.map_err(|error| output::note(format_args!("cannot save the case: {error}"))).ok()
            });
            Cause::Node(Box::new(FaultReport::new(graph, fault, reproduce)))
        }
    };
    let mut non_finite = Vec::new();
    for (output, side) in parting.or(wrong).into_iter().cartesian_product([Side::Browser, Side::Evaluator]) {
        let found = finder.trace_non_finite(output, side)?.into_iter();
        non_finite.extend(found.map(|(what, value)| Appearance { what, side, at: Place::new(graph, value) }));
    }
    Ok(Diagnosis { backend, cause, non_finite })
}

impl FaultReport {
    fn new(graph: &Graph, Fault { probe, is_isolated }: Fault, reproduce: Option<String>) -> Self {
        let others = probe.subgraph.nodes.iter().filter(|&&id| is_isolated && id != probe.value.node());
        let first_shown = probe.comparison.worst.min(probe.expected.len().saturating_sub(SHOWN));
        Self {
            at: Place::new(graph, probe.value),
            isolated: is_isolated,
            with: others.map(|&id| Place::new(graph, id.into())).collect(),
            first_shown,
            browser: elements(&probe.actual, first_shown),
            evaluator: elements(&probe.expected, first_shown),
            comparison: probe.comparison,
            reproduce,
        }
    }
}

/// As text, since JSON has no NaN and no 64-bit integers.
fn elements(tensor: &Tensor, first: usize) -> Vec<String> {
    let is_short = tensor.dtype().is_float() && tensor.dtype() != DType::F64;
    let shown = tensor.numbers().into_iter().skip(first).take(SHOWN);
    shown
        .map(|number| if is_short { format!("{:?}", number.as_f64() as f32) } else { format!("{number:?}") })
        .collect()
}

impl Place {
    fn new(graph: &Graph, value: Value) -> Self {
        let node = graph.node(value.node());
        Self {
            operation: node.op.name(),
            r#type: graph.ty(value).to_string(),
            operator: node.origin.operator().into(),
            node: node.origin.name().into(),
            tensor: graph.name(value).map(Into::into),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { operation, r#type, operator, node, .. } = self;
        write!(f, "{} node {node:?} ({operation}, giving {type})", operator.escape_debug())
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.cause {
            Cause::Reference => f.write_str(
                "the browser agrees with webnnc's evaluator, so either the data is not this model's, \
                 it has other random numbers, the tolerance is too tight, or webnnc misreads the model",
            )?,
            Cause::NotReproduced => f.write_str(
                "the same graph is right with its sizes pinned, so the fault is in binding them as the \
                 module loads, or comes and goes; try --override-dim",
            )?,
            Cause::Node(fault) => fault.fmt(f)?,
        }
        self.non_finite.iter().try_for_each(|Appearance { what, side, at }| {
            let side = if *side == Side::Browser { "browser" } else { "evaluator" };
            write!(f, "\n  in the {side}, {what:?} first appears at {at}")
        })
    }
}

impl fmt::Display for FaultReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{BAD}the browser and the evaluator part at{BAD:#} {}", self.at)?;
        match &self.with[..] {
            _ if !self.isolated => writeln!(
                f,
                "  no group of up to {MOST_NODES} nodes goes wrong on right operands, so small errors may be adding up"
            )?,
            [] => writeln!(f, "  it goes wrong on its own")?,
            others => {
                writeln!(f, "  it goes wrong only together with\n    {}", others.iter().join("\n    "))?
            }
        }
        writeln!(f, "  {}", self.comparison)?;
        writeln!(f, "  browser   [{}..]: {}", self.first_shown, self.browser.join(", "))?;
        write!(f, "  evaluator [{}..]: {}", self.first_shown, self.evaluator.join(", "))?;
        match &self.reproduce {
            Some(command) => write!(
                f,
                "\n  saved it; with the same --target and --device, this shows it again:\n    {command}"
            ),
            None => write!(f, "\n  --save-case DIR saves it for a bug report"),
        }
    }
}
