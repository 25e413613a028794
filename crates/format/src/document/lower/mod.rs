//! From a document to a graph, through the builder. One run reports every independent error.

mod auto_pad;
mod call;
mod spellings;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use webnnc_ir::{
    Builder, DType, Dialect, Dim, Error, Graph, Number, Origin, Port, Result, SMALL, Symbol, Tensor, Type,
    Value, ensure, error, symbols,
};

use super::formula::{parse_condition, parse_dim};
use super::{Const, Declaration, Document, Init, Name, OWN_VERSION, Size, Statement};
use crate::source::{Spanned, suggest, unknown};
use crate::weights::Weights;

pub struct Lowered {
    pub graph: Graph,
    /// The inputs that stand for constants whose bytes were not at hand, with their keys in the weights.
    pub unbound: IndexMap<String, String>,
}

/// What to do with constants that nothing reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unused {
    Skip,
    Check,
}

pub(super) fn lower(
    document: &Document,
    weights: Option<&Weights>,
    unused: Unused,
) -> Result<Lowered, Vec<Error>> {
    let g = Builder::verbatim(if document.extended { Dialect::Extended } else { Dialect::WebNN });
    let mut scope =
        Scope { g, document, values: FxHashMap::default(), symbols: Vec::new(), errors: Vec::new() };

    for input in &document.inputs {
        let value = scope.input(input);
        scope.declare(&input.name, value);
    }
    for guard in &document.guards {
        scope.errors.extend(scope.guard(guard).map_err(|error| guard.blame(error)).err());
    }

    let outputs = document.outputs.iter().map(|output| output.value.as_str());
    let used: FxHashSet<&str> = document.nodes.iter().flat_map(Statement::mentions).chain(outputs).collect();
    let mut unbound = IndexMap::new();
    for constant in &document.consts {
        let name = &constant.declaration.name;
        if used.contains(name.as_str()) {
            let value = scope.constant(constant, weights, &mut unbound);
            scope.declare(name, value);
        } else {
            scope.define(name, None);
            scope.errors.extend((unused == Unused::Check).then(|| constant.stored(weights).err()).flatten());
        }
    }

    document.nodes.iter().for_each(|statement| scope.statement(statement));
    let outputs = scope.outputs();
    if scope.errors.is_empty() {
        Ok(Lowered { graph: scope.g.finish(outputs), unbound })
    } else {
        Err(scope.errors)
    }
}

struct Scope<'a> {
    g: Builder<'a>,
    document: &'a Document,
    /// A name has no value if its definition failed. What depends on it fails in silence.
    values: FxHashMap<&'a str, Option<Value>>,
    symbols: Vec<Symbol>,
    errors: Vec<Error>,
}

impl<'a> Scope<'a> {
    fn define(&mut self, name: &'a Name, value: Option<Value>) {
        if self.values.insert(name, value).is_some() {
            self.errors.push(redefined(name));
        } else if let Some(value) = value {
            self.g.set_name(value, name.as_str());
        }
    }

    fn declare(&mut self, name: &'a Name, value: Result<Value>) {
        match value {
            Err(error) if !self.values.contains_key(name.as_str()) => {
                self.errors.push(name.blame(error));
                self.define(name, None);
            }
            value => self.define(name, value.ok()),
        }
    }

    fn has_failed(&self, name: &str) -> bool {
        self.values.get(name) == Some(&None)
    }

    fn value(&self, name: &Name) -> Result<Value> {
        self.values.get(name.as_str()).copied().flatten().ok_or_else(|| {
            let shown = name.escape_debug();
            name.blame(if self.document.defined_names().contains(name) {
                error!("`{shown}` is used before it is defined").with_help("move its definition up")
            } else {
                suggest(error!("unknown operand `{shown}`"), name, self.values.keys().copied())
            })
        })
    }

    fn set_origin(&self, operator: &str, name: &Name, whole: &std::ops::Range<usize>) {
        self.g.set_origin(Origin::new(operator, name.as_str(), Some(whole.clone())));
    }

    fn input(&mut self, input: &Declaration) -> Result<Value> {
        self.set_origin("input", &input.name, &input.name.span);
        let mut shape = Vec::new();
        for size in &input.shape {
            let dim = self.any_dim(size)?;
            self.symbols.extend(symbols([dim]));
            if let Size::Dynamic { max, .. } = size.value {
                let limit = self
                    .g
                    .require(Dim::int(max).at_least(dim), || "a dimension's bound must be positive".into());
                limit.map_err(|error| size.blame(error))?;
            }
            shape.push(dim);
        }
        self.g.input(&input.name, Type::new(input.dtype, shape))
    }

