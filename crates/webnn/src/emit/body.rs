//! The function that builds the graph: a statement for each node, and a function for each repeated layer.

use std::mem::replace;
use std::ops::Range;

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::op::Leaf;
use webnnc_ir::{Constant, Graph, NodeId, Op, Result, Value};
use webnnc_module::syntax::{Sizes, elements, list};
use webnnc_module::{Imports, Storage};

use super::call::call;
use super::constants::Constants;
use super::repeats::{self, Repeat, Statement};
use super::variables::Variables;

/// The last reader of a function's results.
const RETURN: usize = usize::MAX;

/// `build(b, inputs, w, sizes)`, which returns the outputs.
pub(super) fn build_function(
    graph: &Graph,
    constants: &Constants,
    sizes: &Sizes,
    imports: &Imports,
) -> Result<String> {
    let nodes = graph.nodes().filter(|(_, node)| !matches!(node.op, Op::Leaf(_))).map(|(id, _)| id).collect();
    let mut body = Body {
        graph,
        constants,
        sizes,
        imports,
        nodes,
        names: FxHashMap::default(),
        counts: FxHashMap::default(),
        last_reader: FxHashMap::default(),
        function: Function::new('v', graph.outputs().iter().map(|output| output.value)),
    };
    body.leaves()?;

    let statements = body.statements();
    for (index, statement) in statements.iter().enumerate() {
        body.last_reader.extend(statement.operands.iter().map(|&(value, _)| (value, index)));
    }

    let mut written = 0;
    for repeat in repeats::find(&statements) {
        body.straight(written..repeat.start);
        body.layer(&repeat, &statements);
        written = repeat.start + repeat.period * repeat.count;
    }
    body.straight(written..statements.len());

    let pattern = sizes.pattern().map_or(String::new(), |pattern| format!(", {pattern}"));
    let outputs = list(graph.outputs().iter().map(|output| body.names[&output.value].clone()));
    Ok(format!("function build(b, inputs, w{pattern}) {{\n{}}}\n", body.function.finish("  ", &outputs)))
}

/// The inside of `build`, or of a layer.
struct Function {
    variables: Variables,
    returned: FxHashSet<Value>,
    code: String,
}

impl Function {
    fn new(prefix: char, returned: impl IntoIterator<Item = Value>) -> Self {
        Self {
            variables: Variables::new(prefix),
            returned: returned.into_iter().collect(),
            code: String::new(),
        }
    }

    fn finish(self, indent: &str, results: &str) -> String {
        format!("{}{}{indent}return {results};\n", self.variables.declaration(indent), self.code)
    }
}

struct Body<'a> {
    graph: &'a Graph,
    constants: &'a Constants,
    sizes: &'a Sizes,
    imports: &'a Imports,
    /// The node of each statement.
    nodes: Vec<NodeId>,
    names: FxHashMap<Value, String>,
    counts: FxHashMap<&'static str, usize>,
    last_reader: FxHashMap<Value, usize>,
    /// The one that is being written.
    function: Function,
}

