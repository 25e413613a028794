//! Each class's probability, from those of the pairs: Wu, Lin and Weng's second method, as LIBSVM has it.
//!
//! It minimises `pᵀQp` over probabilities `p`, one class at a time. Its tolerance is loose, so only the same
//! steps, stopped at the same point, give the same numbers.

use webnnc_ir::{Builder, DType, Dim, Result, Trip, Type, Value, dims};

/// LIBSVM's limit, which a loop can keep.
const MAX_SWEEPS: usize = 100;

/// How many a static graph holds. Random problems of up to 30 classes took at most 7.
const UNROLLED_SWEEPS: usize = 12;

/// `beats` is `[samples, classes, classes]`: the chance that the row's class beats the column's.
pub(super) fn couple(g: &Builder, beats: Value, classes: usize) -> Result<Value> {
    let (loses, samples) = (g.transpose_matrices(beats)?, g.shape(beats)[0]);
    let diagonal = g.sum_over(g.mul(loses, loses)?, &[2])?;
    let q = g.sub(g.mul(diagonal, identity(g, classes)?)?, g.mul(beats, loses)?)?;
    let mut p = g.full(&Type::new(DType::F32, dims![samples, classes, 1]), 1.0 / classes as f64)?;
    if g.may_be_dynamic() {
        p = g.repeat(MAX_SWEEPS.into(), g.scalar(DType::Bool, 1)?, &[p], &|nested, _, carried| {
            let (g, q, diagonal) = (&nested.g, nested.capture(q)?, nested.capture(diagonal)?);
            let (p, moved) = Problem { g, q, diagonal, classes }.sweep(carried[0])?;
            let count = g.reshape(g.sum_over(g.cast(moved, DType::I32)?, &[0])?, &[])?;
            Ok(Trip { goes_on: g.greater(count, 0)?, carried: vec![p], scanned: Vec::new() })
        })?[0];
    } else {
        g.note(format!(
            "on WebNN, an SVM's probabilities are refined at most {UNROLLED_SWEEPS} times, not {MAX_SWEEPS}"
        ));
        for _ in 0..UNROLLED_SWEEPS {
            (p, _) = Problem { g, q, diagonal, classes }.sweep(p)?;
        }
    }
    g.squeeze(p, &[2])
}

fn identity(g: &Builder, size: usize) -> Result<Value> {
    let along = |axis| g.coordinates(DType::I32, &[Dim::from(size); 2], axis);
    g.cast(g.equal(along(0)?, along(1)?)?, DType::F32)
}

struct Problem<'a> {
    g: &'a Builder<'a>,
    q: Value,
    diagonal: Value,
    classes: usize,
}

impl Problem<'_> {
    /// Improves each class in turn, in the samples that have not settled, and tells which those were.
    fn sweep(&self, start: Value) -> Result<(Value, Value)> {
        let (g, mut p) = (self.g, start);
        let error = g.max_over(g.abs(self.residual(start)?)?, &[1])?;
        let moves = g.greater_or_equal(error, 0.005 / self.classes as f64)?;
        for class in 0..self.classes {
            let step = g.narrow(g.div(self.residual(p)?, self.diagonal)?, 1, class, 1)?;
            let unit = g.narrow(identity(g, self.classes)?, 1, class, 1)?;
            p = g.div(g.add(p, g.mul(step, unit)?)?, g.add(step, 1)?)?;
        }
        Ok((g.select(moves, p, start)?, moves))
    }

    /// `pᵀQp - Qp`, which is zero at the minimum.
    fn residual(&self, p: Value) -> Result<Value> {
        let (g, qp) = (self.g, self.g.matmul(self.q, p)?);
        g.sub(g.sum_over(g.mul(p, qp)?, &[1])?, qp)
    }
}
