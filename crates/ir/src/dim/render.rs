//! Expressions as text. The notation is also valid JavaScript, given `floor`, `min` and `max`.

use std::fmt;

use itertools::Itertools;

use super::poly::{Atom, Term};
use super::{Dim, Repr, Symbol};

impl Dim {
    /// Writes the expression, with each symbol spelled by `name`.
    pub fn render(self, name: &dyn Fn(Symbol) -> String) -> String {
        let poly = match self.0 {
            Repr::Int(value) => return value.to_string(),
            Repr::Undefined => return "undefined".into(),
            Repr::Poly(poly) => poly,
        };
        let mut text = String::new();
        for Term { atoms, factor } in poly.terms.iter().sorted_by_key(|term| term.factor < 0) {
            text += match (text.is_empty(), *factor < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            let size = factor.unsigned_abs();
            let size = (size != 1 || atoms.is_empty()).then(|| size.to_string());
            text += &size.into_iter().chain(atoms.iter().map(|&atom| render_atom(atom, name))).join(" * ");
        }
        text
    }
}

fn render_atom(atom: Atom, name: &dyn Fn(Symbol) -> String) -> String {
    let plain = |operand| Dim(operand).render(name);
    let grouped = |operand| match operand {
        Repr::Poly(_) if Dim(operand).as_atom().is_none() => format!("({})", plain(operand)),
        _ => plain(operand),
    };
    match atom {
        Atom::Symbol(symbol, _) => name(symbol),
        Atom::Div(a, b) => format!("floor({} / {})", grouped(a), grouped(b)),
        Atom::Min(a, b) => format!("min({}, {})", plain(b), plain(a)),
        Atom::Max(a, b) => format!("max({}, {})", plain(b), plain(a)),
        Atom::Broadcast(a, b) => format!("min({0} * {1}, max({0}, {1}))", grouped(a), grouped(b)),
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.render(&str::to_owned))
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
