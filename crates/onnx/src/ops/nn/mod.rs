//! The layers of neural networks.

mod attention;
pub(super) mod conv;
pub(super) mod heads;
pub(super) mod kernel;
pub(super) mod linear_attention;
mod loss;
pub(super) mod norm;
mod overlap;
pub(super) mod pool;
mod recurrent;
mod resize;
pub(super) mod rms_norm;
pub(super) mod rotary;
mod sample;
mod statistics;
mod suppress;
pub(super) mod window;

use super::Operator;

pub(super) const TABLES: &[&[Operator]] = &[
    attention::OPERATORS,
    conv::OPERATORS,
    linear_attention::OPERATORS,
    loss::OPERATORS,
    norm::OPERATORS,
    overlap::OPERATORS,
    pool::OPERATORS,
    recurrent::OPERATORS,
    resize::OPERATORS,
    rms_norm::OPERATORS,
    rotary::OPERATORS,
    sample::OPERATORS,
    statistics::OPERATORS,
    suppress::OPERATORS,
];
