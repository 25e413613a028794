//! Mapping element types onto the target's, which also moves the graph into WebNN's dialect.
//!
//! Each value is held in a *carrier* type that the target can store. An operator that lacks the
//! carrier runs in a *working* type, between casts.

use webnnc_ir::op::*;
use webnnc_ir::{
    Builder, Constant, DType, Dialect, Dim, Graph, Node, Result, Target, Tensor, Type, Value, error,
};

use super::Ports;

/// Constants this far out, such as INT64_MAX, mean "more than any" and not a number.
const SENTINEL: i128 = 1 << 62;

fn carrier(target: &Target, dtype: DType) -> DType {
    let stores = |dtype: DType| {
        let places = [
            ("constant", "output"),
            ("input", "output"),
            ("output", "output"),
            ("cast", "input"),
            ("cast", "output"),
        ];
        dtype.is_webnn()
            && places.iter().all(|(op, operand)| target.limits(op, operand).dtypes.contains(&dtype))
    };
    let fallback = match dtype {
        DType::Bool | DType::U4 => DType::U8,
        DType::I4 => DType::I8,
        _ if dtype.is_float() => DType::F32,
        DType::U32 | DType::U64 if stores(DType::I64) => DType::I64,
        _ => DType::I32,
    };
    if stores(dtype) { dtype } else { fallback }
}

/// Whether a parameter has the operator's main type, as opposed to one of its own.
fn is_data(op: &Op, parameter: &str) -> bool {
    match op {
        Op::QuantizeLinear(_) => parameter != "zeroPoint",
        Op::DequantizeLinear(_) => parameter != "scale",
        _ => !matches!(parameter, "indices" | "condition"),
    }
}

/// The type in which the target can run `op`, if there is one.
pub(super) fn working_type(g: &Graph, target: &Target, op: &Op) -> Option<DType> {
    let mut data = Vec::new();
    op.for_each_operand(|name, value| data.extend(is_data(op, name).then_some((name, g.dtype(value)))));
    let held = carrier(target, data.first()?.1);
    let is_usable = |dtype: DType| dtype.holds(held) || (dtype == DType::I32 && held.is_integer());
    let is_taken =
        |dtype| data.iter().all(|(name, _)| target.limits(op.name(), name).dtypes.contains(&dtype));
    [held, DType::I64, DType::I32, DType::F32]
        .into_iter()
        .filter(|&dtype| dtype != DType::I64 || held.bits() >= 32 && held != DType::I32)
        .find(|&dtype| is_usable(dtype) && is_taken(dtype))
}

pub(super) fn convert(graph: &Graph, target: &Target, ports: Ports) -> Result<Graph> {
    let g = Builder::succeeding(graph, Dialect::WebNN);
    let (converter, uses) = (Converter { g: &g, target, ports }, graph.use_counts());
    let is_unused = |name: &str| {
        graph.inputs().iter().any(|input| input.name == name && !uses.contains_key(&input.value))
    };
    let mut outputs = graph.replay(&g, |node, op| match op {
        // Browsers refuse a tensor for an input that the graph does not read.
        Op::Leaf(Leaf::Input { name, .. }) if is_unused(&name) => Ok(vec![g.scalar(DType::F32, 0)?]),
        Op::Leaf(leaf) => Ok(vec![converter.leaf(leaf, &node.types[0])?]),
        op => converter.operator(op, node),
    })?;
    for (output, old) in outputs.iter_mut().zip(graph.outputs()) {
        output.value = g.cast(output.value, converter.port_type(graph.dtype(old.value)))?;
    }
    Ok(g.finish(outputs))
}

struct Converter<'a> {
    g: &'a Builder<'a>,
    target: &'a Target,
    ports: Ports,
}

