"""Saves models that add up many terms of one sign, with NumPy's results in float64: long_sum_cases.py DIR.

Each has open sizes. Its first data set is large enough to drift, and its second is small.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx.parser
from onnx_cases import save

# A prime, so that no length of block divides it.
LENGTH = 300007

IMAGES = [(1, 2, 400, 512), (2, 2, 3, 5)]
ROWS = [(2, LENGTH), (1, 7)]
COLUMNS = [(LENGTH, 2), (7, 2)]
CONSTANTS = """<
    float[2] scale = {2, 0.5}, float[2] bias = {1, -1}, float[1] one = {1}, int64[1] first = {0}, int64[1] second = {1},
    int64[2] apart = {0, 2}, int64[1] last = {-1}, int64[1] few = {3}
>"""


def terms(shape: tuple[int, ...]) -> np.ndarray:
    """Few different values, whose rounding errors do not cancel."""
    return (1.1 + np.arange(np.prod(shape)) * 7 % 11 * 0.013).astype(np.float32).reshape(shape)


def case(name: str, shapes: list, node: str, formula: Callable[[np.ndarray], np.ndarray]) -> None:
    """The model gives the first three of `z` along its last axis."""
    sizes = ", ".join(str(a) if a == b else f"n{axis}" for axis, (a, b) in enumerate(zip(*shapes, strict=True)))
    results = [formula(terms(shape).astype(np.float64))[..., :3].astype(np.float32) for shape in shapes]
    ports = f"(float[{sizes}] x) => (float[{', '.join('?' * results[0].ndim)}] y)"
    nodes = f"{node} y = Slice(z, first, few, last)"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> g {ports} {CONSTANTS} {{ {nodes} }}')
    for number, (shape, y) in enumerate(zip(shapes, results, strict=True)):
        save(Path(sys.argv[1], f"long_{name}"), model, {"x": terms(shape)}, {"y": y}, number)


def standardized(x: np.ndarray, *axes: int) -> np.ndarray:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def per_channel(x: np.ndarray) -> np.ndarray:
    return x * np.reshape([2, 0.5], (2, 1, 1)) + np.reshape([1, -1], (2, 1, 1))


def reductions() -> None:
    case("sum", COLUMNS, "z = ReduceSum(x, first)", lambda x: x.sum(0, keepdims=True))
    case("mean_apart", IMAGES, "z = ReduceMean(x, apart)", lambda x: x.mean((0, 2), keepdims=True))
    case("mean_of_all", IMAGES, "z = ReduceMean(x)", lambda x: x.mean(keepdims=True))
    case("l1", ROWS, "n = Neg(x) z = ReduceL1(n, last)", lambda x: x.sum(1, keepdims=True))
    case("l2", ROWS, "z = ReduceL2(x, last)", lambda x: np.linalg.norm(x, axis=1, keepdims=True))
    case("log_sum_exp", ROWS, "z = ReduceLogSumExp(x, last)", lambda x: np.log(np.exp(x).sum(1, keepdims=True)))


def norms() -> None:
    case("instance", IMAGES, "z = InstanceNormalization(x, scale, bias)", lambda x: per_channel(standardized(x, 2, 3)))
    group = "z = GroupNormalization <num_groups = 1> (x, scale, bias)"
    case("group", IMAGES, group, lambda x: per_channel(standardized(x, 1, 2, 3)))
    case("layer", ROWS, "z = LayerNormalization(x, one)", lambda x: standardized(x, 1))
    case("rms", ROWS, "z = RMSNormalization(x, one)", lambda x: x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5))


def kernels() -> None:
    # Shares of so many are below any tolerance, and their reciprocals are not.
    softmax = "s = Softmax(x) z = Reciprocal(s)"
    case("softmax", ROWS, softmax, lambda x: np.exp(x).sum(1, keepdims=True) / np.exp(x))
    case("global_pool", IMAGES, "z = GlobalAveragePool(x)", lambda x: x.mean((2, 3), keepdims=True))
    case(
        "large_pool",
        [(1, 1, 800, 512), (2, 1, 400, 512)],
        "z = AveragePool <kernel_shape = [400, 512], strides = [400, 512]> (x)",
        lambda x: x.reshape(len(x), 1, -1, 400 * 512).mean(3, keepdims=True),
    )
    case("gram_matrix", ROWS, "t = Transpose(x) z = MatMul(x, t)", lambda x: x @ x.T)
    gemm = "z = Gemm <transA = 1, alpha = 0.5, beta = 100.0> (x, x, bias)"
    case("gemm", COLUMNS, gemm, lambda x: 0.5 * x.T @ x + np.array([100, -100]))


if __name__ == "__main__":
    reductions()
    norms()
    kernels()
