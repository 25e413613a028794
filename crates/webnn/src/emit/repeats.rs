//! Finding a model's repeated layers, so that the script holds each once.

use std::ops::Range;

use rustc_hash::FxHashMap;
use webnnc_ir::Value;

/// A shorter run reads better written out.
const MIN_PERIOD: usize = 8;
const MAX_PERIOD: usize = 1000;

/// How many possible periods are tried at each statement, which keeps the search linear.
const CANDIDATES: usize = 12;

pub(super) struct Statement {
    /// Equal for statements that differ only in their operands.
    pub form: usize,
    /// Each operand, and the index of the statement that defines it, unless it is a leaf.
    pub operands: Vec<(Value, Option<usize>)>,
}

/// `count` consecutive runs of `period` statements, wired alike inside.
pub(super) struct Repeat {
    pub start: usize,
    pub period: usize,
    pub count: usize,
}

impl Repeat {
    pub fn instances(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count).map(|index| self.start + index * self.period..self.start + (index + 1) * self.period)
    }
}

/// Disjoint repeats, in order.
pub(super) fn find(statements: &[Statement]) -> Vec<Repeat> {
    let forms: Vec<usize> = statements.iter().map(|statement| statement.form).collect();
    // For each place, the next one at which the same few forms start.
    let (mut next, mut latest) = (vec![None; forms.len()], FxHashMap::default());
    for (at, window) in forms.windows(MIN_PERIOD).enumerate().rev() {
        next[at] = latest.insert(window, at);
    }

    let (mut repeats, mut start) = (Vec::new(), 0);
    while start < statements.len() {
        let periods =
            std::iter::successors(next[start], |&at| next[at]).map(|at| at - start).take(CANDIDATES);
        let candidates = periods.filter(|period| (MIN_PERIOD..=MAX_PERIOD).contains(period)).map(|period| {
            let count = 1
                + (1..)
                    .take_while(|index| is_copy(statements, start, start + index * period, period))
                    .count();
            Repeat { start, period, count }
        });
        let saved = |repeat: &Repeat| (repeat.count - 1) * (repeat.period - 1);
        match candidates.max_by_key(saved).filter(|best| best.count > 1) {
            Some(best) => {
                start += best.period * best.count;
                repeats.push(best);
            }
            None => start += 1,
        }
    }
    repeats
}

fn is_copy(statements: &[Statement], first: usize, second: usize, length: usize) -> bool {
    let wiring = |start: usize, (value, source): &(Value, Option<usize>)| {
        Some((source.as_ref()?.checked_sub(start)?, value.index()))
    };
    statements.get(second..second + length).is_some_and(|copy| {
        statements[first..].iter().zip(copy).all(|(a, b)| {
            a.form == b.form
                && a.operands.iter().zip(&b.operands).all(|(x, y)| wiring(first, x) == wiring(second, y))
        })
    })
}
