//! GRU and LSTM as loops over their cells, with the input projected for all steps at once.

use webnnc_ir::op::*;
use webnnc_ir::recurrent::{self, Network};
use webnnc_ir::{Builder, Graph, Result, Type, Value};

/// Gives one direction's part of a parameter.
type Own<'a> = &'a dyn Fn(Value) -> Result<Value>;

/// A step, from the projected input and the states to the next states.
type Cell<'a> = &'a dyn Fn(&Builder, Value, &[Value], Own) -> Result<Vec<Value>>;

/// Writes each recurrent layer as a loop over its cell.
pub fn recurrences_as_loops(graph: &Graph) -> Result<Option<Graph>> {
    let is_recurrent = |op: &Op| matches!(op, Op::Gru(_) | Op::GruCell(_) | Op::Lstm(_) | Op::LstmCell(_));
    graph.nodes().any(|(_, node)| is_recurrent(&node.op)).then(|| super::rewrite(graph, &as_loop)).transpose()
}

fn as_loop(g: &Builder, op: &Op, _: &[Type]) -> Result<Option<Vec<Value>>> {
    match op {
        Op::Gru(op) => {
            let network = Network { input: op.input, hidden_size: op.hidden_size, direction: op.direction };
            let layer =
                Layer { network, weight: op.weight, bias: op.bias, returns_sequence: op.return_sequence };
            let cell: Cell = &|g, projected, state, own| {
                Ok(vec![recurrent::gru_cell(g, &op.cell(projected, state, own)?, projected)?])
            };
            layer.run(g, &[op.initial_hidden_state], cell).map(Some)
        }
        Op::Lstm(op) => {
            let network = Network { input: op.input, hidden_size: op.hidden_size, direction: op.direction };
            let layer =
                Layer { network, weight: op.weight, bias: op.bias, returns_sequence: op.return_sequence };
            let cell: Cell = &|g, projected, state, own| {
                recurrent::lstm_cell(g, &op.cell(projected, state, own)?, projected)
            };
            layer.run(g, &[op.initial_hidden_state, op.initial_cell_state], cell).map(Some)
        }
        _ => recurrent::expand(g, op),
    }
}

struct Layer {
    network: Network,
    weight: Value,
    bias: Option<Value>,
    returns_sequence: bool,
}

impl Layer {
    fn run(&self, g: &Builder, initial: &[Option<Value>], cell: Cell) -> Result<Vec<Value>> {
        let lanes = (0..self.network.direction.count()).map(|lane| self.lane(g, lane, initial, cell));
        let lanes: Vec<Vec<Value>> = lanes.collect::<Result<_>>()?;
        let joined = |result: usize| {
            let parts: Vec<Value> = lanes.iter().map(|lane| lane[result]).collect();
            g.stack(&parts, usize::from(result == initial.len()))
        };
        (0..lanes[0].len()).map(joined).collect()
    }

    /// One direction's last states, and then its sequence.
    fn lane(&self, g: &Builder, lane: usize, initial: &[Option<Value>], cell: Cell) -> Result<Vec<Value>> {
        let Network { input, hidden_size, direction } = self.network;
        let steps = g.shape(input)[0];
        let batch = g.shape(input)[1];
        let own = |parameter| g.pick(parameter, 0, lane);
        let projected = recurrent::project(
            g,
            g.flatten(input, &[2])?,
            own(self.weight)?,
            self.bias.map(own).transpose()?,
        )?;
        let projected = g.unflatten(projected, 0, &[steps, batch])?;
        let zeros = Type::new(g.dtype(input), [batch, hidden_size]);
        let states = initial.iter().map(|state| state.map_or_else(|| g.full(&zeros, 0), own));
        let is_backward = lane == 1 || direction == Direction::Backward;

        let mut results =
            g.repeat_times(steps, &states.collect::<Result<Vec<_>>>()?, &|region, trip, states| {
                let g = &region.g;
                let time = if is_backward { steps - 1 - trip } else { trip };
                let own = |parameter| g.pick(region.capture(parameter)?, 0, lane);
                let mut next = cell(g, g.pick(region.capture(projected)?, 0, time)?, states, &own)?;
                next.extend(self.returns_sequence.then(|| next[0]));
                Ok(next)
            })?;
        if let Some(sequence) = results.get_mut(initial.len()).filter(|_| is_backward) {
            *sequence = g.reverse(*sequence, &[0])?;
        }
        Ok(results)
    }
}
