//! Noticing when a 64-bit value leaves the int32 that it is computed in.
//!
//! A step that could overflow is repeated in float32, which is inexact but does not wrap. The graph
//! gains an output that says where the two disagree, and the module throws in place of a wrong result.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, DType, Graph, Origin, Port, Result, Stage, Value, error};

/// The least magnitude that an int32 may fail to hold.
pub(super) const LIMIT: f64 = (1_u32 << 31) as f64;

/// A result that wrapped is off by at least 2³², and rounding accounts for far less than this.
const TOLERANCE: f64 = LIMIT / 2.0;

/// The checks so far: for each, the largest error, and the node that it is about.
#[derive(Default)]
pub(super) struct Checks(RefCell<Vec<(Value, Origin)>>);

impl Checks {
    /// Demands that an integer result is near a float32 estimate of it.
    pub fn compare(&self, g: &Builder, result: Value, estimate: Value) -> Result<()> {
        self.add(g, g.abs(g.sub(estimate, g.cast(result, DType::F32)?)?)?)
    }

    pub fn forbid(&self, g: &Builder, condition: Value) -> Result<()> {
        self.add(g, g.mul(g.cast(condition, DType::F32)?, LIMIT)?)
    }

    fn add(&self, g: &Builder, errors: Value) -> Result<()> {
        let worst = g.max_over(g.flatten(errors, &[])?, &[0])?;
        if g.stage(worst) != Stage::Compile {
            self.0.borrow_mut().push((worst, g.origin()));
        } else if g.force(worst, "a range check")?.elements::<f64>()[0] > TOLERANCE {
            return Err(error!("a 64-bit result does not fit in the int32 that the target computes in")
                .with_help("compile for a device that has int64, with --target LIMITS.json"));
        }
        Ok(())
    }

    /// Adds the output with a flag for each check, if there are any, and returns their nodes.
    pub fn finish(self, g: &Builder, outputs: &mut Vec<Port>) -> Result<Vec<Origin>> {
        let (errors, origins): (Vec<Value>, Vec<Origin>) = self.0.into_inner().into_iter().unzip();
        if !errors.is_empty() {
            let groups = errors.chunks(super::indexing::MAX_OPERANDS).map(|group| g.concat(group, 0));
            let all = g.concat(&groups.collect::<Result<Vec<_>>>()?, 0)?;
            // Not every device has 8-bit outputs.
            let name = crate::OVERFLOW_FLAGS.into();
            outputs.push(Port { name, value: g.cast(g.greater(all, TOLERANCE)?, DType::I32)? });
        }
        Ok(origins)
    }
}

/// Upper bounds on the magnitudes of a graph's integers, which spare most steps their check.
pub(super) struct Magnitudes<'a> {
    graph: &'a Graph,
    bounds: FxHashMap<Value, f64>,
}

impl<'a> Magnitudes<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let mut this = Self { graph, bounds: FxHashMap::default() };
        for (id, node) in graph.nodes() {
            for (index, ty) in node.types.iter().enumerate() {
                let Some((low, high)) = ty.dtype.integer_range() else { continue };
                let bound = match this.computed(&node.op) {
                    // These wrap at zero, from where any value is one step away.
                    _ if ty.dtype.is_unsigned() && ty.dtype.bits() <= 32 => LIMIT,
                    Some(bound) => bound.min(LIMIT),
                    None => this.copied(&node.op),
                };
                this.bounds.insert(id.result(index), bound.min(high.max(-low) as f64));
            }
        }
        this
    }

    fn bound(&self, value: Value) -> f64 {
        self.bounds.get(&value).copied().unwrap_or(LIMIT)
    }

    /// Sums of sizes are taken to fit, as they do in any graph that a browser can build.
    pub fn may_overflow(&self, op: &Op, stage: Stage) -> bool {
        let adds_sizes = stage == Stage::Load
            && matches!(op, Op::Binary(Binary { kind: BinaryKind::Add | BinaryKind::Sub, .. }));
        !adds_sizes && self.computed(op).is_some_and(|bound| bound >= LIMIT)
    }

    /// The bound on an operator that can make a number larger than its operands.
    fn computed(&self, op: &Op) -> Option<f64> {
        let count = |x, axes: &[usize]| -> f64 {
            axes.iter().map(|&axis| self.graph.shape(x)[axis].range().1 as f64).product()
        };
        Some(match *op {
            Op::Binary(Binary { kind, a, b }) => match kind {
                BinaryKind::Add | BinaryKind::Sub => self.bound(a) + self.bound(b),
                BinaryKind::Mul => self.bound(a) * self.bound(b),
                BinaryKind::Div => {
                    self.bound(a) / self.graph.as_scalar(b).map_or(1.0, |b| b.as_f64().abs().max(1.0))
                }
                BinaryKind::Pow => self.bound(a).max(1.0).powf(self.bound(b)),
                BinaryKind::Max | BinaryKind::Min => return None,
            },
            Op::Unary(Unary { kind: UnaryKind::Abs | UnaryKind::Neg, input }) => self.bound(input),
            Op::CumulativeSum(CumulativeSum { input, axis, .. }) => self.bound(input) * count(input, &[axis]),
            Op::Reduce(Reduce { kind, input, ref axes, .. }) => match kind {
                ReduceKind::Max | ReduceKind::Min => return None,
                ReduceKind::Product => self.bound(input).powf(count(input, axes)),
                ReduceKind::SumSquare => self.bound(input).powi(2) * count(input, axes),
                _ => self.bound(input) * count(input, axes),
            },
            _ => return None,
        })
    }

    /// The bound on any other operator.
    fn copied(&self, op: &Op) -> f64 {
        let largest = |magnitudes: &mut dyn Iterator<Item = f64>| magnitudes.fold(0.0, f64::max);
        match op {
            Op::Leaf(Leaf::Constant(constant)) if constant.ty().dtype.bits() == 64 => {
                let magnitude = |&int: &i64| (int as f64).abs();
                constant.tensor().map_or(LIMIT, |all| largest(&mut all.elements().iter().map(magnitude)))
            }
            Op::Leaf(Leaf::Dims { values, .. }) => {
                largest(&mut values.iter().map(|dim| match dim.as_int() {
                    Some(int) => (int as f64).abs(),
                    None => (dim.abs().range().1 as f64).min(LIMIT),
                }))
            }
            Op::Leaf(Leaf::Iota { length, .. }) => (length.range().1 as f64).min(LIMIT),
            Op::ArgMinMax(arg) => self.graph.shape(arg.input)[arg.axis].range().1 as f64,
            Op::Leaf(_) | Op::Pad(_) | Op::Clamp(_) | Op::QuantizeLinear(_) => LIMIT,
            _ => {
                let mut bounds = Vec::new();
                op.for_each_operand(|name, operand| {
                    bounds.extend((op.role(name) != Role::Indices).then(|| self.bound(operand)))
                });
                largest(&mut bounds.into_iter())
            }
        }
    }
}
