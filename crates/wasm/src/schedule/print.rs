//! The schedule as JavaScript. A freed buffer's variable is used again, so that layers read alike and compress well.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::{Condition, Dim, Origin, Relation, Result, Symbol, unsupported};
use webnnc_module::syntax::{list, rows, string};

use super::memory::{Lifetimes, belongs_to, lifetimes};
use super::statement::{Block, Buffer, Expression, Home, Statement, Variable};
use super::{Entry, Scheduler};

pub(super) struct Script<'a> {
    scheduler: &'a Scheduler<'a>,
    kept: &'a FxHashSet<Buffer>,
    /// The node, its operator and the kernel of each timed call, if the module is to report times.
    profile: Option<Vec<String>>,
    /// The functions of the runtime that the script calls.
    used: BTreeSet<&'static str>,
    prepared: IndexSet<Buffer>,
    function: Function,
    may_pause: bool,
    /// The node of the kernel call that is being written.
    origin: Origin,
    /// The first node for which a size has no expression.
    overflow: Option<Origin>,
}

/// The function being written.
#[derive(Default)]
struct Function {
    code: String,
    depth: usize,
    slots: FxHashMap<Buffer, usize>,
    free_slots: BTreeSet<usize>,
    slot_count: usize,
    symbols: IndexSet<Symbol>,
    /// The expressions that have a constant in scope, and its number.
    sizes: IndexMap<Dim, usize>,
    size_count: usize,
}

impl<'a> Script<'a> {
    pub fn new(scheduler: &'a Scheduler, kept: &'a FxHashSet<Buffer>, profiles: bool) -> Self {
        let (profile, function) = (profiles.then(Vec::new), Function::default());
        Self {
            scheduler,
            kept,
            profile,
            used: BTreeSet::new(),
            prepared: IndexSet::new(),
            function,
            may_pause: false,
            origin: Origin::default(),
            overflow: None,
        }
    }

    /// `schedule(machine)`, which gives the set-up and the entries. `w` has the weights as they arrive.
    pub fn write(mut self, setup: &[Statement], groups: &[(&str, Vec<Entry>)]) -> Result<String> {
        let (homes, kept, profile) = (&self.scheduler.buffers, self.kept, self.profile.take());
        self.function.depth = 2;
        let is_own = |buffer: Buffer| matches!(homes[buffer.0], Home::Arrival { .. } | Home::Setup { .. });
        let mut plan = lifetimes(setup, is_own);
        plan.iter_mut().for_each(|step| step.dead.retain(|(buffer, _)| !kept.contains(buffer)));
        self.statements(setup, plan);
        let setup = self.take_function("function* setUp()", 0);

        self.profile = profile;
        let group = |(name, entries): &(&str, Vec<Entry>)| {
            format!(
                "const {name} = {};",
                rows(entries.iter().map(|entry| self.entry(entry)).collect_vec()).replace('\n', "\n  ")
            )
        };
        let (entries, names) =
            (groups.iter().map(group).join("\n  "), groups.iter().map(|(name, _)| name).join(", "));
        let arrivals = self.scheduler.arrivals.keys().sorted().map(usize::to_string);
        let profile = self.profile.map_or(String::new(), |calls| format!(", calls: {}", rows(calls)));
        if let Some(origin) = self.overflow {
            let error = unsupported!("the size of a buffer overflows, or has too many terms");
            return Err(error.at(&origin).with_help("pin some of its dimensions with --override-dim"));
        }
        Ok(format!(
            "function schedule({{ {} }}, w) {{\n  const {{ floor, min, max }} = Math;\n  const c = [];\n  {setup}\n  \
             {entries}\n  return {{ setUp, {names}, places: {}{profile} }};\n}}\n",
            self.used.iter().join(", "),
            list(arrivals),
        ))
    }

