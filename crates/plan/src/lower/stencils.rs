//! Convolutions and pools on separate planes. Their results lie in planes too, behind a view whose channels come last.

use webnnc_ir::op::{Conv2d, Pool2d, PoolKind, layout_permutation, permuted};
use webnnc_ir::{DType, Dim, NodeId, Op, Result, Type, Value};

use super::Lowering;
use super::elementwise::Epilogue;
use super::images::WindowOptions;
use crate::task::{Channels, Combination, Stencil};
use crate::{Device, FormulaBuilder, View};

const TO_PLANES: [usize; 4] = [0, 3, 1, 2];
const FROM_PLANES: [usize; 4] = [0, 2, 3, 1];

/// What a convolution and a pool have in common.
struct Layer {
    input: Value,
    combination: Combination,
    options: WindowOptions,
    /// Those of a group.
    inputs: Dim,
    groups: Dim,
    /// With the order that makes it `oihw`.
    filter: Option<(Value, Vec<usize>)>,
}

impl<D: Device> Lowering<'_, '_, D> {
    fn layer(&self, op: &Op) -> Option<Layer> {
        match *op {
            Op::Conv2d(Conv2d {
                input, filter, filter_layout, padding, strides, dilations, groups, ..
            }) => {
                let order = layout_permutation(filter_layout.name(), "oihw");
                let [_, inputs, height, width] = permuted(self.graph.shape(filter), &order)[..] else {
                    return None;
                };
                Some(Layer {
                    input,
                    combination: Combination::Weighted,
                    options: WindowOptions { window: [height, width], padding, strides, dilations },
                    inputs,
                    groups: groups.into(),
                    filter: Some((filter, order.to_vec())),
                })
            }
            Op::Pool2d(Pool2d {
                kind,
                input,
                window_dimensions: window,
                padding,
                strides,
                dilations,
                ..
            }) => {
                let combination = match kind {
                    PoolKind::Max => Combination::Max,
                    PoolKind::Average if dilations == [1, 1] => Combination::Average,
                    _ => return None,
                };
                Some(Layer {
                    input,
                    combination,
                    options: WindowOptions { window, padding, strides, dilations },
                    inputs: Dim::ONE,
                    groups: self.graph.shape(input)[3],
                    filter: None,
                })
            }
            _ => None,
        }
    }

    /// Lowers a node and its epilogue as a stencil, if the device prefers that. `ty` is that of the epilogue's result.
    pub(super) fn as_stencil(
        &mut self,
        id: NodeId,
        builder: &FormulaBuilder,
        ty: &Type,
    ) -> Result<Option<View>> {
        let op = &self.graph.node(id).op;
        let shape = self.graph.shape(id.into());
        let is_float32 = |layer: &Layer| self.graph.dtype(layer.input) == DType::F32;
        let Some(layer) = self.layer(op).filter(is_float32).filter(|_| self.integer_operands(op).is_none())
        else {
            return Ok(None);
        };
        let Layer { input, combination, options, inputs, groups, filter } = layer;
        let image = self.view(input)?;
        let geometry = options.geometry(&image, shape);
        let outputs = if filter.is_some() { shape[3].div_floor(groups) } else { Dim::ONE };
        let channels = Channels { groups, inputs, outputs, are_planes: image.is_dense_along(2) };
        if !self.planner.device.prefers_planes(channels, &geometry) {
            return Ok(None);
        }
        let planes = self.planner.allocate(ty.dtype, &permuted(shape, &TO_PLANES)).permuted(&FROM_PLANES);
        let Some(result) = planes.reshaped(&ty.shape) else { return Ok(None) };

        let weights = filter.map(|(filter, order)| self.arranged_filter(filter, &order)).transpose()?;
        let epilogue =
            Epilogue { builder: builder.clone(), result: planes }.seen_as(self.planner, shape, &TO_PLANES);
        let task =
            Stencil { combination, image: image.permuted(&TO_PLANES), groups, weights, geometry, epilogue };
        self.planner.device.stencil(self.planner, task);
        Ok(Some(result))
    }
}