    fn any_dim(&self, size: &Spanned<Size>) -> Result<Dim> {
        let dim = match &size.value {
            Size::Fixed(size) => Ok(Dim::int(*size)),
            Size::Dynamic { name, .. } => Ok(Dim::symbol(name)),
            Size::Formula(formula) => self.document.allows_own("a formula").and_then(|()| parse_dim(formula)),
        };
        dim.map_err(|error| size.blame(error))
    }

    /// A size in terms of the inputs' dimensions.
    fn dim(&self, size: &Spanned<Size>) -> Result<Dim> {
        let dim = self.any_dim(size)?;
        self.check_symbols(size, [dim]).map(|()| dim)
    }

    fn check_symbols<T>(&self, place: &Spanned<T>, dims: impl IntoIterator<Item = Dim>) -> Result<()> {
        let Some(name) = symbols(dims).into_iter().find(|name| !self.symbols.contains(name)) else {
            return Ok(());
        };
        let known = self.symbols.iter().copied().unique().collect_vec();
        let error = unknown("dimension", &Name { value: name.into(), span: place.span.clone() }, &known);
        Err(error.with_help("an input must declare it, with dyn(\"NAME\", MAX)"))
    }

    fn guard(&self, guard: &Spanned<String>) -> Result<()> {
        let condition = parse_condition(guard)?;
        self.check_symbols(guard, [condition.left, condition.right])?;
        self.set_origin("guard", guard, &guard.span);
        self.g.require(condition, || "no sizes meet this guard".into())
    }

    fn constant(
        &self,
        constant: &Const,
        weights: Option<&Weights>,
        unbound: &mut IndexMap<String, String>,
    ) -> Result<Value> {
        let Declaration { name, dtype, .. } = &constant.declaration;
        self.set_origin("constant", name, &name.span);
        let ty = Type::new(*dtype, constant.declaration.fixed_shape()?);
        match (constant.stored(weights)?, &constant.init.value) {
            (Some(tensor), _) => self.g.constant(tensor),
            (None, Init::Scalar(number)) => {
                self.filled(&ty, *number).map_err(|error| constant.init.blame(error))
            }
            (None, init) => {
                if let Init::Weights(key) = init {
                    unbound.insert(name.value.clone(), key.clone());
                }
                self.g.input(name, ty)
            }
        }
    }

    /// A large constant stays an `expand`, so that a short line cannot ask for gigabytes.
    fn filled(&self, ty: &Type, number: Number) -> Result<Value> {
        ensure!(holds(ty.dtype, number), "{} cannot hold {number:?}", ty.dtype);
        let filled = self.g.full(ty, number)?;
        let is_small = ty.volume().as_usize().is_some_and(|count| count <= SMALL);
        if is_small && ty.rank() > 0 {
            self.g.constant(self.g.force(filled, "a constant")?)
        } else {
            Ok(filled)
        }
    }

    fn statement(&mut self, statement: &'a Statement) {
        self.set_origin(&statement.operator, &statement.id, &statement.call.span);
        let results = self.call(statement).unwrap_or_else(|error| {
            self.errors.push(statement.call.blame(error));
            None
        });
        for (index, name) in statement.results().iter().enumerate() {
            self.define(name, results.as_ref().map(|results| results[index]));
        }
    }

    fn outputs(&mut self) -> Vec<Port> {
        let outputs = &self.document.outputs;
        if outputs.is_empty() {
            self.errors
                .push(error!("the graph has no outputs").with_help("name at least one under `outputs`"));
        }
        let repeated = outputs.iter().map(|output| &output.name).duplicates_by(|name| name.as_str());
        self.errors
            .extend(repeated.map(|name| name.blame(error!("`{}` is an output twice", name.escape_debug()))));
        let sound = outputs.iter().filter(|output| !self.has_failed(&output.value));
        let (ports, errors): (_, Vec<_>) = sound
            .map(|output| Ok(Port { name: output.name.value.clone(), value: self.value(&output.value)? }))
            .partition_result();
        self.errors.extend(errors);
        ports
    }
}

fn redefined(name: &Name) -> Error {
    name.blame(
        error!("`{}` is defined twice", name.escape_debug()).with_help("give each value a name of its own"),
    )
}

fn holds(dtype: DType, number: Number) -> bool {
    match dtype.integer_range() {
        Some((low, high)) => number.as_f64().fract() == 0.0 && (low..=high).contains(&number.as_i128()),
        None => {
            !number.as_f64().is_finite() || Tensor::scalar(dtype, number).numbers()[0].as_f64().is_finite()
        }
    }
}

impl Document {
    /// Other tools would misread our additions in a file that claims one of their versions.
    pub(crate) fn allows_own(&self, what: &str) -> Result<()> {
        if self.version >= OWN_VERSION {
            return Ok(());
        }
        Err(error!("{what} needs version {OWN_VERSION}, but the file is version {}", self.version)
            .with_help(format!("raise its version to {OWN_VERSION}, which only webnnc reads")))
    }
}
