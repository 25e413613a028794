//! Folds, searches and running sums along the middle axis of `[outer, length, inner]`.
//!
//! A team takes a piece of a line. If a line has several, their totals are a shorter line for the next stage.

use webnnc_ir::op::{ArgKind, BinaryKind};
use webnnc_ir::{DType, Dim, MAX_SIZE, Number};
use webnnc_plan::task::{Reduction, ReductionKind};
use webnnc_plan::{Arm, View};

use super::Planner;
use super::team::{LaneLimits, MOST_THREADS, Neighbours, Teams, lanes_for};
use crate::kernel::{Best, Call, Definition, Work};

/// The longest pieces.
const FOLD_SPAN: i64 = 1 << 16;
const SCAN_SPAN: i64 = 1 << 11;

/// Reading an element, and combining it with care.
const ELEMENT_COST: i64 = 16;

pub(super) fn reduction(planner: &mut Planner, Reduction { kind, input, result }: Reduction) {
    let [outer, length, inner] = input.shape[..] else { unreachable!("the task says so") };
    let shaped = |shape: &[Dim]| result.reinterpreted(result.dtype, shape);
    let totals = shaped(&[outer, Dim::ONE, inner]);
    match kind {
        ReductionKind::Fold(kind) => Fold { kind, divisor: None }.whole(planner, &input, &totals),
        ReductionKind::Mean => {
            Fold { kind: BinaryKind::Add, divisor: Some(length) }.whole(planner, &input, &totals);
        }
        ReductionKind::Position(kind, _) => position(planner, kind, &input, &shaped(&[outer, inner])),
        ReductionKind::RunningSum { exclusive, reversed } => {
            let axes: &[usize] = if reversed { &[1] } else { &[] };
            let scan =
                Scan { input: input.reversed(axes), result: shaped(&input.shape).reversed(axes), exclusive };
            scan.run(planner);
        }
    }
}

/// The lines of a tensor, each cut into `count` pieces of `span`.
struct Pieces<'a> {
    input: &'a View,
    count: Dim,
    span: Dim,
}

impl<'a> Pieces<'a> {
    fn whole(input: &'a View) -> Self {
        Self { input, count: Dim::ONE, span: input.shape[1] }
    }

    fn of(input: &'a View, span: i64) -> Self {
        Self { input, count: input.shape[1].div_ceil(span), span: span.into() }
    }

    /// A tensor with an element for each piece.
    fn allocate_totals(&self, planner: &mut Planner) -> View {
        planner.allocate(self.input.dtype, &[self.input.shape[0], self.count, self.input.shape[2]])
    }

    /// A call with what `pieces.wgsl` needs, and its work.
    fn call(&self, shader: &'static str, most_lanes: i32) -> (Call, Work) {
        let [outer, length, inner] = self.input.shape[..] else { unreachable!("it has lines") };
        let (neighbours, share, typical) =
            if inner == 1 { (Neighbours::Lanes, 8, 64) } else { (Neighbours::Teams, 64, 16) };
        let teams = Teams {
            count: outer * self.count * inner,
            threads: MOST_THREADS,
            lanes: lanes_for(
                self.span,
                share,
                LaneLimits { typical: most_lanes.min(typical), most: most_lanes },
            ),
            neighbours,
        };
        let call = teams
            .bind(Call::new(shader))
            .alias("Element", self.input.dtype)
            .size("length", length)
            .size("inner", inner)
            .size("pieces", self.count)
            .size("span", self.span)
            .read("input", self.input);
        (call, teams.work(self.span * ELEMENT_COST))
    }
}

#[derive(Clone, Copy)]
struct Fold {
    kind: BinaryKind,
    /// Present for a mean.
    divisor: Option<Dim>,
}

impl Fold {
    /// Two stages are enough for any length.
    fn whole(self, planner: &mut Planner, input: &View, result: &View) {
        planner.either(Dim::int(FOLD_SPAN).at_least(input.shape[1]), |planner, arm| {
            if arm == Arm::Then {
                return self.each(planner, &Pieces::whole(input), result);
            }
            let pieces = Pieces::of(input, FOLD_SPAN);
            let totals = pieces.allocate_totals(planner);
            Self { divisor: self.divisor.map(|_| Dim::ONE), ..self }.each(planner, &pieces, &totals);
            self.each(planner, &Pieces::whole(&totals), result);
        });
    }

    fn each(self, planner: &mut Planner, pieces: &Pieces, result: &View) {
        let dtype = result.dtype;
        let (call, work) = pieces.call("reduce", MOST_THREADS);
        call.flag("mean", self.divisor.is_some())
            .define(Definition::Combine { kind: self.kind, dtype })
            .size("divisor", self.divisor.unwrap_or(Dim::ONE))
            .read("identity", &planner.scalar(dtype, self.identity(dtype)))
            .write("result", result)
            .dispatch(planner, work);
    }

    fn identity(self, dtype: DType) -> Number {
        let range = if dtype == DType::Bool { Some((0, 1)) } else { dtype.integer_range() };
        match self.kind {
            BinaryKind::Mul => 1.into(),
            BinaryKind::Max => range.map_or(f64::NEG_INFINITY.into(), |(least, _)| Number::Int(least)),
            BinaryKind::Min => range.map_or(f64::INFINITY.into(), |(_, most)| Number::Int(most)),
            _ => 0.into(),
        }
    }
}

fn position(planner: &mut Planner, kind: ArgKind, input: &View, result: &View) {
    let best = if kind == ArgKind::Min { Best::Least } else { Best::Greatest };
    let (call, work) = Pieces::whole(input).call("position", MOST_THREADS);
    call.define(Definition::Beats { best, dtype: input.dtype })
        .define(Definition::Cast { name: "as_result", from: DType::I32, to: result.dtype })
        .write("result", result)
        .dispatch(planner, work);
}

pub(super) struct Scan {
    pub input: View,
    pub result: View,
    pub exclusive: bool,
}

impl Scan {
    pub fn run(&self, planner: &mut Planner) {
        self.stage(planner, MAX_SIZE);
    }

    /// No line is longer than `longest`, which ends the stages for an open length.
    fn stage(&self, planner: &mut Planner, longest: i64) {
        let dtype = self.input.dtype;
        let length = if longest <= SCAN_SPAN { longest.into() } else { self.input.shape[1] };
        planner.either(Dim::int(SCAN_SPAN).at_least(length), |planner, arm| {
            if arm == Arm::Then {
                let nothing = planner.scalar(dtype, 0).broadcast(&[Dim::ONE; 3]);
                return self.each(planner, &Pieces::whole(&self.input), &nothing);
            }
            let pieces = Pieces::of(&self.input, SCAN_SPAN);
            let totals = pieces.allocate_totals(planner);
            Fold { kind: BinaryKind::Add, divisor: None }.each(planner, &pieces, &totals);
            let carries = pieces.allocate_totals(planner);
            Self { input: totals, result: carries.clone(), exclusive: true }
                .stage(planner, longest / SCAN_SPAN + 1);
            self.each(planner, &pieces, &carries);
        });
    }

    fn each(&self, planner: &mut Planner, pieces: &Pieces, carries: &View) {
        // Each lane adds up the totals of all those before it.
        let (call, work) = pieces.call("scan", 32);
        call.define(Definition::Combine { kind: BinaryKind::Add, dtype: self.input.dtype })
            .size("is_exclusive", i32::from(self.exclusive))
            .read("carry", carries)
            .write("result", &self.result)
            .dispatch(planner, work);
    }
}
