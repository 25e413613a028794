//! GRU and LSTM.

use super::{Check, Class};
use crate::op::*;
use crate::{DType, Dim, Result, Type, Value};

/// What the operands' shapes follow from. A cell has no axis for directions.
struct Network {
    dtype: DType,
    directions: Option<Dim>,
    batch: Dim,
    inputs: Dim,
    hidden: Dim,
}

impl Network {
    fn shape(&self, sizes: &[Dim]) -> Vec<Dim> {
        [self.directions.as_slice(), sizes].concat()
    }

    fn state(&self) -> Type {
        Type::new(self.dtype, self.shape(&[self.batch, self.hidden]))
    }

    fn sequence(&self, steps: Dim) -> Type {
        Type::new(self.dtype, [&[steps], &self.state().shape[..]].concat())
    }
}

impl Check<'_> {
    pub(super) fn gru(&self, op: &Gru) -> Result<Vec<Type>> {
        let network = self.network(op.input, op.steps, op.direction, op.hidden_size)?;
        self.gates(&network, 3, [op.weight, op.recurrent_weight], [op.bias, op.recurrent_bias])?;
        self.state(&network, "initialHiddenState", op.initial_hidden_state)?;
        Ok([network.state()]
            .into_iter()
            .chain(op.return_sequence.then(|| network.sequence(op.steps)))
            .collect())
    }

    pub(super) fn gru_cell(&self, op: &GruCell) -> Result<Type> {
        let network = self.cell(op.input, op.hidden_size)?;
        self.gates(&network, 3, [op.weight, op.recurrent_weight], [op.bias, op.recurrent_bias])?;
        self.state(&network, "hiddenState", Some(op.hidden_state))?;
        Ok(network.state())
    }

    pub(super) fn lstm(&self, op: &Lstm) -> Result<Vec<Type>> {
        let network = self.network(op.input, op.steps, op.direction, op.hidden_size)?;
        self.gates(&network, 4, [op.weight, op.recurrent_weight], [op.bias, op.recurrent_bias])?;
        self.peepholes(&network, op.peephole_weight)?;
        self.state(&network, "initialHiddenState", op.initial_hidden_state)?;
        self.state(&network, "initialCellState", op.initial_cell_state)?;
        let sequence = op.return_sequence.then(|| network.sequence(op.steps));
        Ok([network.state(), network.state()].into_iter().chain(sequence).collect())
    }

    pub(super) fn lstm_cell(&self, op: &LstmCell) -> Result<Vec<Type>> {
        let network = self.cell(op.input, op.hidden_size)?;
        self.gates(&network, 4, [op.weight, op.recurrent_weight], [op.bias, op.recurrent_bias])?;
        self.peepholes(&network, op.peephole_weight)?;
        self.state(&network, "hiddenState", Some(op.hidden_state))?;
        self.state(&network, "cellState", Some(op.cell_state))?;
        Ok(vec![network.state(), network.state()])
    }

    fn network(&self, input: Value, steps: Dim, direction: Direction, hidden: Dim) -> Result<Network> {
        let (dtype, [length, batch, inputs]) = self.ranked("input", input, Class::Float)?;
        self.g.unify(length, steps, || format!("`steps` is {steps}, but the input has {length}"))?;
        Ok(Network { dtype, directions: Some(direction.count().into()), batch, inputs, hidden })
    }

    fn cell(&self, input: Value, hidden: Dim) -> Result<Network> {
        let (dtype, [batch, inputs]) = self.ranked("input", input, Class::Float)?;
        Ok(Network { dtype, directions: None, batch, inputs, hidden })
    }

    fn gates(
        &self,
        network: &Network,
        count: usize,
        weights: [Value; 2],
        biases: [Option<Value>; 2],
    ) -> Result<()> {
        let Network { dtype, inputs, hidden, .. } = *network;
        self.exactly("weight", weights[0], dtype, &network.shape(&[hidden * count, inputs]))?;
        self.exactly("recurrentWeight", weights[1], dtype, &network.shape(&[hidden * count, hidden]))?;
        self.exactly("bias", biases[0], dtype, &network.shape(&[hidden * count]))?;
        self.exactly("recurrentBias", biases[1], dtype, &network.shape(&[hidden * count]))
    }

    fn peepholes(&self, network: &Network, weight: Option<Value>) -> Result<()> {
        self.exactly("peepholeWeight", weight, network.dtype, &network.shape(&[network.hidden * 3]))
    }

    fn state(&self, network: &Network, name: &str, value: Option<Value>) -> Result<()> {
        self.exactly(name, value, network.dtype, &network.state().shape)
    }
}
