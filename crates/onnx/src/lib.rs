//! The ONNX front end: reads a model strictly and lowers it to webnnc's IR.

mod attribute;
mod binding;
mod blockers;
mod cut;
mod defaults;
mod export;
mod external;
mod function;
mod import;
mod literal;
mod mistaken;
mod model;
mod node;
mod ops;
mod program;
pub mod proto;
mod schedule;
mod scope;
mod sparse;
mod survey;
mod tensor;
mod types;
mod upgrade;

pub use blockers::{Blockers, shell_word};
pub use defaults::{Constancy, Defaults, Overridable};
pub use export::Export;
pub use import::ImportOptions;
pub use model::Model;
pub use ops::{Mapping, NEWEST_OPSET, Operator, counterparts, operators};
pub use program::Program;
pub use survey::{Fate, Known, Survey, Surveyed};
pub use tensor::{read_tensor, tensor_proto};
pub use types::{declared_type, dtype_code, value_info};
