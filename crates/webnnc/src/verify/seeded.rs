//! Random inputs that are valid for their graph, and the same on every run.

use std::collections::HashMap;

use webnnc_ir::op::*;
use webnnc_ir::{DType, Graph, NamedTensors, Result, Tensor, Value, error};

/// The greatest wide integer to give where nothing bounds it.
const USUAL_INTEGER: f64 = 9.0;
/// Keeps divisors and the arguments of logarithms well away from zero.
const POSITIVE: f64 = 0.25;

/// What a value's elements may be.
#[derive(Clone, Copy)]
struct Domain {
    low: f64,
    high: f64,
    /// A scatter's result is not defined where its indices repeat.
    is_distinct: bool,
}

impl Domain {
    const ANY: Self = Self::between(f64::NEG_INFINITY, f64::INFINITY);

    const fn between(low: f64, high: f64) -> Self {
        Self { low, high, is_distinct: false }
    }

    fn and(self, other: Self) -> Self {
        let is_distinct = self.is_distinct || other.is_distinct;
        Self { low: self.low.max(other.low), high: self.high.min(other.high), is_distinct }
    }

    fn shifted(self, by: f64) -> Self {
        Self { low: self.low + by, high: self.high + by, ..self }
    }
}

/// Inputs for a graph whose sizes are all known.
pub(crate) fn inputs(graph: &Graph, seed: u64) -> Result<NamedTensors> {
    let (domains, mut random) = (domains(graph), fastrand::Rng::with_seed(seed));
    let mut tensors = NamedTensors::new();
    for input in graph.inputs() {
        let ty = graph.ty(input.value);
        let shape =
            ty.sizes().ok_or_else(|| error!("the input {:?} is {ty}, with sizes still open", input.name))?;
        let (count, domain) = (shape.iter().product(), *domains.get(&input.value).unwrap_or(&Domain::ANY));
        let elements = match input.name.to_lowercase().contains("mask") && domain.high >= 1.0 {
            true => vec![1.0; count],
            false => draw(count, ty.dtype, domain, &mut random),
        };
        tensors.insert(input.name.clone(), Tensor::new(shape, elements).cast(ty.dtype));
    }
    Ok(tensors)
}

fn draw(count: usize, dtype: DType, domain: Domain, random: &mut fastrand::Rng) -> Vec<f64> {
    let Some((least, greatest)) = dtype.integer_range() else {
        let low = domain.low.max(-1.0);
        let span = (domain.high - low).clamp(0.0, 2.0);
        return (0..count).map(|_| low + span * random.f64()).collect();
    };
    let is_narrow = dtype.bits() <= 8;
    let low = domain.low.ceil().max(if is_narrow { least as f64 } else { 0.0 });
    let high = if is_narrow || domain.high.is_finite() { domain.high } else { low + USUAL_INTEGER };
    let choices = (high.min(greatest as f64) - low).max(0.0) as usize + 1;
    let first = random.usize(..choices);
    let offset =
        |index: usize| if domain.is_distinct { (first + index) % choices } else { random.usize(..choices) };
    (0..count).map(offset).map(|offset| low + offset as f64).collect()
}

/// Carries each operator's demands back towards the inputs.
fn domains(graph: &Graph) -> HashMap<Value, Domain> {
    let mut domains: HashMap<Value, Domain> = HashMap::new();
    for (id, node) in graph.nodes().rev() {
        let results = (0..node.types.len()).filter_map(|index| domains.get(&id.result(index)).copied());
        let result = results.fold(Domain::ANY, Domain::and);
        node.op.for_each_operand(|parameter, operand| {
            let domain = domains.entry(operand).or_insert(Domain::ANY);
            *domain = domain.and(demand(graph, &node.op, parameter, result));
        });
    }
    domains
}

