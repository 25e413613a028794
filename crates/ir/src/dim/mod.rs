//! Sizes as expressions over named dimensions.

mod bounds;
mod broadcast;
mod condition;
mod divide;
mod facts;
mod form;
mod poly;
mod render;

use std::collections::BTreeSet;
use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};

use internment::Intern;

pub use condition::{Condition, Relation};
pub(crate) use facts::{Facts, Prover};
pub use form::Form;
use poly::{Atom, Poly, Term};

/// The largest size that WebNN allows, and so the upper bound of every symbol.
pub const MAX_SIZE: i64 = i32::MAX as i64;

/// A named dimension.
pub type Symbol = &'static str;

/// An integer, or a canonical polynomial over symbols, floor division, `min` and `max`.
///
/// Arithmetic never fails. Overflow and division by zero give an undefined `Dim`, which spreads like
/// NaN until the builder refuses it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dim(Repr);

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Repr {
    Int(i64),
    Poly(Intern<Poly>),
    Undefined,
}

impl Dim {
    pub const ZERO: Self = Self::int(0);
    pub const ONE: Self = Self::int(1);
    const UNDEFINED: Self = Self(Repr::Undefined);

    pub const fn int(value: i64) -> Self {
        Self(Repr::Int(value))
    }

    /// A size of at least 1, as WebNN's are.
    pub fn symbol(name: &str) -> Self {
        Self::from_least(name, 1)
    }

    /// A size that may be 0.
    pub fn count(name: &str) -> Self {
        Self::from_least(name, 0)
    }

    /// A number that may be negative, such as a slice's start.
    pub fn integer(name: &str) -> Self {
        Self::from_least(name, -MAX_SIZE - 1)
    }

    fn from_least(name: &str, least: i64) -> Self {
        Atom::Symbol(Intern::<str>::from(name).as_ref(), least).into()
    }

    pub fn as_int(self) -> Option<i64> {
        match self.0 {
            Repr::Int(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_usize(self) -> Option<usize> {
        self.as_int()?.try_into().ok()
    }

    pub fn as_symbol(self) -> Option<Symbol> {
        match self.as_atom()? {
            Atom::Symbol(name, _) => Some(name),
            _ => None,
        }
    }

    pub fn is_defined(self) -> bool {
        self.0 != Repr::Undefined
    }

    pub fn min(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match self.order(other) {
            Some([lesser, _]) => lesser,
            None => Atom::Min(self.0.min(other.0), self.0.max(other.0)).into(),
        }
    }

    pub fn max(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match self.order(other) {
            Some([_, greater]) => greater,
            None => Atom::Max(self.0.min(other.0), self.0.max(other.0)).into(),
        }
    }

    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    pub fn abs(self) -> Self {
        self.max(-self)
    }

    /// 1 where `self < other`, and 0 elsewhere.
    pub fn is_less(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match self.at_least(other).truth() {
            Some(at_least) => Self::int((!at_least).into()),
            None => (other - self).clamp(0, 1),
        }
    }

    /// 1 where `self == other`, and 0 elsewhere.
    pub fn is_equal(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self::ONE - self.is_less(other) - other.is_less(self)
    }

    /// `then` where `self` is 1, and `otherwise` where it is 0.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        match self.as_int() {
            Some(0) => otherwise.into(),
            Some(_) => then.into(),
            None => self * then + (Self::ONE - self) * otherwise,
        }
    }

    /// Adds the symbols that occur in this expression to `found`.
    pub fn collect_symbols(self, found: &mut BTreeSet<Symbol>) {
        self.for_each_symbol(&mut |name, _| _ = found.insert(name));
    }

    /// Each symbol that occurs in this expression, as a size.
    pub fn symbol_sizes(self) -> Vec<Self> {
        let mut found = Vec::new();
        self.for_each_symbol(&mut |name, least| found.push(Self::from_least(name, least)));
        found
    }

    /// Whether a symbol in it may be negative, as only one that is read from a tensor may.
    pub fn has_signed_symbol(self) -> bool {
        let mut found = false;
        self.for_each_symbol(&mut |_, least| found |= least < 0);
        found
    }

    fn for_each_symbol(self, visit: &mut dyn FnMut(Symbol, i64)) {
        let Repr::Poly(poly) = self.0 else { return };
        for atom in poly.terms.iter().flat_map(|term| &term.atoms) {
            match *atom {
                Atom::Symbol(name, least) => visit(name, least),
                Atom::Div(a, b) | Atom::Min(a, b) | Atom::Max(a, b) | Atom::Broadcast(a, b) => {
                    Self(a).for_each_symbol(visit);
                    Self(b).for_each_symbol(visit);
                }
            }
        }
    }

    /// Replaces each symbol for which `binding` has an answer.
    pub fn substitute(self, binding: &dyn Fn(Symbol) -> Option<Self>) -> Self {
        let Repr::Poly(poly) = self.0 else { return self };
        let inner = |operand| Self(operand).substitute(binding);
        let replace = |&atom: &Atom| match atom {
            Atom::Symbol(name, _) => binding(name).unwrap_or_else(|| atom.into()),
            Atom::Div(a, b) => inner(a).div_floor(inner(b)),
            Atom::Min(a, b) => inner(a).min(inner(b)),
            Atom::Max(a, b) => inner(a).max(inner(b)),
            Atom::Broadcast(a, b) => inner(a).broadcast(inner(b)),
        };
        poly.terms.iter().map(|term| term.atoms.iter().map(replace).product::<Self>() * term.factor).sum()
    }

    /// Of two expressions known to be equal, the one that later reasoning will find easier.
    pub fn simpler(self, other: Self) -> Self {
        std::cmp::min_by_key(self, other, |dim| (dim.0.weight(), dim.0))
    }

    /// The size of the expression when written out.
    pub(crate) fn weight(self) -> usize {
        self.0.weight()
    }

    /// The pair as `[lesser, greater]`, if one order holds for all sizes.
    fn order(self, other: Self) -> Option<[Self; 2]> {
        if !self.is_defined() || !other.is_defined() {
            Some([Self::UNDEFINED; 2])
        } else if other.at_least(self).is_proven() {
            Some([self, other])
        } else {
            self.at_least(other).is_proven().then_some([other, self])
        }
    }

    fn combine(self, other: Self, terms: impl FnOnce(Vec<Term>, Vec<Term>) -> Option<Vec<Term>>) -> Self {
        let combined = self.terms().zip(other.terms()).and_then(|(a, b)| terms(a, b));
        combined.map_or(Self::UNDEFINED, Self::from_terms)
    }
}

impl<T: Into<Dim>> Add<T> for Dim {
    type Output = Self;

