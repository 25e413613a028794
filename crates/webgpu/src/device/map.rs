//! Formulas, as kernels of their own and as epilogues, within the bindings that every adapter has.

use std::collections::BTreeSet;

use itertools::Itertools;
use webnnc_ir::{DType, Dim, NodeId, Value, volume};
use webnnc_plan::task::{Iota, Map};
use webnnc_plan::{Formula, FormulaBuilder, Term, View};

use super::{Planner, as_integers, quads_in};
use crate::kernel::{Call, Work, accumulator_type};

/// The storage buffers that every adapter gives a shader, less the result's.
const MOST_OPERANDS: usize = 7;

pub(super) fn map(planner: &mut Planner, mut task: Map) {
    while bound_operands(planner, &task.operands) > MOST_OPERANDS {
        task = with_one_term_stored(planner, task);
    }
    if let [(Term::Operand(_), dtype)] = &mut task.formula.terms[..] {
        task.operands = task.operands.iter().map(as_integers).collect();
        task.result = as_integers(&task.result);
        *dtype = task.result.dtype;
    }
    let (&columns, outer) = task.result.shape.split_last().expect("one axis stays");
    let rows = volume(outer);
    let work = Work::for_each(rows * quads_in(columns), quad_cost(&task.formula));
    Call::new("map").size("rows", rows).size("columns", columns).epilogue(task).dispatch(planner, work);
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
    let sums = planner.allocate(accumulator_type(&epilogue.formula), &epilogue.result.shape);
    sum(planner, storing(&sums));
    let accumulator = epilogue.formula.terms.iter().position(|(term, _)| *term == Term::Accumulator);
    map(planner, reading_instead(epilogue, accumulator.expect("an epilogue reads its sums"), sums));
}

fn bound_operands<'a>(planner: &Planner, operands: impl IntoIterator<Item = &'a View>) -> usize {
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
            Term::Accumulator => builder.accumulator(*dtype),
            Term::Apply(op) => builder.apply(op.map_operands(renumbered), *dtype),
        };
    }
    builder.into_map(result.clone())
}
