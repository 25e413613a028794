//! Floor division, and what follows from it.

use super::poly::{Atom, Term};
use super::{Dim, Repr};

impl Dim {
    pub fn div_floor(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        let quotient = match divisor.0 {
            Repr::Undefined | Repr::Int(0 | i64::MIN) => None,
            Repr::Int(1) => Some(self),
            Repr::Int(..0) => Some((-self).div_floor(-divisor)),
            Repr::Int(positive) => self.div_by_int(positive),
            Repr::Poly(_) => self.div_exact(divisor).or_else(|| self.div_by_poly(divisor)),
        };
        quotient.unwrap_or(Self::UNDEFINED)
    }

    /// Rounds up. The divisor must be positive.
    pub fn div_ceil(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        (self + (divisor - 1)).div_floor(divisor)
    }

    /// Rounds towards zero, as integer tensors do.
    pub fn div_trunc(self, divisor: Self) -> Self {
        if let Repr::Poly(_) = divisor.0
            && let Some(quotient) = self.div_exact(divisor)
        {
            return quotient;
        }
        let opposite_signs = (self.is_less(0) - divisor.is_less(0)).abs();
        let magnitude = self.abs().div_floor(divisor.abs());
        opposite_signs.select(-magnitude, magnitude)
    }

    /// The remainder of floor division, which has the divisor's sign.
    pub fn modulo(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        self - self.div_floor(divisor) * divisor
    }

    fn div_by_int(self, divisor: i64) -> Option<Self> {
        if let Repr::Int(value) = self.0 {
            return Some(Self::int(value.div_euclid(divisor)));
        }
        let terms = self.terms()?;
        let each = |f: &dyn Fn(i64) -> i64| {
            terms.iter().map(|term| Term { atoms: term.atoms.clone(), factor: f(term.factor) }).collect()
        };
        let whole = Self::from_terms(each(&|factor| factor.div_euclid(divisor)));
        let variable = terms.iter().filter(|term| !term.atoms.is_empty());
        let common = variable.fold(divisor, |common, term| gcd(common, term.factor.rem_euclid(divisor)));
        let rest = Self::from_terms(each(&|factor| factor.rem_euclid(divisor) / common));
        Some(whole + rest.div_reduced(divisor / common))
    }

    /// Divides an expression whose factors are all below `divisor`.
    fn div_reduced(self, divisor: i64) -> Self {
        let bounds = self.bounds();
        let [low, high] = [bounds.low, bounds.high].map(|bound| bound.div_euclid(divisor.into()));
        if low == high {
            return low.try_into().map_or(Self::UNDEFINED, Self::int);
        }
        // Padding to a multiple gives `n - floor(3n / 4)`. As `floor((n + 3) / 4)` its products stay small.
        if let Some([term, ..]) = self.terms().as_deref()
            && term.factor == (divisor - 1).max(2)
            && let variable = Self::from_terms(vec![Term { atoms: term.atoms.clone(), factor: 1 }])
            && let Some(constant) = (self - variable * term.factor).as_int()
        {
            return variable - (variable - constant).div_ceil(divisor);
        }
        // Nested divisions merge, so that a stack of strided layers stays one small expression.
        for term in self.terms().unwrap_or_default() {
            if let (1, &[atom @ Atom::Div(inner, Repr::Int(by))]) = (term.factor, &term.atoms[..]) {
                return (Self(inner) + (self - Self::from(atom)) * by).div_floor(Self::int(by) * divisor);
            }
        }
        Atom::Div(self.0, Repr::Int(divisor)).into()
    }

    /// Long division, if it leaves no remainder.
    fn div_exact(self, divisor: Self) -> Option<Self> {
        let leading = divisor.terms()?.swap_remove(0);
        let (mut quotient, mut rest) = (Self::ZERO, self);
        while let Some(term) = rest.terms()?.first() {
            let factor =
                (term.factor.checked_rem(leading.factor)? == 0).then(|| term.factor / leading.factor)?;
            let step = Self::from_terms(vec![Term { atoms: without(&term.atoms, &leading.atoms)?, factor }]);
            (quotient, rest) = (quotient + step, rest - step * divisor);
        }
        Some(quotient)
    }

    fn div_by_poly(self, divisor: Self) -> Option<Self> {
        let (terms, divisor_terms) = (self.terms()?, divisor.terms()?);
        let content = terms.iter().chain(&divisor_terms).fold(0, |common, term| gcd(common, term.factor));
        let atoms = divisor_terms[0].atoms.iter().map(|&atom| Self::from(atom));
        for common in atoms.chain((content > 1).then_some(Self::int(content))) {
            if let Some((a, b)) = self.div_exact(common).zip(divisor.div_exact(common)) {
                return Some(a.div_floor(b));
            }
        }
        Some(Atom::Div(self.0, divisor.0).into())
    }
}

fn without(atoms: &[Atom], removed: &[Atom]) -> Option<Vec<Atom>> {
    let mut rest = atoms.to_vec();
    for atom in removed {
        rest.remove(rest.iter().position(|candidate| candidate == atom)?);
    }
    Some(rest)
}

pub(super) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.checked_abs().unwrap_or(1) } else { gcd(b, a.wrapping_rem(b)) }
}
