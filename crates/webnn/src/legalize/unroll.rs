//! LSTM and GRU with their steps written out, in as few nodes as possible: a browser takes time to build each.
//!
//! One product projects the whole input, and both directions advance together as a batch. States are
//! columns, `[directions, hidden, batch]`, so that the weights are read as they are stored.

use itertools::Itertools;
use webnnc_ir::op::*;
use webnnc_ir::{Builder, Dim, Result, Type, Value};

/// Gives `None` for a single cell, and for the peepholes that only a graph file can ask for.
pub(super) fn unroll(g: &Builder, op: &Op) -> Result<Option<Vec<Value>>> {
    match op {
        Op::Gru(op) => gru(g, op).map(Some),
        Op::Lstm(op) if op.peephole_weight.is_none() => lstm(g, op).map(Some),
        _ => Ok(None),
    }
}

fn lstm(g: &Builder, op: &Lstm) -> Result<Vec<Value>> {
    let layer = Layer { g, input: op.input, hidden_size: op.hidden_size, direction: op.direction };
    let [input_at, output_at, forget_at, candidate_at] =
        if op.layout == LstmLayout::Iofg { [0, 1, 2, 3] } else { [0, 3, 1, 2] };
    let inputs = layer.project(op.weight, [op.bias, op.recurrent_bias])?;
    let initial = [op.initial_hidden_state, op.initial_cell_state];
    layer.run(inputs, initial, op.return_sequence, |input, [hidden, cell]| {
        let sums = g.add(g.matmul(op.recurrent_weight, hidden)?, input)?;
        let gates = g.split(activate(g, op.activations[0], sums)?, 1, &[op.hidden_size; 4])?;
        let candidate = activate(g, op.activations[1], layer.gate(sums, candidate_at)?)?;
        let cell = g.add(g.mul(gates[forget_at], cell)?, g.mul(gates[input_at], candidate)?)?;
        Ok([g.mul(gates[output_at], activate(g, op.activations[2], cell)?)?, cell])
    })
}

fn gru(g: &Builder, op: &Gru) -> Result<Vec<Value>> {
    const CANDIDATE: usize = 2;
    let layer = Layer { g, input: op.input, hidden_size: op.hidden_size, direction: op.direction };
    let [update_at, reset_at] = if op.layout == GruLayout::Zrn { [0, 1] } else { [1, 0] };
    let bias = op.recurrent_bias.map(|bias| g.unsqueeze(bias, &[2])).transpose()?;
    let recall = |state| g.affine(g.matmul(op.recurrent_weight, state)?, None, bias);
    let inputs = layer.project(op.weight, [op.bias])?;
    layer.run(inputs, [op.initial_hidden_state], op.return_sequence, |input, [hidden]| {
        let recalled = recall(hidden)?;
        let gates =
            g.split(activate(g, op.activations[0], g.add(recalled, input)?)?, 1, &[op.hidden_size; 3])?;
        let remembered = match op.reset_after {
            true => g.mul(gates[reset_at], layer.gate(recalled, CANDIDATE)?)?,
            false => layer.gate(recall(g.mul(gates[reset_at], hidden)?)?, CANDIDATE)?,
        };
        let candidate = activate(g, op.activations[1], g.add(layer.gate(input, CANDIDATE)?, remembered)?)?;
        let kept = g.mul(gates[update_at], g.sub(hidden, candidate)?)?;
        Ok([g.add(candidate, kept)?])
    })
}

fn activate(g: &Builder, activation: Activation, x: Value) -> Result<Value> {
    g.push(Unary::new(activation.into(), x))
}

struct Layer<'a> {
    g: &'a Builder<'a>,
    /// `[steps, batch, features]`.
    input: Value,
    hidden_size: Dim,
    direction: Direction,
}

impl Layer<'_> {
    fn gate(&self, all: Value, index: usize) -> Result<Value> {
        self.g.narrow(all, 1, self.hidden_size * index, self.hidden_size)
    }

    /// What the input adds to the gates at each step, `[directions, gates, batch]`, in the order of reading.
    fn project<const N: usize>(&self, weight: Value, biases: [Option<Value>; N]) -> Result<Vec<Value>> {
        let (g, shape) = (self.g, self.g.shape(self.input));
        let columns = g.transpose_matrices(g.flatten(self.input, &[2])?)?;
        let add_bias = |sums, bias| g.add(sums, g.unsqueeze(bias, &[2])?);
        let sums = biases.into_iter().flatten().try_fold(g.matmul(weight, columns)?, add_bias)?;
        let by_step = g.relayout(g.unflatten(sums, 2, &shape[..2])?, "dgsb", "sdgb")?;
        let stacked = g.flatten(self.reverse_backward_lane(by_step)?, &[2, 3])?;
        let steps = g.known_size(shape[0], "the number of steps")?;
        g.split(stacked, 0, &vec![self.direction.count().into(); steps])
    }

    /// Between the order of the sequence and that of reading, for `[steps, directions, ...]`.
    fn reverse_backward_lane(&self, x: Value) -> Result<Value> {
        let g = self.g;
        match self.direction {
            Direction::Forward => Ok(x),
            Direction::Backward => g.reverse(x, &[0]),
            Direction::Both => {
                let (forward, backward) = (g.narrow(x, 1, 0, 1)?, g.narrow(x, 1, 1, 1)?);
                g.concat(&[forward, g.reverse(backward, &[0])?], 1)
            }
        }
    }

    /// The operator's results: the last states and then, if asked for, the first state after every step.
    fn run<const N: usize>(
        &self,
        inputs: Vec<Value>,
        initial: [Option<Value>; N],
        return_sequence: bool,
        cell: impl Fn(Value, [Value; N]) -> Result<[Value; N]>,
    ) -> Result<Vec<Value>> {
        let (g, shape, lanes) = (self.g, self.g.shape(self.input), Dim::from(self.direction.count()));
        let zeros = g.full(&Type::new(g.dtype(self.input), [lanes, self.hidden_size, shape[1]]), 0)?;
        let mut states = [zeros; N];
        for (state, given) in states.iter_mut().zip(initial) {
            *state = given.map_or(Ok(zeros), |given| g.transpose_matrices(given))?;
        }
        let mut sequence = Vec::new();
        for input in inputs {
            states = cell(input, states)?;
            sequence.push(states[0]);
        }
        let mut results = states.to_vec();
        if return_sequence {
            let by_step = g.unflatten(g.concat(&sequence, 0)?, 0, &[shape[0], lanes])?;
            results.push(self.reverse_backward_lane(by_step)?);
        }
        results.into_iter().map(|columns| g.transpose_matrices(columns)).try_collect()
    }
}
