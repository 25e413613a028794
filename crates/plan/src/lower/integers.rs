//! Convolutions and products between dequantized tensors, which multiply the integers instead.
//!
//! The shared passes leave such a weight as plain integers beside its scales, for any back end's int8 kernels.

use webnnc_ir::op::*;
use webnnc_ir::{DType, Dim, Result, Stage, Value, dims, volume};

use super::Lowering;
use crate::task::IntegerMatrix;
use crate::{Device, FormulaBuilder, Operator, Planner, View};

/// A longer sum of products of two differences of bytes could pass 32 bits.
const MAX_DEPTH: usize = i32::MAX as usize / (255 * 255);

/// `(integers - zero_point) * scale`, for bytes.
#[derive(Clone, Copy)]
struct Dequantized {
    real: Value,
    integers: Value,
    zero_point: Option<Value>,
    scale: Value,
}

/// The weight has a row for each output, and its parameters are for each output or for all.
#[derive(Clone, Copy)]
pub(super) struct IntegerOperands {
    input: Dequantized,
    weight: Dequantized,
}

impl<D: Device> Lowering<'_, '_, D> {
    fn dequantized(&self, real: Value) -> Option<Dequantized> {
        let graph = self.graph;
        let &Op::Binary(Binary { kind: BinaryKind::Mul, a: steps, b: scale }) = graph.op(real) else {
            return None;
        };
        let (floats, zero_point) = match *graph.op(steps) {
            Op::Binary(Binary { kind: BinaryKind::Sub, a, b }) => (a, Some(b)),
            _ => (steps, None),
        };
        let &Op::Cast(Cast { input: integers, data_type: DType::F32 }) = graph.op(floats) else {
            return None;
        };
        let (low, high) = graph.dtype(integers).integer_range().filter(|(low, high)| high - low == 255)?;
        let all_are = |value, holds: &dyn Fn(f64) -> bool| {
            let tensor = graph.as_constant(value).and_then(|constant| constant.tensor().ok());
            tensor.is_some_and(|tensor| tensor.elements::<f64>().iter().all(|&number| holds(number)))
        };
        let is_byte = |number: f64| number.fract() == 0.0 && (low..=high).contains(&(number as i128));
        let is_regular = zero_point.is_none_or(|zero_point| all_are(zero_point, &is_byte))
            && all_are(scale, &|scale| (1e-30..1e30).contains(&scale.abs()))
            && graph.shape(integers) == graph.shape(real);
        is_regular.then_some(Dequantized { real, integers, zero_point, scale })
    }

    /// The operands as integers, if the operator's are dequantized and the device takes each pixel or row of them.
    pub(super) fn integer_operands(&self, op: &Op) -> Option<IntegerOperands> {
        let (input, weight) = match *op {
            Op::Conv2d(Conv2d { input, filter, groups: 1, filter_layout: FilterLayout::Ohwi, .. }) => {
                (input, filter)
            }
            Op::Gemm(Gemm { a, b, a_transpose: false, b_transpose: true, .. }) => (a, b),
            _ => return None,
        };
        let input = self.dequantized(input)?;
        let weight = self.dequantized(weight)?;
        let shape = self.graph.shape(weight.real);
        let all_parameters = |operand: Dequantized, fit: &dyn Fn(&[Dim]) -> bool| {
            operand.zero_point.iter().chain([&operand.scale]).all(|&value| fit(self.graph.shape(value)))
        };
        let is_per_output =
            |own: &[Dim]| volume(own) == 1 || (own.len() == shape.len() && volume(&own[1..]) == 1);
        let suits = self.graph.stage(weight.integers) == Stage::Compile
            && self.planner.device.accepts(Operator::IntegerProduct { depth: shape.last()?.as_usize()? })
            && volume(&shape[1..]).as_usize().is_some_and(|depth| depth <= MAX_DEPTH)
            && all_parameters(input, &|own| volume(own) == 1)
            && all_parameters(weight, &is_per_output);
        suits.then_some(IntegerOperands { input, weight })
    }

    /// Starts an epilogue with the real sums.
    pub(super) fn rescaled_sums(
        &mut self,
        operands: IntegerOperands,
        shape: &[Dim],
        builder: &mut FormulaBuilder,
    ) -> Result<Value> {
        builder.accumulator(DType::I32);
        builder.cast(DType::F32);
        for scale in [operands.input.scale, operands.weight.scale] {
            let scale = self.view(scale)?;
            builder
                .combine(BinaryKind::Mul, self.planner.reshape(&scale, &[scale.volume()]).broadcast(shape));
        }
        Ok(builder.last())
    }

    /// The input less its zero point. Only its real values are in memory, and dividing gives the integers back.
    pub(super) fn centred_input(&mut self, IntegerOperands { input, .. }: IntegerOperands) -> Result<View> {
        let real = self.view(input.real)?;
        let scale = self.view(input.scale)?;
        let mut steps = FormulaBuilder::reading(&real);
        let quotient = steps.combine(BinaryKind::Div, scale.broadcast(&real.shape));
        steps.apply(Unary::new(UnaryKind::RoundEven, quotient), DType::F32);
        steps.cast(DType::I16);
        Ok(self.planner.compute(steps, &real.shape))
    }

    pub(super) fn integer_matrix(
        &mut self,
        IntegerOperands { weight, .. }: IntegerOperands,
    ) -> Result<D::Matrix> {
        let integers = self.view(weight.integers)?;
        let zero_point = self.optional_view(weight.zero_point)?;
        let zero_point = zero_point.unwrap_or_else(|| self.planner.scalar(DType::F32, 0));
        // The task's bytes have no sign.
        let shift = self.planner.scalar(DType::F32, if integers.dtype == DType::I8 { 128 } else { 0 });
        let columns = integers.shape[0];
        let per_column = [&[columns], &vec![Dim::ONE; integers.rank() - 1][..]].concat();
        Ok(self.planner.in_set_up(|planner| {
            let zero_points = shifted(planner, &zero_point.broadcast(&per_column), &shift, DType::F32);
            let bytes = shifted(planner, &integers, &shift, DType::U8);
            let matrix = IntegerMatrix {
                bytes: bytes.reinterpreted(DType::U8, &[columns, volume(&integers.shape[1..])]),
                zero_points: zero_points.reinterpreted(DType::F32, &dims![columns, 1]),
            };
            planner.device.pack_integers(planner, &matrix)
        }))
    }
}

/// `view + shift`, as this type.
fn shifted(planner: &mut Planner<impl Device>, view: &View, shift: &View, dtype: DType) -> View {
    let mut builder = FormulaBuilder::reading(view);
    builder.cast(DType::F32);
    builder.combine(BinaryKind::Add, shift.broadcast(&view.shape));
    builder.cast(dtype);
    planner.compute(builder, &view.shape)
}
