"""Saves models whose open sizes are awkward, with onnxruntime's outputs: open_size_cases.py DIR."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
from onnx_cases import save

RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(np.float32)


def case(name: str, ports: str, nodes: str, *runs: Sequence[np.ndarray | list[int]]) -> None:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> {name} {ports} {{ {nodes} }}')
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for number, run in enumerate(runs):
        inputs = {port.name: np.asarray(value) for port, value in zip(model.graph.input, run, strict=True)}
        outputs = dict(zip((port.name for port in model.graph.output), session.run(None, inputs), strict=True))
        save(Path(sys.argv[1], name), model, inputs, outputs, number)


def parameters_of_size_one() -> None:
    runs = [[floats(3, 4), floats(size)] for size in (1, 4)]
    for operator in ("PRelu", "LayerNormalization", "RMSNormalization"):
        case(operator, "(float[a, b] x, float[c] s) => (float[?, ?] y)", f"y = {operator}(x, s)", *runs)
    case(
        "gemm",
        "(float[a, 2] x, float[2, b] w, float[c, d] bias) => (float[?, ?] y)",
        "y = Gemm(x, w, bias)",
        *([floats(3, 2), floats(2, 4), floats(*shape)] for shape in [(1, 4), (3, 1), (3, 4)]),
    )
    case(
        "mask",
        "(float[2, h, q, 4] x, float[2, h, 5, 4] k, float[2, m, q, 5] mask) => (float[?, ?, ?, ?] y)",
        "y = Attention(x, k, k, mask)",
        *([floats(2, 3, 2, 4), floats(2, 3, 5, 4), floats(2, heads, 2, 5)] for heads in (1, 3)),
    )


def sizes_from_values() -> None:
    case(
        "expand_a_computed_size",
        "(float[n] x, int64[2] pads, int64[1] shape) => (float[?] y)",
        'p = Pad <mode = "edge"> (x, pads) y = Expand(p, shape)',
        [floats(2), [0, -1], [3]],
        [floats(2), [0, 1], [1]],
    )
    case(
        "crop_after_arithmetic",
        "(float[n, 3] x, int64[4] pads) => (float[?, ?] y)",
        'e = Exp(x) y = Pad <mode = "edge"> (e, pads)',
        [floats(4, 3), [-1, 0, 2, 0]],
    )
    case(
        "slice_after_arithmetic",
        "(float[n, 3] x, int64[1] start, int64[1] end) => (float[?, ?] y)",
        "e = Exp(x) y = Slice(e, start, end)",
        [floats(4, 3), [1], [3]],
    )
    for mode in ("constant", "wrap"):
        case(
            f"pad_every_axis_{mode}",
            "(float[2, 2, 2, 2, 2, 2, 2] x, int64[14] pads) => (float[?, ?, ?, ?, ?, ?, ?] y)",
            f'y = Pad <mode = "{mode}"> (x, pads)',
            [floats(*[2] * 7), [1, 0, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 1]],
        )
    case(
        "centre_every_axis",
        "(float[a, b, c, d, e] x, int64[5] shape) => (float[?, ?, ?, ?, ?] y)",
        "y = CenterCropPad(x, shape)",
        [floats(1, 2, 5, 4, 3), [4, 2, 2, 5, 1]],
    )
    case(
        "search_of_nothing",
        "(float[2, 0] x) => (float[?] y)",
        "found = NonZero(x) places = Transpose(found) y = GatherND(x, places)",
        [floats(2, 0)],
    )


def structure_from_sizes() -> None:
    case(
        "squeeze_a_batch",
        "(float[batch, c, h, w] x) => (float[?, ?, ?] y)",
        "y = Squeeze(x)",
        [floats(1, 3, 2, 2)],
        [floats(2, 1, 2, 2)],
    )
    case(
        "real_or_complex",
        "(float[1, 4, parts] x) => (float[?, ?, ?] y)",
        "y = DFT(x)",
        [floats(1, 4, 1)],
        [floats(1, 4, 2)],
    )
    case(
        "partly_rotated_head",
        "(float[1, 2, 3, width] x, float[1, 3, 1] cos, float[1, 3, 1] sin, float[2] scale) => (float[?, ?, ?, ?] y)",
        "turned = RotaryEmbedding <rotary_embedding_dim = 2> (x, cos, sin) y = Mul(turned, scale)",
        [floats(1, 2, 3, 2), floats(1, 3, 1), floats(1, 3, 1), floats(2)],
    )


parameters_of_size_one()
sizes_from_values()
structure_from_sizes()
