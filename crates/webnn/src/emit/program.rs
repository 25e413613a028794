//! What a module's WebNN engine is given: the graphs, their ports and rules, and their constants.

use itertools::{Itertools, chain};
use webnnc_ir::{Constant, DType, Graph, Guard, Op, Origin, Result};
use webnnc_module::syntax::{Object, Sizes, guard_rows, list, port_rows, rows, state_rows, string};
use webnnc_module::{
    Asset, CacheShape, Description, Emitted, Imports, Script, Steps, WeightTable, stored_parts,
};

use super::constants::Constants;
use super::{body, guards};
use crate::LegalGraph;

const NODE_NAMES: &str = "nodeNames";
const PRELUDE_NODE_NAMES: &str = "preludeNodeNames";

/// The whole model, its first part, or a generator's step.
pub(crate) struct Program {
    pub graph: LegalGraph,
    /// What a generator computes once for each call.
    pub prelude: Option<LegalGraph>,
    pub state: Vec<(String, String)>,
    pub steps: Option<Steps>,
}

impl Program {
    fn graphs(&self) -> impl Iterator<Item = &LegalGraph> {
        chain(&self.prelude, [&self.graph])
    }

    /// In order of use.
    pub fn read_constants(&self) -> Vec<Constant> {
        self.graphs().flat_map(|graph| constants_of(graph)).collect()
    }

    pub fn write(&self, description: &Description, weights: &WeightTable) -> Result<Emitted> {
        let own_symbols = self.graphs().flat_map(|graph| graph.declared().symbols());
        let writer = Writer {
            sizes: Sizes::new(chain(description.declared.symbols(), own_symbols).sorted().dedup()),
            constants: Constants::new(&self.read_constants(), weights)?,
            imports: Imports::default(),
        };
        let Writer { sizes, constants, imports } = &writer;

        let is_the_models =
            |guard: &Guard| description.guards.iter().any(|other| other.condition == guard.condition);
        let own_guards = self.graphs().flat_map(guards).filter(|guard| !is_the_models(guard));
        let own_guards = own_guards.unique_by(|guard| guard.condition).collect_vec();
        let has_float16 = constants.converts_from(DType::F16) || self.graphs().any(has_float16);
        let prelude = self.prelude.as_ref().map(|prelude| writer.prelude(prelude)).transpose()?;
        let program = writer
            .graph(&self.graph, NODE_NAMES)?
            .field("dims", list(sizes.names().map(string)))
            .field("guards", sizes.function(imports, guard_rows(&own_guards, sizes)))
            .field("constants", constants.rows(imports))
            .field("state", state_rows(&self.state))
            .field("needsFloat16Array", has_float16)
            .optional("steps", self.steps.as_ref().map(steps_object))
            .optional("prelude", prelude);

        let prelude_names = self.prelude.iter().map(|prelude| node_names(prelude, PRELUDE_NODE_NAMES));
        Ok(Emitted {
            engine: if self.steps.is_some() { "WebnnGenerator" } else { "WebnnEngine" },
            is_worker: false,
            files: chain([node_names(&self.graph, NODE_NAMES)], prelude_names).collect(),
            weight_memory: constants.bytes() as u64,
            run_memory: None,
            overflow: None,
            suitability: None,
            script: Script { code: format!("const program = {program};\n"), imports: writer.imports },
        })
    }
}

struct Writer {
    sizes: Sizes,
    constants: Constants,
    imports: Imports,
}

impl Writer {
    /// The fields of the runtime's `WebnnGraph`.
    fn graph(&self, graph: &LegalGraph, node_names: &str) -> Result<Object> {
        let Self { sizes, constants, imports } = self;
        let declared = graph.declared();
        let carriers = graph.interface();
        let ports =
            |declared, carriers| sizes.function(imports, port_rows(declared, carriers, sizes, imports));
        Ok(Object::new()
            .field("build", body::build_function(graph, constants, sizes, imports)?.trim_end())
            .field("inputs", ports(&declared.inputs, &carriers.inputs))
            .field("outputs", ports(&declared.outputs, &carriers.outputs))
            .field(
                "overflowChecks",
                rows(graph.overflow_checks().iter().map(|origin| string(&subject(origin)))),
            )
            .field("nodeNames", format!("'{node_names}'")))
    }

    fn prelude(&self, graph: &LegalGraph) -> Result<Object> {
        let read = constants_of(graph);
        let indices = stored_parts(&read).filter_map(|constant| self.constants.index(constant)).unique();
        Ok(self
            .graph(graph, PRELUDE_NODE_NAMES)?
            .field("reads", list(indices.map(|index| index.to_string()))))
    }
}

fn constants_of(graph: &Graph) -> Vec<Constant> {
    let operands = graph.nodes().flat_map(|(_, node)| node.op.operands());
    operands.filter_map(|value| graph.as_constant(value)).cloned().collect()
}

fn has_float16(graph: &LegalGraph) -> bool {
    let declared = graph.declared();
    let ports = chain(declared.inputs.values(), declared.outputs.values());
    chain(ports, graph.nodes().flat_map(|(_, node)| &node.types)).any(|ty| ty.dtype == DType::F16)
}

fn steps_object(steps: &Steps) -> Object {
    let fills_from_start = matches!(steps.cache, CacheShape::Fixed { fills_from_start: true });
    Object::new().field("readsMany", steps.reads_many).field("fillsFromStart", fills_from_start)
}

fn subject(origin: &Origin) -> String {
    if origin.is_unknown() { "The model".into() } else { format!("The {origin}") }
}

/// How many builder calls each node makes, and its name. It is fetched only to explain a refusal.
fn node_names(graph: &Graph, key: &'static str) -> Asset {
    let calls =
        graph.nodes().filter(|(_, node)| !matches!(node.op, Op::Leaf(_))).map(|(_, node)| &node.origin);
    let runs = calls.dedup_with_count().map(|(count, origin)| (count, origin.to_string()));
    let contents = serde_json::json!(runs.collect_vec()).to_string().into_bytes();
    Asset { key, stem: "nodes", extension: "json", contents, is_usually_fetched: false }
}
