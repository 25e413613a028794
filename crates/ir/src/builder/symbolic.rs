//! Folding small integer tensors whose elements are sizes, which is how shape arithmetic disappears.

use std::cell::RefCell;

use super::Builder;
use crate::op::*;
use crate::{DType, Dim, Result, Stage, Tensor, Type, Value, eval};

/// Shapes and paddings are short, and expressions cost far more than numbers.
pub(super) const MAX_ELEMENTS: usize = 64;

impl Builder<'_> {
    pub(super) fn fold_symbolic(&self, op: &Op, types: &[Type]) -> Result<Option<Vec<Value>>> {
        let is_small = |ty: &Type| ty.volume().as_usize().is_some_and(|count| count <= MAX_ELEMENTS);
        let known_by_load = op.operands().iter().all(|&operand| self.stage(operand) != Stage::Run);
        if !known_by_load || !types.iter().all(|ty| is_small(ty) && !ty.dtype.is_float()) {
            return Ok(None);
        }
        let results = match op {
            _ if op.only_moves_data() => self.moved(op, types),
            Op::Cast(cast) if self.dtype(cast.input).is_float() => {
                self.truncated(cast.input).map(|dims| vec![dims])
            }
            Op::Reduce(reduce) => self.reduced(reduce).map(|dim| vec![vec![dim]]),
            _ => self.elementwise(op, &types[0]).map(|dims| vec![dims]),
        };
        let Some(results) = results.filter(|results| results.iter().flatten().all(|dim| dim.is_defined()))
        else {
            return Ok(None);
        };
        let leaves = results.into_iter().zip(types).map(|(values, ty)| Leaf::Dims { ty: ty.clone(), values });
        leaves.map(|leaf| self.push(leaf)).collect::<Result<_>>().map(Some)
    }

    /// The elements of a small constant or symbolic tensor of integers.
    pub fn as_dims(&self, value: Value) -> Option<Vec<Dim>> {
        match self.op(value) {
            Op::Leaf(Leaf::Dims { values, .. }) => Some(values.clone()),
            Op::Leaf(Leaf::Constant(constant)) if constant.len() <= MAX_ELEMENTS => {
                let numbers = constant.tensor().ok()?.numbers();
                numbers.into_iter().map(|number| Dim::from_arg(Arg::Number(number)).ok()).collect()
            }
            _ => None,
        }
    }

    /// Runs the evaluator on indices into a pool of the elements, and then looks its results up there.
    fn moved(&self, op: &Op, types: &[Type]) -> Option<Vec<Vec<Dim>>> {
        let mut pool = Vec::new();
        let mut tensors = Vec::new();
        let mut operands = Vec::new();
        op.for_each_operand(|name, value| operands.push((name, value)));
        for (name, value) in operands {
            tensors.push(if op.role(name) == Role::Indices {
                self.as_constant(value)?.tensor().ok()?
            } else {
                let first = pool.len() as i64;
                pool.extend(self.as_dims(value)?);
                Tensor::new(self.ty(value).sizes()?, (first..pool.len() as i64).collect())
            });
        }
        let places = RefCell::new(0..);
        let op =
            op.map_operands(|_| crate::NodeId::new(places.borrow_mut().next().unwrap_or_default()).into());
        let types: Vec<Type> = types.iter().map(|ty| ty.with_dtype(DType::I64)).collect();
        let results = eval::apply(&op, &|value| tensors[value.node().index()].clone(), &types).ok()?;
        let look_up =
            |tensor: &Tensor| tensor.elements::<i64>().iter().map(|&index| pool[index as usize]).collect();
        Some(results.iter().map(look_up).collect())
    }

    fn reduced(&self, reduce: &Reduce) -> Option<Dim> {
        let combine: fn(Dim, Dim) -> Dim = match reduce.kind {
            ReduceKind::Sum => |a, b| a + b,
            ReduceKind::Product => |a, b| a * b,
            ReduceKind::Min => Dim::min,
            ReduceKind::Max => Dim::max,
            _ => return None,
        };
        let takes_all = reduce.axes.len() == self.rank(reduce.input);
        self.as_dims(reduce.input).filter(|_| takes_all)?.into_iter().reduce(combine)
    }

    fn elementwise(&self, op: &Op, ty: &Type) -> Option<Vec<Dim>> {
        let stretched = |value| {
            let expand = Expand::new(value, ty.shape.clone()).into();
            self.moved(&expand, std::slice::from_ref(ty))?.pop()
        };
        let operands: Vec<Vec<Dim>> = op.operands().into_iter().map(stretched).collect::<Option<_>>()?;
        let element = |index: usize| {
            let result = element(op, &operands.iter().map(|operand| operand[index]).collect::<Vec<_>>())?;
            // Sizes fit in 32 bits wherever the graph is valid, so only narrower types could wrap.
            let ((low, high), (least, greatest)) = (result.range(), ty.dtype.integer_range()?);
            let is_wide = ty.dtype.bits() >= 32 && !ty.dtype.is_unsigned() && result.as_int().is_none();
            let fits = least <= low.into() && greatest >= high.into();
            (is_wide || fits || ty.dtype == DType::Bool).then_some(result)
        };
        (0..ty.volume().as_usize()?).map(element).collect()
    }
}

