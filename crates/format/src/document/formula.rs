//! Sizes and conditions as text: `floor((height - 1) / 2) + 1`, `2 * 'odd name' <= 512`.

use webnnc_ir::{Condition, Dim, Relation, Result, bail, ensure, error};

use super::is_identifier;

/// Deeper than any `Dim` can be, and shallow enough for the stack.
const MAX_DEPTH: usize = 700;

pub(super) fn print_dim(dim: Dim) -> String {
    dim.render(&|name| {
        if is_identifier(name) { name.into() } else { format!("'{}'", name.replace('\'', "''")) }
    })
}

pub(super) fn print_condition(condition: Condition) -> String {
    let (left, right) = (print_dim(condition.left), print_dim(condition.right));
    match condition.relation {
        Relation::Equal => format!("{left} == {right}"),
        Relation::AtLeast if condition.left.as_int().is_some() => format!("{right} <= {left}"),
        Relation::AtLeast => format!("{left} >= {right}"),
    }
}

pub(super) fn parse_dim(formula: &str) -> Result<Dim> {
    let mut cursor = Cursor { rest: formula, depth: 0 };
    let dim = cursor.sum()?;
    cursor.end().map(|()| dim)
}

pub(super) fn parse_condition(formula: &str) -> Result<Condition> {
    let mut cursor = Cursor { rest: formula, depth: 0 };
    let left = cursor.sum()?;
    let condition = match ["==", ">=", "<="].into_iter().find(|sign| cursor.eat(sign)) {
        Some("==") => Condition { left, relation: Relation::Equal, right: cursor.sum()? },
        Some(">=") => left.at_least(cursor.sum()?),
        Some(_) => cursor.sum()?.at_least(left),
        None => return Err(cursor.expected("`==`, `>=` or `<=`")),
    };
    cursor.end().map(|()| condition)
}

struct Cursor<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Cursor<'a> {
    fn sum(&mut self) -> Result<Dim> {
        let mut total = self.signed(Self::product)?;
        while let Some(sign) = ["+", "-"].into_iter().find(|sign| self.eat(sign)) {
            total = total + self.product(sign == "-")?;
        }
        ensure!(total.is_defined(), "the formula overflows or divides by zero");
        Ok(total)
    }

    fn signed(&mut self, part: fn(&mut Self, bool) -> Result<Dim>) -> Result<Dim> {
        let negative = self.eat("-");
        part(self, negative)
    }

    fn product(&mut self, negative: bool) -> Result<Dim> {
        let mut product = self.factor(negative)?;
        while self.eat("*") {
            product = product * self.factor(false)?;
        }
        Ok(product)
    }

    /// The sign is applied here because the least integer has no positive counterpart.
    fn factor(&mut self, negative: bool) -> Result<Dim> {
        let sign = if negative { -1 } else { 1 };
        let word = self.word();
        let dim = match word {
            "" if self.eat("'") => Dim::symbol(&self.quoted()?),
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => {
                let value =
                    word.parse::<i128>().ok().and_then(|value| i64::try_from(value * i128::from(sign)).ok());
                return value.map(Dim::int).ok_or_else(|| error!("{word} is not a 64-bit integer"));
            }
            _ if self.eat("(") => {
                self.depth += 1;
                ensure!(self.depth <= MAX_DEPTH, "the formula is nested too deeply");
                let dim = self.call(word)?;
                self.depth -= 1;
                self.expect(")").map(|()| dim)?
            }
            "" => return Err(self.expected("a number or a dimension")),
            _ => Dim::symbol(word),
        };
        Ok(dim * sign)
    }

    /// What stands between a function's parentheses. Plain parentheses have no name.
    fn call(&mut self, function: &str) -> Result<Dim> {
        Ok(match function {
            "" => self.sum()?,
            "floor" => {
                let dividend = self.signed(Self::product)?;
                self.expect("/")?;
                dividend.div_floor(self.signed(Self::factor)?)
            }
            "min" | "max" => {
                let first = self.sum()?;
                self.expect(",")?;
                if function == "min" { first.min(self.sum()?) } else { first.max(self.sum()?) }
            }
            _ => bail!("unknown function `{function}`: a formula may use floor, min and max"),
        })
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        self.rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        &text[..text.len() - self.rest.len()]
    }

    /// The rest of a name in single quotes, where a quote is written twice.
    fn quoted(&mut self) -> Result<String> {
        let mut parts = Vec::new();
        loop {
            let (part, rest) = self.rest.split_once('\'').ok_or_else(|| error!("a `'` is not closed"))?;
            parts.push(part);
            self.rest = rest.strip_prefix('\'').unwrap_or(rest);
            if self.rest.len() == rest.len() {
                return Ok(parts.join("'"));
            }
        }
    }

    fn eat(&mut self, sign: &str) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, sign: &str) -> Result<()> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    fn end(&self) -> Result<()> {
        match self.rest.trim() {
            "" => Ok(()),
            rest if rest.starts_with('/') => {
                Err(error!("a division must be rounded").with_help("write it as floor(a / b)"))
            }
            _ => Err(self.expected("`+`, `-` or `*`")),
        }
    }

    fn expected(&self, what: &str) -> webnnc_ir::Error {
        match self.rest.trim() {
            "" => error!("expected {what} at the end of the formula"),
            rest => error!(
                "expected {what} in the formula, before {:?}",
                rest.chars().take(12).collect::<String>()
            ),
        }
    }
}
