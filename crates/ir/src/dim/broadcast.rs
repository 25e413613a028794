//! The size of a broadcast between sizes of which any may turn out to be 1.

use itertools::Itertools;

use super::Dim;
use super::poly::Atom;

impl Dim {
    /// The one of two sizes that is not 1. Where neither is 1 and they differ, it may be either.
    pub fn broadcast(self, other: Self) -> Self {
        if !self.is_defined() || !other.is_defined() {
            return Self::UNDEFINED;
        }
        let parts = [self, other].into_iter().flat_map(Self::broadcast_parts).filter(|&part| part != 1);
        let parts = parts.sorted_by_key(|part| part.0).dedup().collect_vec();
        let settled = parts.iter().copied().find(|part| !part.may_be(1));
        let joined = || parts.iter().copied().reduce(|a, b| Atom::Broadcast(a.0, b.0).into());
        settled.or_else(joined).unwrap_or(Self::ONE)
    }

    /// The sizes that were broadcast to give this one, or else itself.
    pub fn broadcast_parts(self) -> Vec<Self> {
        match self.as_atom() {
            Some(Atom::Broadcast(a, b)) => [Self(a).broadcast_parts(), Self(b).broadcast_parts()].concat(),
            _ => vec![self],
        }
    }

    /// Whether the bounds allow this value.
    pub fn may_be(self, value: i64) -> bool {
        let (low, high) = self.range();
        (low..=high).contains(&value)
    }
}
