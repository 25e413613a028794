//! The meaning of GRU and LSTM, as simpler operators. The evaluator and the legalizer both use it.

use crate::op::*;
use crate::{Builder, Dim, Result, Type, Value};

/// Rewrites a network as cells, or a cell as arithmetic. Other operators give `None`.
pub fn expand(g: &Builder, op: &Op) -> Result<Option<Vec<Value>>> {
    Ok(Some(match op {
        Op::Gru(op) => gru(g, op)?,
        Op::Lstm(op) => lstm(g, op)?,
        Op::GruCell(op) => vec![gru_cell(g, op, project(g, op.input, op.weight, op.bias)?)?],
        Op::LstmCell(op) => lstm_cell(g, op, project(g, op.input, op.weight, op.bias)?)?,
        _ => return Ok(None),
    }))
}

fn gru(g: &Builder, op: &Gru) -> Result<Vec<Value>> {
    let network = Network { input: op.input, hidden_size: op.hidden_size, direction: op.direction };
    network.unroll(g, &[op.initial_hidden_state], op.return_sequence, |lane, input, state| {
        g.push_all(op.cell(input, state, &|value| g.pick(value, 0, lane))?)
    })
}

fn lstm(g: &Builder, op: &Lstm) -> Result<Vec<Value>> {
    let network = Network { input: op.input, hidden_size: op.hidden_size, direction: op.direction };
    network.unroll(
        g,
        &[op.initial_hidden_state, op.initial_cell_state],
        op.return_sequence,
        |lane, input, state| g.push_all(op.cell(input, state, &|value| g.pick(value, 0, lane))?),
    )
}

impl Gru {
    /// One step. `own` gives one direction's part of a parameter.
    pub fn cell(
        &self,
        input: Value,
        state: &[Value],
        own: &dyn Fn(Value) -> Result<Value>,
    ) -> Result<GruCell> {
        Ok(GruCell {
            bias: self.bias.map(own).transpose()?,
            recurrent_bias: self.recurrent_bias.map(own).transpose()?,
            reset_after: self.reset_after,
            layout: self.layout,
            activations: self.activations,
            ..GruCell::new(input, own(self.weight)?, own(self.recurrent_weight)?, state[0], self.hidden_size)
        })
    }
}

impl Lstm {
    /// Like [`Gru::cell`].
    pub fn cell(
        &self,
        input: Value,
        state: &[Value],
        own: &dyn Fn(Value) -> Result<Value>,
    ) -> Result<LstmCell> {
        let (weight, recurrent_weight) = (own(self.weight)?, own(self.recurrent_weight)?);
        Ok(LstmCell {
            bias: self.bias.map(own).transpose()?,
            recurrent_bias: self.recurrent_bias.map(own).transpose()?,
            peephole_weight: self.peephole_weight.map(own).transpose()?,
            layout: self.layout,
            activations: self.activations,
            ..LstmCell::new(input, weight, recurrent_weight, state[0], state[1], self.hidden_size)
        })
    }
}

/// A sequence of shape `[steps, batch, inputs]`, to be read in one or two directions.
pub struct Network {
    pub input: Value,
    pub hidden_size: Dim,
    pub direction: Direction,
}

