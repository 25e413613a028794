//! What the planner asks of a back end.

use std::hash::Hash;

use webnnc_ir::{DType, Dim};

use crate::task::*;
use crate::{Planner, View};

/// A device turns each task into dispatches of its own kernels, through [`Planner::dispatch`].
///
/// The planner has allocated a task's results. A device may ask it for more buffers, and for copies of operands in
/// the layout that a kernel wants. Whatever it does for a task on weights alone lands in the set-up.
pub trait Device: Sized {
    /// Describes one kernel. Equal descriptions share their code, so sizes belong in the arguments.
    type Kernel: Eq + Hash;

    /// A stack of matrices, as products want their right operand. The planner never looks inside.
    type Matrix: Clone;

    /// Whether starting a kernel costs more than a little repeated work. The planner then also joins products that
    /// share an operand, computes scalars anew in each formula that reads them, has gathers check their own indices,
    /// and hands over independent maps together.
    const DISPATCHES_ARE_COSTLY: bool = false;

    /// For profiles.
    fn kernel_name(kernel: &Self::Kernel) -> &'static str;

    /// Whether it has a kernel for an operator. If not, the planner writes that in simpler ones.
    fn accepts(&self, operator: Operator) -> bool;

    /// Brings `[stack…, columns, depth]` into the device's form. The stack has at most two axes.
    fn pack(&self, planner: &mut Planner<Self>, matrices: &View) -> Self::Matrix;

    /// The same for a weight, which stays as narrow as it is stored. If this gives `None`, the planner expands it
    /// and calls [`Device::pack`].
    fn pack_weight(&self, planner: &mut Planner<Self>, weight: &StoredMatrix) -> Option<Self::Matrix>;

    /// The same for bytes that are multiplied as integers.
    fn pack_integers(&self, planner: &mut Planner<Self>, integers: &IntegerMatrix) -> Self::Matrix;

    /// Whether it takes a convolution or a pool as a [`Stencil`].
    fn prefers_planes(&self, _: Channels, _: &Geometry) -> bool {
        false
    }

    fn stencil(&self, _: &mut Planner<Self>, _: Stencil) {
        unreachable!("a device that prefers planes implements this")
    }

    fn map(&self, planner: &mut Planner<Self>, task: Map);

    /// None of these reads what another writes.
    fn maps(&self, planner: &mut Planner<Self>, tasks: Vec<Map>) {
        tasks.into_iter().for_each(|task| self.map(planner, task));
    }

    fn product(&self, planner: &mut Planner<Self>, task: Product<Self::Matrix>);
    fn convolution(&self, planner: &mut Planner<Self>, task: Convolution<Self::Matrix>);
    fn window(&self, planner: &mut Planner<Self>, task: Window);
    fn reduction(&self, planner: &mut Planner<Self>, task: Reduction);
    fn normalization(&self, planner: &mut Planner<Self>, task: Normalization);
    fn attention(&self, planner: &mut Planner<Self>, task: Attention);
    fn gather(&self, planner: &mut Planner<Self>, task: Gather);
    fn lookup(&self, planner: &mut Planner<Self>, task: Lookup<Self::Matrix>);
    fn scatter(&self, planner: &mut Planner<Self>, task: Scatter);
    fn index_check(&self, planner: &mut Planner<Self>, task: IndexCheck);
    fn iota(&self, planner: &mut Planner<Self>, task: Iota);
    fn top_k(&self, planner: &mut Planner<Self>, task: TopK);
    fn nonzero(&self, planner: &mut Planner<Self>, task: Nonzero);
    fn suppression(&self, planner: &mut Planner<Self>, task: Suppression);
}

/// The operators that can be either a task or a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Attention {
        dtype: DType,
        key_width: usize,
        value_width: usize,
    },
    /// Softmax, or a layer or root-mean-square norm, of rows of this length.
    Normalization {
        dtype: DType,
        length: Dim,
    },
    /// Of bytes, by a weight whose columns have this many elements.
    IntegerProduct {
        depth: usize,
    },
}