    fn entry(&mut self, Entry { graph, body }: &Entry) -> String {
        self.function.depth = 1;
        self.may_pause = true;
        let size = |this: &mut Self, size: &Dim| match size.as_symbol() {
            Some(name) => this.function.symbols.insert_full(name).0.to_string(),
            None => "-1".into(),
        };
        let axes = graph
            .inputs()
            .iter()
            .map(|input| list(graph.shape(input.value).iter().map(|each| size(self, each)).collect_vec()));
        let axes = list(axes.collect_vec());
        let given = self.function.symbols.len();
        self.block(body);
        let sizes = (0..given).map(|index| format!("${index}"));
        let run = self.take_function(&format!("function* (x, {})", list(sizes)), given);
        format!("[{axes}, {run}]")
    }

    /// The first `given` sizes are parameters.
    fn take_function(&mut self, head: &str, given: usize) -> String {
        let Function { code, depth, slot_count, symbols, .. } = std::mem::take(&mut self.function);
        let sizes = (given..symbols.len()).map(|index| format!("${index}"));
        let variables = sizes.chain((0..slot_count).map(|slot| format!("t{slot}"))).join(", ");
        let indent = "  ".repeat(depth - 1);
        let declaration =
            if variables.is_empty() { variables } else { format!("{indent}  let {variables};\n") };
        format!("{head} {{\n{declaration}{code}{indent}}}")
    }

    fn line(&mut self, text: &str) {
        self.function.code += &format!("{}{text}\n", "  ".repeat(self.function.depth));
    }

    fn block(&mut self, block: &Block) {
        let homes = &self.scheduler.buffers;
        self.statements(
            &block.statements,
            lifetimes(&block.statements, |buffer| belongs_to(block, homes[buffer.0])),
        );
    }

    fn inner_block(&mut self, block: &Block) {
        let in_scope = self.function.sizes.len();
        self.function.depth += 1;
        self.block(block);
        self.function.depth -= 1;
        self.function.sizes.truncate(in_scope);
    }

    fn statements(&mut self, statements: &[Statement], plan: Vec<Lifetimes>) {
        for (statement, Lifetimes { born, dead }) in statements.iter().zip(plan) {
            if let Statement::Call { origin, .. } = statement {
                self.origin = origin.clone();
            }
            born.into_iter().for_each(|buffer| self.allocate(buffer));
            self.statement(statement);
            let freed = dead
                .iter()
                .filter(|(_, is_moved)| !is_moved)
                .map(|(buffer, _)| buffer.address())
                .collect_vec();
            if !freed.is_empty() {
                self.statement(&Statement::Do(Expression::Apply("free", freed), None));
            }
            let Function { slots, free_slots, .. } = &mut self.function;
            free_slots.extend(dead.iter().filter_map(|(buffer, _)| slots.remove(buffer)));
        }
    }

    fn allocate(&mut self, buffer: Buffer) {
        let bytes = match self.scheduler.buffers[buffer.0] {
            Home::Setup { bytes } => Some(bytes),
            Home::Run { bytes, .. } => bytes,
            Home::Arrival { .. } | Home::Input(_) => return,
        };
        if self.kept.contains(&buffer) {
            self.prepared.insert(buffer);
        } else {
            let function = &mut self.function;
            let slot = function.free_slots.pop_first().unwrap_or(function.slot_count);
            function.slot_count = function.slot_count.max(slot + 1);
            function.slots.insert(buffer, slot);
        }
        if let Some(bytes) = bytes {
            let address = Expression::Apply("allocate", vec![bytes.into()]);
            self.statement(&Statement::Assign(vec![(Variable::Buffer(buffer), address)]));
        }
    }

