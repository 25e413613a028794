//! Questions about sizes.

use std::fmt;

use super::divide::gcd;
use super::poly::Atom;
use super::{Dim, Repr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Equal,
    AtLeast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub left: Dim,
    pub relation: Relation,
    pub right: Dim,
}

impl Dim {
    pub fn equals(self, other: impl Into<Self>) -> Condition {
        let other = other.into();
        let (right, left) = if self.simpler(other) == self { (self, other) } else { (other, self) };
        // A slice that must not be cut short reads better as a limit.
        if let Some(Atom::Min(a, b)) = left.as_atom()
            && let Some((_, limit)) = [(a, b), (b, a)].into_iter().find(|&(wanted, _)| wanted == right.0)
        {
            return Self(limit).at_least(right);
        }
        Condition { left, relation: Relation::Equal, right }
    }

    pub fn at_least(self, other: impl Into<Self>) -> Condition {
        Condition { left: self, relation: Relation::AtLeast, right: other.into() }
    }

    /// For an expression that is 0 or 1, the question that it answers.
    pub fn is_true(self) -> Condition {
        let questions = self
            .compared()
            .into_iter()
            .flat_map(|gap| [(gap.is_equal(0), gap.equals(0)), (Self::ZERO.is_less(gap), gap.at_least(1))]);
        let mut both_ways = questions
            .flat_map(|(answer, question)| [(answer, question), (Self::ONE - answer, question.negated())]);
        both_ways
            .find(|&(answer, _)| answer == self)
            .map_or(self.at_least(1), |(_, question)| question.tidied())
    }

    /// What the expression's outer `min`s and `max`es hold.
    fn compared(self) -> Vec<Self> {
        let atoms = self.terms().into_iter().flatten().flat_map(|term| term.atoms);
        let operands = atoms.filter_map(|atom| match atom {
            Atom::Min(Repr::Int(_), operand) | Atom::Max(Repr::Int(_), operand) => Some(Self(operand)),
            _ => None,
        });
        operands.flat_map(|operand| [operand.compared(), vec![operand]].concat()).collect()
    }

    /// The terms that are added, and those that are taken away.
    fn by_sign(self) -> [Self; 2] {
        let added = self.terms().into_iter().flatten().filter(|term| term.factor > 0);
        let added = Self::from_terms(added.collect());
        [added, added - self]
    }
}

impl Condition {
    /// The answer, if it is the same for all sizes and we can prove that.
    pub fn truth(self) -> Option<bool> {
        let (low, high) = match self.left.as_int().zip(self.right.as_int()) {
            Some((left, right)) => {
                (i128::from(left) - i128::from(right), i128::from(left) - i128::from(right))
            }
            None => {
                // The difference can overflow where the separate bounds do not, as with INT64_MAX.
                let [left, right, gap] = [self.left, self.right, self.left - self.right].map(Dim::bounds);
                (gap.low.max(left.low - right.high), gap.high.min(left.high - right.low))
            }
        };
        match self.relation {
            Relation::Equal if low > 0 || high < 0 => Some(false),
            Relation::Equal => (low == high).then_some(true),
            Relation::AtLeast if high < 0 => Some(false),
            Relation::AtLeast => (low >= 0).then_some(true),
        }
    }

    pub fn sides(self) -> [Dim; 2] {
        [self.left, self.right]
    }

    pub fn negated(self) -> Self {
        match self.relation {
            Relation::Equal => (self.left - self.right).abs().at_least(1),
            Relation::AtLeast => self.right.at_least(self.left + 1),
        }
    }

    /// The same condition as a person would write it: nothing on both sides, and nothing taken away.
    pub fn tidied(self) -> Self {
        let gap = self.left - self.right;
        let Some(terms) = gap.terms() else { return self };
        let scaled = terms.iter().filter(|term| self.relation == Relation::Equal || !term.atoms.is_empty());
        let [left, right] =
            gap.div_floor(scaled.fold(0, |common, term| gcd(common, term.factor)).max(1)).by_sign();
        match (self.relation, right.as_atom()) {
            (Relation::Equal, _) => left.equals(right),
            // The cap of a `min` is of no account where it would break the condition.
            (_, Some(Atom::Min(cap, capped))) if left.at_least(Dim(cap)).truth() == Some(false) => {
                left.at_least(Dim(capped)).tidied()
            }
            _ => left.at_least(right),
        }
    }

    /// The two sizes that must differ, if that is what this says.
    fn differing(self) -> Option<[Dim; 2]> {
        let Some(Atom::Max(a, b)) = self.left.as_atom() else { return None };
        let is_negation = self.relation == Relation::AtLeast && self.right == 1 && Dim(a) == -Dim(b);
        is_negation.then(|| Dim(a).equals(0).tidied().sides())
    }

    pub fn is_proven(self) -> bool {
        self.truth() == Some(true)
    }

    pub fn map(self, f: impl Fn(Dim) -> Dim) -> Self {
        Self { left: f(self.left), right: f(self.right), ..self }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { left, right, .. } = self;
        if let Some([left, right]) = self.differing() {
            return write!(f, "{left} != {right}");
        }
        match self.relation {
            Relation::Equal => write!(f, "{left} == {right}"),
            Relation::AtLeast if left.as_int().is_some() => write!(f, "{right} <= {left}"),
            Relation::AtLeast => write!(f, "{left} >= {right}"),
        }
    }
}