    fn add(self, other: T) -> Self {
        match (self.0, other.into().0) {
            (Repr::Int(a), Repr::Int(b)) => a.checked_add(b).map_or(Self::UNDEFINED, Self::int),
            (a, b) => Self(a).combine(Self(b), |a, b| Some([a, b].concat())),
        }
    }
}

impl<T: Into<Dim>> Sub<T> for Dim {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        match (self.0, other.into().0) {
            (Repr::Int(a), Repr::Int(b)) => a.checked_sub(b).map_or(Self::UNDEFINED, Self::int),
            (_, other) => self + -Self(other),
        }
    }
}

impl<T: Into<Dim>> Mul<T> for Dim {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        match (self.0, other.into().0) {
            (Repr::Int(a), Repr::Int(b)) => a.checked_mul(b).map_or(Self::UNDEFINED, Self::int),
            (a, b) => {
                Self(a).combine(Self(b), |a, b| itertools::iproduct!(&a, &b).map(Term::product).collect())
            }
        }
    }
}

impl Neg for Dim {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}

impl Sum for Dim {
    fn sum<I: Iterator<Item = Self>>(dims: I) -> Self {
        dims.fold(Self::ZERO, Add::add)
    }
}

impl Product for Dim {
    fn product<I: Iterator<Item = Self>>(dims: I) -> Self {
        dims.fold(Self::ONE, Mul::mul)
    }
}

macro_rules! from_integers {
    ($($int:ty),*) => {$(
        impl From<$int> for Dim {
            fn from(value: $int) -> Self {
                i64::try_from(value).map_or(Self::UNDEFINED, Self::int)
            }
        }
    )*};
}
from_integers!(i32, i64, usize);

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Self {
        *dim
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, other: &i64) -> bool {
        self.0 == Repr::Int(*other)
    }
}

/// A `Vec<Dim>` from a mix of integers and `Dim`s.
#[macro_export]
macro_rules! dims {
    ($($dim:expr),* $(,)?) => { Vec::<$crate::Dim>::from([$($crate::Dim::from($dim)),*]) };
}

/// Whether a dynamic graph's builder made this symbol up, for a size that a node defines.
pub fn is_made_up(name: &str) -> bool {
    name.contains('#')
}

/// The number of elements in a tensor of this shape.
pub fn volume(shape: &[Dim]) -> Dim {
    shape.iter().copied().product()
}

/// The symbols in some expressions, in alphabetical order.
pub fn symbols(dims: impl IntoIterator<Item = Dim>) -> BTreeSet<Symbol> {
    let mut found = BTreeSet::new();
    dims.into_iter().for_each(|dim| dim.collect_symbols(&mut found));
    found
}