    fn statement(&mut self, statement: &Statement) {
        let text = match statement {
            Statement::Call { kernel, work, arguments, origin, .. } => {
                let head = [(*kernel).into(), work.units, work.cost, work.scratch].map(Expression::from);
                let call = self.expression(&Expression::Apply("call", [&head[..], arguments].concat()));
                let call = if self.may_pause { format!("if ({call}) yield") } else { call };
                let Some(calls) = &mut self.profile else { return self.line(&format!("{call};")) };
                calls.push(list(
                    [origin.name(), origin.operator(), self.scheduler.kernels[*kernel].name()].map(string),
                ));
                let lap = Expression::Apply("lap", vec![(calls.len() - 1).into(), work.operations.into()]);
                format!("{call}; {};", self.expression(&lap))
            }
            Statement::Do(expression, _) => format!("{};", self.expression(expression)),
            Statement::Assign(pairs) => {
                let (variables, values): (Vec<_>, Vec<_>) = pairs
                    .iter()
                    .map(|(variable, value)| (self.variable(*variable), self.expression(value)))
                    .unzip();
                match (&variables[..], &values[..]) {
                    ([], _) => return,
                    ([variable], [value]) => format!("{variable} = {value};"),
                    _ => format!("{} = {};", list(variables), list(values)),
                }
            }
            Statement::Unless(condition, failure) => {
                format!("if (!({})) {};", self.test(*condition), self.expression(failure))
            }
            Statement::Branch(condition, [then, otherwise]) => {
                let head = format!("if ({}) {{", self.expression(condition));
                self.line(&head);
                self.inner_block(then);
                self.line("} else {");
                self.inner_block(otherwise);
                "}".into()
            }
            Statement::Loop { trip, limit, goes_on, body } => {
                let (trip, goes_on, limit) = (self.symbol(trip), self.symbol(goes_on), self.size(*limit));
                self.line(&format!("for ({trip} = 0; {goes_on} && {trip} < {limit}; {trip}++) {{"));
                if self.may_pause {
                    self.used.insert("isPauseDue");
                    self.line("  if (isPauseDue()) yield;");
                }
                self.inner_block(body);
                "}".into()
            }
            Statement::Return(results) => format!("return {};", self.expression(results)),
            Statement::Await(place) => format!("yield {place};"),
        };
        self.line(&text);
    }

    fn expression(&mut self, expression: &Expression) -> String {
        let mut all = |items: &[Expression]| items.iter().map(|item| self.expression(item)).join(", ");
        match expression {
            Expression::List(items) => format!("[{}]", all(items)),
            Expression::Apply(function, arguments) => {
                let arguments = all(arguments);
                self.used.insert(function);
                format!("{function}({arguments})")
            }
            Expression::Size(size) => self.size(*size),
            Expression::Moved(buffer) | Expression::Address(buffer, Dim::ZERO) => self.buffer(*buffer),
            Expression::Address(buffer, offset) => {
                format!("{} + {}", self.buffer(*buffer), self.size(*offset))
            }
            Expression::Test(condition) => self.test(*condition),
            Expression::Literal(text) => text.clone(),
        }
    }

    fn test(&mut self, Condition { left, relation, right }: Condition) -> String {
        let operator = if relation == Relation::Equal { "===" } else { ">=" };
        format!("{} {operator} {}", self.size(left), self.size(right))
    }

    fn variable(&mut self, variable: Variable) -> String {
        match variable {
            Variable::Size(name) => self.symbol(name),
            Variable::Buffer(buffer) => self.buffer(buffer),
        }
    }

    fn buffer(&self, buffer: Buffer) -> String {
        match (self.scheduler.buffers[buffer.0], self.prepared.get_index_of(&buffer)) {
            (Home::Arrival { place, .. }, _) => format!("w[{place}]"),
            (Home::Input(index), _) => format!("x[{index}]"),
            (_, Some(index)) => format!("c[{index}]"),
            (_, None) => format!("t{}", self.function.slots[&buffer]),
        }
    }

    fn symbol(&mut self, name: Symbol) -> String {
        format!("${}", self.function.symbols.insert_full(name).0)
    }

    /// An expression gets a constant the first time that it is needed in a block.
    fn size(&mut self, size: Dim) -> String {
        if let Some(name) = size.as_symbol() {
            return self.symbol(name);
        }
        if let Some(number) = size.as_int() {
            return number.to_string();
        }
        if !size.is_defined() {
            self.overflow.get_or_insert_with(|| self.origin.clone());
        }
        if !self.function.sizes.contains_key(&size) {
            self.function.symbols.extend(webnnc_ir::symbols([size]));
            let symbols = &self.function.symbols;
            let value = size.render(&|name| format!("${}", symbols.get_index_of(name).unwrap_or_default()));
            let number = self.function.size_count;
            self.line(&format!("const n{number} = {value};"));
            self.function.sizes.insert(size, number);
            self.function.size_count += 1;
        }
        format!("n{}", self.function.sizes[&size])
    }
}
