//! Einstein summation, as matrix products of two operands at a time.

mod equation;

use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;
use webnnc_ir::op::ReduceKind;
use webnnc_ir::{Builder, DType, Dim, Result, Value};

use self::equation::{Equation, Label};
use crate::node::Node;
use crate::ops::{MANY, Operator, op};

pub(super) const OPERATORS: &[Operator] = &[op("Einsum", 12, 1..=MANY).lower(einsum)];

/// What an open size counts as when choosing the order of products.
const TYPICAL_SIZE: f64 = 64.0;

/// A tensor, and a distinct label for each axis.
struct Term {
    value: Value,
    labels: Vec<Label>,
}

fn einsum(g: &Builder, n: &Node) -> Result<Value> {
    let (text, inputs) = (n.required::<&str>("equation")?, n.variadic()?);
    let Equation { inputs: labels, output } =
        Equation::parse(text, &inputs.iter().map(|&x| g.rank(x)).collect_vec())
            .map_err(|error| error.about(format_args!("the equation {text:?}")))?;
    let inputs = with_elided_axes_stretched(g, &inputs, &labels)?;
    let mut sum = Summation { g, sizes: FxHashMap::default() };
    let mut terms: Vec<Term> =
        inputs.into_iter().zip(labels).map(|(x, labels)| sum.term(x, labels)).try_collect()?;

    while let Some((first, second)) = sum.cheapest_pair(&terms, &output) {
        let wanted = wanted_after(&terms, [first, second], &output);
        let (b, a) = (terms.remove(second), terms.remove(first));
        terms.insert(first, sum.product(a, b, &wanted)?);
    }
    let result = sum.keep_only(terms.remove(0), &output)?;
    sum.arrange(&result, &output.iter().map(std::slice::from_ref).collect_vec())
}

/// The axes under `...` broadcast, so there an open size may turn out to be 1.
fn with_elided_axes_stretched(g: &Builder, inputs: &[Value], labels: &[Vec<Label>]) -> Result<Vec<Value>> {
    let mut joined: FxHashMap<Label, Dim> = FxHashMap::default();
    for (&label, &size) in izip!(inputs, labels).flat_map(|(&x, labels)| izip!(labels, g.shape(x))) {
        if let Label::Elided(_) = label {
            let known = joined.entry(label).or_insert(size);
            *known = g.broadcast(&[*known], &[size])?[0];
        }
    }
    let stretched = |(&x, labels): (&Value, &Vec<Label>)| {
        let shape = izip!(labels, g.shape(x)).map(|(label, size)| *joined.get(label).unwrap_or(size));
        g.stretch(x, &shape.collect_vec())
    };
    izip!(inputs, labels).map(stretched).collect()
}

/// The labels that must outlive the product of a pair of terms.
fn wanted_after(terms: &[Term], pair: [usize; 2], output: &[Label]) -> Vec<Label> {
    let others = terms.iter().enumerate().filter(|(index, _)| !pair.contains(index));
    others.flat_map(|(_, term)| &term.labels).chain(output).copied().collect()
}

struct Summation<'a> {
    g: &'a Builder<'a>,
    /// The size of each label that is not 1 everywhere.
    sizes: FxHashMap<Label, Dim>,
}

impl Summation<'_> {
    /// Takes diagonals, and drops the axes of size 1, which is all that broadcasting needs.
    fn term(&mut self, x: Value, mut labels: Vec<Label>) -> Result<Term> {
        let g = self.g;
        for (&label, &size) in labels.iter().zip(g.shape(x)).filter(|(_, size)| **size != 1) {
            let known = self.sizes.entry(label).or_insert(size);
            *known =
                g.unify(*known, size, || format!("axes with one label have sizes {known} and {size}"))?;
        }
        let units = g.shape(x).iter().positions(|&size| size == 1).collect_vec();
        units.iter().rev().for_each(|&axis| _ = labels.remove(axis));
        let mut value = g.squeeze(x, &units)?;

        while let Some((i, j)) = (0..labels.len()).tuple_combinations().find(|&(i, j)| labels[i] == labels[j])
        {
            let (adjacent, size) = (g.move_axis(value, j, i + 1)?, g.shape(value)[i]);
            let cuts = (1..labels.len()).filter(|&cut| cut != i + 1).collect_vec();
            let diagonal = g.mul(g.iota(DType::I32, size)?, size + 1)?;
            value = g.gather(g.flatten(adjacent, &cuts)?, diagonal, i)?;
            labels.remove(j);
        }
        Ok(Term { value, labels })
    }

    /// The pair of terms with the smallest product.
    fn cheapest_pair(&self, terms: &[Term], output: &[Label]) -> Option<(usize, usize)> {
        let volume = |&(first, second): &(usize, usize)| -> f64 {
            let wanted = wanted_after(terms, [first, second], output);
            let labels = terms[first].labels.iter().chain(&terms[second].labels).unique();
            let sizes = labels.filter(|label| wanted.contains(label)).map(|label| self.sizes[label].as_int());
            sizes.map(|size| size.map_or(TYPICAL_SIZE, |size| size as f64)).product()
        };
        (0..terms.len()).tuple_combinations().min_by(|a, b| volume(a).total_cmp(&volume(b)))
    }

    /// Sums over the other labels.
    fn keep_only(&self, mut term: Term, wanted: &[Label]) -> Result<Term> {
        let axes = term.labels.iter().positions(|label| !wanted.contains(label)).collect_vec();
        if !axes.is_empty() {
            term.value = self.g.reduce(ReduceKind::Sum, term.value, &axes, false)?;
            term.labels.retain(|label| wanted.contains(label));
        }
        Ok(term)
    }

    /// Makes one axis of each group of labels. A label that the term lacks counts as size 1.
    fn arrange(&self, term: &Term, groups: &[&[Label]]) -> Result<Value> {
        let axes = |group: &&[Label]| {
            group.iter().filter_map(|label| term.labels.iter().position(|own| own == label)).collect_vec()
        };
        let size = |group| axes(group).into_iter().map(|axis| self.g.shape(term.value)[axis]).product();
        let ordered = self.g.transpose(term.value, &groups.iter().flat_map(axes).collect_vec())?;
        self.g.reshape(ordered, &groups.iter().map(size).collect_vec())
    }

    fn product(&self, a: Term, b: Term, wanted: &[Label]) -> Result<Term> {
        let a = self.keep_only(a, &[wanted, &b.labels].concat())?;
        let b = self.keep_only(b, &[wanted, &a.labels].concat())?;
        let (shared, rows): (Vec<_>, Vec<_>) = a.labels.iter().partition(|label| b.labels.contains(label));
        let (batch, inner): (Vec<_>, Vec<_>) = shared.iter().partition(|label| wanted.contains(label));
        let columns = b.labels.iter().copied().filter(|label| !shared.contains(label)).collect_vec();

        if inner.is_empty() {
            let labels = [&a.labels[..], &columns].concat();
            let each = labels.chunks(1).collect_vec();
            let value = self.g.mul(self.arrange(&a, &each)?, self.arrange(&b, &each)?)?;
            return Ok(Term { value, labels });
        }
        let matrices =
            |term, sides: [&[Label]; 2]| self.arrange(term, &batch.chunks(1).chain(sides).collect_vec());
        let product = self.g.matmul(matrices(&a, [&rows, &inner])?, matrices(&b, [&inner, &columns])?)?;
        let labels = [&batch[..], &rows, &columns].concat();
        let value = self.g.reshape(product, &labels.iter().map(|label| self.sizes[label]).collect_vec())?;
        Ok(Term { value, labels })
    }
}
