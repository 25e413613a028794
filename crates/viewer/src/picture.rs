//! What the viewer shows, whichever kind of graph it came from. `page/types.d.ts` mirrors it.

use itertools::Itertools;
use serde::Serialize;
use webnnc_ir::{Constant, Error, Graph, Number, Origin, Symbol, Tensor, Type};

use crate::AssumedSizes;
use crate::profile::Timing;
use crate::stored::StoredWeights;

/// How many of a weight's first elements are shown.
const SHOWN_ELEMENTS: usize = 12;
/// Weights up to this many elements are read whole, for their range.
const READ_ELEMENTS: usize = 4096;
/// How many of the dimensions that are costed at one size are named.
const NAMED_SIZES: usize = 3;

#[derive(Default, Serialize)]
pub struct Picture {
    pub title: String,
    /// Names and values for the side panel.
    pub facts: Vec<(String, String)>,
    pub steps: Vec<Step>,
    pub tensors: Vec<TensorInfo>,
    /// The scopes of branches, of loops' bodies and of the nodes that own them. Each is a group, however
    /// little it holds.
    pub subgraphs: Vec<Vec<String>>,
    /// The titles of the back ends that steps are placed on.
    pub backends: Vec<&'static str>,
    pub(super) problems: Vec<Problem>,
    /// What to do about them all.
    pub advice: Option<String>,
    #[serde(skip)]
    stored: StoredWeights,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Input,
    Output,
    /// An input of a branch or of a loop's body.
    Parameter,
    #[default]
    Operator,
    /// An operator that follows a blocked one.
    Unchecked,
}

/// One box.
#[derive(Default, Serialize)]
pub struct Step {
    pub role: Role,
    pub op: String,
    /// The name of the source's node, or of the input or output.
    pub name: String,
    /// The groups around it, outermost first.
    pub scope: Vec<String>,
    /// The operator of the source's node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// Each parameter's name and its place in [`Picture::tensors`].
    pub inputs: Vec<(String, usize)>,
    pub outputs: Vec<usize>,
    pub options: Vec<(String, String)>,
    /// The operators and names of the source's nodes that were fused or folded into it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub absorbed: Vec<(String, String)>,
    /// Absent where it is unknown, as it is from a blocked node on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flops: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// Set by [`Picture::add_profile`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<usize>,
}

/// Where a step runs.
#[derive(Clone, Serialize)]
pub struct Placement {
    /// Its place in [`Picture::backends`].
    pub backend: usize,
    /// Why there. It may be empty.
    pub reason: String,
}

#[derive(Serialize)]
pub struct TensorInfo {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    dtype: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shape: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    weight: Option<Weight>,
}

#[derive(Serialize)]
struct Weight {
    bytes: usize,
    /// The place of the first tensor that is stored in the same bytes.
    stored: usize,
    values: Vec<String>,
    more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    range: Option<String>,
    /// The last step of a weight that is computed as it is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    recipe: Option<&'static str>,
}

#[derive(PartialEq, Serialize)]
pub(super) struct Problem {
    subject: String,
    message: String,
    help: Option<String>,
}

impl Picture {
    /// An empty picture that states the sizes at which the graph's costs are estimated.
    pub fn new(title: &str, graph: &Graph) -> Self {
        let sizes = AssumedSizes::of(graph);
        let by_size = graph.symbols().into_iter().into_group_map_by(|&name| sizes.get(name));
        let fact = |(size, names): (i64, Vec<Symbol>)| {
            let shortest = names.iter().sorted_by_key(|name| name.len()).take(NAMED_SIZES).join(", ");
            let listed = match names.len().saturating_sub(NAMED_SIZES) {
                0 => shortest,
                rest => format!("{shortest} and {rest} more"),
            };
            (format!("Costed at {size}"), listed)
        };
        Self {
            title: title.into(),
            facts: by_size.into_iter().sorted().map(fact).collect(),
            ..Self::default()
        }
    }

    /// Gives its place.
    pub fn add_tensor(&mut self, name: &str, ty: Option<&Type>, constant: Option<&Constant>) -> usize {
        let place = self.tensors.len();
        let weight = |constant: &Constant| Weight::new(constant, self.stored.first_place(constant, place));
        self.tensors.push(TensorInfo {
            name: name.into(),
            dtype: ty.map(|ty| ty.dtype.name()),
            shape: ty.map(|ty| ty.shape.iter().map(ToString::to_string).collect()),
            weight: constant.map(weight),
        });
        place
    }

