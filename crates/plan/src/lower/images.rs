//! Convolutions and pools, on images whose channels come last.

use webnnc_ir::op::{BinaryKind, Conv2d, ConvTranspose2d, Pool2d, PoolKind, layout_permutation, permuted};
use webnnc_ir::{Dim, Result, Stage, Value, dims, internal, volume};

use super::Lowering;
use super::elementwise::Epilogue;
use super::integers::IntegerOperands;
use crate::task::{Combination, Convolution, Direction, Geometry, Product, Window};
use crate::{Device, FormulaBuilder, View};

/// The options that all these operators have, as the IR writes them.
pub(super) struct WindowOptions {
    pub window: [Dim; 2],
    /// Top, bottom, left and right.
    pub padding: [Dim; 4],
    pub strides: [usize; 2],
    pub dilations: [usize; 2],
}

impl WindowOptions {
    pub fn geometry(self, image: &View, result_shape: &[Dim]) -> Geometry {
        let Self { window, padding: [top, bottom, left, right], strides, dilations } = self;
        Geometry {
            image: [image.shape[1], image.shape[2]],
            grid: [result_shape[1], result_shape[2]],
            window,
            strides,
            dilations,
            padding_before: [top, left],
            padding_after: [bottom, right],
        }
    }
}

/// A [`Window`] whose image and epilogue are not in that task's form yet.
struct Windows {
    combination: Combination,
    direction: Direction,
    image: View,
    weights: Option<View>,
    geometry: Geometry,
}

/// Each `shape` below is that of the operator's result.
impl<D: Device> Lowering<'_, '_, D> {
    pub(super) fn convolve(
        &mut self,
        op: &Conv2d,
        shape: &[Dim],
        integers: Option<IntegerOperands>,
        epilogue: Epilogue,
    ) -> Result<()> {
        let &Conv2d { padding, strides, dilations, groups, .. } = op;
        let to_ohwi = layout_permutation(op.filter_layout.name(), "ohwi");
        let [outputs, height, width, inputs] = permuted(self.graph.shape(op.filter), &to_ohwi)[..] else {
            return Err(internal!("a filter's rank is not 4"));
        };
        let image = match integers {
            Some(operands) => self.centred_input(operands)?,
            None => self.view(op.input)?,
        };
        let geometry =
            WindowOptions { window: [height, width], padding, strides, dilations }.geometry(&image, shape);

        let is_depthwise = inputs == 1 && outputs == groups as i64 && groups > 1;
        if is_depthwise {
            let weights = Some(self.arranged_filter(op.filter, &permuted(&to_ohwi, &[1, 2, 3, 0]))?);
            let windows = Windows {
                combination: Combination::Weighted,
                direction: Direction::Forward,
                image,
                weights,
                geometry,
            };
            self.combine_windows(windows, shape, epilogue);
            return Ok(());
        }

        let outputs_of_group = outputs.div_floor(groups);
        let is_stored_in_columns = groups == 1 && to_ohwi.is_sorted();
        let filter = match integers {
            Some(operands) => self.integer_matrix(operands)?,
            None if is_stored_in_columns && let Some(narrow) = self.narrow_matrix(op.filter) => narrow,
            None => self.matrix(op.filter, |planner, filter| {
                planner.reshape(
                    &filter.permuted(&to_ohwi),
                    &dims![groups, outputs_of_group, height * width * inputs],
                )
            })?,
        };
        let epilogue =
            epilogue.seen_as(self.planner, &dims![volume(&shape[..3]), groups, outputs_of_group], &[1, 0, 2]);
        self.planner
            .device
            .convolution(self.planner, Convolution { image, groups, geometry, filter, epilogue });
        Ok(())
    }

    /// A contiguous filter, with its axes in this order.
    pub(super) fn arranged_filter(&mut self, filter: Value, order: &[usize]) -> Result<View> {
        let view = self.view(filter)?.permuted(order);
        Ok(match self.graph.stage(filter) {
            Stage::Compile => self.planner.in_set_up(|planner| planner.contiguous(&view)),
            _ => self.planner.contiguous(&view),
        })
    }