impl Converter<'_> {
    fn carrier(&self, dtype: DType) -> DType {
        let carrier = carrier(self.target, dtype);
        self.report(dtype, carrier);
        carrier
    }

    fn report(&self, dtype: DType, stand_in: DType) {
        match dtype {
            DType::BF16 => self.g.note("bfloat16 is computed as float32, so results round differently"),
            _ if stand_in.holds(dtype) => {}
            _ if dtype.is_float() => {
                self.g.note(format!("{dtype} is computed as {stand_in}, with its precision and range"))
            }
            _ => self
                .g
                .note(format!("{dtype} is computed as {stand_in}, which is exact while values fit in it")),
        }
    }

    fn port_type(&self, dtype: DType) -> DType {
        if self.ports == Ports::Declared && dtype.is_webnn() { dtype } else { self.carrier(dtype) }
    }

    fn leaf(&self, leaf: Leaf, ty: &Type) -> Result<Value> {
        let (g, dtype) = (self.g, self.carrier(ty.dtype));
        match leaf {
            Leaf::Input { name, .. } => {
                g.cast(g.input(&name, ty.with_dtype(self.port_type(ty.dtype)))?, dtype)
            }
            Leaf::Iota { length, .. } => g.iota(dtype, length),
            Leaf::Dims { values, .. } => {
                let fitted = |dim: Dim| {
                    dim.as_int().map_or(Ok(dim), |int| narrowed(int.into(), ty.dtype, dtype).map(Dim::int))
                };
                g.push(Leaf::Dims {
                    ty: ty.with_dtype(dtype),
                    values: values.into_iter().map(fitted).collect::<Result<_>>()?,
                })
            }
            Leaf::Constant(constant) => self.constant(constant, dtype),
        }
    }

    fn constant(&self, constant: Constant, dtype: DType) -> Result<Value> {
        let from = constant.ty().dtype;
        if from == dtype {
            return self.g.constant(constant);
        }
        let tensor = constant.tensor()?;
        if dtype.holds(from) || dtype.is_float() {
            return self.g.constant(tensor.cast(dtype));
        }
        let values = tensor.numbers().into_iter().map(|number| narrowed(number.as_i128(), from, dtype));
        self.g.constant(Tensor::new(tensor.shape(), values.collect::<Result<_>>()?).cast(dtype))
    }

    /// Runs `op`, whose operands are in their carriers, and leaves its results in theirs.
    fn operator(&self, mut op: Op, old: &Node) -> Result<Vec<Value>> {
        let g = self.g;
        match &mut op {
            Op::Cast(cast) => return Ok(vec![self.stored(cast.input, old.types[0].dtype, true)?]),
            Op::ArgMinMax(arg) => arg.output_data_type = DType::I32,
            _ => {}
        }
        let working = working_type(g, self.target, &op);
        let op = op.try_map_operands(|name, operand| {
            let dtype = g.dtype(operand);
            let wanted = match working {
                Some(working) if is_data(&op, name) => working,
                _ if name == "indices" && !self.target.limits(op.name(), name).dtypes.contains(&dtype) => {
                    DType::I32
                }
                _ => dtype,
            };
            self.report(dtype, wanted);
            g.cast(operand, wanted)
        })?;
        let may_overflow = !op.only_moves_data();
        let results = g.push_all(op)?.into_iter().zip(&old.types);
        results.map(|(result, ty)| self.stored(result, ty.dtype, may_overflow)).collect()
    }

    /// Puts a result in the carrier of `dtype`. A cast wraps to a carrier's width, but not to less.
    fn stored(&self, value: Value, dtype: DType, may_overflow: bool) -> Result<Value> {
        let (g, carrier) = (self.g, self.carrier(dtype));
        let is_narrower = dtype.is_integer() && dtype.bits() < carrier.bits() && dtype.bits() < 32;
        let Some((low, high)) = dtype.integer_range().filter(|_| is_narrower && may_overflow) else {
            return g.cast(value, carrier);
        };
        let (x, modulus) = (g.cast(value, DType::I32)?, (high - low + 1) as i64);
        let rest = g.sub(x, g.mul(g.div(x, modulus)?, modulus)?)?;
        let rest = g.select(g.lesser(rest, low as i64)?, g.add(rest, modulus)?, rest)?;
        g.cast(g.select(g.greater(rest, high as i64)?, g.sub(rest, modulus)?, rest)?, carrier)
    }
}

fn narrowed(value: i128, from: DType, to: DType) -> Result<i64> {
    let Some((low, high)) = to.integer_range() else { return Ok(value as i64) };
    if (low..=high).contains(&value) || value.abs() >= SENTINEL {
        return Ok(value.clamp(low, high) as i64);
    }
    Err(error!("the {from} constant {value} does not fit in the {to} that the target computes in")
        .with_help(format!("compile for a device that has {from}, with --target LIMITS.json")))
}
