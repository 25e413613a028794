//! Choosing between WebNN's recurrent operators and their steps written out.

use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dim, Graph, Result, Stage, Value, error, recurrent};

use super::unroll::unroll;
use crate::{Quirk, Target};

/// With more steps than this in the whole graph, those whose number is known are written out.
const MAX_NATIVE_STEPS: usize = 512;

/// The limit at `load` on the steps that cannot be written out, short of where the page crashes.
const MAX_OPEN_STEPS: usize = 1200;

/// Each step that is written out takes about ten nodes.
const MAX_UNROLLED_STEPS: usize = 8192;

/// The steps of all a graph's networks, counting each layer and direction.
pub(super) struct Recurrences<'a> {
    target: &'a Target,
    known: Dim,
    open: Dim,
}

impl<'a> Recurrences<'a> {
    pub fn of(graph: &Graph, target: &'a Target) -> Self {
        let mut this = Self { target, known: Dim::ZERO, open: Dim::ZERO };
        for steps in graph.nodes().filter_map(|(_, node)| steps(&node.op)) {
            let total = if steps.as_int().is_some() { &mut this.known } else { &mut this.open };
            *total = *total + steps;
        }
        this
    }

    pub fn fit(&self, g: &Builder, op: &Op, is_native: bool) -> Result<Option<Vec<Value>>> {
        let is_limited = self.target.has(Quirk::LongRecurrence);
        let is_computed = |name: &str, value| {
            self.target.has(Quirk::ComputedParameters)
                && is_lstm_parameter(op, name)
                && g.as_constant(value).is_none()
        };
        if is_native && steps(op).is_some_and(|steps| steps.as_int().is_none()) {
            if is_limited {
                let limit = Dim::from(MAX_OPEN_STEPS).at_least(self.open);
                g.require(limit, || format!("WebNN cannot build {} recurrent steps", self.open))?;
            }
            // These steps cannot be written out, so a compressed weight is stored whole.
            let with_constants = op.try_map_operands(|name, value| match g.stage(value) {
                Stage::Compile if is_computed(name, value) => g.constant(g.force(value, "an LSTM's weight")?),
                _ => Ok(value),
            })?;
            return (with_constants != *op).then(|| g.push_all(with_constants)).transpose();
        }

        let is_long = is_limited && !Dim::from(MAX_NATIVE_STEPS).at_least(self.known + self.open).is_proven();
        let mut has_computed_parameter = false;
        op.for_each_operand(|name, value| has_computed_parameter |= is_computed(name, value));
        if is_native && !is_long && !has_computed_parameter {
            return Ok(None);
        }
        if !Dim::from(MAX_UNROLLED_STEPS).at_least(self.known).is_proven() {
            return Err(error!(
                "the model has {} recurrent steps, counting each layer and direction, and WebNN can build {MAX_UNROLLED_STEPS}",
                self.known
            )
            .with_help("run it on shorter pieces of the sequence, and carry its state over with --state"));
        }
        unroll(g, op)?.map_or_else(|| recurrent::expand(g, op), |results| Ok(Some(results)))
    }
}

fn steps(op: &Op) -> Option<Dim> {
    match *op {
        Op::Gru(Gru { steps, direction, .. }) | Op::Lstm(Lstm { steps, direction, .. }) => {
            Some(steps * direction.count())
        }
        Op::GruCell(_) | Op::LstmCell(_) => Some(Dim::ONE),
        _ => None,
    }
}

fn is_lstm_parameter(op: &Op, name: &str) -> bool {
    matches!(op, Op::Lstm(_) | Op::LstmCell(_))
        && matches!(name, "weight" | "recurrentWeight" | "bias" | "recurrentBias" | "peepholeWeight")
}
