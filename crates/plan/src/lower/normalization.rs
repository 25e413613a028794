//! Softmax and the norms.

use webnnc_ir::op::{LayerNormalization, RmsNormalization, Softmax, inverse_permutation};
use webnnc_ir::{Result, Value};

use super::Lowering;
use super::layout::{as_rows, moved_last};
use crate::task::{Norm, Normalization};
use crate::{Device, View};

#[derive(Default)]
struct Parameters {
    epsilon: f64,
    scale: Option<Value>,
    bias: Option<Value>,
}

impl<D: Device> Lowering<'_, '_, D> {
    pub(super) fn softmax(&mut self, op: &Softmax) -> Result<View> {
        self.normalize(Norm::Softmax, op.input, &[op.axis], Parameters::default())
    }

    pub(super) fn layer_norm(&mut self, op: &LayerNormalization) -> Result<View> {
        let parameters = Parameters { epsilon: op.epsilon, scale: op.scale, bias: op.bias };
        self.normalize(Norm::Layer, op.input, &op.axes, parameters)
    }

    pub(super) fn rms_norm(&mut self, op: &RmsNormalization) -> Result<View> {
        let parameters = Parameters { epsilon: op.epsilon, scale: op.scale, bias: None };
        self.normalize(Norm::RootMeanSquare, op.input, &op.axes, parameters)
    }

    fn normalize(
        &mut self,
        norm: Norm,
        input: Value,
        axes: &[usize],
        parameters: Parameters,
    ) -> Result<View> {
        let input = self.view(input)?;
        let order = moved_last(input.rank(), axes);
        let input = self.planner.contiguous(&input.permuted(&order));
        let result = self.planner.allocate(input.dtype, &input.shape);
        let task = Normalization {
            norm,
            epsilon: parameters.epsilon,
            input: as_rows(&input, axes.len()),
            scale: parameters.scale.map(|scale| self.contiguous_view(scale)).transpose()?,
            bias: parameters.bias.map(|bias| self.contiguous_view(bias)).transpose()?,
            result: as_rows(&result, axes.len()),
        };
        self.planner.device.normalization(self.planner, task);
        Ok(result.permuted(&inverse_permutation(&order)))
    }
}
