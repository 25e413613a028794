//! Element-wise operators as WGSL expressions. They mean what they do on WebAssembly.

use webnnc_ir::DType;
use webnnc_ir::op::*;

use super::register::Register::{self, F32, I32, I64, U32, U64};

/// The operators on values of one type. Each operand is a name, a literal or a call, and may be written twice.
#[derive(Clone, Copy)]
pub(super) struct Operators {
    dtype: DType,
    register: Register,
}

impl Operators {
    pub fn on(dtype: DType) -> Self {
        Self { dtype, register: Register::of(dtype) }
    }

    /// `self` is for the first operand's type.
    pub fn apply(self, op: &Op, operands: &[String], result: DType) -> String {
        let x = &operands[0];
        let second = || &operands[1];
        let float = |number: f64| F32.literal(number);
        let affine = |alpha, beta| format!("add_f32(multiply_f32({x}, {}), {})", float(alpha), float(beta));
        let leaky =
            |slope: &str| select(&self.less(x, &self.zero()), &self.binary(BinaryKind::Mul, x, slope), x);
        let unrounded = match *op {
            Op::Compare(Compare { kind, .. }) => return truth(self.compare(kind, x, second())),
            Op::Logical(Logical { kind, .. }) => return truth(logical(kind, x, second())),
            Op::Predicate(Predicate { kind, .. }) => return truth(self.predicate(kind, x)),
            Op::Where(_) => return select(&self.is_not_zero(x), second(), &operands[2]),
            Op::Cast(_) => return self.cast(x, result),
            Op::BitCast(_) => return Self::on(result).with_bits(&self.bits_of(x)),
            Op::Unary(Unary { kind, .. }) => self.unary(kind, x),
            Op::Binary(Binary { kind, .. }) => self.binary(kind, x, second()),
            Op::Bitwise(Bitwise { kind, .. }) => self.bitwise(kind, x, second()),
            Op::Remainder(Remainder { kind: RemainderKind::Truncated, .. }) => {
                self.call("remainder", &[x, second()])
            }
            Op::Remainder(Remainder { kind: RemainderKind::Floored, .. }) => {
                self.call("modulo", &[x, second()])
            }
            Op::Clamp(Clamp { min_value, max_value, .. }) => self.clamp(x, min_value, max_value),
            Op::Elu(Elu { alpha, .. }) => self.call("elu", &[x, &float(alpha)]),
            Op::HardSigmoid(HardSigmoid { alpha, beta, .. }) => {
                self.clamp(&affine(alpha, beta), Some(0.into()), Some(1.into()))
            }
            Op::LeakyRelu(LeakyRelu { alpha, .. }) => leaky(&float(alpha)),
            Op::Linear(Linear { alpha, beta, .. }) => affine(alpha, beta),
            Op::Prelu(_) => leaky(second()),
            _ => unreachable!("{} is not element-wise", op.name()),
        };
        self.narrow(&unrounded)
    }

    fn call(self, function: &str, operands: &[&str]) -> String {
        format!("{function}_{}({})", self.register.suffix(), operands.join(", "))
    }

    fn zero(self) -> String {
        self.register.literal(0)
    }

    fn unary(self, kind: UnaryKind, x: &str) -> String {
        let zero = self.zero();
        let one = self.register.literal(1);
        let function = match (kind, self.register) {
            (UnaryKind::Identity, _) | (UnaryKind::Abs, U32 | U64) => return x.into(),
            (UnaryKind::Relu, _) => return self.binary(BinaryKind::Max, x, &zero),
            (UnaryKind::Reciprocal, _) => return self.binary(BinaryKind::Div, &one, x),
            (UnaryKind::Sign, _) => {
                let minus_one = self.unary(UnaryKind::Neg, &one);
                let otherwise = select(&self.less(x, &zero), &minus_one, &self.unary(UnaryKind::Abs, x));
                return select(&self.less(&zero, x), &one, &otherwise);
            }
            (UnaryKind::Abs, I32) => return format!("abs({x})"),
            (UnaryKind::Neg, F32) => "negate",
            (UnaryKind::Neg, U32) => return format!("(~{x} + 1u)"),
            (UnaryKind::Neg, _) => return self.binary(BinaryKind::Sub, &zero, x),
            (UnaryKind::Abs, _) => "abs",
            (UnaryKind::Ceil, _) => "ceil",
            (UnaryKind::Cos, _) => "cos",
            (UnaryKind::Erf, _) => "erf",
            (UnaryKind::Exp, _) => "exp",
            (UnaryKind::Floor, _) => "floor",
            (UnaryKind::Gelu, _) => "gelu",
            (UnaryKind::HardSwish, _) => "hard_swish",
            (UnaryKind::Log, _) => "log",
            (UnaryKind::RoundEven, _) => "round_even",
            (UnaryKind::Sigmoid, _) => "sigmoid",
            (UnaryKind::Sin, _) => "sin",
            (UnaryKind::Softplus, _) => "softplus",
            (UnaryKind::Softsign, _) => "softsign",
            (UnaryKind::Sqrt, _) => "sqrt",
            (UnaryKind::Tan, _) => "tan",
            (UnaryKind::Tanh, _) => "tanh",
        };
        self.call(function, &[x])
    }

