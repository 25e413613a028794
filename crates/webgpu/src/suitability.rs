//! Whether `auto` should take the GPU for a model: its work against the cost of going there, and any subnormals.

use itertools::izip;
use rustc_hash::FxHashMap;
use webnnc_ir::{DType, Dim, Graph, Node, Result, SMALL, Symbol, symbols};
use webnnc_module::{Description, Growth, Suitability};
use webnnc_plan::schedule::{Block, Statement};
use webnnc_plan::{Program, Schedule};

use crate::kernel::Kernel;

/// What a processor computes while a run goes to the GPU and back, and while one dispatch starts. They are estimates:
/// half a millisecond and 15 microseconds, at 40 GFLOPS.
const ROUND_TRIP_OPERATIONS: f64 = 2e7;
const DISPATCH_OPERATIONS: f64 = 6e5;

/// For an open size that is no batch.
const TYPICAL_SIZE: u64 = 128;

/// The sizes of the schedule's own symbols, where they are not typical.
type Sizes = FxHashMap<Symbol, u64>;

pub(crate) fn suitability(
    program: &Program,
    schedule: &Schedule<Kernel>,
    description: &Description,
) -> Result<Suitability> {
    let graph = &program.cases[0];
    let declared = &description.declared.inputs;
    let axes = graph
        .inputs()
        .iter()
        .filter_map(|input| Some((graph.shape(input.value), declared.get(&input.name)?)));
    let axes = axes.flat_map(|(own, declared)| izip!(own, &declared.shape));
    let names: FxHashMap<Symbol, Symbol> =
        axes.filter_map(|(own, declared)| own.as_symbol().zip(declared.as_symbol())).collect();
    let typical = |name: Symbol| {
        let is_batch = declared.values().any(|ty| ty.rank() > 1 && ty.shape[0].as_symbol() == Some(name));
        if is_batch { 1 } else { TYPICAL_SIZE }
    };
    let payoff = |size: &dyn Fn(Symbol) -> u64| {
        let sizes = names.iter().map(|(&own, &name)| (own, size(name))).collect();
        let Cost { operations, overhead } = Cost::of(&schedule.entries.cases[0].body, &sizes);
        operations.max(1.0) / (ROUND_TRIP_OPERATIONS + overhead)
    };

    // Growth is taken where no size is so small that rounding up to a tile hides it.
    let roomy = payoff(&|_| TYPICAL_SIZE);
    let growth = |name| {
        let quadrupled = payoff(&|other| if other == name { 4 * TYPICAL_SIZE } else { TYPICAL_SIZE });
        Growth { typical_size: typical(name), exponent: (quadrupled / roomy).log(4.0) }
    };
    Ok(Suitability {
        payoff: payoff(&typical),
        growth: description.sizes().names().map(growth).collect(),
        caveat: subnormal_reader(program)?
            .map(|node| format!("The {} has a subnormal constant, which a GPU may take for 0", node.origin)),
    })
}

/// Both are in operations.
#[derive(Clone, Copy, Default)]
struct Cost {
    operations: f64,
    overhead: f64,
}

impl Cost {
    fn of(block: &Block, sizes: &Sizes) -> Self {
        let value = |size: Dim| {
            let number =
                size.substitute(&|name| Some(Dim::int(*sizes.get(name).unwrap_or(&TYPICAL_SIZE) as i64)));
            number.as_int().unwrap_or(i64::MAX).max(0) as f64
        };
        let own = |statement: &Statement| match statement {
            Statement::Dispatch(dispatch) => {
                Self { operations: value(dispatch.launch.operations), overhead: DISPATCH_OPERATIONS }
            }
            Statement::Readback(readback) if readback.defines_size() => {
                Self { operations: 0.0, overhead: ROUND_TRIP_OPERATIONS }
            }
            Statement::Branch { condition, then, otherwise } => {
                let holds = condition.map(|side| Dim::int(value(side) as i64)).truth() != Some(false);
                Self::of(if holds { then } else { otherwise }, sizes)
            }
            Statement::Loop { limit, body, .. } => {
                let is_known = symbols([*limit]).is_empty() && value(*limit) < 1e6;
                let trips = if is_known { value(*limit) } else { value(*limit).min(TYPICAL_SIZE as f64) };
                let Self { operations, overhead } = Self::of(body, sizes);
                Self { operations: operations * trips, overhead: overhead * trips }
            }
            _ => Self::default(),
        };
        block.statements.iter().map(own).fold(Self::default(), |total, more| Self {
            operations: total.operations + more.operations,
            overhead: total.overhead + more.overhead,
        })
    }
}

/// A node on which a subnormal constant can have more than its own tiny effect. In a sum over a weight it cannot.
fn subnormal_reader(program: &Program) -> Result<Option<&Node>> {
    for graph in program.graphs().all().flat_map(Graph::with_nested) {
        for (_, node) in graph.nodes() {
            let constants = node.op.operands().into_iter().filter_map(|operand| graph.as_constant(operand));
            for constant in constants.filter(|constant| constant.ty().dtype == DType::F32) {
                let matters = node.op.is_elementwise() || constant.len() <= SMALL;
                if matters && constant.tensor()?.elements::<f32>().iter().any(|number| number.is_subnormal())
                {
                    return Ok(Some(node));
                }
            }
        }
    }
    Ok(None)
}
