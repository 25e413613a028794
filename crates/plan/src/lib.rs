//! The planner: all that a back end needs to run a graph with kernels of its own, apart from the kernels.
//!
//! [`passes`] leave a graph with only the operators that are views or [tasks](task). Lowering then turns each node
//! into a [`View`] of a buffer, fuses element-wise nodes into [`Formula`]s, and hands each task to a [`Device`], which
//! answers with [`Dispatch`]es. The result is a [`Schedule`], which says when each buffer lives, and prints itself as
//! JavaScript.

mod device;
mod formula;
mod lower;
pub mod passes;
mod planner;
mod program;
mod scalars;
pub mod schedule;
pub mod task;
mod view;
mod weights;

pub use device::{Device, Operator};
pub use formula::{Formula, FormulaBuilder, Term};
pub use planner::{Arm, Planner};
pub use program::Program;
pub use scalars::KnownScalar;
pub use schedule::{Argument, Dispatch, Launch, Printing, Readbacks, Schedule};
pub use view::{View, merge_axes};