    /// It leaves a narrow type's result unwrapped.
    pub fn binary(self, kind: BinaryKind, a: &str, b: &str) -> String {
        let function = match kind {
            BinaryKind::Add => "add",
            BinaryKind::Sub => "subtract",
            BinaryKind::Mul => "multiply",
            BinaryKind::Div => "divide",
            BinaryKind::Max => "max",
            BinaryKind::Min => "min",
            BinaryKind::Pow => "pow",
        };
        match (kind, self.register) {
            (BinaryKind::Div | BinaryKind::Pow, _) | (_, F32) => self.call(function, &[a, b]),
            (BinaryKind::Add, I32 | U32) => format!("({a} + {b})"),
            (BinaryKind::Sub, I32 | U32) => format!("({a} - {b})"),
            (BinaryKind::Mul, I32 | U32) => format!("({a} * {b})"),
            (_, I32 | U32) => format!("{function}({a}, {b})"),
            (BinaryKind::Max, I64 | U64) => select(&self.less(a, b), b, a),
            (BinaryKind::Min, I64 | U64) => select(&self.less(b, a), b, a),
            (_, I64 | U64) => format!("{function}_64({a}, {b})"),
        }
    }

    fn bitwise(self, kind: BitwiseKind, a: &str, b: &str) -> String {
        match kind {
            BitwiseKind::And => format!("({a} & {b})"),
            BitwiseKind::Or => format!("({a} | {b})"),
            BitwiseKind::Xor => format!("({a} ^ {b})"),
            BitwiseKind::ShiftLeft => self.call("shift_left", &[a, b]),
            BitwiseKind::ShiftRight => self.call("shift_right", &[a, b]),
        }
    }

    /// A bound is the nearest value that the type has. NaN is none.
    fn clamp(self, x: &str, low: Option<Number>, high: Option<Number>) -> String {
        let bounds = [(BinaryKind::Max, low), (BinaryKind::Min, high)];
        bounds.into_iter().fold(x.into(), |x, (kind, bound)| {
            let Some(bound) = bound.filter(|bound| !bound.as_f64().is_nan()) else { return x };
            let within = |(least, most)| Number::Int(bound.as_i128().clamp(least, most));
            self.binary(kind, &x, &self.register.literal(self.dtype.integer_range().map_or(bound, within)))
        })
    }

    pub fn less(self, a: &str, b: &str) -> String {
        match self.register {
            I32 | U32 => format!("({a} < {b})"),
            F32 | I64 | U64 => self.call("less", &[a, b]),
        }
    }

    /// Like `less`, but NaN is above every number.
    pub fn sorts_before(self, a: &str, b: &str) -> String {
        if self.register == F32 { format!("order({a}) < order({b})") } else { self.less(a, b) }
    }

    fn equal(self, a: &str, b: &str) -> String {
        match self.register {
            F32 => self.call("equal", &[a, b]),
            I32 | U32 => format!("({a} == {b})"),
            I64 | U64 => format!("all({a} == {b})"),
        }
    }

    fn is_not_zero(self, x: &str) -> String {
        match self.register {
            F32 => format!("magnitude({x}) != 0u"),
            I32 | U32 => format!("{x} != 0"),
            I64 | U64 => format!("!is_zero({x})"),
        }
    }

    fn compare(self, kind: CompareKind, a: &str, b: &str) -> String {
        match kind {
            CompareKind::Equal => self.equal(a, b),
            CompareKind::NotEqual => format!("!{}", self.equal(a, b)),
            CompareKind::Lesser => self.less(a, b),
            CompareKind::Greater => self.less(b, a),
            CompareKind::LesserOrEqual => format!("{} || {}", self.less(a, b), self.equal(a, b)),
            CompareKind::GreaterOrEqual => format!("{} || {}", self.less(b, a), self.equal(a, b)),
        }
    }