    /// A product gives each tap's share of every pixel, and a window adds up the shares that overlap.
    pub(super) fn convolve_transposed(
        &mut self,
        op: &ConvTranspose2d,
        shape: &[Dim],
        epilogue: Epilogue,
    ) -> Result<()> {
        let &ConvTranspose2d { padding, strides, dilations, groups, .. } = op;
        let to_hwoi = layout_permutation(op.filter_layout.name(), "hwoi");
        let [height, width, outputs, all_inputs] = permuted(self.graph.shape(op.filter), &to_hwoi)[..] else {
            return Err(internal!("a filter's rank is not 4"));
        };
        let image = self.view(op.input)?;
        let geometry =
            WindowOptions { window: [height, width], padding, strides, dilations }.geometry(&image, shape);
        let direction = Direction::Transposed;
        let inputs = all_inputs.div_floor(groups);

        let is_depthwise = inputs == 1 && outputs == 1;
        if is_depthwise {
            let weights = Some(self.arranged_filter(op.filter, &to_hwoi)?);
            let windows = Windows { combination: Combination::Weighted, direction, image, weights, geometry };
            self.combine_windows(windows, shape, epilogue);
            return Ok(());
        }

        let pixels = volume(&image.shape[..3]);
        let columns = geometry.taps() * outputs;
        let right = self.matrix(op.filter, |planner, filter| {
            planner.reshape(&filter.permuted(&to_hwoi), &dims![columns, groups, inputs]).permuted(&[1, 0, 2])
        })?;
        let image = self.planner.contiguous(&image);
        let left = self.planner.reshape(&image, &dims![pixels, groups, inputs]).permuted(&[1, 0, 2]);
        let shares = self.planner.allocate(image.dtype, &dims![pixels, groups, geometry.taps(), outputs]);
        let mut sums = Epilogue { builder: FormulaBuilder::default(), result: shares.clone() };
        sums.builder.accumulator(image.dtype);
        let sums = sums.seen_as(self.planner, &dims![pixels, groups, columns], &[1, 0, 2]);
        self.planner.device.product(self.planner, Product { left, right, epilogue: sums });

        let image = shares.permuted(&[0, 2, 1, 3]);
        let windows =
            Windows { combination: Combination::Overlap, direction, image, weights: None, geometry };
        self.combine_windows(windows, shape, epilogue);
        Ok(())
    }

    pub(super) fn pool(&mut self, op: &Pool2d, shape: &[Dim], epilogue: Epilogue) -> Result<()> {
        let &Pool2d { window_dimensions: window, padding, strides, dilations, .. } = op;
        let mut image = self.view(op.input)?;
        let combination = match op.kind {
            PoolKind::Max => Combination::Max,
            PoolKind::Average => Combination::Average,
            PoolKind::L2 => {
                let mut squares = FormulaBuilder::reading(&image);
                squares.combine(BinaryKind::Mul, image.clone());
                image = self.planner.compute(squares, &image.shape);
                Combination::Sum
            }
        };
        let geometry = WindowOptions { window, padding, strides, dilations }.geometry(&image, shape);
        let windows = Windows { combination, direction: Direction::Forward, image, weights: None, geometry };
        self.combine_windows(windows, shape, epilogue);
        Ok(())
    }

    fn combine_windows(&mut self, windows: Windows, shape: &[Dim], epilogue: Epilogue) {
        let Windows { combination, direction, image, weights, geometry } = windows;
        let image = self.planner.contiguous(&image);
        let epilogue = epilogue.seen_as(self.planner, &[volume(&shape[..3]), shape[3]], &[0, 1]);
        let task = Window { combination, direction, batch: shape[0], image, weights, geometry, epilogue };
        self.planner.device.window(self.planner, task);
    }
}
