//! What a module says of its model, in the model's own names for sizes.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use itertools::{Itertools, izip};
use webnnc_ir::{Dim, Graph, Guard, Interface, Result, Symbol, Type, internal, symbols};
use webnnc_module::Description;
use webnnc_onnx::{Blockers, Program};
use webnnc_opt::partition::CARRIED;
use webnnc_webnn::LegalGraph;

/// A size that only a run can tell.
const UNKNOWN: &str = "?";

/// The first reason why WebNN cannot hold a model.
pub(super) fn refusal(blockers: &Blockers) -> String {
    let cause = blockers.errors.first().map(|error| match error.origin() {
        Some(origin) => format!("the {origin}: {}", error.message()),
        None => format!("the model: {}", error.message()),
    });
    format!("WebNN cannot hold {}", cause.unwrap_or_else(|| "the model".into()))
}

pub(super) fn model(
    webnn: Option<&LegalGraph>,
    wasm: Option<&Program>,
    beyond_webnn: Option<String>,
) -> Result<Description> {
    let declared = match (webnn.filter(|_| beyond_webnn.is_none()), wasm) {
        (Some(graph), _) => graph.declared().clone(),
        (None, Some(program)) => interface(program),
        (None, None) => return Err(internal!("a module has no back end")),
    };
    let graphs =
        webnn.map(|graph| &**graph).into_iter().chain(wasm.iter().flat_map(|program| &program.cases));
    let read: BTreeSet<String> = graphs.flat_map(read_inputs).collect();
    let unread = declared.inputs.keys().filter(|name| !read.contains(*name)).cloned().collect();
    Ok(Description {
        guards: wasm.map_or(Vec::new(), guards),
        declared,
        unread,
        beyond_webnn,
        has_slow_formula: false,
        generator: None,
    })
}

/// Only WebNN's step is run through the module's ports. What its prelude feeds it, nothing else need feed.
pub(super) fn generator(
    webnn: Option<&LegalGraph>,
    given: &IndexMap<String, Type>,
    beyond_webnn: Option<String>,
) -> Description {
    let only_given = || Interface { inputs: given.clone(), outputs: IndexMap::new() };
    let declared = webnn.map_or_else(only_given, |step| step.declared().clone());
    let unread = declared.inputs.keys().filter(|name| name.starts_with(CARRIED)).cloned().collect();
    Description {
        declared,
        guards: Vec::new(),
        unread,
        beyond_webnn,
        has_slow_formula: false,
        generator: None,
    }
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

fn interface(program: &Program) -> Interface {
    let graph = &program.cases[0];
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
fn guards(program: &Program) -> Vec<Guard> {
    let [graph] = &program.cases[..] else { return Vec::new() };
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
