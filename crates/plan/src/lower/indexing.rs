//! Picking and placing rows by index.

use webnnc_ir::{DType, Result, Type, op};

use super::Lowering;
use super::layout::around;
use crate::schedule::{Readback, Statement};
use crate::task::{Gather, IndexCheck, Iota, Lookup, Scatter};
use crate::weights::weight_of;
use crate::{Device, View};

impl<D: Device> Lowering<'_, '_, D> {
    pub(super) fn gather(&mut self, op: &op::Gather, ty: &Type) -> Result<View> {
        let graph = self.graph;
        let check = match graph.op(op.indices) {
            op::Op::CheckIndices(check) if self.deferred.contains(&op.indices.node()) => Some(check),
            _ => None,
        };
        let indices = self.contiguous_view(check.map_or(op.indices, |check| check.indices))?;
        let checks = check.is_some();
        let weight = weight_of(graph, op.input).filter(|_| op.axis == 0);
        let result = if let Some(table) = weight.and_then(|table| self.planner.pack_table(table)) {
            let result = self.planner.allocate(DType::F32, &ty.shape);
            self.planner.device.lookup(
                self.planner,
                Lookup { table, indices: indices.clone(), result: result.clone(), checks },
            );
            result
        } else {
            let input = around(&self.contiguous_view(op.input)?, op.axis..op.axis + 1);
            let result = self.allocate(ty);
            self.planner.device.gather(
                self.planner,
                Gather { input, indices: indices.clone(), result: result.clone(), checks },
            );
            result
        };
        if let Some(check) = check {
            let origin = graph.node(op.indices.node()).origin.clone();
            self.planner.push(Statement::Readback(Readback::IndexFault {
                indices,
                size: check.size,
                origin,
            }));
        }
        Ok(self.planner.cast(&result, ty.dtype))
    }

    pub(super) fn scatter(&mut self, op: &op::ScatterRows) -> Result<View> {
        let input = self.view(op.input)?;
        let rows = self.contiguous_view(op.rows)?;
        let updates = self.contiguous_view(op.updates)?;
        let matrix = self.planner.copy(&input);
        let reduction = op.reduction.operator(input.dtype);
        self.planner
            .device
            .scatter(self.planner, Scatter { matrix: matrix.clone(), rows, updates, reduction });
        Ok(matrix)
    }

    pub(super) fn check_indices(&mut self, op: &op::CheckIndices) -> Result<View> {
        let indices = self.contiguous_view(op.indices)?;
        self.planner.device.index_check(self.planner, IndexCheck { indices: indices.clone(), size: op.size });
        let fault = Readback::IndexFault {
            indices: indices.clone(),
            size: op.size,
            origin: self.planner.origin.clone(),
        };
        self.planner.push(Statement::Readback(fault));
        Ok(indices)
    }

    pub(super) fn iota(&mut self, ty: &Type) -> View {
        let result = self.allocate(ty);
        self.planner.device.iota(self.planner, Iota { result: result.clone() });
        result
    }
}
