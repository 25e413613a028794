//! Patterns over the graph, written like the formulas that they find: `x * (erf(x / SQRT_2) + 1.0)`.

use std::ops::{Add, BitOr, Div, Mul, Sub};

use itertools::Itertools;
use webnnc_ir::op::{Binary, BinaryKind};
use webnnc_ir::{DType, Graph, Op, Value};

#[derive(Clone)]
pub(crate) enum Pattern {
    /// Any value, but the same one wherever this slot appears.
    Any(usize),
    /// A constant of one element that rounds to this number.
    Number(f64),
    /// A WebNN operator, with patterns for its operands. Its options are for the caller to check.
    Op(&'static str, Vec<Pattern>),
    /// Factors, in any order and grouping.
    Product(Vec<Pattern>),
    Either(Vec<Pattern>),
    /// Puts the value that the inner pattern matches in a slot.
    Named(usize, Box<Pattern>),
}

/// The value in each slot.
pub(crate) type Slots = [Option<Value>; 6];

pub(crate) fn apply(operator: &'static str, operand: Pattern) -> Pattern {
    Pattern::Op(operator, vec![operand])
}

impl Pattern {
    pub fn named(self, slot: usize) -> Self {
        Self::Named(slot, Box::new(self))
    }

    /// The first `N` slots, if `op` matches.
    pub fn find<const N: usize>(&self, g: &Graph, op: &Op) -> Option<[Value; N]> {
        let slots = self.match_op(g, op, Slots::default()).into_iter().next()?;
        slots[..N].iter().copied().collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    /// Every way to extend `slots` so that `value` matches.
    fn match_value(&self, g: &Graph, value: Value, mut slots: Slots) -> Vec<Slots> {
        match self {
            Self::Any(slot) => {
                (*slots[*slot].get_or_insert(value) == value).then_some(slots).into_iter().collect()
            }
            Self::Number(wanted) => {
                let precision = if g.dtype(value) == DType::F32 { 1e-6 } else { 1e-3 };
                let is_near = g
                    .as_scalar(value)
                    .is_some_and(|number| (number.as_f64() - wanted).abs() <= wanted.abs() * precision);
                is_near.then_some(slots).into_iter().collect()
            }
            Self::Named(slot, inner) => {
                let bound = Self::Any(*slot).match_value(g, value, slots);
                bound.into_iter().flat_map(|slots| inner.match_value(g, value, slots)).collect()
            }
            Self::Either(options) => {
                options.iter().flat_map(|option| option.match_value(g, value, slots)).collect()
            }
            Self::Op(..) | Self::Product(_) => self.match_op(g, g.op(value), slots),
        }
    }

    fn match_op(&self, g: &Graph, op: &Op, slots: Slots) -> Vec<Slots> {
        match (self, op) {
            (Self::Either(options), _) => {
                options.iter().flat_map(|option| option.match_op(g, op, slots)).collect()
            }
            (Self::Op(name, operands), _) if *name == op.name() => {
                let mut found = match_all(g, operands, &op.operands(), slots);
                if let &Op::Binary(Binary { kind: BinaryKind::Add, a, b }) = op {
                    found.extend(match_all(g, operands, &[b, a], slots));
                }
                found
            }
            (Self::Product(factors), &Op::Binary(Binary { kind: BinaryKind::Mul, a, b })) => {
                // Each way to divide the factors between the two operands.
                let count = factors.len();
                let sides = (1..(1 << count) - 1).map(|mask: usize| {
                    [1, 0].map(|side| {
                        product(
                            (0..count).filter(|bit| mask >> bit & 1 == side).map(|bit| factors[bit].clone()),
                        )
                    })
                });
                sides.flat_map(|sides| match_all(g, &sides, &[a, b], slots)).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn match_all(g: &Graph, patterns: &[Pattern], values: &[Value], slots: Slots) -> Vec<Slots> {
    let start = if patterns.len() == values.len() { vec![slots] } else { Vec::new() };
    patterns.iter().zip(values).fold(start, |found, (pattern, &value)| {
        found.into_iter().flat_map(|slots| pattern.match_value(g, value, slots)).collect()
    })
}

fn product(factors: impl Iterator<Item = Pattern>) -> Pattern {
    let flattened =
        factors.flat_map(|factor| if let Pattern::Product(inner) = factor { inner } else { vec![factor] });
    flattened.exactly_one().unwrap_or_else(|several| Pattern::Product(several.collect()))
}

impl From<f64> for Pattern {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident: |$a:ident, $b:ident| $pattern:expr;)*) => {$(
        impl<T: Into<Pattern>> $trait<T> for Pattern {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                let ($a, $b) = (self, other.into());
                $pattern
            }
        }
    )*};
}

operators! {
    Add add: |a, b| Pattern::Op("add", vec![a, b]);
    Sub sub: |a, b| Pattern::Op("sub", vec![a, b]);
    Div div: |a, b| Pattern::Op("div", vec![a, b]);
    Mul mul: |a, b| product([a, b].into_iter());
    BitOr bitor: |a, b| Pattern::Either(vec![a, b]);
}
