//! Reading an einsum equation into a label for every axis.

use itertools::Itertools;
use webnnc_ir::{Result, bail, ensure};

/// Ordered as the result of an equation without `->` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Label {
    /// An axis under `...`, counted back from the last, which is -1. That is how they broadcast.
    Elided(isize),
    Letter(char),
}

#[derive(Debug, PartialEq)]
pub(super) struct Equation {
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
}

impl Equation {
    pub fn parse(text: &str, ranks: &[usize]) -> Result<Self> {
        let text = text.replace(' ', "");
        let (left, right) = text.split_once("->").map_or((&*text, None), |(left, right)| (left, Some(right)));
        let terms = left.split(',').collect_vec();
        ensure!(terms.len() == ranks.len(), "it has {} terms for {} inputs", terms.len(), ranks.len());
        let input = |(term, &rank): (&str, &usize)| {
            let labels = labels(term, rank.saturating_sub(term.replace("...", "").len()))?;
            ensure!(labels.len() == rank, "the term {term:?} does not suit an input of rank {rank}");
            Ok(labels)
        };
        let inputs: Vec<Vec<Label>> = terms.into_iter().zip(ranks).map(input).collect::<Result<_>>()?;

        let uses = inputs.iter().flatten().copied().counts();
        let is_elided = |label: &Label| matches!(label, Label::Elided(_));
        let output = match right {
            Some(term) => labels(term, uses.keys().copied().filter(is_elided).count())?,
            None => {
                uses.keys().copied().filter(|label| is_elided(label) || uses[label] == 1).sorted().collect()
            }
        };
        ensure!(output.iter().all_unique(), "the output repeats a letter");
        ensure!(
            output.iter().all(|label| uses.contains_key(label)),
            "the output has a letter that no input has"
        );
        Ok(Self { inputs, output })
    }
}

/// The labels of one term, where `...` stands for `elided` axes.
fn labels(term: &str, elided: usize) -> Result<Vec<Label>> {
    let letters = |text: &str| match text.chars().find(|letter| !letter.is_ascii_alphabetic()) {
        Some(other) => bail!("the term {term:?} has {other:?}, but may have only letters and one `...`"),
        None => Result::Ok(text.chars().map(Label::Letter).collect_vec()),
    };
    let Some((before, after)) = term.split_once("...") else { return letters(term) };
    Ok([letters(before)?, (-(elided as isize)..0).map(Label::Elided).collect(), letters(after)?].concat())
}

#[cfg(test)]
mod tests {
    use super::Label::{Elided, Letter};
    use super::*;

    #[test]
    fn an_implicit_output_is_the_ellipsis_and_then_the_single_letters_in_ascii_order() {
        let equation = Equation::parse("b...k, ...kA", &[4, 3]).unwrap();
        assert_eq!(equation.inputs[1], [Elided(-1), Letter('k'), Letter('A')]);
        assert_eq!(equation.output, [Elided(-2), Elided(-1), Letter('A'), Letter('b')]);
    }

    #[test]
    fn a_malformed_equation_is_refused_with_its_cause() {
        for (text, cause) in [
            ("ij,jk", "2 terms for 1 inputs"),
            ("ijk", "rank 2"),
            ("i.j", "'.'"),
            ("...i...", "'.'"),
            ("ij->ii", "repeats"),
            ("ij->k", "no input has"),
        ] {
            let message = Equation::parse(text, &[2]).unwrap_err().to_string();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
