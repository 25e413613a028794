//! A group of fused nodes, as a map of its own or as the epilogue of a product or a window.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::*;
use webnnc_ir::{Dim, NodeId, Result, Type, Value, internal};

use super::Lowering;
use super::fusion::takes_epilogue;
use crate::task::Map;
use crate::{Device, FormulaBuilder, Planner, View};

/// What follows a product or a window, and the tensor that it ends in.
pub(super) struct Epilogue {
    pub builder: FormulaBuilder,
    pub result: View,
}

impl Epilogue {
    /// For a task that sees its result in this shape, with the axes then put in this order.
    pub fn seen_as(self, planner: &mut Planner<impl Device>, shape: &[Dim], order: &[usize]) -> Map {
        let FormulaBuilder { formula, operands } = self.builder;
        let mut arrange = |view: &View| planner.reshape(view, shape).permuted(order);
        Map { formula, operands: operands.iter().map(&mut arrange).collect(), result: arrange(&self.result) }
    }
}

impl<D: Device> Lowering<'_, '_, D> {
    /// `root` is the group's last node.
    pub(super) fn lower_group(&mut self, root: NodeId) -> Result<View> {
        let graph = self.graph;
        let mut builder = FormulaBuilder::default();
        let mut terms: FxHashMap<Value, Value> = FxHashMap::default();
        let mut summing_node = None;
        for id in self.groups.members(root).iter().rev().copied().chain([root]).collect_vec() {
            let op = &graph.node(id).op;
            let ty = graph.ty(id.into());
            let term = if takes_epilogue(op) {
                summing_node = Some(id);
                self.start_epilogue(op, ty, &mut builder)?
            } else {
                let op = op.try_map_operands(|_, operand| match terms.get(&operand) {
                    Some(&term) => Ok(term),
                    None if matches!(op, Op::Reshape(_)) => Ok(builder.operand(self.view(operand)?)),
                    None => Ok(builder.operand(self.view(operand)?.broadcast(&ty.shape))),
                })?;
                if let Op::Reshape(reshape) = op { reshape.input } else { builder.apply(op, ty.dtype) }
            };
            terms.insert(id.into(), term);
        }

        let ty = graph.ty(root.into());
        let Some(id) = summing_node else { return Ok(self.planner.compute(builder, &ty.shape)) };
        let result = self.allocate(ty);
        self.planner.origin = graph.node(id).origin.clone();
        self.lower_with_epilogue(id, Epilogue { builder, result: result.clone() })?;
        Ok(result)
    }

    /// The terms that give an operator's result from its sums.
    fn start_epilogue(&mut self, op: &Op, ty: &Type, builder: &mut FormulaBuilder) -> Result<Value> {
        let sums = match self.integer_operands(op) {
            Some(operands) => self.rescaled_sums(operands, &ty.shape, builder)?,
            None => builder.accumulator(ty.dtype),
        };
        Ok(match *op {
            Op::Gemm(Gemm { c: Some(bias), .. })
            | Op::Conv2d(Conv2d { bias: Some(bias), .. })
            | Op::ConvTranspose2d(ConvTranspose2d { bias: Some(bias), .. }) => {
                builder.combine(BinaryKind::Add, self.view(bias)?.broadcast(&ty.shape))
            }
            Op::Pool2d(Pool2d { kind: PoolKind::L2, .. }) => {
                builder.apply(Unary::new(UnaryKind::Sqrt, sums), ty.dtype)
            }
            _ => sums,
        })
    }

    fn lower_with_epilogue(&mut self, id: NodeId, epilogue: Epilogue) -> Result<()> {
        let whole = &self.graph.node(id).op;
        let shape = self.graph.shape(id.into());
        let integers = self.integer_operands(whole);
        match whole {
            Op::Gemm(op) => self.gemm(op, integers, epilogue),
            Op::Matmul(op) => self.matmul(op, shape, epilogue),
            Op::IntegerMatmul(op) => self.integer_matmul(op, epilogue),
            Op::Conv2d(op) => self.convolve(op, shape, integers, epilogue),
            Op::ConvTranspose2d(op) => self.convolve_transposed(op, shape, epilogue),
            Op::Pool2d(op) => self.pool(op, shape, epilogue),
            _ => Err(internal!("{} has no epilogue", whole.name())),
        }
    }
}
