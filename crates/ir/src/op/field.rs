//! The values that an operator's fields can hold, and their untyped form for printers and parsers.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::{Dim, Result, Type, Value, bail, error};

/// WebNN's `MLNumber`: exact for both floats and 64-bit integers.
#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    Float(f64),
    Int(i128),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Float(value) => value,
            Self::Int(value) => value as f64,
        }
    }

    /// Truncates, and saturates at the infinities.
    pub fn as_i128(self) -> i128 {
        match self {
            Self::Float(value) => value as i128,
            Self::Int(value) => value,
        }
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self::Int(value.into())
    }
}

impl From<i32> for Number {
    fn from(value: i32) -> Self {
        Self::Int(value.into())
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Float(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
        }
    }
}

/// A field's value without its Rust type.
#[derive(Clone, Debug, PartialEq)]
pub enum Arg {
    Absent,
    Operand(Value),
    Size(Dim),
    Number(Number),
    Bool(bool),
    Word(String),
    List(Vec<Arg>),
}

/// A type that a field of an operator can have.
pub trait Field: Sized {
    /// Whether the field holds operands, as opposed to literals.
    const IS_OPERAND: bool = false;

    fn to_arg(&self) -> Arg;
    fn from_arg(arg: Arg) -> Result<Self>;
    fn hash_field(&self, state: &mut impl Hasher);
    fn operands(&self, _visit: &mut dyn FnMut(Value)) {}
    fn operands_mut(&mut self, _visit: &mut dyn FnMut(&mut Value)) {}
    fn dims_mut(&mut self, _visit: &mut dyn FnMut(&mut Dim)) {}
}

impl Field for Value {
    const IS_OPERAND: bool = true;

    fn to_arg(&self) -> Arg {
        Arg::Operand(*self)
    }

    fn from_arg(arg: Arg) -> Result<Self> {
        let Arg::Operand(value) = arg else { bail!("expected an operand") };
        Ok(value)
    }

    fn hash_field(&self, state: &mut impl Hasher) {
        self.hash(state);
    }

    fn operands(&self, visit: &mut dyn FnMut(Value)) {
        visit(*self);
    }

    fn operands_mut(&mut self, visit: &mut dyn FnMut(&mut Value)) {
        visit(self);
    }
}

impl Field for Dim {
    fn to_arg(&self) -> Arg {
        Arg::Size(*self)
    }

    fn from_arg(arg: Arg) -> Result<Self> {
        match arg {
            Arg::Size(dim) => Ok(dim),
            Arg::Number(number) if number.as_f64().fract() == 0.0 => i64::try_from(number.as_i128())
                .map(Dim::int)
                .map_err(|_| error!("{number:?} is out of range")),
            _ => bail!("expected an integer"),
        }
    }

    fn hash_field(&self, state: &mut impl Hasher) {
        self.hash(state);
    }

    fn dims_mut(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
        visit(self);
    }
}

impl Field for usize {
    fn to_arg(&self) -> Arg {
        Arg::Size((*self).into())
    }

    fn from_arg(arg: Arg) -> Result<Self> {
        let dim = Dim::from_arg(arg)?;
        let fits = dim.as_usize().filter(|&value| u32::try_from(value).is_ok());
        fits.ok_or_else(|| error!("expected an integer from 0 to {}, not {dim}", u32::MAX))
    }

    fn hash_field(&self, state: &mut impl Hasher) {
        self.hash(state);
    }
}

impl Field for Number {
    fn to_arg(&self) -> Arg {
        Arg::Number(*self)
    }

    fn from_arg(arg: Arg) -> Result<Self> {
        match arg {
            Arg::Number(number) => Ok(number),
            Arg::Size(dim) => {
                dim.as_int().map(Self::from).ok_or_else(|| error!("expected a number, not {dim}"))
            }
            _ => bail!("expected a number"),
        }
    }

    fn hash_field(&self, state: &mut impl Hasher) {
        self.as_f64().hash_field(state);
    }
}

impl Field for f64 {
    fn to_arg(&self) -> Arg {
        Arg::Number((*self).into())
    }

    fn from_arg(arg: Arg) -> Result<Self> {
        Number::from_arg(arg).map(Number::as_f64)
    }

    fn hash_field(&self, state: &mut impl Hasher) {
        self.to_bits().hash(state);
    }
}

impl Field for bool {
    fn to_arg(&self) -> Arg {
        Arg::Bool(*self)
    }

    fn from_arg(arg: Arg) -> Result<Self> {
        let Arg::Bool(value) = arg else { bail!("expected true or false") };
        Ok(value)
    }

    fn hash_field(&self, state: &mut impl Hasher) {
        self.hash(state);
    }
}

impl Field for String {
    fn to_arg(&self) -> Arg {
        Arg::Word(self.clone())
    }

    fn from_arg(arg: Arg) -> Result<Self> {
        let Arg::Word(word) = arg else { bail!("expected a string") };
        Ok(word)
    }

    fn hash_field(&self, state: &mut impl Hasher) {
        self.hash(state);
    }
}

/// A result's type, which listings show beside the result.
impl Field for Type {
    fn to_arg(&self) -> Arg {
        Arg::Word(self.to_string())
    }

    fn from_arg(_: Arg) -> Result<Self> {
        bail!("a type cannot be written here")
    }

    fn hash_field(&self, state: &mut impl Hasher) {
        self.hash(state);
    }

    fn dims_mut(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
        self.shape.dims_mut(visit);
    }
}

/// The methods that a container passes on to its items.
macro_rules! forward_to_items {
    () => {
        const IS_OPERAND: bool = T::IS_OPERAND;

        fn hash_field(&self, state: &mut impl Hasher) {
            self.iter().for_each(|item| item.hash_field(state));
        }

        fn operands(&self, visit: &mut dyn FnMut(Value)) {
            self.iter().for_each(|item| item.operands(visit));
        }

        fn operands_mut(&mut self, visit: &mut dyn FnMut(&mut Value)) {
            self.iter_mut().for_each(|item| item.operands_mut(visit));
        }

        fn dims_mut(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
            self.iter_mut().for_each(|item| item.dims_mut(visit));
        }
    };
}

impl<T: Field> Field for Option<T> {
    forward_to_items!();

    fn to_arg(&self) -> Arg {
        self.as_ref().map_or(Arg::Absent, T::to_arg)
    }

    fn from_arg(arg: Arg) -> Result<Self> {
        if arg == Arg::Absent { Ok(None) } else { T::from_arg(arg).map(Some) }
    }
}

impl<T: Field> Field for Vec<T> {
    forward_to_items!();

    fn to_arg(&self) -> Arg {
        Arg::List(self.iter().map(T::to_arg).collect())
    }

    fn from_arg(arg: Arg) -> Result<Self> {
        let Arg::List(items) = arg else { bail!("expected a list") };
        items.into_iter().map(T::from_arg).collect()
    }
}

impl<T: Field, const N: usize> Field for [T; N] {
    forward_to_items!();

    fn to_arg(&self) -> Arg {
        Arg::List(self.iter().map(T::to_arg).collect())
    }

    fn from_arg(arg: Arg) -> Result<Self> {
        Vec::from_arg(arg)?
            .try_into()
            .map_err(|items: Vec<T>| error!("expected {N} items, not {}", items.len()))
    }
}
