//! Softmax and the norms, each in one kernel over rows of float32s.

use webnnc_ir::{DType, Dim};
use webnnc_plan::task::Norm;

use super::{Call, Work, arguments, element, math};
use crate::lang::*;

/// Consecutive float32s.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub start: Val,
    pub length: Val,
}

impl Row {
    /// Combines `term(offset, vector)` over the row, and leaves the result in every lane.
    pub fn fold(
        self,
        identity: f64,
        term: impl Fn(Val, Val) -> Val,
        combine: impl Fn(Val, Val) -> Val,
    ) -> Val {
        let totals = [identity; 2].map(|identity| var(F32x4.of(identity)));
        let bytes = self.length * 4;
        let term = |at: Val| term(at, load(F32x4, self.start + at));
        range_by(0, bytes & -32, 32, |at| {
            totals[0].set(combine(totals[0], term(at)));
            totals[1].set(combine(totals[1], term(at + 16)));
        });
        range_by(bytes & -32, bytes, 16, |at| {
            let is_inside = lanes([0, 4, 8, 12]).lt((bytes - at).splat());
            totals[0].set(combine(totals[0], is_inside.select(term(at), identity)));
        });
        combine(totals[0], totals[1]).across_lanes(combine)
    }

    pub fn sum(self, term: impl Fn(Val, Val) -> Val) -> Val {
        self.fold(0.0, term, |a, b| a + b)
    }

    /// The mean of `term(vector)`, as a float64. That of equal elements is exact, and a long row does not drift.
    fn mean(self, term: impl Fn(Val) -> Val) -> Val {
        let totals = [(); 2].map(|()| var(F64x2.of(0)));
        let include = |x: Val| {
            totals[0].set(totals[0] + x.to(F64x2));
            totals[1].set(totals[1] + x.shuffle(x, [2, 3, 2, 3]).to(F64x2));
        };
        let bytes = self.length * 4;
        range_by(0, bytes & -16, 16, |at| include(term(load(F32x4, self.start + at))));
        range_by(bytes & -16, bytes, 16, |at| {
            let is_inside = lanes([0, 4, 8, 12]).lt((bytes - at).splat());
            include(is_inside.select(term(load(F32x4, self.start + at)), 0.0));
        });
        let total = totals[0] + totals[1];
        (total.lane(0) + total.lane(1)) / self.length.to(F64)
    }

    /// Writes `function(offset, vector)` for each element, and no more.
    pub fn map(self, target: Val, function: impl FnOnce(Val, Val) -> Val) {
        range_by(0, self.length, 4, |index| {
            let at = index * 4;
            let value = function(at, load(F32x4, self.start + at));
            element::write_vector(DType::F32, target + at, value, self.length - index);
        });
    }

    /// Writes `exp(x - peak)` in whole vectors, and returns their sum.
    pub fn exponentiate(self, peak: Val, target: Val) -> Val {
        self.sum(|at, x| {
            let weight = math::exp_of_negative(x - peak);
            store(target + at, weight);
            weight
        })
    }

    /// The greatest element. A NaN is passed over, which is enough for a softmax: its weight spoils the sum.
    pub fn peak(self, term: impl Fn(Val, Val) -> Val) -> Val {
        self.fold(f64::NEG_INFINITY, term, |peak, x| peak.at_least(x))
    }
}

arguments!(NormalizeArguments { input, output, length, scale, bias });

/// A unit is a row. For a softmax, scratch memory holds its weights, in whole vectors.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Normalize {
    pub norm: Norm,
    /// The bits of a float64.
    pub epsilon: u64,
    pub has_scale: bool,
    pub has_bias: bool,
}

impl Normalize {
    pub fn work(&self, rows: Dim, length: Dim) -> Work {
        match self.norm {
            Norm::Softmax => Work::new(rows, length * 4 + 50).with_scratch(length * 4 + 32),
            Norm::Layer | Norm::RootMeanSquare => Work::new(rows, length + 50),
        }
    }

    pub(super) fn write(&self, call: &Call) {
        let NormalizeArguments { input, output, length, scale, bias } = NormalizeArguments::read(call);
        let one = F32x4.of(1);
        call.for_each_unit(|unit| {
            let offset = unit * length * 4;
            let row = Row { start: input + offset, length };
            let output = output + offset;
            if self.norm == Norm::Softmax {
                let factor = one / row.exponentiate(row.peak(|_, x| x), call.scratch);
                return Row { start: call.scratch, length }.map(output, |_, weight| weight * factor);
            }
            // In two parts, since what rounding drops of the mean may be as large as the deviation.
            let mean = (self.norm == Norm::Layer).then(|| {
                let mean = row.mean(|x| x);
                let rounded = mean.to(F32);
                [rounded, (mean - rounded.to(F64)).to(F32)].map(Val::splat)
            });
            let centred = |x: Val| mean.map_or(x, |[rounded, rest]| x - rounded - rest);
            let square = |x: Val| x * x;
            let variance = row.mean(|x| square(centred(x))).to(F32).splat();
            let factor = one / (variance + f64::from_bits(self.epsilon)).sqrt();
            row.map(output, |at, x| {
                let normal = centred(x) * factor;
                let scaled = if self.has_scale { normal * load(F32x4, scale + at) } else { normal };
                if self.has_bias { scaled + load(F32x4, bias + at) } else { scaled }
            });
        });
    }
}
