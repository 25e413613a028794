"""What exporters spell out and the optimiser fuses or lays out anew, with near misses that it must leave alone."""

import math

from .elementwise import activation, clip, prelu
from .layers import batch_norm, instance_norm
from .movement import concat, pad, slice_, split, transpose
from .net import FLOAT, FLOATS, Net, Tensor, at_least, recipe
from .reductions import reduce_mean, softmax
from .windows import average_pool, conv, conv_transpose, global_pool, max_pool, resize


def number(n: Net, x: Tensor, value: float) -> Tensor:
    """A pattern's constant, which now and then has another value or raises the rank."""
    shape = n.choice([[]] * 6 + [[1], [1] * (x.rank + 1)])
    return n.constant(n.data(shape, x.dtype, 0, 0) + value * (1.25 if n.chance(0.07) else 1), x.dtype)


def commuted(n: Net, operator: str, a: Tensor, b: Tensor) -> Tensor:
    result = n.op(operator, *n.sample([a, b], 2))
    if n.chance(0.05):
        n.outputs.append(result)
    return result


def scaled(n: Net, x: Tensor) -> Tensor:
    per_channel = [*x.shape[1:2], *[1] * (x.rank - 2)]
    shape = n.choice([[], per_channel, per_channel, x.shape[-1:], n.broadcastable(x.shape)])
    operator, operand = n.choice(["Add", "Add", "Sub", "Mul", "Div"]), n.weight(x, shape, 0.25, 2)
    return n.op(operator, x, operand) if operator == "Div" else commuted(n, operator, x, operand)


def residual(n: Net, x: Tensor) -> Tensor:
    branch = n.op("Conv", x, n.weight(x, [x.shape[1], x.shape[1], 1, 1]))
    return n.op("Concat", x, branch, axis=n.axis(4)) if n.chance(0.3) else commuted(n, "Add", x, branch)


def relu(n: Net, x: Tensor) -> Tensor:
    return n.op("Relu", x)


@recipe(FLOAT, [4])
def image_network(n: Net, x: Tensor) -> Tensor:
    spatial = [conv, conv, conv, conv_transpose, average_pool, max_pool, resize, residual, global_pool]
    between = [activation, batch_norm, batch_norm, clip, instance_norm, prelu, relu, scaled, scaled, softmax]
    between += [concat, pad, pad, reduce_mean, slice_, split, transpose]
    for step in [n.choice(steps) for steps in (spatial, between, between, spatial, between)]:
        x = step(n, x) if x.rank == 4 and x.value.size else x
    return x


@recipe(FLOAT, [3, 4, 4])
def folded_conv(n: Net, x: Tensor) -> Tensor:
    if n.chance():
        pads = [0, 0, *n.ints(x.rank - 2, 0, 2), 0, 0, *n.ints(x.rank - 2, 0, 2)]
        x = n.op("Pad", x, pads=pads, mode=n.choice([None, None, "edge"]))
    x = n.choice([conv, conv, conv, conv_transpose, average_pool, max_pool])(n, x)
    for step in n.choices([batch_norm, scaled, scaled, relu], k=n.randint(1, 3)):
        x = step(n, x)
    return x


@recipe(FLOAT, [2, 3, 3, 4])
def linear(n: Net, x: Tensor) -> Tensor:
    for step in n.choices([scaled, transpose], k=n.randint(0, 2)):
        x = step(n, x)
    shape = [x.shape[-1], n.randint(1, 5)]
    for _ in range(n.choice([1, 1, 3])):
        w = n.weight(x, shape) if n.chance(0.7) else n.op("Transpose", n.weight(x, shape[::-1]))
        y = n.op("MatMul", x, w)
        for _ in range(n.randint(0, 3)):
            y = scaled(n, y)
        n.outputs.append(y)
    return y


@recipe(FLOATS)
def spelled_activation(n: Net, x: Tensor) -> Tensor:
    def times(a: Tensor, b: Tensor | float) -> Tensor:
        return commuted(n, "Mul", a, b if isinstance(b, Tensor) else number(n, x, b))

    form = n.choice(["erf", "erf", "tanh", "swish", "hard"])
    if form == "swish":
        return times(x, n.op(n.choice(["Sigmoid", "HardSigmoid"]), x, alpha=n.maybe(1 / 6)))
    if form == "hard":
        low, high = (bound if n.opset < 11 else n.constant(bound, x.dtype) for bound in (0.0, 6.0))
        ramp = n.op("Clip", commuted(n, "Add", x, number(n, x, 3)), min=low, max=high)
        return n.op("Div", times(x, ramp), number(n, x, 6))
    if form == "erf":
        curve = n.op("Erf", n.op("Div", x, number(n, x, math.sqrt(2))) if n.chance() else times(x, math.sqrt(0.5)))
    else:
        cubic = commuted(n, "Add", x, times(n.op("Pow", x, number(n, x, 3)), 0.044715))
        curve = n.op("Tanh", times(cubic, math.sqrt(2 / math.pi)))
    a, b, c = n.sample([x, commuted(n, "Add", curve, number(n, x, 1)), number(n, x, 0.5)], 3)
    return times(times(a, b), c)


@recipe(FLOAT, at_least(1))
def spelled_norm(n: Net, x: Tensor) -> Tensor:
    axes = n.choice([[x.rank - 1], n.axes(x.rank)])
    centred = n.op("Sub", x, n.op("ReduceMean", x, axes=axes)) if n.chance(0.8) else x
    squares = n.op("Pow", centred, number(n, x, 2)) if n.chance() else n.op("Mul", centred, centred)
    variance = n.op("ReduceMean", squares, axes=axes if n.chance(0.9) else n.axes(x.rank))
    deviation = n.op("Sqrt", commuted(n, "Add", variance, number(n, x, 0.01)))
    y = n.op("Div", centred, deviation) if n.chance(0.7) else commuted(n, "Mul", centred, n.op("Reciprocal", deviation))
    for operator in n.choice([["Mul", "Add"], ["Mul", "Add"], ["Add", "Mul"], ["Mul"], []]):
        y = commuted(n, operator, y, n.weight(x, n.choice([x.shape[-1:], n.broadcastable(x.shape)])))
    return y


@recipe(FLOAT, [4])
def spelled_attention(n: Net, x: Tensor) -> Tensor:
    def heads(order: list[int]) -> Tensor:
        y = n.op("Transpose", n.op("MatMul", x, n.weight(x, x.shape[-1:] * 2)), perm=order)
        return n.op("Mul", y, n.constant(0.5, x.dtype)) if n.chance() else y

    scores = n.op("Div", n.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), n.constant(8, x.dtype))
    if n.chance():
        scores = commuted(n, "Add", scores, n.like(x, n.broadcastable(scores.shape)))
    mixed = n.op("MatMul", n.op("Softmax", scores, axis=3), heads([0, 2, 1, 3]))
    return n.op("Transpose", mixed, perm=[0, 2, 1, 3])


@recipe(FLOAT, at_least(2))
def between_transposes(n: Net, x: Tensor) -> Tensor:
    order = n.sample(range(x.rank), x.rank)
    y = n.op("Transpose", x, perm=order)
    for step in n.choices([activation, concat, pad, prelu, scaled, slice_, softmax, split], k=n.randint(1, 3)):
        y = step(n, y) if y.value.size else y
    return n.op("Transpose", y, perm=[order.index(axis) for axis in range(x.rank)])