impl Network {
    /// Applies `cell(direction's index, step's input, states)` along the sequence. The results are the
    /// last states and then, if asked for, the first state after every step.
    pub fn unroll(
        &self,
        g: &Builder,
        initial: &[Option<Value>],
        return_sequence: bool,
        cell: impl Fn(usize, Value, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let steps = g.known_size(g.shape(self.input)[0], "the number of steps")?;
        let state_type = Type::new(g.dtype(self.input), [g.shape(self.input)[1], self.hidden_size]);
        let mut lanes = Vec::new();
        for lane in 0..self.direction.count() {
            let start = |state: &Option<Value>| {
                state.map_or_else(|| g.full(&state_type, 0), |all| g.pick(all, 0, lane))
            };
            let mut states = initial.iter().map(start).collect::<Result<Vec<_>>>()?;
            let mut sequence = vec![states[0]; steps];
            for step in 0..steps {
                let time =
                    if lane == 1 || self.direction == Direction::Backward { steps - 1 - step } else { step };
                states = cell(lane, g.pick(self.input, 0, time)?, &states)?;
                sequence[time] = states[0];
            }
            if return_sequence {
                states.push(g.stack(&sequence, 0)?);
            }
            lanes.push(states);
        }
        let join = |result: usize| {
            let axis = usize::from(result == initial.len());
            g.stack(&lanes.iter().map(|lane| lane[result]).collect::<Vec<_>>(), axis)
        };
        (0..lanes[0].len()).map(join).collect()
    }
}

/// `x · weightᵀ + bias`.
pub fn project(g: &Builder, x: Value, weight: Value, bias: Option<Value>) -> Result<Value> {
    g.push(Gemm { c: bias, b_transpose: true, ..Gemm::new(x, weight) })
}

fn activate(g: &Builder, activation: Activation, x: Value) -> Result<Value> {
    g.push(Unary::new(activation.into(), x))
}

/// `from_input` is the input's projection, here and below, which a loop can compute for all steps at once.
pub fn gru_cell(g: &Builder, op: &GruCell, from_input: Value) -> Result<Value> {
    let size = op.hidden_size;
    let gate = |all, axis, index: usize| g.narrow(all, axis, size * index, size);
    let [update_at, reset_at] = if op.layout == GruLayout::Zrn { [0, 1] } else { [1, 0] };
    let from_state = |state, first: usize, count: usize| {
        let gates = |all| g.narrow(all, 0, size * first, size * count);
        project(g, state, gates(op.recurrent_weight)?, op.recurrent_bias.map(gates).transpose()?)
    };
    let both = g.add(g.narrow(from_input, 1, 0, size * 2)?, from_state(op.hidden_state, 0, 2)?)?;
    let open = activate(g, op.activations[0], both)?;
    let (update, reset) = (gate(open, 1, update_at)?, gate(open, 1, reset_at)?);
    let remembered = match op.reset_after {
        true => g.mul(reset, from_state(op.hidden_state, 2, 1)?)?,
        false => from_state(g.mul(reset, op.hidden_state)?, 2, 1)?,
    };
    let candidate = activate(g, op.activations[1], g.add(gate(from_input, 1, 2)?, remembered)?)?;
    g.add(g.mul(update, op.hidden_state)?, g.mul(g.sub(1, update)?, candidate)?)
}

pub fn lstm_cell(g: &Builder, op: &LstmCell, from_input: Value) -> Result<Vec<Value>> {
    let size = op.hidden_size;
    let [input_at, output_at, forget_at, cell_at] =
        if op.layout == LstmLayout::Iofg { [0, 1, 2, 3] } else { [0, 3, 1, 2] };
    let gates = g.add(from_input, project(g, op.hidden_state, op.recurrent_weight, op.recurrent_bias)?)?;
    let gate = |index: usize| g.narrow(gates, 1, size * index, size);
    // In WebNN all three peepholes see the old cell state. Their order is input, output, forget.
    let open = |index, peephole: usize| {
        let glimpse = op
            .peephole_weight
            .map(|weights| g.mul(op.cell_state, g.narrow(weights, 0, size * peephole, size)?));
        activate(g, op.activations[0], g.affine(gate(index)?, None, glimpse.transpose()?)?)
    };
    let written = g.mul(open(input_at, 0)?, activate(g, op.activations[1], gate(cell_at)?)?)?;
    let cell = g.add(g.mul(open(forget_at, 2)?, op.cell_state)?, written)?;
    Ok(vec![g.mul(open(output_at, 1)?, activate(g, op.activations[2], cell)?)?, cell])
}
