//! JavaScript literals, and sizes as expressions.

use std::collections::BTreeMap;

use itertools::Itertools;
use webnnc_ir::{DType, Dim, Number, Symbol, Tensor};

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

    /// An expression that needs `floor`, `min` and `max` in scope.
    pub fn dim(&self, dim: Dim) -> String {
        dim.render(&|name| self.0.get(name).cloned().unwrap_or_else(|| "NaN".into()))
    }

    pub fn shape(&self, shape: &[Dim]) -> String {
        list(shape.iter().map(|&dim| self.dim(dim)))
    }
}

/// An array literal with an item a line.
pub fn rows(indent: usize, items: impl IntoIterator<Item = String>) -> String {
    let lines = items.into_iter().map(|item| format!("{:indent$}{item},\n", "")).join("");
    if lines.is_empty() { "[]".into() } else { format!("[\n{lines}{:1$}]", "", indent - 2) }
}
