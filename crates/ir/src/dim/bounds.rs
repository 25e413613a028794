//! The range of values that an expression can take. Every proof about sizes rests on it.

use super::poly::{Atom, Poly, Term};
use super::{Dim, MAX_SIZE, Repr};

/// Reasoning by cases doubles the work with each atom, so only small expressions get it.
const MAX_WEIGHT_FOR_CASES: usize = 48;

/// Stands for infinity: far outside `i64`, yet safe to add many times.
const UNBOUNDED: i128 = 1 << 100;

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub low: i128,
    pub high: i128,
}

impl Bounds {
    const ANY: Self = Self { low: -UNBOUNDED, high: UNBOUNDED };

    fn exactly(value: i64) -> Self {
        Self { low: value.into(), high: value.into() }
    }

    /// The range of `f`, which must be monotonic in each argument.
    fn corners(self, other: Self, f: impl Fn(i128, i128) -> i128) -> Self {
        let [a, b, c, d] = [
            f(self.low, other.low),
            f(self.low, other.high),
            f(self.high, other.low),
            f(self.high, other.high),
        ];
        let limit = |value: i128| value.clamp(-UNBOUNDED, UNBOUNDED);
        Self { low: limit(a.min(b).min(c).min(d)), high: limit(a.max(b).max(c).max(d)) }
    }

    fn intersect(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }
}

impl Dim {
    /// The least and the greatest value that this can take, or looser limits, saturated to `i64`.
    pub fn range(self) -> (i64, i64) {
        let Bounds { low, high } = self.bounds();
        let saturate = |bound: i128| bound.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        (saturate(low), saturate(high))
    }

    pub(super) fn bounds(self) -> Bounds {
        match self.0 {
            Repr::Int(value) => Bounds::exactly(value),
            Repr::Undefined => Bounds::ANY,
            Repr::Poly(poly) => poly.bounds.get().copied().unwrap_or_else(|| {
                let bounds = term_by_term(&poly).intersect(self.by_cases(&poly).unwrap_or(Bounds::ANY));
                *poly.bounds.get_or_init(|| bounds)
            }),
        }
    }

    /// Opens one atom, so that its operands can cancel against the other terms: `n - min(n, 512) >= 0`.
    fn by_cases(self, poly: &Poly) -> Option<Bounds> {
        if poly.terms.len() < 2 || self.0.weight() > MAX_WEIGHT_FOR_CASES {
            return None;
        }
        let opened = poly.terms.iter().filter_map(|term| match term.atoms[..] {
            [atom @ (Atom::Min(..) | Atom::Max(..) | Atom::Div(_, Repr::Int(_)))] => {
                Some((atom, term.factor))
            }
            _ => None,
        });
        // The outermost atom first, since its operands may hold the others.
        let (atom, factor) = opened.max_by_key(|&(atom, _)| Self::from(atom).0.weight())?;
        let rest = self - Self::from(atom) * factor;
        let with = |operand: Repr| (Self(operand) * factor + rest).bounds();
        Some(match atom {
            Atom::Div(dividend, Repr::Int(by)) => {
                // `by * floor(x / by)` lies between `x - by + 1` and `x`.
                let scaled = (Self(dividend) * factor + rest * by).bounds();
                let slack = i128::from(factor) * i128::from(1 - by);
                let (low, high) = (scaled.low + slack.min(0), scaled.high + slack.max(0));
                Bounds { low: -(-low).div_euclid(by.into()), high: high.div_euclid(by.into()) }
            }
            Atom::Min(a, b) | Atom::Max(a, b) => {
                let takes_lesser = matches!(atom, Atom::Min(..)) == (factor > 0);
                with(a).corners(with(b), if takes_lesser { i128::min } else { i128::max })
            }
            _ => Bounds::ANY,
        })
    }
}

fn term_by_term(poly: &Poly) -> Bounds {
    let of_term = |term: &Term| {
        let atoms = term.atoms.iter().map(of_atom);
        atoms.fold(Bounds::exactly(term.factor), |product, atom| product.corners(atom, i128::saturating_mul))
    };
    // An unbounded term must not cancel against another.
    let add = |a: i128, b: i128, limit: i128| if a == limit || b == limit { limit } else { a + b };
    poly.terms.iter().map(of_term).fold(Bounds::exactly(0), |sum, term| Bounds {
        low: add(sum.low, term.low, -UNBOUNDED).max(-UNBOUNDED),
        high: add(sum.high, term.high, UNBOUNDED).min(UNBOUNDED),
    })
}

fn of_atom(atom: &Atom) -> Bounds {
    let bounds = |operand| Dim(operand).bounds();
    match *atom {
        Atom::Symbol(_, least) => Bounds { low: least.into(), high: MAX_SIZE.into() },
        Atom::Min(a, b) => bounds(a).corners(bounds(b), i128::min),
        Atom::Max(a, b) => bounds(a).corners(bounds(b), i128::max),
        Atom::Broadcast(a, b) => {
            let greater = bounds(a).corners(bounds(b), i128::max);
            if bounds(a).low.min(bounds(b).low) > 0 { greater } else { Bounds { low: 0, ..greater } }
        }
        Atom::Div(a, b) if bounds(b).low >= 0 => {
            let divisor = Bounds { low: bounds(b).low.max(1), high: bounds(b).high.max(1) };
            bounds(a).corners(divisor, i128::div_euclid)
        }
        Atom::Div(..) => Bounds::ANY,
    }
}
