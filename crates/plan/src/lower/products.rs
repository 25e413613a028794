//! Matrix products.

use webnnc_ir::op::*;
use webnnc_ir::{DType, Dim, Result, Stage, Value, internal, volume};

use super::Lowering;
use super::elementwise::{Epilogue, Terms};
use super::integers::IntegerOperands;
use crate::task::Product;
use crate::weights::{Arithmetic, integer_weight, weight_of};
use crate::{Device, Planner, View};

impl<D: Device> Planner<'_, D> {
    /// Multiplies all the rows of a tensor by one matrix.
    pub(super) fn multiply_rows(&mut self, left: &View, right: D::Matrix, columns: Dim, epilogue: Epilogue) {
        let (depth, outer) = left.shape.split_last().expect("it has rows");
        self.multiply_stack(left, [Dim::ONE, volume(outer), *depth], right, columns, epilogue);
    }

    /// `left_shape` is that of the left operand as a stack of matrices.
    fn multiply_stack(
        &mut self,
        left: &View,
        left_shape: [Dim; 3],
        right: D::Matrix,
        columns: Dim,
        epilogue: Epilogue,
    ) {
        let [items, rows, _] = left_shape;
        let left = self.reshape(left, &left_shape);
        let left = self.with_dense_rows(&left);
        let epilogue = epilogue.seen_as(self, &[items, rows, columns], &[0, 1, 2]);
        self.device.product(self, Product { left, right, epilogue });
    }

    /// A stack of `[depth, columns]` matrices, in the form that [`Planner::pack`] takes.
    fn as_columns(&mut self, right: &View, stack: &[Dim]) -> View {
        let (&inner, outer) = stack.split_last().unwrap_or((&Dim::ONE, &[]));
        let matrix = &right.shape[right.rank() - 2..];
        self.reshape(right, &[volume(outer), inner, matrix[0], matrix[1]]).transposed()
    }
}

impl<D: Device> Lowering<'_, '_, D> {
    /// An operand whose first axis is the product's columns, if it is a weight that can stay as it is stored.
    pub(super) fn narrow_matrix(&mut self, operand: Value) -> Option<D::Matrix> {
        self.planner.pack_weights(&[weight_of(self.graph, operand)?], Arithmetic::Float)
    }

    /// Packs an operand once as the model loads if it can, and otherwise on each run. `arrange` gives its matrices.
    pub(super) fn matrix(
        &mut self,
        operand: Value,
        arrange: impl FnOnce(&mut Planner<D>, View) -> View,
    ) -> Result<D::Matrix> {
        let view = self.view(operand)?;
        let pack = |planner: &mut Planner<D>| {
            let matrices = arrange(planner, view);
            planner.pack(&matrices)
        };
        Ok(if self.graph.stage(operand) == Stage::Compile {
            self.planner.in_set_up(pack)
        } else {
            pack(self.planner)
        })
    }

    pub(super) fn gemm(
        &mut self,
        op: &Gemm,
        integers: Option<IntegerOperands>,
        epilogue: Epilogue,
    ) -> Result<()> {
        let columns = self.graph.shape(op.b)[if op.b_transpose { 0 } else { 1 }];
        if let Some(operands) = integers {
            let left = self.centred_input(operands)?;
            let right = self.integer_matrix(operands)?;
            self.planner.multiply_rows(&left, right, columns, epilogue);
            return Ok(());
        }
        let right = match op.b_transpose {
            true if let Some(narrow) = self.narrow_matrix(op.b) => narrow,
            true => self.matrix(op.b, |_, right| right)?,
            false => self.matrix(op.b, |_, right| right.transposed())?,
        };
        let left = self.view(op.a)?;
        let left = if op.a_transpose { left.transposed() } else { left };
        self.planner.multiply_rows(&left, right, columns, epilogue);
        Ok(())
    }

    /// `shape` is the result's.
    pub(super) fn matmul(&mut self, op: &Matmul, shape: &[Dim], epilogue: Epilogue) -> Result<()> {
        let (stack, &[rows, columns]) = shape.split_last_chunk().expect("a product is a stack of matrices");
        let (right_stack, &[depth, _]) =
            self.graph.shape(op.b).split_last_chunk().expect("and so is its operand");
        let left = self.view(op.a)?;
        let left = left.broadcast(&[stack, &left.shape[left.rank() - 2..]].concat());

        let real_sizes = |sizes: &[Dim]| sizes.iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
        let has_one_matrix = volume(right_stack) == 1;
        let right = if has_one_matrix {
            self.matrix(op.b, |planner, right| planner.as_columns(&right, &[]))?
        } else if real_sizes(right_stack) == real_sizes(stack) {
            self.matrix(op.b, |planner, right| planner.as_columns(&right, right_stack))?
        } else {
            let right = self.view(op.b)?.broadcast(&[stack, &[depth, columns]].concat());
            let right = self.planner.as_columns(&right, stack);
            self.planner.pack(&right)
        };
        if has_one_matrix || volume(stack) == 1 {
            self.planner.multiply_rows(&left, right, columns, epilogue);
        } else {
            self.planner.multiply_stack(&left, [volume(stack), rows, depth], right, columns, epilogue);
        }
        Ok(())
    }

    pub(super) fn integer_matmul(&mut self, op: &IntegerMatmul, epilogue: Epilogue) -> Result<()> {
        let weight = integer_weight(self.graph, op)?;
        let right = self.planner.pack_weights(&[&weight], Arithmetic::Integer);
        let right = right.ok_or_else(|| internal!("the device has accepted integers that it cannot pack"))?;
        let left = self.centred(op.a, op.a_zero_point)?;
        self.planner.multiply_rows(&left, right, weight.ty().shape[0], epilogue);
        Ok(())
    }

    /// Bytes less their zero point, once for all the products that read them.
    fn centred(&mut self, bytes: Value, zero_point: Value) -> Result<View> {
        if let Some(known) = self.centred_bytes.get(&[bytes, zero_point]) {
            return Ok(known.clone());
        }
        let shape = self.graph.shape(bytes);
        let mut terms = Terms::default();
        let mut widened = |value| -> Result<Value> {
            let term = self.term(&mut terms, value, shape)?;
            Ok(terms.builder.apply(Cast::new(term, DType::I16), DType::I16))
        };
        let difference = Binary::new(BinaryKind::Sub, widened(bytes)?, widened(zero_point)?);
        terms.builder.apply(difference, DType::I16);
        let view = self.planner.compute(terms.builder, shape);
        self.centred_bytes.insert([bytes, zero_point], view.clone());
        Ok(view)
    }
}
