//! Convolutions and products between dequantized tensors, which multiply the integers instead.
//!
//! WebNN's int8 kernels need such a weight as plain integers beside its scales, so the files hold it that way.

use webnnc_ir::op::*;
use webnnc_ir::{DType, Dim, Result, Stage, Value, dims, volume};

use super::elementwise::Fused;
use super::lower::Frame;
use super::view::View;
use super::weights::Packed;
use crate::kernels::pack::{Blocks, Encoding};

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

impl Frame<'_, '_> {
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

    /// The operands as integers, if the operator's are dequantized and each pixel or row fills whole words.
    pub(super) fn integer_operands(&self, op: &Op) -> Option<IntegerOperands> {
        let (input, weight) = match *op {
            Op::Conv2d(Conv2d { input, filter, groups: 1, filter_layout: FilterLayout::Ohwi, .. }) => {
                (input, filter)
            }
            Op::Gemm(Gemm { a, b, a_transpose: false, b_transpose: true, .. }) => (a, b),
            _ => return None,
        };
        let (input, weight) = (self.dequantized(input)?, self.dequantized(weight)?);
        let shape = self.graph.shape(weight.real);
        let all_parameters = |operand: Dequantized, fit: &dyn Fn(&[Dim]) -> bool| {
            operand.zero_point.iter().chain([&operand.scale]).all(|&value| fit(self.graph.shape(value)))
        };
        let is_per_output =
            |own: &[Dim]| volume(own) == 1 || (own.len() == shape.len() && volume(&own[1..]) == 1);
        let suits = self.graph.stage(weight.integers) == Stage::Compile
            && shape[shape.len() - 1].modulo(4) == 0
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
        fused: &mut Fused,
    ) -> Result<Value> {
        fused.accumulator(DType::I32);
        fused.cast(DType::F32);
        for scale in [operands.input.scale, operands.weight.scale] {
            let scale = self.view(scale)?;
            fused.combine(BinaryKind::Mul, self.s.reshape(&scale, &[scale.volume()]).broadcast(shape));
        }
        Ok(fused.last())
    }

    /// The input less its zero point. Only its real values are in memory, and dividing gives the integers back.
    pub(super) fn centred_input(&mut self, IntegerOperands { input, .. }: IntegerOperands) -> Result<View> {
        let [real, scale] = self.views([input.real, input.scale])?;
        let mut steps = Fused::of(&real);
        let quotient = steps.combine(BinaryKind::Div, scale.broadcast(&real.shape));
        steps.apply(Unary::new(UnaryKind::RoundEven, quotient), DType::F32);
        steps.cast(DType::I16);
        Ok(self.s.map(steps, &real.shape))
    }

    pub(super) fn packed_integers(
        &mut self,
        IntegerOperands { weight, .. }: IntegerOperands,
    ) -> Result<Packed> {
        let integers = self.view(weight.integers)?;
        let zero_point = weight.zero_point.map(|value| self.view(value)).transpose()?;
        let zero_point = zero_point.map_or_else(|| self.s.scalar(DType::F32, 0), Ok)?;
        // The kernel's bytes have no sign.
        let shift = self.s.scalar(DType::F32, if integers.dtype == DType::I8 { 128 } else { 0 })?;
        let (outputs, words) = (integers.shape[0], volume(&integers.shape[1..]).div_floor(4));
        Ok(self.s.in_setup(|s| {
            let mut unsigned = |view: View, dtype| {
                let mut shifted = Fused::of(&view);
                shifted.cast(DType::F32);
                shifted.combine(BinaryKind::Add, shift.broadcast(&view.shape));
                shifted.cast(dtype);
                s.map(shifted, &view.shape).buffer
            };
            let per_output = [&[outputs], &vec![Dim::ONE; integers.rank() - 1][..]].concat();
            let zeros = unsigned(zero_point.broadcast(&per_output), DType::F32);
            let bytes = unsigned(integers, DType::U8);
            let zeros = s.pack(&View::whole(zeros, DType::F32, &dims![outputs, 1])).words.address();
            Packed {
                encoding: Encoding::Integer { shared_zero: None },
                blocks: Blocks { scales: 0.into(), zeros, count: 1.into() }.list(),
                ..s.pack(&View::whole(bytes, DType::F32, &dims![outputs, words]))
            }
        }))
    }
}
