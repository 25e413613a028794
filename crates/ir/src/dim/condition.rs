//! Questions about sizes.

use std::fmt;

use super::Dim;
use super::poly::Atom;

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
        match self.relation {
            Relation::Equal => write!(f, "{left} == {right}"),
            Relation::AtLeast if left.as_int().is_some() => write!(f, "{right} <= {left}"),
            Relation::AtLeast => write!(f, "{left} >= {right}"),
        }
    }
}
