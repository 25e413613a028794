//! JavaScript literals, and sizes as expressions.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;
use webnnc_ir::{Condition, DType, Dim, Guard, Number, Relation, Symbol, Tensor, Type, symbols};

use crate::Imports;

/// A string literal that is also safe inside an HTML `<script>`.
pub fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('<', "\\u003c")
}

/// A key in an object literal or an interface.
pub fn property(name: &str) -> String {
    if is_word(name) && name != "new" { name.into() } else { string(name) }
}

fn is_word(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn number(number: Number) -> String {
    const SAFE: i128 = 1 << 53;
    match number {
        Number::Int(int) if int.abs() < SAFE => int.to_string(),
        Number::Int(int) => format!("{int}n"),
        Number::Float(float) => format!("{float:?}").replace("inf", "Infinity").trim_end_matches(".0").into(),
    }
}

/// A tensor's elements as an array literal, each as short as reads back exactly.
pub fn elements(tensor: &Tensor) -> String {
    let shortest = |element: Number| match element {
        Number::Float(float) if tensor.dtype() != DType::F64 => {
            let short = (float as f32).to_string().parse().unwrap_or(float);
            Number::Float(if short as f32 == float as f32 { short } else { float })
        }
        other => other,
    };
    list(tensor.numbers().into_iter().map(|element| number(shortest(element))))
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", items.into_iter().join(", "))
}

/// The variables that hold the sizes of open dimensions.
#[derive(Default)]
pub struct Sizes(BTreeMap<Symbol, String>);

impl Sizes {
    /// The `$` keeps a user's name from meeting a keyword or one of our own variables.
    pub fn new(symbols: impl IntoIterator<Item = Symbol>) -> Self {
        let variable = |(index, name): (usize, Symbol)| {
            (name, if is_word(name) { format!("${name}") } else { format!("${index}") })
        };
        Self(symbols.into_iter().enumerate().map(variable).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = Symbol> {
        self.0.keys().copied()
    }

    /// A pattern that binds the variables from an array, or nothing if there are none.
    pub fn pattern(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| list(self.0.values().cloned()))
    }

    /// A function from the array of sizes to an expression in them.
    pub fn function(&self, imports: &Imports, body: String) -> String {
        if !self.0.is_empty() {
            imports.add_size_functions();
        }
        format!("({}) => {body}", self.pattern().unwrap_or_default())
    }

    /// An expression that needs `floor`, `min` and `max` in scope.
    pub fn dim(&self, dim: Dim) -> String {
        dim.render(&|name| self.0.get(name).cloned().unwrap_or_else(|| "NaN".into()))
    }

    pub fn shape(&self, shape: &[Dim]) -> String {
        list(shape.iter().map(|&dim| self.dim(dim)))
    }
}

/// Items a line each, between brackets. A string literal has no line break, so indenting changes none.
fn block(brackets: [char; 2], items: impl IntoIterator<Item = String>) -> String {
    let [open, close] = brackets;
    let lines = items.into_iter().map(|item| format!("  {},\n", item.replace('\n', "\n  "))).join("");
    if lines.is_empty() { format!("{open}{close}") } else { format!("{open}\n{lines}{close}") }
}

/// An array literal with an item a line.
pub fn rows(items: impl IntoIterator<Item = String>) -> String {
    block(['[', ']'], items)
}

/// An object literal with a field a line.
#[derive(Default)]
#[must_use]
pub struct Object(Vec<String>);

impl Object {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn field(mut self, name: &str, value: impl fmt::Display) -> Self {
        let value = value.to_string();
        self.0.push(if name == value { value } else { format!("{name}: {value}") });
        self
    }

    pub fn optional(self, name: &str, value: Option<impl fmt::Display>) -> Self {
        match value {
            Some(value) => self.field(name, value),
            None => self,
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&block(['{', '}'], self.0.iter().cloned()))
    }
}

/// The `Port`s of the runtime. `carriers` has the tensor that carries each, if one does.
pub fn port_rows(
    declared: &IndexMap<String, Type>,
    carriers: &IndexMap<String, Type>,
    sizes: &Sizes,
    imports: &Imports,
) -> String {
    let port = |(name, ty): (&String, &Type)| {
        let tensor = match carriers.get(name) {
            None => ", null".into(),
            Some(tensor) if tensor.shape != ty.shape => {
                format!(", '{}', {}", tensor.dtype, sizes.shape(&tensor.shape))
            }
            Some(tensor) if tensor.dtype != ty.dtype => format!(", '{}'", tensor.dtype),
            Some(_) => String::new(),
        };
        let shape = sizes.shape(&ty.shape);
        format!("{}({}, '{}', {shape}{tensor})", imports.name("port"), string(name), ty.dtype)
    };
    rows(declared.iter().map(port))
}

/// For each guard: whether it holds, its words, and the dimensions in it.
pub fn guard_rows(guards: &[Guard], sizes: &Sizes) -> String {
    let row = |Guard { condition, origin, .. }: &Guard| {
        let Condition { left, relation, right } = *condition;
        let operator = if relation == Relation::Equal { "===" } else { ">=" };
        let rule =
            if origin.is_unknown() { condition.to_string() } else { format!("{condition}, of the {origin}") };
        let names = list(symbols([left, right]).into_iter().map(string));
        format!("[{} {operator} {}, {}, {names}]", sizes.dim(left), sizes.dim(right), string(&rule))
    };
    rows(guards.iter().map(row))
}

/// The `StatePair`s of the runtime.
pub fn state_rows(state: &[(String, String)]) -> String {
    rows(
        state
            .iter()
            .map(|(output, input)| format!("{{ output: {}, input: {} }}", string(output), string(input))),
    )
}
