//! RNN, GRU and LSTM: WebNN's own networks where they mean the same, and otherwise step by step.

mod activation;
mod layer;

use webnnc_ir::op::{Gru, Lstm};
use webnnc_ir::{Builder, Result, Value, dims};

use self::layer::{Kind, Layer, Projection, Step};
use crate::node::Node;
use crate::ops::quantized::grid::Grid;
use crate::ops::{Operator, microsoft, op};

pub(super) const OPERATORS: &[Operator] = &[
    op("GRU", 1, 3..=6).direct(&["gru", "gruCell"]).lower_many(2, gru),
    op("LSTM", 1, 3..=8).direct(&["lstm", "lstmCell"]).lower_many(3, |g, n| lstm(g, n, [None; 2])),
    op("RNN", 1, 3..=6).lower_many(2, rnn),
    microsoft("DynamicQuantizeLSTM", 12..=12)
        .lower_many(3, |g, n| lstm(g, n, [Some(Grid::read(n, 8)?), Some(Grid::read(n, 10)?)])),
];

const RNN: Kind = Kind { gates: 1, states: 1, activations: &["Tanh"] };
const GRU: Kind = Kind { gates: 3, states: 1, activations: &["Sigmoid", "Tanh"] };
const LSTM: Kind = Kind { gates: 4, states: 2, activations: &["Sigmoid", "Tanh", "Tanh"] };

fn rnn(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let layer = Layer::read(g, n, &RNN, [None; 2])?;
    layer.outputs(g, &layer.run(g, &rnn_cell)?)
}

fn rnn_cell(step: &Step, states: &[Value]) -> Result<Vec<Value>> {
    let g = step.g;
    Ok(vec![step.open(0, g.add(step.input, step.from_state.apply(g, states[0])?)?)?])
}

fn gru(g: &Builder, n: &Node) -> Result<Vec<Value>> {
    let layer = Layer::read(g, n, &GRU, [None; 2])?;
    let reset_after = n.attr_since(3, "linear_before_reset", false)?;
    let [Projection { weight, bias, .. }, recurrent] = [layer.from_input, layer.from_state];
    let results = match layer.native_activations() {
        Some(activations) => g.push_all(Gru {
            bias,
            recurrent_bias: recurrent.bias,
            initial_hidden_state: layer.initial[0],
            reset_after,
            return_sequence: n.has_output(0),
            direction: layer.direction,
            activations,
            ..Gru::new(layer.input, weight, recurrent.weight, layer.steps(g), layer.hidden)
        }),
        None => layer.run(g, &|step, states| Ok(vec![gru_cell(step, states[0], reset_after)?])),
    };
    layer.outputs(g, &results?)
}

fn gru_cell(step: &Step, hidden: Value, reset_after: bool) -> Result<Value> {
    let g = step.g;
    let recalled = step.recall(hidden, if reset_after { 0..3 } else { 0..2 })?;
    let open = |index| step.open(0, g.add(step.gate(step.input, index)?, step.gate(recalled, index)?)?);
    let (update, reset) = (open(0)?, open(1)?);
    let remembered = match reset_after {
        true => g.mul(reset, step.gate(recalled, 2)?)?,
        false => step.recall(g.mul(reset, hidden)?, 2..3)?,
    };
    let candidate = step.open(1, g.add(step.gate(step.input, 2)?, remembered)?)?;
    g.add(g.mul(g.sub(1, update)?, candidate)?, g.mul(update, hidden)?)
}

fn lstm(g: &Builder, n: &Node, grids: [Option<Grid>; 2]) -> Result<Vec<Value>> {
    let layer = Layer::read(g, n, &LSTM, grids)?;
    let (peepholes, is_coupled) = (n.optional(7)?, n.attr_or("input_forget", false)?);
    if let Some(peepholes) = peepholes {
        g.require_shape("P", g.shape(peepholes), &dims![layer.direction.count(), layer.hidden * 3])?;
    }
    let [Projection { weight, bias, .. }, recurrent] = [layer.from_input, layer.from_state];
    // WebNN's output gate peeps at the old cell state, and ONNX's at the new one.
    let results = match layer.native_activations().filter(|_| peepholes.is_none() && !is_coupled) {
        Some(activations) => g.push_all(Lstm {
            bias,
            recurrent_bias: recurrent.bias,
            initial_hidden_state: layer.initial[0],
            initial_cell_state: layer.initial[1],
            return_sequence: n.has_output(0),
            direction: layer.direction,
            activations,
            ..Lstm::new(layer.input, weight, recurrent.weight, layer.steps(g), layer.hidden)
        }),
        None => layer.run(g, &|step, states| lstm_cell(step, [states[0], states[1]], peepholes, is_coupled)),
    };
    layer.outputs(g, &results?)
}

/// The gates' order is input, output, forget, cell. Like ONNX Runtime, it clips gates but not the cell state.
fn lstm_cell(
    step: &Step,
    [hidden, cell]: [Value; 2],
    peepholes: Option<Value>,
    is_coupled: bool,
) -> Result<Vec<Value>> {
    let g = step.g;
    let gates = g.add(step.input, step.from_state.apply(g, hidden)?)?;
    let open = |index, cell| {
        let glimpse = peepholes.map(|all| g.mul(cell, step.gate(step.own(all)?, index)?));
        step.open(0, g.affine(step.gate(gates, index)?, None, glimpse.transpose()?)?)
    };
    let input = open(0, cell)?;
    let forget = if is_coupled { g.sub(1, input)? } else { open(2, cell)? };
    let cell = g.add(g.mul(forget, cell)?, g.mul(input, step.open(1, step.gate(gates, 3)?)?)?)?;
    Ok(vec![g.mul(open(1, cell)?, step.function(2).apply(g, cell)?)?, cell])
}
