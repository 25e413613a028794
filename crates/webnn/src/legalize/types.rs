//! Mapping element types onto the target's, which also moves the graph into WebNN's dialect.
//!
//! Each value is held in a *carrier* type that the target can store. An operator that lacks the
//! carrier runs in a *working* type, between casts.

use webnnc_ir::op::*;
use webnnc_ir::{
    Builder, Constant, DType, Dialect, Dim, Graph, Node, Origin, Result, Tensor, Type, Value, error,
};

use super::overflow::{Checks, LIMIT, Magnitudes};
use super::sentinels::{Reading, SENTINEL, Shadows};
use super::{Ports, bfloat16, unsigned};
use crate::{Quirk, Target};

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
        _ => DType::I32,
    };
    if stores(dtype) { dtype } else { fallback }
}

/// The type in which the target can run `op`, if there is one.
pub(super) fn working_type(g: &Graph, target: &Target, op: &Op) -> Option<DType> {
    let mut data = Vec::new();
    op.for_each_operand(|name, value| {
        data.extend((op.role(name) == Role::Data).then_some((name, g.dtype(value))))
    });
    let held = carrier(target, data.first()?.1);
    let is_usable = |dtype: DType| dtype.holds(held) || (dtype == DType::I32 && held.is_integer());
    let is_taken =
        |dtype| data.iter().all(|(name, _)| target.limits(op.name(), name).dtypes.contains(&dtype));
    [held, DType::I64, DType::I32, DType::F32]
        .into_iter()
        .filter(|&dtype| dtype != DType::I64 || held.bits() >= 32 && held != DType::I32)
        .filter(|&dtype| {
            !(dtype == DType::U32 && matches!(op, Op::ScatterND(_)) && target.has(Quirk::ScatterUint32))
        })
        .find(|&dtype| is_usable(dtype) && is_taken(dtype))
}

/// Also returns the nodes that the new graph checks for overflow.
pub(super) fn convert(graph: &Graph, target: &Target, ports: Ports) -> Result<(Graph, Vec<Origin>)> {
    let g = Builder::succeeding(graph, Dialect::WebNN);
    let checks = (ports == Ports::Converted).then(Checks::default);
    let converter = Converter { g: &g, old: graph, magnitudes: Magnitudes::of(graph), checks, target, ports };
    let uses = graph.use_counts();
    let unused = graph.inputs().iter().filter(|input| !uses.contains_key(&input.value));
    let unused: rustc_hash::FxHashSet<&str> = unused.map(|input| &*input.name).collect();
    let (mut shadows, mut ids) = (Shadows::default(), graph.nodes().map(|(id, _)| id));
    let saturates = carrier(target, DType::I64) == DType::I32;
    let mut outputs = graph.replay(&g, |node, op| {
        let reading = ids.next().filter(|_| saturates).map(|id| shadows.read(&g, id, node, &op));
        match reading.transpose()?.unwrap_or(Reading::Unchanged) {
            Reading::Unchanged => {}
            Reading::Replaced(result) => return Ok(vec![result]),
            Reading::Converts(shadow) => {
                return Ok(vec![converter.cast(shadow, DType::F32, node.types[0].dtype)?]);
            }
            Reading::WrongIf(conditions) => {
                conditions.into_iter().try_for_each(|wrong| converter.forbid(wrong))?
            }
        }
        match op {
            // Browsers refuse a tensor for an input that the graph does not read.
            Op::Leaf(Leaf::Input { name, .. }) if unused.contains(&*name) => {
                Ok(vec![g.scalar(DType::F32, 0)?])
            }
            Op::Leaf(leaf) => Ok(vec![converter.leaf(leaf, &node.types[0])?]),
            op => converter.operator(op, node),
        }
    })?;
    for (output, old) in outputs.iter_mut().zip(graph.outputs()) {
        let origin = &graph.node(old.value.node()).origin;
        g.set_origin(origin.clone());
        if let Some(is_saturated) = shadows.saturated(&g, old.value)? {
            converter.forbid(is_saturated).map_err(|error| error.at(origin))?;
        }
        output.value = g.cast(output.value, converter.port_type(graph.dtype(old.value)))?;
    }
    let checked = converter.checks.unwrap_or_default().finish(&g, &mut outputs)?;
    Ok((g.finish(outputs), checked))
}

struct Converter<'a> {
    g: &'a Builder<'a>,
    old: &'a Graph,
    magnitudes: Magnitudes<'a>,
    /// Missing where no loader would read them.
    checks: Option<Checks>,
    target: &'a Target,
    ports: Ports,
}

