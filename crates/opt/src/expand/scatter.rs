//! Scattering to rows that may repeat. WebNN leaves a repeated index to the browser, and Chromium sums its
//! updates, so each row gets one update here. The others go to a spare row, which is then cut off.

use webnnc_ir::op::{Binary, ScatterND, ScatterRows};
use webnnc_ir::{Builder, DType, Dim, Result, Stage, Type, Value};

use super::chains::{Chains, FEW};

pub(super) fn expand(g: &Builder, op: &ScatterRows) -> Result<Value> {
    if g.ty(op.updates).is_empty() {
        return Ok(op.input);
    }
    let (dtype, spare) = (g.dtype(op.input), g.shape(op.input)[0]);
    let rows = g.min(g.max(g.cast(op.rows, DType::I32)?, 0)?, spare - 1)?;
    let operator = op.reduction.operator(dtype);
    let are_few = Dim::from(FEW).at_least(g.shape(rows)[0]).is_proven();
    if operator.is_none() && !are_few && g.stage(rows) != Stage::Compile {
        return write_with_spare(g, op.input, keep_last(g, rows, spare)?, op.updates);
    }

    let chains = Chains::of(g, rows)?;
    let updates = match operator {
        Some(kind) => {
            let working = if dtype == DType::Bool { DType::I32 } else { dtype };
            let old = g.cast(g.gather(op.input, rows, 0)?, working)?;
            let new = chains.accumulate(g, kind, g.cast(op.updates, working)?)?;
            g.cast(g.push(Binary::new(kind, old, new))?, dtype)?
        }
        None => op.updates,
    };
    if chains.longest <= 1 {
        return write(g, op.input, rows, updates);
    }
    write_with_spare(g, op.input, g.select(chains.is_last, rows, spare)?, updates)
}

/// Sends all but the last update of each row to `spare`, with no sorting and for any number of them.
///
/// Each round looks at one bit of the updates' positions, from the highest. Updates with that bit set mark
/// their row, and those without it drop out if their row is marked. Marks work however a browser joins them.
fn keep_last(g: &Builder, mut rows: Value, spare: Dim) -> Result<Value> {
    let count = g.shape(rows)[0];
    let blank = g.full(&Type::new(DType::F32, [spare + 1]), 0)?;
    let ones = g.full(&Type::new(DType::F32, [count]), 1)?;
    let mut low_bits = g.iota(DType::I32, count)?;
    for bit in (0..g.doublings(count)?).rev().map(|place| 1_i64 << place) {
        let is_set = g.greater_or_equal(low_bits, bit)?;
        low_bits = g.select(is_set, g.sub(low_bits, bit)?, low_bits)?;
        let marking = g.select(is_set, rows, spare)?;
        let marks = write(g, blank, marking, ones)?;
        let is_marked = g.greater(g.gather(marks, rows, 0)?, 0)?;
        rows = g.select(is_marked, marking, rows)?;
    }
    Ok(rows)
}

fn write(g: &Builder, input: Value, rows: Value, updates: Value) -> Result<Value> {
    g.push(ScatterND::new(input, g.unsqueeze(rows, &[1])?, updates))
}

fn write_with_spare(g: &Builder, matrix: Value, rows: Value, updates: Value) -> Result<Value> {
    let padded = g.pad_axis(matrix, 0, [Dim::ZERO, Dim::ONE], 0)?;
    g.narrow(write(g, padded, rows, updates)?, 0, 0, g.shape(matrix)[0])
}
