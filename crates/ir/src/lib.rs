//! webnnc's intermediate representation: typed WebNN operators over symbolic sizes, the one builder that
//! validates them, and the one evaluator that computes them.

mod buffer;
mod builder;
mod constant;
mod dim;
mod dtype;
mod error;
pub mod eval;
mod graph;
mod infer;
pub mod input_files;
mod interface;
pub mod op;
mod origin;
pub mod recurrent;
mod region;
mod replay;
mod tensor;

pub use buffer::Buffer;
pub use builder::{Builder, Closure, Dynamic, Nested, Operand, Rule, SMALL, Trip};
pub use constant::Constant;
pub use dim::{Condition, Dim, Form, MAX_SIZE, Relation, Symbol, is_made_up, symbols, volume};
pub use dtype::{DType, Type};
pub use error::{Context, Error, ErrorKind, Result};
pub use graph::{Dialect, Graph, Guard, Node, NodeId, Note, Port, Stage, Value};
pub use infer::window_count;
pub use interface::Interface;
pub use op::{Number, Op};
pub use origin::Origin;
pub use region::Region;
pub use tensor::{Element, Tensor};

/// Sizes for named dimensions.
pub type Bindings = std::collections::BTreeMap<String, u64>;

/// Tensors by name, in the order of the graph's inputs or outputs.
pub type NamedTensors = indexmap::IndexMap<String, Tensor>;
