"""Saves models on which a formula that is nearly right goes far wrong: exact_cases.py DIR.

The expected outputs are onnxruntime's, unless a case has a formula in NumPy. A name that starts with `dynamic_`
is of a model that no static graph holds.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime
from onnx_cases import save

RANDOM = np.random.default_rng(0)
Formula = Callable[..., Sequence[np.ndarray]]


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(np.float32)


def f32(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


def i32(values: Any) -> np.ndarray:
    return np.array(values, np.int32)


def case(
    name: str, ports: str, nodes: str, *runs: Sequence[Any], formula: Formula | None = None, opset: int = 21
) -> None:
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} {name} {ports} {{ {nodes} }}")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    for number, run in enumerate(runs):
        inputs = {port.name: np.asarray(value) for port, value in zip(model.graph.input, run, strict=True)}
        if formula:
            results = [np.asarray(result, np.float32) for result in formula(*inputs.values())]
        else:
            results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
        outputs = dict(zip((port.name for port in model.graph.output), results, strict=True))
        save(Path(sys.argv[1], name), model, inputs, outputs, number)


def floors_across_regions() -> None:
    """41 * (1 / 41) is less than 1, so a division that is folded into the product shows in the floor."""
    constants = "<float[2, 2] w = {1, 0, 0, 1}, float k = {41}, int64 zero = {0}>"
    x = f32([[41, 82]])
    row = "float[1, 2]"

    def divide(source: str, result: str) -> str:
        return f"{result}_product = MatMul({source}, w) {result} = Div({result}_product, k) "

    def branch(result: str, then: str, otherwise: str) -> str:
        return f"""{result} = If(c) <then_branch = t () => ({row} {result}_then) {{ {then} }},
            else_branch = e () => ({row} {result}_else) {{ {result}_else = Neg({otherwise}) }}> """

    branches = {
        "into_if": divide("x", "q") + branch("y", "y_then = Floor(q)", "x"),
        "into_else": divide("x", "q") + branch("y", "y_then = Neg(x)", "q").replace("Neg(q)", "Floor(q)"),
        "out_of_if": branch("q", divide("x", "q_then"), "x") + "y = Floor(q)",
        "through_if": divide("x", "q") + branch("r", "r_then = Abs(q)", "x") + "y = Floor(r)",
        "into_nested_if": divide("x", "q") + branch("y", branch("y_then", "y_then_then = Floor(q)", "x"), "x"),
        "out_of_nested_if": branch("q", branch("q_then", divide("x", "q_then_then"), "x"), "x") + "y = Floor(q)",
    }
    for name, nodes in branches.items():
        case(f"floor_{name}", f"({row} x, bool c) => ({row} y) {constants}", nodes, [x, True], [x, False])

    def loop(first: str, body: str) -> str:
        ports = f"(int64 i, bool c, {row} old) => (bool go, {row} new, {row} item)"
        return f'last, items = Loop(n, "", {first}) <body = b {ports} {{ go = Identity(c) {body} }}> '

    stacked = "y = Identity(items)"
    loops = {
        "into_loop": divide("x", "q") + loop("q", "new = Neg(x) item = Floor(old)") + stacked,
        "captured_by_loop": divide("x", "q") + loop("x", "new = Neg(old) item = Floor(q)") + stacked,
        "around_loop": loop("x", divide("x", "new") + "item = Floor(old)") + stacked,
        "out_of_stack": loop("x", divide("x", "item") + "new = Neg(old)") + "y = Floor(items)",
        "out_of_loop": divide("x", "q")
        + loop("q", "both = Add(x, x) " + divide("both", "new") + "item = Neg(old)")
        + "whole = Floor(last) y = Add(whole, items)",
    }
    for name, nodes in loops.items():
        case(f"dynamic_floor_{name}", f"({row} x, int64 n) => (float[?, 1, 2] y) {constants}", nodes, [x, 2])

    scan = f"s = Scan(x) <num_scan_inputs = 1, body = b ({row} r) => ({row} q) {{ {divide('r', 'q')} }}> y = Floor(s)"
    case("floor_out_of_scan", f"(float[n, 1, 2] x) => (float[?, 1, 2] y) {constants}", scan, [np.stack([x] * 3)])
    stretched = divide("x", "q") + "s = Add(q, z) y = Floor(s)"
    ports = f"(float[a, 2] x, float[b, 2] z) => (float[?, 2] y) {constants}"
    case("floor_of_a_stretch", ports, stretched, [x, np.zeros((3, 2), np.float32)])


def breaks() -> None:
    test = "new = Add(old, x) sum = ReduceSum <keepdims = 0> (new) go = Less(sum, limit)"
    ports = "(int64 i, bool c, float[2] old) => (bool go, float[2] new"
    runs = [[f32([1, 2])], [f32([0, 1])], [f32([9, 9])]]
    for name, trips in {"break_early": "few", "break_of_many": "many", "dynamic_break_alone": '""'}.items():
        case(
            name,
            "(float[2] x) => (float[2] y) <float limit = {10}, int64 few = {5}, int64 many = {12}>",
            f'y = Loop({trips}, "", x) <body = b {ports}) {{ {test} }}>',
            *runs,
        )
    case(
        "dynamic_break_with_rows",
        "(float[2] x) => (float[?, 2] y) <float limit = {10}, int64 few = {5}>",
        f'last, y = Loop(few, "", x) <body = b {ports}, float[2] row) {{ {test} row = Neg(new) }}>',
        *runs,
    )


def ranges() -> None:
    tenths = [[0, 0.3, 0.1], [0, 0.6, 0.2], [-1e-8, 1, 0.5], [1, 1.3, 0.1], [0.3, 0, -0.1], [1, 0, 0.1]]
    drawn = RANDOM.integers(1, 30, (20, 3)) * np.array([0.1, 0.3, 0.1])
    by_type: dict[str, np.ndarray] = {
        "float": f32([*tenths, *drawn]),
        "double": np.array([*tenths, *drawn]),
        "int16": np.array([[-30000, 30000, 20000], [3, -4, -2]], np.int16),
        "int32": i32([[-2 * 10**9, 2 * 10**9, 10**9], [2 * 10**9, -2 * 10**9, -(10**9)], [3, 3, 2], [4, 3, 2]]),
        "int64": np.array([[2**40, 2**40 + 3, 1], [0, 2**42, 2**40], [5, -(2**42), -(2**40)], [0, 1, -3]]),
    }
    for name, rows in by_type.items():
        case(f"dynamic_range_{name}", f"({name} a, {name} b, {name} c) => ({name}[?] y)", "y = Range(a, b, c)", *rows)
    for name, start, step, limit in [("far_start", 2**40, 1, 2**40 + 3), ("long_step", 0, 2**40, 2**42)]:
        ports = f"(int64 b) => (int64[?] y) <int64 a = {{{start}}}, int64 c = {{{step}}}>"
        case(f"dynamic_range_{name}", ports, "y = Range(a, b, c)", [limit])
    case(
        "range_of_constants",
        "(float x) => (float[?] y) <float a = {0}, float b = {0.3}, float c = {0.1}>",
        "r = Range(a, b, c) y = Add(r, x)",
        [f32(1)],
    )


def standardized(x: np.ndarray, axes: tuple[int, ...], epsilon: float = 1e-12) -> np.ndarray:
    centred = x.astype(np.float64) - x.astype(np.float64).mean(axes, keepdims=True)
    return np.asarray(centred / np.sqrt((centred**2).mean(axes, keepdims=True) + epsilon))


def norms() -> None:
    """Two channels are constant, and two vary by a few of their last bits."""
    levels = f32([123.456, -70000.7, 1000.1, -3.3]).reshape(1, 4, 1, 1)
    x = levels * (1 + f32([0, 0, 1e-6, 1e-6]).reshape(1, 4, 1, 1) * floats(1, 4, 7, 29))
    constants = """float[1] one = {1}, float[4] ones = {1, 1, 1, 1}, float[4] zeros = {0, 0, 0, 0},
        float tiny = {1e-12}, int64[2] axes = {2, 3}, float[4, 1, 1, 1] taps = {1, 1, 1, 1}"""
    spelled_out = """m = ReduceMean(x, axes) d = Sub(x, m) s = Mul(d, d) v = ReduceMean(s, axes) e = Add(v, tiny)
        r = Sqrt(e) y = Div(d, r)"""
    instance = "y = InstanceNormalization <epsilon = 1e-12> ({}, ones, zeros)"
    forms = {
        "layer": "y = LayerNormalization <axis = 2, epsilon = 1e-12> (x, one)",
        "spelled_out": spelled_out,
        "instance": instance.format("x"),
        "instance_after_conv": "c = Conv <group = 4> (x, taps) " + instance.format("c"),
        "group": "y = GroupNormalization <num_groups = 4, epsilon = 1e-12> (x, ones, zeros)",
        "batch": "y, m, v = BatchNormalization <training_mode = 1, epsilon = 1e-12> (x, ones, zeros, zeros, ones)",
    }
    ports = f"(float[1, 4, 7, 29] x) => (float[1, 4, 7, 29] y) <{constants}>"
    for name, nodes in forms.items():
        # These have the mean as a float32 tensor, which lacks the last bits.
        given = np.broadcast_to(levels, x.shape) if name in ("spelled_out", "batch") else x
        case(f"norm_{name}", ports, nodes, [given], formula=lambda x: [standardized(x, (2, 3))])

    def mean_variance(x: np.ndarray) -> list[np.ndarray]:
        centred = x.astype(np.float64) - x.astype(np.float64).mean((2, 3), keepdims=True)
        return [centred / (centred.std((2, 3), keepdims=True) + 1e-9)]

    case("norm_mean_variance", ports, "y = MeanVarianceNormalization(x)", [x], formula=mean_variance)
    case(
        "norm_known_statistics",
        "(float[3, 1] x) => (float[3, 1] y) <float[1] one = {1}, float[1] zero = {0}, float[1] mean = {70000.5}>",
        "y = BatchNormalization(x, one, zero, mean, zero)",
        [f32([[70000.5], [70000.5078125], [70000.484375]])],
        formula=lambda x: [(x - 70000.5) / np.sqrt(1e-5)],
    )


def hidden_rows() -> None:
    """onnxruntime has zeros for such a row in some kernels, and NaN in others."""
    bias = np.zeros((1, 1, 3, 3), np.float32)
    bias[:, :, 0] = -np.inf
    bias[:, :, 1:, 1:] = -np.inf
    grouped = 'y, k, v = com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1{}> (x, x, x, "", "", '
    grouped += 'last, total, "", "", "", bias)'
    identities = ", ".join(map(str, np.tile(np.eye(8, dtype=int), 3).ravel()))
    forms = {
        "multi_head": 'y = com.microsoft.MultiHeadAttention <num_heads = 1> (x, x, x, "", "", bias)',
        "projected": 'y = com.microsoft.Attention <num_heads = 1> (x, w, "", "", "", bias)',
        "capped": grouped.format(", softcap = 2.0"),
        "bidirectional": grouped.format(", causal = 0"),
    }
    constants = f"int32[1] last = {{2}}, int32 total = {{3}}, float[8, 24] w = {{{identities}}}"
    ports = f"(float[1, 3, 8] x, float[1, 1, 3, 3] bias) => (float[1, 3, 8] y) <{constants}>"
    for name, nodes in forms.items():
        case(f"hidden_{name}", ports, nodes, [floats(1, 3, 8), bias], formula=lambda x, _: [x[:, :1] * [[0], [1], [1]]])


def caches() -> None:
    def run(queries: int, keys: int, past: int, total: int) -> list[np.ndarray]:
        cache = [floats(1, 1, past, 16), floats(1, 1, past, 16)]
        tables = [floats(12, 8), floats(12, 8)]
        return [floats(1, queries, 32), floats(1, keys, 16), floats(1, keys, 16), *cache, *tables, i32([total - 1])]

    def ports(last: str) -> str:
        return f"""(float[1, s, 32] q, float[1, n, 16] k, float[1, n, 16] v, float[1, 1, p, 16] pk,
            float[1, 1, p, 16] pv, float[12, 8] cos, float[12, 8] sin, int32[1] ends, {last})
            => (float[?, ?, ?] y, float[?, ?, ?, ?] keys, float[?, ?, ?, ?] values)"""

    attend = """y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1, do_rotary = 1>
        (q, k, v, pk, pv, ends, total, cos, sin)"""
    sizes = [(1, 1, 6, 3), (1, 1, 6, 7), (2, 2, 6, 6), (3, 3, 6, 3), (3, 3, 0, 3), (1, 0, 6, 6), (2, 0, 6, 5)]
    case("dynamic_cache", ports("int32 total"), attend, *([*run(*each), i32(each[3])] for each in sizes))
    case(
        "cache_behind_a_mask",
        ports("float[t] mask"),
        f"length = Size(mask) total = Cast <to = 6> (length) {attend}",
        *([*run(*each), floats(each[3])] for each in sizes),
    )


def open_sizes() -> None:
    case(
        "slope_for_each_channel",
        "(float[1, c, w] x, float[n] slope) => (float[?, ?, ?] y)",
        "y = PRelu(x, slope)",
        [floats(1, 3, 3), floats(3)],
        [floats(1, 3, 2), floats(3)],
        formula=lambda x, slope: [np.where(x < 0, x * slope[:, None], x)],
        opset=6,
    )
    case(
        "scale_for_each_group",
        "(float[1, c, 3] x, float[n] scale, float[n] bias) => (float[?, ?, ?] y)",
        "y = GroupNormalization <num_groups = 2, epsilon = 1e-12> (x, scale, bias)",
        [floats(1, 4, 3), floats(2), floats(2)],
        formula=lambda x, a, b: [(standardized(x.reshape(2, 6), (1,)) * a[:, None] + b[:, None]).reshape(x.shape)],
        opset=18,
    )
    case(
        "one_scale_or_many",
        "(int8[2, c] x, float[n] scale) => (float[?, ?] y)",
        "y = DequantizeLinear(x, scale)",
        *([np.arange(6, dtype=np.int8).reshape(2, 3), floats(count)] for count in (3, 1)),
    )
    case(
        "einsum_with_a_batch_of_one",
        "(float[a, 2, 3] x, float[b, 3, 2] z) => (float[?, ?, ?] y)",
        'y = Einsum <equation = "...ij,...jk->...ik"> (x, z)',
        *([floats(a, 2, 3), floats(b, 3, 2)] for a, b in [(4, 4), (1, 4), (4, 1)]),
    )
    case(
        "nothing_yet",
        "(float[n] start, float[2, 3] x) => (float[?, ?] y)",
        "y = Concat <axis = 1> (start, x)",
        [floats(0), floats(2, 3)],
        formula=lambda _, x: [x],
    )


def phases() -> None:
    """The first bin is real, and the last frame is silent."""
    signal = np.concatenate([floats(1, 126), np.zeros((1, 21), np.float32)], 1)
    constants = "int64 length = {21}, int64 first = {0}, int64 second = {1}, float zero = {0}, float pi = {3.1415927}"
    nodes = """spectrum = STFT(signal, length, "", length)
        x = Gather <axis = 3> (spectrum, first) y = Gather <axis = 3> (spectrum, second)
        slope = Div(y, x) angle = Atan(slope) raised = Add(angle, pi) lowered = Sub(angle, pi)
        above = Greater(y, zero) left = Less(x, zero) turned = Where(above, raised, lowered)
        phase = Where(left, turned, angle)"""

    def angles(signal: np.ndarray) -> list[np.ndarray]:
        spectrum = np.fft.rfft(signal.astype(np.float64).reshape(1, 7, 21))
        return [np.arctan2(spectrum.imag + 0.0, spectrum.real + 0.0)]

    case("phase", f"(float[1, 147] signal) => (float[?, ?, ?] phase) <{constants}>", nodes, [signal], formula=angles)
    # Anywhere else the formula means what it says.
    formula = nodes[nodes.index("slope") :]
    case(
        "phase_of_inputs",
        f"(float[2] x, float[2] y) => (float[2] phase) <{constants}>",
        formula,
        [f32([-1, 1]), f32([0, 1])],
    )


if __name__ == "__main__":
    for family in (floors_across_regions, breaks, ranges, norms, hidden_rows, caches, open_sizes, phases):
        family()