/// What an operand must be, for `op` to be defined and its result to lie in `result`.
fn demand(graph: &Graph, op: &Op, parameter: &str, result: Domain) -> Domain {
    let scalar = |value| graph.as_scalar(value).map(Number::as_f64);
    let shifted = |by: Option<f64>| by.map_or(Domain::ANY, |by| result.shifted(by));
    match (op, parameter) {
        _ if op.role(parameter) == Role::Indices => index_domain(graph, op),
        (Op::Unary(Unary { kind: UnaryKind::Log | UnaryKind::Sqrt | UnaryKind::Reciprocal, .. }), _)
        | (Op::Binary(Binary { kind: BinaryKind::Div, .. }) | Op::Remainder(_), "b")
        | (Op::QuantizeLinear(_) | Op::DequantizeLinear(_), "scale")
        | (Op::BatchNormalization(_), "variance") => Domain::between(POSITIVE, f64::INFINITY),
        (&Op::Binary(Binary { kind: BinaryKind::Pow, b, .. }), "a")
            if scalar(b).is_none_or(|power| power.fract() != 0.0) =>
        {
            Domain::between(POSITIVE, f64::INFINITY)
        }
        (&Op::Binary(Binary { kind: BinaryKind::Add, a, b }), _) => {
            shifted(scalar(a).or(scalar(b)).map(|by| -by))
        }
        (&Op::Binary(Binary { kind: BinaryKind::Sub, b, .. }), "a") => shifted(scalar(b)),
        // Such a number is a setting, as a sample rate is.
        (&Op::Compare(Compare { kind: CompareKind::Equal, a, b }), _)
            if graph.ty(a).volume() == 1 && graph.ty(b).volume() == 1 =>
        {
            let setting = scalar(a).or(scalar(b)).filter(|_| graph.dtype(a).is_integer());
            setting.map_or(Domain::ANY, |setting| Domain::between(setting, setting))
        }
        (Op::Cast(_) | Op::Clamp(_), _) | (Op::Where(_), "trueValue" | "falseValue") => result,
        _ if op.only_moves_data() => result,
        _ => Domain::ANY,
    }
}

fn index_domain(graph: &Graph, op: &Op) -> Domain {
    let axes = match *op {
        Op::Gather(Gather { input, axis, .. })
        | Op::GatherElements(GatherElements { input, axis, .. })
        | Op::ScatterElements(ScatterElements { input, axis, .. }) => &graph.shape(input)[axis..=axis],
        Op::ScatterRows(ScatterRows { input, .. }) => &graph.shape(input)[..1],
        Op::GatherND(GatherND { input, indices }) | Op::ScatterND(ScatterND { input, indices, .. }) => {
            let depth = graph.shape(indices).last().and_then(|depth| depth.as_usize());
            &graph.shape(input)[..depth.unwrap_or(0)]
        }
        _ => &[],
    };
    let size = axes.iter().filter_map(|size| size.as_int()).min().unwrap_or(1);
    let is_distinct = matches!(op, Op::ScatterElements(_) | Op::ScatterND(_));
    Domain { low: 0.0, high: (size - 1) as f64, is_distinct }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use webnnc_ir::{Builder, Dialect, Port, Type};

    use super::*;

    /// The distinct elements of an input of 200 that `body` reads.
    fn drawn(name: &str, dtype: DType, body: impl Fn(&Builder, Value) -> Result<Value>) -> Vec<f64> {
        let g = Builder::new(Dialect::Extended);
        let value = body(&g, g.input(name, Type::new(dtype, [200])).unwrap()).unwrap();
        let tensors = inputs(&g.finish(vec![Port { name: "y".into(), value }]), 1).unwrap();
        tensors[name].elements::<f64>().iter().copied().sorted_by(f64::total_cmp).dedup().collect()
    }

    fn table(g: &Builder, rows: usize) -> Result<Value> {
        g.constant(Tensor::vector(vec![0.0_f32; rows]))
    }

    #[test]
    fn indices_cover_the_smallest_table_behind_casts_and_offsets() {
        let ids = drawn("ids", DType::I64, |g, ids| {
            let moved = g.cast(g.add(g.reverse(ids, &[0])?, 2)?, DType::I32)?;
            g.add(g.gather(table(g, 7)?, moved, 0)?, g.gather(table(g, 1000)?, ids, 0)?)
        });
        assert_eq!(ids, [0.0, 1.0, 2.0, 3.0, 4.0]);
    }

    #[test]
    fn scatter_indices_do_not_repeat() {
        let ids = drawn("ids", DType::I64, |g, ids| {
            g.push(ScatterElements::new(table(g, 200)?, ids, table(g, 200)?))
        });
        assert_eq!(ids, (0..200).map(f64::from).collect_vec());
    }

    #[test]
    fn masks_are_ones() {
        assert_eq!(drawn("attention_mask", DType::I64, |g, mask| g.cast(mask, DType::F32)), [1.0]);
    }

    #[test]
    fn divisors_and_logarithms_get_positive_numbers_and_the_rest_both_signs() {
        assert_eq!(drawn("x", DType::I32, |g, x| g.div(100, x))[0], 1.0);
        assert!(drawn("x", DType::F32, |g, x| g.log(x))[0] > 0.0);
        let plain = drawn("x", DType::F32, |g, x| g.exp(x));
        assert!(plain[0] < -0.9 && plain[plain.len() - 1] > 0.9);
    }
}