impl Converter<'_> {
    fn carrier(&self, dtype: DType) -> DType {
        let carrier = carrier(self.target, dtype);
        if dtype != DType::U32 {
            self.report(dtype, carrier);
        }
        carrier
    }

    fn report(&self, dtype: DType, stand_in: DType) {
        match dtype {
            DType::BF16 => self.g.note("bfloat16 is computed as float32, and only a cast rounds to it"),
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
            Op::Cast(cast) => {
                return Ok(vec![self.cast(cast.input, self.input_type(old), cast.data_type)?]);
            }
            Op::ArgMinMax(arg) => arg.output_data_type = DType::I32,
            _ => {}
        }
        if self.is_held_as_signed(self.input_type(old))
            && let Some(result) = unsigned::operator(g, &op)?
        {
            self.check_unsigned_division(&op, self.input_type(old))?;
            return Ok(vec![self.stored(result, old.types[0].dtype, false)?]);
        }
        let working = working_type(g, self.target, &op);
        let op = op.try_map_operands(|name, operand| {
            let dtype = g.dtype(operand);
            let wanted = match working {
                Some(working) if op.role(name) == Role::Data => working,
                _ if op.role(name) == Role::Indices
                    && !self.target.limits(op.name(), name).dtypes.contains(&dtype) =>
                {
                    DType::I32
                }
                _ => dtype,
            };
            self.report(dtype, wanted);
            let cast = g.cast(operand, wanted)?;
            if dtype.is_integer() && !wanted.holds(dtype) {
                self.check(|checks| checks.compare(g, cast, g.cast(operand, DType::F32)?))?;
            }
            Ok(cast)
        })?;
        let may_overflow = !op.only_moves_data();
        let results = g.push_all(op.clone())?;
        let is_narrowed = old.types[0].dtype.bits() == 64 && g.dtype(results[0]) == DType::I32;
        if is_narrowed && self.magnitudes.may_overflow(&old.op, old.stage) {
            let in_floats = || g.push(op.try_map_operands(|_, operand| g.cast(operand, DType::F32))?);
            self.check(|checks| checks.compare(g, results[0], in_floats()?))?;
        }
        let results = results.into_iter().zip(&old.types);
        results.map(|(result, ty)| self.stored(result, ty.dtype, may_overflow)).collect()
    }

    fn input_type(&self, old: &Node) -> DType {
        self.old.dtype(old.op.operands()[0])
    }

    fn is_held_as_signed(&self, dtype: DType) -> bool {
        matches!(dtype, DType::U32 | DType::U64) && carrier(self.target, dtype) == DType::I32
    }

    fn cast(&self, x: Value, from: DType, to: DType) -> Result<Value> {
        let (g, is_narrowed) = (self.g, to.is_integer() && to.bits() == 64 && self.carrier(to) == DType::I32);
        let x = match (from, to) {
            _ if self.is_held_as_signed(from) && to.is_float() => unsigned::to_float(g, x, from)?,
            (_, DType::U32) if self.is_held_as_signed(to) && from.is_float() => unsigned::from_float(g, x)?,
            (DType::U32, DType::I64 | DType::U64) if is_narrowed || self.is_held_as_signed(from) => {
                self.forbid(g.lesser(g.cast(x, DType::I32)?, 0)?)?;
                x
            }
            // Past 64 bits the cast is undefined, and models do cast infinities that they then discard.
            _ if is_narrowed && from.is_float() => {
                let size = g.abs(g.cast(x, DType::F32)?)?;
                let is_lost =
                    g.and(g.greater_or_equal(size, LIMIT)?, g.lesser(size, 2.0 * LIMIT * LIMIT)?)?;
                self.forbid(is_lost)?;
                x
            }
            _ => x,
        };
        let x = self.stored(x, to, true)?;
        if to == DType::BF16 && !to.holds(from) { bfloat16::round(g, x) } else { Ok(x) }
    }

    fn check(&self, add: impl FnOnce(&Checks) -> Result<()>) -> Result<()> {
        self.checks.as_ref().map_or(Ok(()), add)
    }

    fn forbid(&self, condition: Value) -> Result<()> {
        self.check(|checks| checks.forbid(self.g, condition))
    }

    /// A uint64 near the top of its range is held, but a fraction of it is not.
    fn check_unsigned_division(&self, op: &Op, dtype: DType) -> Result<()> {
        let (&Op::Binary(Binary { kind: BinaryKind::Div, a, b }), DType::U64) = (op, dtype) else {
            return Ok(());
        };
        let (is_near_top, is_fraction) = (self.g.lesser(a, 0)?, self.g.greater(b, 1)?);
        self.forbid(self.g.and(is_near_top, is_fraction)?)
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
    let same_bits = match from {
        DType::U32 => (value as i32).into(),
        DType::U64 => (value as i64).into(),
        _ => value,
    };
    if (low..=high).contains(&same_bits) || (from == DType::I64 && value.abs() >= SENTINEL) {
        return Ok(same_bits.clamp(low, high) as i64);
    }
    Err(error!("the {from} constant {value} does not fit in the {to} that the target computes in")
        .with_help(format!("compile for a device that has {from}, with --target LIMITS.json")))
}
