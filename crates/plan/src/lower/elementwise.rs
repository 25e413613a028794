//! A group of fused nodes, as a map of its own or as the epilogue of a product or a window.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::*;
use webnnc_ir::{Dim, NodeId, Result, Type, Value, internal, volume};

use super::Lowering;
use super::fusion::takes_epilogue;
use crate::task::Map;
use crate::{Device, FormulaBuilder, Planner, Term, View};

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

/// A formula as it is put together, and the term for each value in it.
#[derive(Default)]
pub(super) struct Terms {
    pub builder: FormulaBuilder,
    known: FxHashMap<Value, Value>,
}

impl<D: Device> Lowering<'_, '_, D> {
    /// `root` is the group's last node.
    pub(super) fn lower_group(&mut self, root: NodeId) -> Result<View> {
        let graph = self.graph;
        let ty = graph.ty(root.into());
        let mut terms = Terms::default();
        self.add_group(&mut terms, root, None)?;
        let summing = self.groups.summing_members(graph, root);
        let Some(&first) = summing.first() else {
            let result = self.destination(root)?.unwrap_or_else(|| self.allocate(ty));
            self.planner.compute_into(terms.builder, &result);
            return Ok(result);
        };

        self.planner.origin = graph.node(first).origin.clone();
        if let Some(result) = self.as_stencil(first, &terms.builder, ty)? {
            return Ok(result);
        }

        // A task sees its result as rows, and must not need a copy for that.
        let columns = *graph.shape(first.into()).last().expect("sums come in rows");
        let as_rows = [volume(&ty.shape[..ty.rank().saturating_sub(1)]), columns];
        let has_rows = |view: &View| ty.shape.last() == Some(&columns) && view.reshaped(&as_rows).is_some();
        let result = self.destination(root)?.filter(has_rows).unwrap_or_else(|| self.allocate(ty));
        let epilogue = Epilogue { builder: terms.builder, result: result.clone() };
        if summing.len() == 1 {
            self.lower_with_epilogue(first, epilogue)?;
        } else {
            self.multiply_siblings(&summing, columns, epilogue)?;
        }
        Ok(result)
    }

    /// Gives the root's term. With `repeated_over`, the group is a scalar that each element of that shape computes.
    fn add_group(&mut self, terms: &mut Terms, root: NodeId, repeated_over: Option<&[Dim]>) -> Result<Value> {
        let graph = self.graph;
        for id in self.groups.nodes(root).collect_vec() {
            let op = &graph.node(id).op;
            let ty = graph.ty(id.into());
            let term = match op {
                op if takes_epilogue(op) => self.start_epilogue(op, ty, &mut terms.builder)?,
                Op::Reshape(op) => {
                    self.term(terms, op.input, repeated_over.unwrap_or(graph.shape(op.input)))?
                }
                op => {
                    let shape = repeated_over.unwrap_or(&ty.shape);
                    let op = op.try_map_operands(|_, operand| self.term(terms, operand, shape))?;
                    terms.builder.apply(op, ty.dtype)
                }
            };
            terms.known.insert(id.into(), term);
        }
        Ok(terms.known[&root.into()])
    }

    /// A value as it broadcasts to a shape. One that has been deferred is computed in the formula itself.
    pub(super) fn term(&mut self, terms: &mut Terms, value: Value, shape: &[Dim]) -> Result<Value> {
        if let Some(&known) = terms.known.get(&value) {
            return Ok(known);
        }
        let is_scalar = self.graph.ty(value).volume() == 1;
        if self.deferred.contains(&value.node())
            && !self.views.contains_key(&value)
            && !self.graph.op(value).is_dynamic()
        {
            return self.add_group(terms, value.node(), is_scalar.then_some(shape));
        }
        let view = self.view(value)?;
        let view = if is_scalar { view.reinterpreted(view.dtype, &[]) } else { view };
        Ok(terms.builder.operand(view.broadcast(shape)))
    }

    /// The terms that give an operator's result from its sums.
    fn start_epilogue(&mut self, op: &Op, ty: &Type, builder: &mut FormulaBuilder) -> Result<Value> {
        let sums = match self.integer_operands(op) {
            Some(operands) => self.rescaled_sums(operands, &ty.shape, builder)?,
            None if builder.formula.has(&Term::Accumulator) => builder.second_accumulator(ty.dtype),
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