    fn predicate(self, kind: PredicateKind, x: &str) -> String {
        match kind {
            PredicateKind::Not => self.equal(x, &self.zero()),
            _ if self.register != F32 => "false".into(),
            PredicateKind::IsNaN => format!("is_nan({x})"),
            PredicateKind::IsInfinite => format!("is_infinite({x})"),
        }
    }

    /// Integers wrap, floats truncate and saturate, and only zero is false.
    pub fn cast(self, x: &str, dtype: DType) -> String {
        let target = Self::on(dtype);
        if dtype == DType::Bool {
            return truth(self.is_not_zero(x));
        }
        if self.dtype == DType::Bool {
            return Self::on(DType::U8).cast(&truth(self.is_not_zero(x)), dtype);
        }
        let converted = match (self.register, target.register) {
            (F32, F32) | (I32, I32) | (U32, U32) | (I64 | U64, I64 | U64) => x.into(),
            (I32, F32) if self.dtype.bits() < 32 => format!("f32({x})"),
            (F32, I32) if let Some((low, high)) = dtype.integer_range().filter(|_| dtype.bits() < 32) => {
                return format!("clamp(f32_to_i32({x}), {low}, {high})");
            }
            (from @ F32, to) | (from, to @ F32) => format!("{}_to_{}({x})", from.suffix(), to.suffix()),
            (I32, I64 | U64) => format!("i32_to_i64({x})"),
            (U32, I64 | U64) => format!("vec2u({x}, 0u)"),
            (I64 | U64, to) => format!("bitcast<{}>({x}.x)", to.suffix()),
            (I32 | U32, to) => format!("bitcast<{}>({x})", to.suffix()),
        };
        if dtype.holds(self.dtype) { converted } else { target.narrow(&converted) }
    }

    /// Wraps or rounds what a register holds to a value of its narrow type.
    pub fn narrow(self, x: &str) -> String {
        match self.dtype {
            DType::U8 | DType::U16 => format!("({x} & {:#x})", (1 << self.dtype.bits()) - 1),
            DType::I8 | DType::I16 | DType::F16 | DType::BF16 => self.with_bits(&self.bits_of(x)),
            _ => x.into(),
        }
    }

    /// What memory holds, in the low bits of a word or in two words.
    pub fn bits_of(self, x: &str) -> String {
        match self.dtype {
            DType::F16 => format!("to_f16({x})"),
            DType::BF16 => format!("to_bf16({x})"),
            DType::U32 | DType::I64 | DType::U64 => x.into(),
            _ => format!("bitcast<u32>({x})"),
        }
    }

    /// The inverse of `bits_of`.
    pub fn with_bits(self, word: &str) -> String {
        let width = self.dtype.bits();
        match self.dtype {
            DType::F16 => format!("from_f16({word})"),
            DType::BF16 => format!("from_bf16({word})"),
            DType::U32 | DType::I64 | DType::U64 => word.into(),
            DType::F32 | DType::I32 => format!("bitcast<{}>({word})", self.register.suffix()),
            DType::I8 | DType::I16 => format!("extractBits(bitcast<i32>({word}), 0u, {width}u)"),
            _ => format!("i32({word} & {:#x}u)", (1 << width) - 1),
        }
    }

    /// `bits_of` for a quad of at most 32 bits each.
    pub fn bits_of_quad(self, quad: &str) -> String {
        match self.dtype {
            DType::F16 => format!("to_f16s({quad})"),
            DType::BF16 => format!("to_bf16s({quad})"),
            _ => format!("bitcast<vec4u>({quad})"),
        }
    }

    /// The words must have no other bits set.
    pub fn quad_with_bits(self, words: &str) -> String {
        match self.dtype {
            DType::F16 => format!("from_f16s({words})"),
            DType::BF16 => format!("from_bf16s({words})"),
            DType::I8 | DType::I16 => {
                format!("extractBits(bitcast<vec4i>({words}), 0u, {}u)", self.dtype.bits())
            }
            _ => format!("bitcast<{}>({words})", self.register.quad_type()),
        }
    }
}

fn truth(condition: String) -> String {
    format!("i32({condition})")
}

fn select(condition: &str, then: &str, otherwise: &str) -> String {
    format!("select({otherwise}, {then}, {condition})")
}

fn logical(kind: LogicalKind, a: &str, b: &str) -> String {
    let operator = match kind {
        LogicalKind::And => "&&",
        LogicalKind::Or => "||",
        LogicalKind::Xor => "!=",
    };
    format!("({a} != 0) {operator} ({b} != 0)")
}
