//! The canonical form behind [`Dim`]: equal polynomials are one interned object.

use std::cmp::{Ordering, Reverse};
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

use internment::Intern;

use super::bounds::Bounds;
use super::{Dim, Repr, Symbol};

/// Expressions past this many atoms are undefined, which bounds the work that any file can cause.
const MAX_WEIGHT: usize = 2000;

/// What polynomial arithmetic cannot look into.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Atom {
    /// A name, and the least value that it can have.
    Symbol(Symbol, i64),
    Div(Repr, Repr),
    Min(Repr, Repr),
    Max(Repr, Repr),
    /// The size that two sizes broadcast to.
    Broadcast(Repr, Repr),
}

/// `factor` times a sorted product of atoms.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Term {
    pub atoms: Vec<Atom>,
    pub factor: i64,
}

/// A sum of terms with distinct atoms, highest degree first. Never a plain integer.
pub(super) struct Poly {
    pub terms: Vec<Term>,
    weight: usize,
    pub bounds: OnceLock<Bounds>,
}

impl Term {
    pub fn product((a, b): (&Self, &Self)) -> Option<Self> {
        let mut atoms = [&a.atoms[..], &b.atoms[..]].concat();
        atoms.sort();
        Some(Self { atoms, factor: a.factor.checked_mul(b.factor)? })
    }

    fn weight(&self) -> usize {
        let of_atom = |atom: &Atom| match *atom {
            Atom::Symbol(..) => 1,
            Atom::Div(a, b) | Atom::Min(a, b) | Atom::Max(a, b) | Atom::Broadcast(a, b) => {
                1 + a.weight() + b.weight()
            }
        };
        1 + self.atoms.iter().map(of_atom).sum::<usize>()
    }
}

impl Repr {
    /// The size of the expression when written out.
    pub(super) fn weight(self) -> usize {
        match self {
            Self::Poly(poly) => poly.weight,
            _ => 1,
        }
    }
}

impl Dim {
    pub(super) fn terms(self) -> Option<Vec<Term>> {
        match self.0 {
            Repr::Int(0) => Some(Vec::new()),
            Repr::Int(factor) => Some(vec![Term { atoms: Vec::new(), factor }]),
            Repr::Poly(poly) => Some(poly.terms.clone()),
            Repr::Undefined => None,
        }
    }

    pub(super) fn from_terms(mut unsorted: Vec<Term>) -> Self {
        unsorted.sort_by(|a, b| (Reverse(a.atoms.len()), &a.atoms).cmp(&(Reverse(b.atoms.len()), &b.atoms)));
        let mut terms: Vec<Term> = Vec::with_capacity(unsorted.len());
        for term in unsorted {
            match terms.last_mut() {
                Some(last) if last.atoms == term.atoms => match last.factor.checked_add(term.factor) {
                    Some(sum) => last.factor = sum,
                    None => return Self::UNDEFINED,
                },
                _ => terms.push(term),
            }
        }
        terms.retain(|term| term.factor != 0);
        let weight = terms.iter().map(Term::weight).sum();
        match &terms[..] {
            [] => Self::ZERO,
            [Term { atoms, factor }] if atoms.is_empty() => Self::int(*factor),
            _ if weight > MAX_WEIGHT => Self::UNDEFINED,
            _ => Self(Repr::Poly(Intern::new(Poly { terms, weight, bounds: OnceLock::new() }))),
        }
    }

    pub(super) fn as_atom(self) -> Option<Atom> {
        let Repr::Poly(poly) = self.0 else { return None };
        match &poly.terms[..] {
            [Term { atoms, factor: 1 }] if atoms.len() == 1 => Some(atoms[0]),
            _ => None,
        }
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Self {
        Self::from_terms(vec![Term { atoms: vec![atom], factor: 1 }])
    }
}

// The other fields follow from the terms, so identity is the terms alone.
impl PartialEq for Poly {
    fn eq(&self, other: &Self) -> bool {
        self.terms == other.terms
    }
}

impl Eq for Poly {}

impl Hash for Poly {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.terms.hash(state);
    }
}

impl PartialOrd for Poly {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Poly {
    fn cmp(&self, other: &Self) -> Ordering {
        self.terms.cmp(&other.terms)
    }
}
