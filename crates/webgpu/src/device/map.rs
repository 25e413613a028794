//! Formulas, as kernels of their own and as epilogues, within the bindings that every adapter has.

use std::collections::BTreeSet;

use itertools::{Itertools, chain};
use webnnc_ir::{DType, Dim, NodeId, Value, volume};
use webnnc_plan::task::{Iota, Map};
use webnnc_plan::{Formula, FormulaBuilder, Term, View};

use super::{Planner, as_integers, quads_in};
use crate::kernel::{Call, Definition, Section, Work, accumulator_type};

/// The storage buffers that every adapter gives a shader, less the result's.
const MOST_OPERANDS: usize = 7;

/// More formulas than this in one kernel would save little, and compile slowly.
const MOST_SECTIONS: usize = 8;

pub(super) fn map(planner: &mut Planner, task: Map) {
    maps(planner, vec![task]);
}

/// Independent maps share dispatches, as far as the bindings allow.
pub(super) fn maps(planner: &mut Planner, tasks: Vec<Map>) {
    let mut batch = Batch::new();
    for task in tasks {
        let task = fitted(planner, task);
        let larger = batch.clone().with(task.clone());
        if batch.sections == 0 || larger.fits(planner) {
            batch = larger;
        } else {
            batch.dispatch(planner);
            batch = Batch::new().with(task);
        }
    }
    batch.dispatch(planner);
}

fn fitted(planner: &mut Planner, mut task: Map) -> Map {
    while bound_operands(planner, &task.operands) > MOST_OPERANDS {
        task = with_one_term_stored(planner, task);
    }
    if let [(Term::Operand(_), dtype)] = &mut task.formula.terms[..] {
        let words = as_words(&task.operands[0]).zip(as_words(&task.result));
        let (source, result) =
            words.unwrap_or_else(|| (as_integers(&task.operands[0]), as_integers(&task.result)));
        task.operands = vec![source];
        task.result = result;
        *dtype = task.result.dtype;
    }
    task
}

/// Bytes four at a time, if each row of them is whole words.
fn as_words(bytes: &View) -> Option<View> {
    let last = bytes.rank() - 1;
    let mut bounds = chain([bytes.offset, bytes.shape[last]], (0..last).map(|axis| bytes.step(axis)));
    if bytes.dtype != DType::U8 || !bytes.is_dense_along(last) || bounds.any(|bound| bound.modulo(4) != 0) {
        return None;
    }
    let mut words = View { dtype: DType::U32, ..bytes.clone() };
    words.shape[last] = bytes.shape[last].div_floor(4);
    words.strides[last] = Dim::int(4);
    Some(words)
}

#[derive(Clone)]
struct Batch {
    call: Call,
    sections: usize,
    quads: Dim,
    /// Of its dearest quad.
    cost: Dim,
}

impl Batch {
    fn new() -> Self {
        Self { call: Call::new("map"), sections: 0, quads: Dim::ZERO, cost: Dim::ZERO }
    }

    fn with(self, task: Map) -> Self {
        let section = Section(self.sections);
        let (&columns, outer) = task.result.shape.split_last().expect("one axis stays");
        let quads = volume(outer) * quads_in(columns);
        let call =
            self.call.size(format!("quads{section}"), quads).size(format!("columns{section}"), columns);
        Self {
            sections: self.sections + 1,
            quads: self.quads + quads,
            cost: self.cost.max(quad_cost(&task.formula)),
            call: call.section(section, task),
        }
    }

    fn work(&self) -> Work {
        Work::for_each(self.quads, self.cost)
    }

    fn fits(&self, planner: &Planner) -> bool {
        self.sections <= MOST_SECTIONS
            && self.work().groups.is_defined()
            && self.call.has_one_word_for_each_result()
            && self.clone().finished(planner).binding_count(planner) <= MOST_OPERANDS + 1
    }

    fn finished(self, planner: &Planner) -> Call {
        self.call.define(Definition::Sections(self.sections)).moving(planner, self.quads)
    }

    fn dispatch(self, planner: &mut Planner) {
        let work = self.work();
        self.finished(planner).dispatch(planner, work);
    }
}

pub(super) fn quad_cost(formula: &Formula) -> Dim {
    Dim::from(formula.terms.len() + 1) * 16
}

