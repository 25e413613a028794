//! Expressions taken apart, for writers whose language has no notation for them.

use super::poly::{Atom, Term};
use super::{Dim, Symbol};

/// The outermost step of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Int(i64),
    Symbol(Symbol),
    Sum(Dim, Dim),
    Product(Dim, Dim),
    /// Rounded down.
    Quotient(Dim, Dim),
    Min(Dim, Dim),
    Max(Dim, Dim),
}

impl Dim {
    /// `None` if the expression is undefined.
    pub fn form(self) -> Option<Form> {
        let sum = |terms: &[Term]| Self::from_terms(terms.to_vec());
        Some(match &self.terms()?[..] {
            [] => Form::Int(0),
            [Term { atoms, factor }] => match (&atoms[..], *factor) {
                ([], value) => Form::Int(value),
                ([Atom::Symbol(name, _)], 1) => Form::Symbol(name),
                (&[Atom::Div(a, b)], 1) => Form::Quotient(Self(a), Self(b)),
                (&[Atom::Min(a, b)], 1) => Form::Min(Self(a), Self(b)),
                (&[Atom::Max(a, b)], 1) => Form::Max(Self(a), Self(b)),
                (&[Atom::Broadcast(a, b)], 1) => Form::Min(Self(a) * Self(b), Self(a).max(Self(b))),
                ([first, rest @ ..], factor) => {
                    Form::Product((*first).into(), sum(&[Term { atoms: rest.to_vec(), factor }]))
                }
            },
            terms => Form::Sum(sum(&terms[..1]), sum(&terms[1..])),
        })
    }
}
