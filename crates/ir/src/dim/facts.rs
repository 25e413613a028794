//! What guards imply, and simplifying with that: where `n >= 1` is checked, `x[:, -1:]` has length 1.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::poly::{Atom, Term};
use super::{Condition, Dim, MAX_SIZE, Relation, Repr, Symbol, is_made_up, symbols};

/// Proofs try each gap in turn, so no more than this many are kept.
const MAX_GAPS: usize = 256;

/// A guard is checked only once its symbols all have values, so it teaches nothing about a size that is in
/// use before then.
#[derive(Clone, Default)]
pub struct Facts {
    /// Least values above the symbols' own.
    raised: BTreeMap<Symbol, i64>,
    /// Atoms that equal something simpler.
    aliases: FxHashMap<Dim, Dim>,
    /// Expressions that are not negative.
    gaps: Vec<Dim>,
}

impl Facts {
    /// Those that mention none of these symbols.
    pub fn without(&self, names: &BTreeSet<Symbol>) -> Self {
        let (mut kept, is_free) = (self.clone(), |size: Dim| symbols([size]).is_disjoint(names));
        kept.raised.retain(|name, _| !names.contains(name));
        kept.aliases.retain(|&atom, &mut value| is_free(atom) && is_free(value));
        kept.gaps.retain(|&gap| is_free(gap));
        kept
    }
}

/// [`Facts`], and what they have made of the sizes seen so far.
#[derive(Default)]
pub struct Prover {
    facts: Facts,
    simplified: RefCell<FxHashMap<Dim, Dim>>,
}

impl Prover {
    pub fn new(facts: Facts) -> Self {
        Self { facts, ..Self::default() }
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    pub fn learn(&mut self, condition: Condition) {
        let condition = condition.map(|side| self.simplify(side));
        let (gap, names) = (condition.left - condition.right, symbols(condition.sides()));
        if names.len() == 1 || !names.iter().any(|name| is_made_up(name)) {
            condition.sides().into_iter().for_each(|side| {
                side.for_each_symbol(&mut |name, least| self.raise(name, least, condition));
            });
        }
        let is_equation = condition.relation == Relation::Equal;
        if let Some((atom, value)) = solved(gap).filter(|_| is_equation) {
            self.facts.aliases.insert(atom, value);
        } else if gap.is_defined() && self.facts.gaps.len() < MAX_GAPS {
            self.facts.gaps.extend([gap].into_iter().chain(is_equation.then(|| -gap)));
        }
        self.simplified.get_mut().clear();
    }

    /// Finds, by bisection, the values of a symbol that are too small for the condition.
    fn raise(&mut self, name: Symbol, own_least: i64, condition: Condition) {
        let least = self.facts.raised.get(name).copied().unwrap_or(own_least);
        let fails_up_to = |limit: i64| {
            let capped = |other| (other == name).then(|| Dim::from_least(name, least).min(limit));
            condition.map(|side| self.raised(side.substitute(&capped))).truth() == Some(false)
        };
        if !fails_up_to(least) {
            return;
        }
        let (mut fails, mut step) = (least, 1);
        while step > 0 {
            let goes_on = fails + step < MAX_SIZE && fails_up_to(fails + step);
            (fails, step) = if goes_on { (fails + step, step * 2) } else { (fails, step / 2) };
        }
        self.facts.raised.insert(name, fails + 1);
    }

    /// The same expression, for its bounds alone.
    fn raised(&self, size: Dim) -> Dim {
        if self.facts.raised.is_empty() {
            return size;
        }
        size.substitute(&|name| self.facts.raised.get(name).map(|&least| Dim::from_least(name, least)))
    }

    fn is_at_least_zero(&self, gap: Dim) -> bool {
        let names = symbols([gap]);
        let is_timely = |known: &&Dim| symbols([**known]).is_subset(&names);
        let slacks = self.facts.gaps.iter().filter(is_timely).map(|&known| gap - known);
        [gap].into_iter().chain(slacks).any(|slack| self.raised(slack).range().0 >= 0)
    }

    pub fn truth(&self, condition: Condition) -> Option<bool> {
        let condition = condition.map(|side| self.simplify(side));
        condition.truth().or_else(|| {
            let gap = condition.left - condition.right;
            let (holds, fails) = (self.is_at_least_zero(gap), self.is_at_least_zero(-gap - 1));
            match condition.relation {
                Relation::AtLeast => (holds || fails).then_some(holds),
                Relation::Equal if fails || self.is_at_least_zero(gap.abs() - 1) => Some(false),
                Relation::Equal => (holds && self.is_at_least_zero(-gap)).then_some(true),
            }
        })
    }

    pub fn simplify(&self, size: Dim) -> Dim {
        let Repr::Poly(poly) = size.0 else { return size };
        if let Some(&known) = self.simplified.borrow().get(&size) {
            return known;
        }
        let simple: Dim = poly.terms.iter().map(|term| self.simplify_term(term)).sum();
        let simple = if simple.is_defined() { simple } else { size };
        self.simplified.borrow_mut().insert(size, simple);
        simple
    }

    fn simplify_term(&self, term: &Term) -> Dim {
        let factors: Vec<Dim> = term.atoms.iter().map(|&atom| self.simplify_atom(atom)).collect();
        // `n * min(n, 1)` is `n`.
        let is_idle = |factor: &&Dim| match factor.as_atom() {
            Some(Atom::Min(Repr::Int(1), n)) => Dim(n).range().0 >= 0 && factors.contains(&Dim(n)),
            _ => false,
        };
        factors.iter().filter(|factor| !is_idle(factor)).copied().product::<Dim>() * term.factor
    }

    fn simplify_atom(&self, atom: Atom) -> Dim {
        let of = |operand| self.simplify(Dim(operand));
        let ordered = |a: Dim, b: Dim| match () {
            () if self.is_at_least_zero(b - a) => [a, b],
            () if self.is_at_least_zero(a - b) => [b, a],
            () => [a.min(b), a.max(b)],
        };
        let simple = match atom {
            Atom::Symbol(..) => atom.into(),
            Atom::Div(a, b) => of(a).div_floor(of(b)),
            Atom::Min(a, b) => ordered(of(a), of(b))[0],
            Atom::Max(a, b) => ordered(of(a), of(b))[1],
            Atom::Broadcast(a, b) => of(a).broadcast(of(b)),
        };
        self.facts.aliases.get(&simple).map_or(simple, |&alias| self.simplify(alias))
    }
}

/// Reads `gap == 0` as an atom and what can stand for it: a number, a symbol, or one side of a broadcast.
/// Aliases cannot form a cycle, since neither side has one yet.
fn solved(gap: Dim) -> Option<(Dim, Dim)> {
    let solutions = gap.terms()?.into_iter().filter_map(|term| match (&term.atoms[..], term.factor) {
        (&[atom], sign @ (1 | -1)) => Some((Dim::from(atom), Dim::from(atom) - gap * sign)),
        _ => None,
    });
    let is_simple = |&(atom, value): &(Dim, Dim)| match value.as_symbol() {
        _ if atom != value && atom.broadcast_parts().contains(&value) => true,
        Some(name) => !is_made_up(name) && value != atom && !value.has_signed_symbol(),
        None => value.as_int().is_some(),
    };
    // Of two symbols, the shorter name stays.
    solutions.filter(is_simple).max_by_key(|(atom, _)| (atom.0.weight(), atom.as_symbol().map(str::len)))
}
