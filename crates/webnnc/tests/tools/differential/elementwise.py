"""Operators that work element by element."""

import numpy as np

from .net import ANY, FLOATS, INTEGERS, NUMBERS, Net, Tensor, element_type, recipe, require_in_range


def partner(n: Net, x: Tensor, low: float = -4, high: float = 4) -> Tensor:
    """An operand that broadcasts with `x`, and may stretch it."""
    shape = [n.randint(1, 3) if size == 1 else size for size in [1] * n.choice([0, 0, 1]) + x.shape]
    return n.like(x, n.broadcastable(shape), low, high)


def divisor(n: Net, x: Tensor) -> Tensor:
    values = n.data(n.broadcastable(x.shape), x.dtype, -7, 7)
    return n.either(np.where(values == 0, np.ones_like(values), values))


@recipe(FLOATS, empty=True)
def total_function(n: Net, x: Tensor) -> Tensor:
    return n.op(n.choice("Asinh Atan Ceil Cos Cosh Erf Exp Floor Round Sin Sinh Tan".split()), x)


@recipe(FLOATS)
def partial_function(n: Net, x: Tensor) -> Tensor:
    if n.chance(0.4):
        return n.op(n.choice(["Acos", "Asin", "Atanh"]), n.op("Softsign", x))
    positive = n.op("Add", n.op("Abs", x), n.constant(n.choice([0.0625, 1]), x.dtype))
    return n.op(n.choice(["Acosh", "Log", "Reciprocal", "Sqrt"]), positive)


@recipe(NUMBERS, empty=True)
def signed(n: Net, x: Tensor) -> Tensor:
    return n.op(n.choice(["Abs", "Neg", "Relu", "Sign"]), x)


@recipe(FLOATS, empty=True)
def activation(n: Net, x: Tensor) -> Tensor:
    names = "Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Selu Shrink Sigmoid Softplus Softsign Swish Tanh"
    options = {name: n.maybe(n.choice([0.25, 0.5, 2.0])) for name in ["alpha", "beta", "gamma", "lambd", "bias"]}
    return n.op(n.choice([*names.split(), "ThresholdedRelu"]), x, approximate=n.maybe("tanh"), **options)


@recipe(NUMBERS)
def prelu(n: Net, x: Tensor) -> Tensor:
    return n.op("PRelu", x, n.like(x, n.broadcastable(x.shape)))


@recipe(NUMBERS, empty=True)
def clip(n: Net, x: Tensor) -> Tensor:
    def bound(low: int, high: int) -> Tensor | float | None:
        value = n.data([], x.dtype, low, high)
        return None if n.chance(0.25) else float(value) if n.opset < 11 else n.either(value)

    return n.op("Clip", x, min=bound(-3, 1), max=bound(0, 3))


@recipe(NUMBERS, empty=True)
def arithmetic(n: Net, x: Tensor) -> Tensor:
    other = n.choice([x, n.constant(n.randint(0, 2), x.dtype), partner(n, x), partner(n, x)])
    return n.op(n.choice(["Add", "Sub", "Mul"]), *n.sample([x, other], 2))


@recipe(NUMBERS)
def division(n: Net, x: Tensor) -> Tensor:
    return n.op(n.choice(["Div", "Mod"]), x, divisor(n, x), fmod=1 if x.dtype in FLOATS else n.flag())


@recipe([*FLOATS, "int32", "int64"])
def power(n: Net, x: Tensor) -> Tensor:
    dtype = n.choice([x.dtype, x.dtype, "int32", "int64", "float32"]) if n.opset >= 12 else x.dtype
    if x.dtype in FLOATS and n.chance(0.3):
        return n.op("Pow", n.op("Abs", x), n.constant(n.choice([0.5, 1.5, -0.5, -1, -2]), x.dtype))
    return n.op("Pow", x, n.either(n.data(n.broadcastable(x.shape), "int32", 0, 3).astype(dtype)))


@recipe(NUMBERS, empty=True)
def variadic(n: Net, x: Tensor) -> Tensor:
    others = [n.like(x, n.broadcastable(x.shape) if n.opset >= 8 else x.shape) for _ in range(n.randint(0, 3))]
    return n.op(n.choice(["Max", "Mean", "Min", "Sum"]), x, *others)


@recipe(ANY, empty=True)
def compare(n: Net, x: Tensor) -> Tensor:
    return n.op(n.choice(["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]), x, partner(n, x))


@recipe(FLOATS)
def classify(n: Net, x: Tensor) -> Tensor:
    special = n.numpy.choice([np.inf, -np.inf, np.nan, 0, 1], x.shape)
    operand = n.either(np.asarray(special, x.dtype), constant=0.2)
    found = n.op(n.choice(["IsInf", "IsNaN"]), operand, detect_negative=n.flag(), detect_positive=n.flag())
    return n.op("Where", found, x, n.op("Neg", x))


@recipe(["bool"], empty=True)
def logic(n: Net, x: Tensor) -> Tensor:
    return n.op("Not", x) if n.chance(0.25) else n.op(n.choice(["And", "Or", "Xor"]), x, partner(n, x))


@recipe(ANY, empty=True)
def where(n: Net, x: Tensor) -> Tensor:
    condition = n.either(n.data(n.broadcastable(x.shape), "bool"))
    return n.op("Where", condition, *n.sample([x, partner(n, x)], 2))


@recipe(INTEGERS)
def bitwise(n: Net, x: Tensor) -> Tensor:
    if "u" in x.dtype and n.chance(0.4):
        return n.op("BitShift", x, partner(n, x, 0, 7), direction=n.choice(["LEFT", "RIGHT"]))
    if n.chance(0.2):
        return n.op("BitwiseNot", x)
    return n.op(n.choice(["BitwiseAnd", "BitwiseOr", "BitwiseXor"]), x, partner(n, x, -100, 100))


@recipe(ANY, empty=True)
def cast(n: Net, x: Tensor) -> Tensor:
    dtype = n.choice(ANY)
    require_in_range(x, dtype)
    if n.chance(0.2):
        return n.op("CastLike", x, n.either(n.data([1], dtype)))
    return n.op("Cast", x, to=element_type(dtype))