pub(super) fn iota(planner: &mut Planner, Iota { result }: Iota) {
    let mut columns = FormulaBuilder::default();
    columns.accumulator(DType::I32);
    columns.cast(result.dtype);
    map(planner, columns.into_map(result));
}

/// The epilogue that only stores the sums.
pub(super) fn storing(sums: &View) -> Map {
    let mut builder = FormulaBuilder::default();
    builder.accumulator(sums.dtype);
    builder.into_map(sums.clone())
}

/// Has `sum` dispatch a kernel that takes `taken` bindings of its own. An epilogue that does not fit beside them
/// becomes a map.
pub(super) fn with_epilogue(
    planner: &mut Planner,
    taken: usize,
    epilogue: Map,
    sum: impl FnOnce(&mut Planner, Map),
) {
    if taken + bound_operands(planner, &epilogue.operands) <= MOST_OPERANDS {
        return sum(planner, epilogue);
    }
    apart(planner, epilogue, sum);
}

/// Stores the sums, and computes the epilogue from them in a map.
pub(super) fn apart(planner: &mut Planner, mut epilogue: Map, sum: impl FnOnce(&mut Planner, Map)) {
    let last = epilogue.result.rank() - 1;
    let columns = epilogue.result.shape[last];
    let mut shape = epilogue.result.shape.clone();
    shape[last] = if epilogue.formula.has(&Term::SecondAccumulator) { columns * 2 } else { columns };
    let sums = planner.allocate(accumulator_type(&epilogue.formula), &shape);
    sum(planner, storing(&sums));
    for (term, _) in &mut epilogue.formula.terms {
        let start = match term {
            Term::Accumulator => Dim::ZERO,
            Term::SecondAccumulator => columns,
            _ => continue,
        };
        *term = Term::Operand(epilogue.operands.len());
        epilogue.operands.push(sums.narrowed(last, start, columns));
    }
    map(planner, epilogue);
}

pub(super) fn bound_operands<'a>(planner: &Planner, operands: impl IntoIterator<Item = &'a View>) -> usize {
    operands.into_iter().filter(|view| planner.known_scalar(view).is_none()).count()
}

/// Computes the largest part of a formula that fits in one kernel, and gives the rest.
fn with_one_term_stored(planner: &mut Planner, task: Map) -> Map {
    let applied = task.formula.terms.iter().positions(|(term, _)| matches!(term, Term::Apply(_)));
    let parts = applied.map(|term| (term, up_to(&task, term)));
    let (term, part) = parts
        .filter(|(_, part)| bound_operands(planner, &part.operands) <= MOST_OPERANDS)
        .max_by_key(|(_, part)| bound_operands(planner, &part.operands))
        .expect("the first operator has at most three operands");
    let stored = planner.allocate(part.formula.result_type(), &task.result.shape);
    map(planner, Map { result: stored.clone(), ..part });
    reading_instead(task, term, stored)
}

fn reading_instead(mut task: Map, term: usize, view: View) -> Map {
    task.formula.terms[term].0 = Term::Operand(task.operands.len());
    task.operands.push(view);
    up_to(&task, task.formula.terms.len() - 1)
}

/// The task with only what one of its terms needs.
fn up_to(Map { formula, operands, result }: &Map, last: usize) -> Map {
    let mut needed = BTreeSet::from([last]);
    for (index, (term, _)) in formula.terms.iter().enumerate().rev() {
        if let Term::Apply(op) = term
            && needed.contains(&index)
        {
            needed.extend(op.operands().iter().map(|operand| operand.node().index()));
        }
    }
    let renumbered = |old: Value| NodeId::new(needed.range(..old.node().index()).count()).into();
    let mut builder = FormulaBuilder::default();
    for (term, dtype) in needed.iter().map(|&index| &formula.terms[index]) {
        match term {
            Term::Operand(number) => builder.operand(operands[*number].clone()),
            Term::Accumulator | Term::SecondAccumulator => {
                unreachable!("a formula that is split sums nothing")
            }
            Term::Apply(op) => builder.apply(op.map_operands(renumbered), *dtype),
        };
    }
    builder.into_map(result.clone())
}
