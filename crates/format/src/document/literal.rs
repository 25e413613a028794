//! The values of options: JSON's, and bare names.

use serde::{Serialize, Serializer};
use webnnc_ir::{MAX_SIZE, Number, Result, error};

use super::{Bytes, Name};
use crate::source::Spanned;

pub type Term = Spanned<Literal>;

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    /// A word without quotes, which JSON writes as a string.
    Name(String),
    List(Vec<Term>),
    Object(Vec<(Name, Term)>),
    /// A list of integers that may be as long as a model's weights.
    Bytes(Bytes),
}

impl Literal {
    /// JSON has no infinities and no NaN, so they become strings.
    pub(crate) fn number(number: Number) -> Self {
        match number.as_f64() {
            f64::INFINITY => Self::String("Infinity".into()),
            f64::NEG_INFINITY => Self::String("-Infinity".into()),
            value if value.is_nan() => Self::String("NaN".into()),
            _ => Self::Number(number),
        }
    }

    pub(crate) fn string(text: &str) -> Self {
        Self::String(text.into())
    }

    pub(crate) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(items.into_iter().map(Term::from).collect())
    }

    pub(crate) fn object<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(entries.into_iter().map(|(key, value)| (key.to_owned().into(), value.into())).collect())
    }

    /// The reverse of [`Literal::number`]. Integers past 2⁵³ are also found in strings.
    pub(crate) fn as_number(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            _ => {
                let word = self.as_word()?;
                word.parse().map(Number::Int).or_else(|_| word.parse().map(Number::Float)).ok()
            }
        }
    }

    pub(crate) fn as_word(&self) -> Option<&str> {
        match self {
            Self::String(word) | Self::Name(word) => Some(word),
            _ => None,
        }
    }

    pub(super) fn sort(&mut self) {
        match self {
            Self::List(items) => items.iter_mut().for_each(|item| item.value.sort()),
            Self::Object(entries) => {
                entries.sort_by(|a, b| a.0.cmp(&b.0));
                entries.iter_mut().for_each(|(_, item)| item.value.sort());
            }
            _ => {}
        }
    }
}

impl Term {
    pub(crate) fn to_name(&self) -> Result<Name> {
        let word = self.as_word().ok_or_else(|| self.blame(error!("expected a name")))?;
        Ok(Name { value: word.into(), span: self.span.clone() })
    }

    pub(crate) fn to_number(&self) -> Result<Number> {
        self.as_number().ok_or_else(|| self.blame(error!("expected a number")))
    }

    pub(crate) fn to_size(&self) -> Result<Spanned<Size>> {
        let value = Size::from_literal(self).ok_or_else(|| {
            self.blame(error!("expected a size: an integer from 0 to {MAX_SIZE}, or a dynamic dimension"))
        })?;
        Ok(Spanned { value, span: self.span.clone() })
    }
}

impl Serialize for Literal {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => to.serialize_unit(),
            Self::Bool(value) => to.serialize_bool(*value),
            Self::Number(Number::Int(value)) => to.serialize_i128(*value),
            Self::Number(Number::Float(value)) => to.serialize_f64(*value),
            Self::String(text) | Self::Name(text) => to.serialize_str(text),
            Self::List(items) => to.collect_seq(items.iter().map(|item| &item.value)),
            Self::Object(entries) => {
                to.collect_map(entries.iter().map(|(key, item)| (&key.value, &item.value)))
            }
            Self::Bytes(bytes) => to.serialize_bytes(&bytes.0),
        }
    }
}

/// One dimension of a shape.
#[derive(Clone, Debug, PartialEq)]
pub enum Size {
    Fixed(i64),
    Dynamic { name: String, max: i64 },
    Formula(String),
}

impl Size {
    pub(crate) fn from_literal(literal: &Literal) -> Option<Self> {
        let count = |literal: &Literal| match *literal {
            Literal::Number(Number::Int(value)) => i32::try_from(value).ok().filter(|&value| value >= 0),
            _ => None,
        };
        let Literal::Object(entries) = literal else { return Some(Self::Fixed(count(literal)?.into())) };
        let get = |key| entries.iter().find(|(name, _)| name.value == key).map(|(_, term)| term);
        match entries.len() {
            1 => Some(Self::Formula(get("dim")?.as_word()?.into())),
            2 => {
                // The bound is a `u32` elsewhere, and all sizes are below the largest of those.
                let Literal::Number(Number::Int(max @ 0..)) = get("maxSize")?.value else { return None };
                Some(Self::Dynamic { name: get("name")?.as_word()?.into(), max: max.try_into().ok()? })
            }
            _ => None,
        }
    }

    pub(crate) fn to_literal(&self) -> Literal {
        match self {
            Self::Fixed(size) => Literal::Number((*size).into()),
            Self::Dynamic { name, max } => Literal::object([
                ("name", Literal::string(name)),
                ("maxSize", Literal::Number((*max).into())),
            ]),
            Self::Formula(formula) => Literal::object([("dim", Literal::string(formula))]),
        }
    }
}