impl Body<'_> {
    fn unique_name(&mut self, stem: &'static str) -> String {
        let count = self.counts.entry(stem).or_default();
        format!("{stem}_{}", replace(count, *count + 1))
    }

    /// The last statement that needs a value, if any does.
    fn last_use(&self, value: Value) -> Option<usize> {
        self.function
            .returned
            .contains(&value)
            .then_some(RETURN)
            .or_else(|| self.last_reader.get(&value).copied())
    }

    /// Gives a variable to each of the values that a statement assigns.
    fn assign(&mut self, statement: usize, values: impl IntoIterator<Item = Value>) -> Vec<String> {
        self.function.variables.advance_past(statement);
        let name = |value| {
            let last_use = self.last_use(value).unwrap_or(statement);
            let variable = self.function.variables.allocate(last_use);
            self.names.insert(value, variable.clone());
            variable
        };
        values.into_iter().map(name).collect()
    }

    fn results(&self, statement: usize) -> Vec<Value> {
        let id = self.nodes[statement];
        (0..self.graph.node(id).types.len()).map(|index| id.result(index)).collect()
    }

    fn place(&self, value: Value) -> Option<usize> {
        self.constants.index(self.graph.as_constant(value)?)
    }

    fn leaves(&mut self) -> Result<()> {
        let Self { graph, sizes, .. } = *self;
        self.names.extend(
            graph.inputs().iter().enumerate().map(|(index, input)| (input.value, format!("inputs[{index}]"))),
        );
        for (value, node) in graph.nodes().map(|(id, node)| (Value::from(id), node)) {
            let expression = match &node.op {
                Op::Leaf(Leaf::Iota { dtype, length }) => {
                    format!("{}(b, '{dtype}', {})", self.imports.name("iota"), sizes.dim(*length))
                }
                Op::Leaf(Leaf::Dims { ty, values }) => format!(
                    "{}(b, '{}', {}, {})",
                    self.imports.name("constant"),
                    ty.dtype,
                    sizes.shape(&ty.shape),
                    sizes.shape(values)
                ),
                Op::Leaf(Leaf::Constant(constant)) => self.constant(constant)?,
                _ => continue,
            };
            if self.place(value).is_some() {
                self.names.insert(value, expression);
            } else {
                let name = self.unique_name(node.op.name());
                self.function.code += &format!("  const {name} = {expression};\n");
                self.names.insert(value, name);
            }
        }
        Ok(())
    }

    fn constant(&self, constant: &Constant) -> Result<String> {
        let ty = constant.ty();
        Ok(match (self.constants.index(constant), Storage::of(constant)) {
            (Some(place), _) => format!("w[{place}]"),
            (None, Storage::Bias { integers, scale }) => {
                let function = self.imports.name("dequantizeBias");
                format!("{function}(b, {}, {})", self.constant(integers)?, self.constant(scale)?)
            }
            (None, _) => format!(
                "{}(b, '{}', {}, {})",
                self.imports.name("constant"),
                ty.dtype,
                self.sizes.shape(&ty.shape),
                elements(&constant.tensor()?)
            ),
        })
    }

    fn statements(&self) -> Vec<Statement> {
        let mut forms = IndexSet::new();
        let statement = |&id: &NodeId| {
            let op = &self.graph.node(id).op;
            let operands =
                op.operands().into_iter().map(|value| (value, self.nodes.binary_search(&value.node()).ok()));
            Statement {
                form: forms.insert_full(call(op, self.sizes, &mut |_| String::new())).0,
                operands: operands.collect(),
            }
        };
        self.nodes.iter().map(statement).collect()
    }

    /// `operand` may spell the operand at a position in its own way.
    fn statement(&mut self, index: usize, indent: &str, operand: &dyn Fn(usize) -> Option<String>) {
        let (op, mut positions) = (&self.graph.node(self.nodes[index]).op, 0..);
        let call = call(op, self.sizes, &mut |value| {
            positions.next().and_then(operand).unwrap_or_else(|| self.names[&value].clone())
        });
        let mut variables = self.assign(index, self.results(index));
        let pattern = if op.returns_list() { list(variables) } else { variables.swap_remove(0) };
        self.function.code += &format!("{indent}{pattern} = b.{call};\n");
    }

    fn straight(&mut self, statements: Range<usize>) {
        statements.for_each(|index| self.statement(index, "  ", &|_| None));
    }

    /// Writes the first instance as a function, and calls it for each. What differs between instances
    /// is a parameter, except for weights that keep their distance from the instance's first one.
    fn layer(&mut self, repeat: &Repeat, statements: &[Statement]) {
        let first = repeat.start..repeat.start + repeat.period;
        let (mut parameters, mut spelled) = (IndexSet::<Vec<Value>>::new(), FxHashMap::default());
        let mut bases: Option<Vec<usize>> = None;
        for index in first.clone() {
            for (position, (_, source)) in statements[index].operands.iter().enumerate() {
                let column = (index..)
                    .step_by(repeat.period)
                    .take(repeat.count)
                    .map(|at| statements[at].operands[position].0)
                    .collect_vec();
                if source.is_some_and(|source| first.contains(&source)) || column.iter().all_equal() {
                    continue;
                }
                let places: Option<Vec<usize>> = column.iter().map(|&value| self.place(value)).collect();
                let distance = places.and_then(|places| {
                    let bases = bases.get_or_insert_with(|| places.clone());
                    places
                        .iter()
                        .zip(bases)
                        .map(|(place, base)| place.checked_sub(*base))
                        .all_equal_value()
                        .ok()?
                });
                let spelling = match distance {
                    Some(0) => "w[k]".into(),
                    Some(distance) => format!("w[k + {distance}]"),
                    None => format!("x{}", parameters.insert_full(column).0),
                };
                spelled.insert((index, position), spelling);
            }
        }

        let results = repeat
            .instances()
            .map(|instance| instance.flat_map(|index| self.results(index)).collect_vec())
            .collect_vec();
        let escapes = |at: &usize| {
            repeat
                .instances()
                .zip(&results)
                .any(|(instance, own)| self.last_use(own[*at]) >= Some(instance.end))
        };
        let returned = (0..results[0].len()).filter(escapes).collect_vec();

        let function = self.unique_name("layer");
        let signature = bases
            .iter()
            .map(|_| "k".into())
            .chain((0..parameters.len()).map(|index| format!("x{index}")))
            .join(", ");
        let code = self.layer_code(first, &returned.iter().map(|&at| results[0][at]).collect_vec(), &spelled);
        self.function.code += &format!("  const {function} = ({signature}) => {{\n{code}  }};\n");
        for (instance, (own, range)) in results.iter().zip(repeat.instances()).enumerate() {
            let given = parameters.iter().map(|column| self.names[&column[instance]].clone());
            let arguments = bases.iter().map(|bases| bases[instance].to_string()).chain(given).join(", ");
            let variables = list(self.assign(range.end - 1, returned.iter().map(|&at| own[at])));
            self.function.code += &format!("  {variables} = {function}({arguments});\n");
        }
    }

    /// The inside of a layer's function. `spelled` has its parameters, by statement and position.
    fn layer_code(
        &mut self,
        statements: Range<usize>,
        returned: &[Value],
        spelled: &FxHashMap<(usize, usize), String>,
    ) -> String {
        let outer = replace(&mut self.function, Function::new('t', returned.iter().copied()));
        for index in statements {
            self.statement(index, "    ", &|position| spelled.get(&(index, position)).cloned());
        }
        let results = list(returned.iter().map(|value| self.names[value].clone()));
        replace(&mut self.function, outer).finish("    ", &results)
    }
}
