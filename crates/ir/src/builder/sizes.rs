//! Deciding questions about sizes: by proof, by a guard, or by asking the user to pin a dimension.

use std::iter::repeat_n;

use itertools::Itertools;

use super::Builder;
use crate::dim::{Facts, Prover};
use crate::{Condition, Dim, Guard, Result, bail, ensure, error};

/// A graph that takes a step for each doubling of an open size serves sizes up to this.
const MAX_OPEN_SIZE: i64 = 1 << 24;

impl Builder<'_> {
    /// Demands a condition. If it depends on sizes that are still open, the module checks it as it loads.
    pub fn require(&self, condition: Condition, failure: impl FnOnce() -> String) -> Result<()> {
        self.guard(condition, false, failure)
    }

    pub(crate) fn guard(
        &self,
        condition: Condition,
        is_assumption: bool,
        failure: impl FnOnce() -> String,
    ) -> Result<()> {
        ensure!(condition.left.is_defined() && condition.right.is_defined(), "a size overflows");
        match self.truth(condition) {
            Some(true) => {}
            Some(false) => bail!("{}", failure()),
            None => {
                self.learn(condition);
                let mut state = self.state.borrow_mut();
                if state.guarded.insert(condition) {
                    let origin = state.origin.clone();
                    state.guards.push(Guard { condition, origin, is_assumption });
                }
            }
        }
        Ok(())
    }

    pub(super) fn learn(&self, condition: Condition) {
        self.prover.iter().for_each(|prover| prover.borrow_mut().learn(condition));
    }

    /// Like [`Condition::truth`]. In a dynamic graph, the guards so far count too.
    pub fn truth(&self, condition: Condition) -> Option<bool> {
        condition.truth().or_else(|| self.prover.as_ref()?.borrow().truth(condition))
    }

    /// The simplest form of a size, given the guards of a dynamic graph.
    pub fn simplified(&self, size: Dim) -> Dim {
        self.prover.as_ref().map_or(size, |prover| prover.borrow().simplify(size))
    }

    /// Runs `build`, and hands back the conditions that it demanded in place of guarding them.
    pub fn without_guards<T>(&self, build: impl FnOnce() -> T) -> (T, Vec<Condition>) {
        let known = self.state.borrow().guards.len();
        let result = build();
        let mut state = self.state.borrow_mut();
        let demanded = state.guards.drain(known..).map(|guard| guard.condition).collect_vec();
        for condition in &demanded {
            state.guarded.remove(condition);
        }
        (result, demanded)
    }

    /// Answers a question on which the graph's structure depends, so that a guard will not do.
    pub fn decide(&self, condition: Condition, what: &str) -> Result<bool> {
        let answer =
            self.truth(condition).or_else(|| self.assume(condition.map(|side| self.simplified(side))));
        answer.ok_or_else(|| self.unknown(what, condition.sides()))
    }

    /// A size on which the graph's structure depends.
    pub fn known(&self, dim: Dim, what: &str) -> Result<i64> {
        ensure!(dim.is_defined(), "{what} overflows");
        self.simplified(dim).as_int().ok_or_else(|| self.unknown(what, [dim]))
    }

    /// Like [`Builder::known`], for a count.
    pub fn known_size(&self, dim: Dim, what: &str) -> Result<usize> {
        let value = self.known(dim, what)?;
        value.try_into().map_err(|_| error!("{what} is negative: {value}"))
    }

    /// How many times 1 must double to reach `size`.
    pub fn doublings(&self, size: Dim) -> Result<u32> {
        let bound = size.as_int().unwrap_or(size.range().1.min(MAX_OPEN_SIZE));
        self.require(Dim::int(bound).at_least(size), || {
            format!("the size {size} is past the limit of {bound}")
        })?;
        Ok((bound.max(1) as u64).next_power_of_two().ilog2())
    }

    /// Demands that two sizes are equal, and returns the simpler.
    pub fn unify(&self, a: Dim, b: Dim, failure: impl FnOnce() -> String) -> Result<Dim> {
        if a != b {
            self.require(a.equals(b), failure)?;
        }
        Ok(a.simpler(b))
    }

    pub fn require_shape(&self, what: &str, actual: &[Dim], expected: &[Dim]) -> Result<()> {
        let failure = || format!("{what} has shape {actual:?}, but must have {expected:?}");
        ensure!(actual.len() == expected.len(), "{}", failure());
        actual.iter().zip(expected).try_for_each(|(&a, &b)| self.unify(a, b, failure).map(drop))
    }

    /// Broadcasts two shapes as NumPy does. In a static graph only a literal 1 stretches.
    pub fn broadcast(&self, a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
        let rank = a.len().max(b.len());
        let padded = |shape: &'_ [Dim]| repeat_n(Dim::ONE, rank - shape.len()).chain(shape.to_vec());
        let pairs = padded(a).zip(padded(b));
        pairs
            .map(|pair| match pair {
                (Dim::ONE, other) | (other, Dim::ONE) => Ok(other),
                (x, y) if let Some(stretched) = self.stretched_pair(x, y) => Ok(stretched),
                (x, y) => self.unify(x, y, || format!("shapes {a:?} and {b:?} do not broadcast")),
            })
            .collect()
    }

    /// Demands that `from` broadcasts to exactly `to`.
    pub(crate) fn require_broadcast_to(&self, from: &[Dim], to: &[Dim]) -> Result<()> {
        let failure = || format!("shape {from:?} does not broadcast to {to:?}");
        ensure!(from.len() <= to.len(), "{}", failure());
        let stretched = from.iter().rev().zip(to.iter().rev()).filter(|(from, _)| **from != 1);
        stretched.into_iter().try_for_each(|(&from, &to)| self.unify(from, to, failure).map(drop))
    }

    pub(super) fn may_be_same(&self, a: &[Dim], b: &[Dim]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b || a.equals(b).truth() != Some(false))
    }
}

/// The guards that the simpler ones do not imply, each in its simplest form. Assumptions come first, since
/// to break one is no error.
pub(super) fn essential(mut guards: Vec<Guard>, premises: &Facts) -> Vec<Guard> {
    guards.sort_by_cached_key(|guard| {
        let gap = guard.condition.left - guard.condition.right;
        (!guard.is_assumption, gap.weight(), gap.range().0)
    });
    let mut prover = Prover::new(premises.clone());
    guards.retain_mut(|guard| {
        let is_needed = prover.truth(guard.condition) != Some(true);
        if is_needed {
            guard.condition = guard.condition.map(|side| prover.simplify(side)).tidied();
            prover.learn(guard.condition);
        }
        is_needed
    });
    guards
}
