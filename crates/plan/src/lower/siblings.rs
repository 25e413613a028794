//! Products of one operand by several weights, as one product by the weights side by side.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use webnnc_ir::op::{BinaryKind, Gemm};
use webnnc_ir::{DType, Dim, Graph, NodeId, Op, Result, Stage, Value, volume};
use webnnc_module::WeightTable;

use super::Lowering;
use super::elementwise::Epilogue;
use super::fusion::{Groups, takes_epilogue};
use crate::weights::{Arithmetic, StoredKind, weight_of};
use crate::{Device, FormulaBuilder, View};

/// A larger weight is worth no copy, and is likely to be an embedding table too.
const MOST_ELEMENTS: usize = 1 << 25;

/// What products must share to be siblings.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Kinship {
    left: Value,
    weights: StoredKind,
}

impl Kinship {
    pub fn of(graph: &Graph, table: &WeightTable, id: NodeId) -> Option<Self> {
        let node = graph.node(id);
        let Op::Gemm(Gemm { a, b, c, a_transpose: false, b_transpose: true, .. }) = node.op else {
            return None;
        };
        let weight = weight_of(graph, b).filter(|weight| weight.len() <= MOST_ELEMENTS)?;
        let is_constant_row = |bias| {
            graph.stage(bias) == Stage::Compile
                && graph.shape(bias).iter().rev().skip(1).all(|&size| size == 1)
        };
        let suits =
            node.stage == Stage::Run && node.types[0].dtype == DType::F32 && c.is_none_or(is_constant_row);
        suits.then_some(Self { left: a, weights: StoredKind::of(table, weight)? })
    }
}

/// For the first of each family, all its members. They have no epilogues, and no other product comes between them.
pub(super) fn families(
    graph: &Graph,
    groups: &Groups,
    kinship: &dyn Fn(NodeId) -> Option<Kinship>,
) -> FxHashMap<NodeId, Vec<NodeId>> {
    let products = graph.nodes().filter(|(_, node)| takes_epilogue(&node.op)).map(|(id, _)| id);
    let runs = products.chunk_by(|&id| kinship(id).filter(|_| !groups.is_fused(id)));
    let related =
        runs.into_iter().filter(|(kinship, _)| kinship.is_some()).map(|(_, members)| members.collect_vec());
    related.filter(|members| members.len() > 1).map(|members| (members[0], members)).collect()
}

impl<'a, D: Device> Lowering<'a, '_, D> {
    fn gemms(&self, ids: &[NodeId]) -> Vec<&'a Gemm> {
        let graph = self.graph;
        ids.iter()
            .filter_map(|&id| if let Op::Gemm(op) = &graph.node(id).op { Some(op) } else { None })
            .collect()
    }

    /// Each member's result is some columns of one tensor.
    pub(super) fn lower_family(&mut self, members: &[NodeId]) -> Result<()> {
        let gemms = self.gemms(members);
        let widths = gemms.iter().map(|op| self.graph.shape(op.b)[0]).collect_vec();
        let shape = [self.graph.shape(gemms[0].a)[0], widths.iter().copied().sum()];
        let mut builder = FormulaBuilder::default();
        builder.accumulator(DType::F32);
        if gemms.iter().any(|op| op.c.is_some()) {
            let biases: Vec<View> =
                gemms.iter().zip(&widths).map(|(op, &width)| self.bias(op, width)).try_collect()?;
            let biases = self.planner.in_set_up(|planner| planner.joined(&biases));
            builder.combine(BinaryKind::Add, biases.broadcast(&shape));
        }
        let result = self.planner.allocate(DType::F32, &shape);
        self.multiply_siblings(members, shape[1], Epilogue { builder, result: result.clone() })?;

        let mut start = Dim::ZERO;
        for (&id, width) in members.iter().zip(widths) {
            self.views.insert(id.into(), result.narrowed(1, start, width));
            start = start + width;
        }
        Ok(())
    }

    fn bias(&mut self, op: &Gemm, width: Dim) -> Result<View> {
        let bias = self.optional_view(op.c)?.unwrap_or_else(|| self.planner.scalar(DType::F32, 0));
        Ok(self
            .planner
            .in_set_up(|planner| planner.reshape(&bias, &[volume(&bias.shape)]))
            .broadcast(&[width]))
    }

    /// `columns` are the epilogue's.
    pub(super) fn multiply_siblings(
        &mut self,
        members: &[NodeId],
        columns: Dim,
        epilogue: Epilogue,
    ) -> Result<()> {
        let gemms = self.gemms(members);
        let weights = gemms.iter().filter_map(|op| weight_of(self.graph, op.b)).collect_vec();
        let right = match self.planner.pack_weights(&weights, Arithmetic::Float) {
            Some(narrow) => narrow,
            None => {
                let expanded = self.all_views(&gemms.iter().map(|op| op.b).collect_vec())?;
                self.planner.in_set_up(|planner| {
                    let joined = planner.joined(&expanded);
                    planner.pack(&joined)
                })
            }
        };
        let left = self.view(gemms[0].a)?;
        self.planner.multiply_rows(&left, right, columns, epilogue);
        Ok(())
    }
}
