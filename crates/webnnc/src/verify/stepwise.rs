//! Judging a model that rounds its activations, as a quantized one does.
//!
//! A last bit can turn one rounding the other way, and that spreads through all later ones, so two right answers may be
//! far apart. So the graph is cut at each rounding, and every piece gets the evaluator's operands.

use itertools::Itertools;
use webnnc_ir::op::{Unary, UnaryKind};
use webnnc_ir::{Builder, DType, Graph, NamedTensors, Op, Port, Result, Stage, Value, eval};

use super::compare::Tolerance;
use super::reference::RANDOM_SEED;

/// Rounding does not spread further than this relative error.
pub(crate) const GREATEST_SPREAD: f64 = 0.3;

/// It allows a few roundings of a tensor to fall the other way.
const STEP_LIMIT: f64 = 2e-3;

/// A graph in which each rounding ends in an output, and its readers take an input.
pub(crate) struct Stepwise {
    pub graph: Graph,
    pub inputs: NamedTensors,
    pub expected: NamedTensors,
}

fn rounds(op: &Op) -> bool {
    matches!(op, Op::QuantizeLinear(_) | Op::Unary(Unary { kind: UnaryKind::RoundEven, .. }))
}

impl Stepwise {
    pub fn tolerance() -> Tolerance {
        Tolerance { norm: Some(STEP_LIMIT), ..Tolerance::default() }
    }

    /// `whole` has the sizes of its inputs. It gives `None` if nothing in it rounds.
    pub fn of(whole: &Graph, inputs: &NamedTensors) -> Result<Option<Self>> {
        let roundings = whole.nodes().filter(|(_, node)| {
            node.stage == Stage::Run && rounds(&node.op) && node.types[0].sizes().is_some()
        });
        let roundings = roundings.map(|(id, _)| Value::from(id)).collect_vec();
        if roundings.is_empty() {
            return Ok(None);
        }
        let wanted =
            roundings.iter().copied().chain(whole.outputs().iter().map(|port| port.value)).collect_vec();
        eval::seed_random_numbers(RANDOM_SEED);
        let mut right = eval::values(whole, &wanted, inputs)?.into_iter();

        let g = Builder::in_place_of(whole, whole.dialect()).keeping_nodes();
        let mut inputs = inputs.clone();
        let mut expected = NamedTensors::new();
        let mut steps = Vec::new();
        let mut pending = roundings.iter().peekable();
        let outputs = whole.replay(&g, |node, op| {
            let results = g.push_all(op)?;
            if pending.next_if(|next| std::ptr::eq(whole.node(next.node()), node)).is_none() {
                return Ok(results);
            }
            let tensor = right.next().expect("each was evaluated").cast(DType::F32);
            let [output, input] = ["step", "after step"].map(|side| format!("{side} {}", steps.len()));
            steps.push(Port { name: output.clone(), value: g.cast(results[0], DType::F32)? });
            let given = g.cast(g.input(&input, tensor.ty())?, g.dtype(results[0]))?;
            expected.insert(output, tensor.clone());
            inputs.insert(input, tensor);
            Ok(vec![given])
        })?;
        expected.extend(outputs.iter().map(|port| port.name.clone()).zip(right));
        Ok(Some(Self { graph: g.finish([steps, outputs].concat()), inputs, expected }))
    }
}
