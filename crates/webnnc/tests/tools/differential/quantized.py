"""Quantized operators, and float operators between quantization and dequantization."""

import numpy as np

from .movement import concat, pad, reshape, slice_, split, transpose
from .net import BYTES, FLOAT, Net, Tensor, at_least, recipe, require
from .windows import filter_shape, global_pool, max_pool, resize, window


def parameters(n: Net, dtype: str, shape: list[int] | None = None, size: float = 0.05) -> tuple[Tensor, Tensor]:
    """A scale that makes ties unlikely, and a zero point."""
    scale = n.numpy.uniform(size / 2, size, shape)
    zero = n.data(shape or [], dtype, -20, 20) + (108 if dtype == "uint8" else 0)
    return n.constant(scale, "float32"), n.constant(zero, dtype)


def weights(n: Net, shape: list[int], dtype: str = "int8") -> Tensor:
    # Without VNNI, onnxruntime's products of larger bytes saturate in 16 bits.
    return n.constant(n.data(shape, dtype, -60, 60))


def rounded(n: Net, x: Tensor, given: tuple[Tensor, Tensor]) -> Tensor:
    return n.op("DequantizeLinear", n.op("QuantizeLinear", x, *given), *given)


@recipe(FLOAT, at_least(1))
def quantize(n: Net, x: Tensor) -> Tensor:
    axis, block = n.axis(x.rank), n.randint(2, 3) if n.opset >= 21 and n.chance() else None
    shape = [x.shape[axis]] if n.opset >= 13 and n.chance(0.7) else []
    if block:
        shape = x.shape
        shape[axis] = -(-shape[axis] // block)
    # Powers of two make exact ties, which must go to even.
    scale = n.either(np.asarray(2.0 ** n.data(shape, "int32", -6, -1), "float32"), constant=0.8)
    zero = n.maybe(n.either(n.data(shape, n.choice([*BYTES, *BYTES, "int16", "uint16"]), -9, 9), constant=0.8))
    y = n.op("QuantizeLinear", x, scale, zero, axis=axis, block_size=block)
    return n.keep([n.op("DequantizeLinear", y, scale, zero, axis=axis, block_size=block), y])


@recipe(FLOAT, at_least(2))
def dynamic_matmul(n: Net, x: Tensor) -> Tensor:
    y, scale, zero = n.many("DynamicQuantizeLinear", 3, n.op("Sin", x))
    dtype = n.choice(BYTES)
    product = n.op("MatMulInteger", y, weights(n, [x.shape[-1], 3], dtype), zero, n.maybe(weights(n, [], dtype)))
    return n.op("Mul", n.op("Cast", product, to=1), n.op("Mul", scale, parameters(n, dtype)[0]))


@recipe(BYTES, [2, 3, 4])
def qlinear_matmul(n: Net, x: Tensor) -> Tensor:
    b = weights(n, [x.shape[-1], n.randint(1, 4)])
    return n.op(
        "QLinearMatMul", x, *parameters(n, x.dtype), b, *parameters(n, "int8"), *parameters(n, x.dtype, size=0.5)
    )


@recipe(BYTES, [3, 4, 4])
def integer_conv(n: Net, x: Tensor) -> Tensor:
    options = window(n, x)
    w, given = weights(n, filter_shape(n, x, options), x.dtype), parameters(n, x.dtype)
    if n.chance():
        return n.op("ConvInteger", x, w, n.maybe(given[1]), n.maybe(weights(n, [], x.dtype)), **options)
    scale = parameters(n, x.dtype, n.maybe(w.shape[:1]))[0]
    zero, bias = n.constant(np.zeros(scale.shape), x.dtype), n.maybe(weights(n, w.shape[:1], "int32"))
    return n.op("QLinearConv", x, *given, w, scale, zero, *parameters(n, x.dtype, size=0.5), bias, **options)


@recipe(FLOAT, [2, 4, 4])
def qdq_layer(n: Net, x: Tensor) -> Tensor:
    require(n.opset >= 13)
    dtype = n.choice(BYTES)
    given, options = parameters(n, dtype), window(n, x) if x.rank == 4 else {"transB": 1}
    shape = filter_shape(n, x, options) if x.rank == 4 else [n.randint(1, 5), x.shape[1]]
    scale = parameters(n, "int8", n.maybe(shape[:1]), size=0.02)[0]
    w = n.op("DequantizeLinear", weights(n, shape), scale, n.constant(np.zeros(scale.shape), "int8"), axis=0)
    bias = n.op("DequantizeLinear", weights(n, shape[:1], "int32"), n.constant(scale.value * given[0].value), axis=0)
    y = n.op("Conv" if x.rank == 4 else "Gemm", rounded(n, x, given), w, n.maybe(bias), **options)
    return rounded(n, n.op("Relu", y) if n.chance() else y, parameters(n, dtype, size=0.2))


@recipe(FLOAT, [4])
def qdq_between(n: Net, x: Tensor) -> Tensor:
    dtype = n.choice(BYTES)
    given = parameters(n, dtype)
    y = rounded(n, x, given)
    if n.chance(0.3):
        y = n.op(
            n.choice(["Add", "Mul", "Sub"]), y, rounded(n, n.like(x, n.broadcastable(x.shape)), parameters(n, dtype))
        )
    else:
        y = n.choice([concat, global_pool, max_pool, pad, reshape, resize, slice_, split, transpose])(n, y)
    return rounded(n, y, n.choice([given, parameters(n, dtype), parameters(n, n.choice(BYTES))]))
