//! Attention, whose scores never exist all at once.

use webnnc_ir::{Result, internal, op};

use super::Lowering;
use crate::task::Attention;
use crate::{Device, View};

impl<D: Device> Lowering<'_, '_, D> {
    pub(super) fn attend(&mut self, op: &op::Attention) -> Result<View> {
        let query = self.view(op.query)?;
        let key = self.view(op.key)?;
        let value = self.view(op.value)?;
        let mask = self.optional_view(op.mask)?;
        let [batch, heads, queries, _] = query.shape[..] else {
            return Err(internal!("a query's rank is not 4"));
        };

        let query = self.planner.with_dense_rows(&query);
        let mask = mask.map(|mask| {
            let rows = mask.broadcast(&[&mask.shape[..3], &[key.shape[2]]].concat());
            self.planner.with_dense_rows(&rows)
        });
        // The heads of a token lie together, as the next product wants them.
        let by_token = self.planner.allocate(query.dtype, &[batch, queries, heads, value.shape[3]]);
        let result = by_token.permuted(&[0, 2, 1, 3]);
        let task = Attention { query, key, value, mask, zeroes_nan: op.zeroes_nan, result: result.clone() };
        self.planner.device.attention(self.planner, task);
        Ok(result)
    }
}