    /// Draws some of the graph's inputs as weights whose values are unknown.
    pub fn show_as_weights(&mut self, graph: &Graph, is_weight: impl Fn(&str) -> bool) {
        let types = graph.interface().inputs;
        for step in self.steps.extract_if(.., |step| step.role == Role::Input && is_weight(&step.name)) {
            let bytes = types[&step.name].byte_len().unwrap_or_default();
            let stored = step.outputs[0];
            self.tensors[stored].weight =
                Some(Weight { bytes, stored, values: Vec::new(), more: true, range: None, recipe: None });
        }
    }

    /// Lists a blocker, and marks the steps that came from its node, or the input or output that it names.
    pub fn block(&mut self, error: &Error) {
        let subject = error.origin().map_or("The model", Origin::operator).to_owned();
        let problem =
            Problem { subject, message: error.message().into(), help: error.help().map(Into::into) };
        let known = self.problems.iter().position(|other| *other == problem);
        let index = known.unwrap_or_else(|| {
            self.problems.push(problem);
            self.problems.len() - 1
        });
        let is_blocked = |step: &Step| match error.origin() {
            Some(origin) => {
                step.name == origin.name() && step.origin.as_ref().unwrap_or(&step.op) == origin.operator()
            }
            None => {
                !step.is_operator()
                    && error.message().starts_with(&format!("the {} {:?}", step.op, step.name))
            }
        };
        self.steps.iter_mut().filter(|step| is_blocked(step)).for_each(|step| step.problem = Some(index));
    }
}

impl Step {
    pub fn input(name: &str, tensor: usize) -> Self {
        Self {
            role: Role::Input,
            op: "input".into(),
            name: name.into(),
            outputs: vec![tensor],
            ..Self::default()
        }
    }

    /// `argument` is the tensor that it starts as, or is a slice of.
    pub fn parameter(name: &str, tensor: usize, argument: Option<usize>) -> Self {
        let inputs = argument.map(|argument| ("from".into(), argument)).into_iter().collect();
        Self { role: Role::Parameter, op: "parameter".into(), inputs, ..Self::input(name, tensor) }
    }

    /// Whether it computes something, rather than name an input or output.
    pub fn is_operator(&self) -> bool {
        matches!(self.role, Role::Operator | Role::Unchecked)
    }

    pub fn output(name: &str, tensor: usize) -> Self {
        let inputs = vec![("value".into(), tensor)];
        Self { role: Role::Output, op: "output".into(), name: name.into(), inputs, ..Self::default() }
    }
}

/// Exporters name a node by its path through the model's modules: `/encoder/layer.0/MatMul`.
pub fn scope_of(name: &str) -> Vec<String> {
    let path = name.rsplit_once('/').map_or("", |(path, _)| path);
    path.split('/').filter(|part| !part.is_empty()).take(32).map(Into::into).collect()
}

/// What to call the group around a node and its subgraphs.
pub fn group_name(operator: &str, name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or_default();
    if name.starts_with(operator) { name.into() } else { format!("{operator} {name}") }
}

impl Weight {
    fn new(constant: &Constant, stored: usize) -> Self {
        let is_whole = constant.len() <= READ_ELEMENTS;
        let recipe = constant.recipe().map(|(op, _)| op.name());
        let readable = (is_whole || recipe.is_none()).then(|| constant.tensor().ok()).flatten();
        let part = readable.and_then(|tensor| if is_whole { Some(tensor) } else { start_of(&tensor) });
        let numbers = part.map(|tensor| tensor.numbers()).unwrap_or_default();
        let more = constant.len() > SHOWN_ELEMENTS;
        let extremes = numbers.iter().minmax_by(|a, b| a.as_f64().total_cmp(&b.as_f64())).into_option();
        Self {
            bytes: constant.byte_len(),
            stored,
            values: numbers.iter().take(SHOWN_ELEMENTS).map(brief).collect(),
            more,
            range: extremes
                .filter(|_| more && is_whole)
                .map(|(low, high)| format!("{} to {}", brief(low), brief(high))),
            recipe,
        }
    }
}

fn start_of(tensor: &Tensor) -> Option<Tensor> {
    let bytes = tensor.bytes().slice(0..tensor.dtype().bytes_for(SHOWN_ELEMENTS))?;
    Tensor::from_bytes(tensor.dtype(), [SHOWN_ELEMENTS], bytes).ok()
}

/// Floats to four significant digits.
fn brief(number: &Number) -> String {
    match *number {
        Number::Float(value) => format!("{:?}", format!("{value:.3e}").parse().unwrap_or(value)),
        Number::Int(value) => value.to_string(),
    }
}