/// One element of an elementwise operator. Truth values are 0 and 1.
fn element(op: &Op, operands: &[Dim]) -> Option<Dim> {
    let not = |truth: Dim| Dim::ONE - truth;
    Some(match (op, operands) {
        (Op::Binary(binary), &[a, b]) => match binary.kind {
            BinaryKind::Add => a + b,
            BinaryKind::Sub => a - b,
            BinaryKind::Mul => a * b,
            BinaryKind::Div => a.div_trunc(b),
            BinaryKind::Min => a.min(b),
            BinaryKind::Max => a.max(b),
            BinaryKind::Pow => std::iter::repeat_n(a, b.as_usize().filter(|&power| power <= 8)?).product(),
        },
        (Op::Remainder(remainder), &[a, b]) => match remainder.kind {
            RemainderKind::Floored => a.modulo(b),
            RemainderKind::Truncated => a - a.div_trunc(b) * b,
        },
        (Op::Bitwise(op), &[a, b]) => bitwise(op.kind, a, b)?,
        (Op::Compare(compare), &[a, b]) => match compare.kind {
            CompareKind::Equal => a.is_equal(b),
            CompareKind::NotEqual => not(a.is_equal(b)),
            CompareKind::Lesser => a.is_less(b),
            CompareKind::Greater => b.is_less(a),
            CompareKind::GreaterOrEqual => not(a.is_less(b)),
            CompareKind::LesserOrEqual => not(b.is_less(a)),
        },
        (Op::Logical(logical), &[a, b]) => match logical.kind {
            LogicalKind::And => a.min(b).min(1),
            LogicalKind::Or => a.max(b).min(1),
            LogicalKind::Xor => (a.min(1) - b.min(1)).abs(),
        },
        (Op::Predicate(Predicate { kind: PredicateKind::Not, .. }), &[a]) => not(a.min(1)),
        (Op::Unary(unary), &[a]) => match unary.kind {
            UnaryKind::Neg => -a,
            UnaryKind::Abs => a.abs(),
            UnaryKind::Relu => a.max(0),
            UnaryKind::Sign => a.clamp(-1, 1),
            _ => return None,
        },
        (Op::Clamp(Clamp { min_value, max_value, .. }), &[a]) => {
            let limit = |number: Number| number.as_i128().clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            a.clamp(min_value.map_or(i64::MIN, limit), max_value.map_or(i64::MAX, limit))
        }
        (Op::Cast(Cast { data_type: DType::Bool, .. }), &[a]) => not(a.is_equal(0)),
        (Op::Cast(_), &[a]) => a,
        (Op::Where(_), &[condition, then, otherwise]) => condition.min(1).select(then, otherwise),
        _ => return None,
    })
}

/// The bit operations that are arithmetic: shifts by a known amount, and masks of the low or the high bits.
fn bitwise(kind: BitwiseKind, a: Dim, b: Dim) -> Option<Dim> {
    let factor = || b.as_usize().filter(|&amount| amount < 32).map(|amount| 1_i64 << amount);
    let masked = |x: Dim, mask: Dim| {
        let mask = mask.as_int()?;
        let modulus = if mask < 0 { mask.checked_neg()? } else { mask.checked_add(1)? };
        let low_bits = (modulus.count_ones() == 1).then(|| x.modulo(modulus))?;
        Some(if mask < 0 { x - low_bits } else { low_bits })
    };
    let both = || masked(a, b).or_else(|| masked(b, a));
    Some(match kind {
        BitwiseKind::And => both()?,
        BitwiseKind::Or => a + b - both()?,
        BitwiseKind::Xor => a + b - both()? * 2,
        BitwiseKind::ShiftLeft => a * factor()?,
        BitwiseKind::ShiftRight => a.div_floor(factor()?),
    })
}
