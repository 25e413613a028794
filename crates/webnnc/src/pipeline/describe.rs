//! What a module says of its model, in the model's own names for sizes.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain, izip};
use webnnc_ir::{Constant, Dim, Graph, Guard, Interface, NamedTensors, Result, Symbol, Type, error, symbols};
use webnnc_module::{Description, Form};
use webnnc_onnx::{Defaults, Program};

use super::build::{Attempts, Pipeline, Source, Whole};

/// A size that only a run can tell.
const UNKNOWN: &str = "?";

pub(super) fn model(source: Source, attempts: &Attempts, pipeline: &Pipeline) -> Result<Description> {
    let all = chain(attempts.earlier.iter().map(|attempt| attempt.as_ref().ok()), [Some(&attempts.last)]);
    let wholes =
        izip!(&pipeline.backends, all).filter_map(|(backend, whole)| Some((backend.info.form, whole?)));
    let wholes = wholes.collect_vec();
    let in_form = |form| wholes.iter().rev().find(|(own, _)| *own == form).map(|&(_, whole)| whole);

    // A static graph knows more of its outputs' sizes, since it takes sizes of one name to be equal.
    let declared =
        in_form(Form::Static).map_or_else(|| interface(&attempts.last), |whole| whole.prepared.declared());
    let graphs = wholes.iter().flat_map(|(_, whole)| whole.prepared.graphs().cases);
    let read: BTreeSet<String> = graphs.flat_map(read_inputs).collect();
    let Defaults { optional, constants } = match source {
        Source::Onnx(model, options) => model.defaults(options)?,
        Source::Graph(_) => Defaults::default(),
    };
    Ok(Description {
        defaults: without_state(optional, &pipeline.state)?,
        constant_inputs: constants.into_keys().collect(),
        guards: in_form(Form::Dynamic).map_or(Vec::new(), guards),
        unread: declared.inputs.keys().filter(|name| !read.contains(*name)).cloned().collect(),
        declared,
        state: pipeline.state.clone(),
        generation: None,
    })
}

/// State starts as zeros, so that is the only default that its input may have.
fn without_state(mut defaults: NamedTensors, state: &[(String, String)]) -> Result<NamedTensors> {
    for (_, input) in state {
        if defaults.shift_remove(input).is_some_and(|default| !Constant::from(default).is_zero()) {
            return Err(error!(
                "--state: {input:?} has a default that is not zeros, but state starts as zeros"
            )
            .with_help("leave --state out, and feed the output back with run()'s keep"));
        }
    }
    Ok(defaults)
}

fn read_inputs(graph: &Graph) -> Vec<String> {
    let uses = graph.use_counts();
    graph
        .inputs()
        .iter()
        .filter(|input| uses.contains_key(&input.value))
        .map(|input| input.name.clone())
        .collect()
}

/// The size that the model declares for each symbol of a graph's inputs.
pub(super) fn declared_sizes(program: &Program, graph: &Graph) -> BTreeMap<Symbol, Dim> {
    let axes = izip!(graph.inputs(), program.inputs.values())
        .flat_map(|(input, ty)| izip!(graph.shape(input.value), &ty.shape));
    let named =
        axes.filter_map(|(own, declared)| Some((own.as_symbol()?, Dim::count(declared.as_symbol()?))));
    named.unique_by(|&(own, _)| own).collect()
}

/// A size in declared names, if it follows from the inputs' sizes.
fn in_declared_names(size: Dim, names: &BTreeMap<Symbol, Dim>) -> Option<Dim> {
    symbols([size])
        .iter()
        .all(|own| names.contains_key(own))
        .then(|| size.substitute(&|own| names.get(own).copied()))
}

fn interface(Whole { optimised: program, prepared }: &Whole) -> Interface {
    let graph = prepared.graphs().cases[0];
    let names = declared_sizes(program, graph);
    let taken = symbols(program.inputs.values().flat_map(|ty| ty.shape.clone()));
    let unknown =
        (1..).map(|count| UNKNOWN.repeat(count)).find(|name| !taken.contains(&**name)).unwrap_or_default();
    let declared =
        |ty: &Type| ty.map_dims(|size| in_declared_names(size, &names).unwrap_or(Dim::count(&unknown)));
    let outputs = graph.interface().outputs.iter().map(|(name, ty)| (name.clone(), declared(ty))).collect();
    Interface { inputs: program.inputs.clone(), outputs }
}

/// The rules that `load` can check at once. With several cases, only a run can tell which apply.
fn guards(Whole { optimised: program, prepared }: &Whole) -> Vec<Guard> {
    let [graph] = prepared.graphs().cases[..] else { return Vec::new() };
    let names = declared_sizes(program, graph);
    let in_names = |guard: &Guard| {
        let [left, right] = guard.condition.sides().map(|size| in_declared_names(size, &names));
        Some(Guard {
            condition: webnnc_ir::Condition { left: left?, right: right?, ..guard.condition },
            ..guard.clone()
        })
    };
    let open = graph.guards().iter().filter_map(in_names).filter(|guard| guard.condition.truth().is_none());
    open.unique_by(|guard| guard.condition).collect()
}
