"""Saves cases for what exporters and optimisers write beyond the standard's main line: exporter_cases.py DIR.

The expected outputs are onnxruntime's, or ONNX's reference implementation's for the floats of few bits.
"""

import sys
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from attention_cases import RANDOM, Inputs, Weight, case, floats, ints, weight
from contrib_cases import codes, scales
from onnx.reference import ReferenceEvaluator
from onnx_cases import save


def written(name: str, text: str, opset: int, fed: dict[str, np.ndarray], **weights: np.ndarray) -> None:
    """A case from a graph in ONNX's text form."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    engine: Any = ReferenceEvaluator if opset > 23 else onnxruntime.InferenceSession
    results = engine(model.SerializeToString()).run(None, fed)
    names = [output.name for output in model.graph.output]
    save(Path(sys.argv[1]) / name, model, fed, dict(zip(names, results, strict=True)))


def gates() -> None:
    case("gated_add", "GatedAdd", [floats(2, 5, 6), floats(2, 5, 6), floats(2, 5, 1)], "y", (5,))
    for activation in ("silu", "sigmoid"):
        inputs: Inputs = [floats(2, 5, 12), weight(4), floats(2, 5, 12)]
        case(f"gated_norm_{activation}", "GatedRMSNorm", inputs, "y", (5,), activation=activation, epsilon=0.1)
    case("attention_gate", "LinearAttentionGate", [floats(2, 5, 3) * 20, weight(3), weight(3), floats(2, 5, 3)], "db")


def delta_nets() -> None:
    def parts(*tokens: int) -> Inputs:
        return [floats(*tokens, 2, 4), floats(*tokens, 2, 4) * 0.4, floats(*tokens, 4, 3)]

    def rates(*tokens: int) -> Inputs:
        return [-abs(floats(*tokens, 4)), abs(floats(*tokens, 4)) * 0.3]

    state = floats(2, 4, 3, 4)
    case("delta_batched", "GatedDeltaNet", [*parts(2, 5), None, *rates(2, 5), state], "ys", (5,))
    case("delta_uniform", "GatedDeltaNet", [*parts(10), None, *rates(10), state], "ys", scale=0.7)
    case("delta_one_sequence", "GatedDeltaNet", [*parts(7), ints([0, 7]), *rates(7)], "ys", (7,))
    fused: dict[str, Any] = {"beta_activation": "sigmoid", "qk_l2_norm": 1}
    # The first token is small enough for the norm's epsilon to show.
    packed = floats(2, 5, 28) * np.array([1e-6, 1e-3, 1, 1, 1], np.float32)[:, None]
    inputs = [packed, None, None, None, floats(2, 5, 4), floats(2, 5, 4), state, weight(4), weight(4)]
    case("delta_qwen", "GatedDeltaNet", inputs, "ys", (5,), gate_activation="softplus", **fused)
    inputs = [*parts(2, 5), None, floats(2, 5, 4, 4), floats(2, 5, 4), state, weight(4), weight(16)]
    case("delta_kda", "GatedDeltaNet", inputs, "ys", gate_activation="kda", gate_lower_bound=-2.0, **fused)


def shared_buffers() -> None:
    def step(batch: int, tokens: int = 1) -> Inputs:
        return [floats(batch, tokens, 8) for _ in range(3)]

    def buffers(batch: int) -> Inputs:
        return [floats(batch, 2, 7, 4), floats(batch, 2, 7, 4)]

    masked: dict[str, Any] = {"num_heads": 2, "past_present_share_buffer": 1}
    name = "DecoderMaskedMultiHeadAttention"
    for used in (0, 3, 6):
        case(f"masked_{used}", name, [*step(2), None, None, *buffers(2), ints([used])], "ykv", **masked)
    mask = ints([[1, 0, 1, 1], [1, 1, 1, 1]])
    case("masked_mask", name, [*step(2), mask, floats(1, 2, 1, 4), *buffers(2), ints([3])], "ykv", **masked)
    beams = [ints([2]), ints(RANDOM.integers(0, 2, (2, 2, 7)))]
    case("masked_beams", name, [*step(4), None, None, *buffers(4), ints([3]), *beams], "ykv", **masked)
    text = f"""g (float[2, 1, 8] q, float[2, 2, 7, 4] k, float[2, 2, 7, 4] v) => (float[] y, float[] s) {{
        y, "", "", s = com.microsoft.{name} <num_heads = 2, output_qk = 1> (q, k, v) }}"""
    written("masked_cross", text, 18, dict(zip("qkv", [floats(2, 1, 8), *buffers(2)], strict=True)))
    inputs = [*step(2), None, None, None, *buffers(2), ints([4]), ints(np.zeros((2, 1, 7)))]
    case("multi_head_buffer", "MultiHeadAttention", inputs, "ykv", num_heads=2)


def quantized_caches() -> None:
    for bits, kind in [(8, "PER_TENSOR"), (8, "PER_CHANNEL"), (4, "PER_TENSOR"), (4, "PER_CHANNEL")]:
        cache = [codes(1, 2, 6, 16, dtype=np.int8) if bits == 8 else codes(1, 2, 6, 8) for _ in range(2)]
        shape = (1,) if kind == "PER_TENSOR" else (1, 2, 1, 16)
        steps = [Weight(scales(*shape).value * (2 if bits == 8 else 40)) for _ in range(2)]
        inputs = [floats(1, 3, 64), floats(1, 3, 32), floats(1, 3, 32), *cache, ints([8]), Weight(ints(9))]
        options: dict[str, Any] = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
        options.update(num_heads=4, kv_num_heads=2)
        case(f"cache_{bits}_{kind}", "GroupQueryAttention", [*inputs, *[None] * 5, *steps], "ykv", (3, 6), **options)


def minifloats() -> None:
    formats = {17: "float8_e4m3fn", 18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz"}
    formats[23] = "float4_e2m1fn"
    for code, name in formats.items():
        dtype = getattr(ml_dtypes, name)
        values = np.arange(16 if code == 23 else 256, dtype=np.uint8).view(dtype)
        finite = np.sort(values.astype(np.float32)[np.isfinite(values)])
        # Every value, every tie, and what is past the ends.
        x = np.concatenate([finite, (finite[1:] + finite[:-1]) / 2, finite * 1.03, [1e6, -1e6]]).astype(np.float32)
        text = f"""g (float[n] x) => (float[n] y, float[m] z) {{
            few = Cast <to = {code}> (x) y = Cast <to = 1> (few) z = Cast <to = 1> (w) }}"""
        written(f"cast_{name}", text, 24, {"x": x}, w=values[np.isfinite(values)])

        text = """g (float[n, 6] x) => (float[n, 4] y) {
            few = QuantizeLinear (x, step, zero) near = DequantizeLinear (few, step, zero)
            turned = Transpose (w) wide = DequantizeLinear <axis = 0, block_size = 3> (turned, steps)
            y = MatMul (near, wide) }"""
        weights = {"w": floats(4, 6).astype(dtype), "steps": abs(floats(2, 4)), "zero": np.zeros((), dtype)}
        written(f"quantized_{name}", text, 24, {"x": floats(3, 6)}, step=np.array(0.25, np.float32), **weights)


def layouts() -> None:
    window: dict[str, Any] = {"pads": [1, 0, 1, 1], "strides": [2, 1]}
    grid = [scales(), Weight(codes())]
    inputs: Inputs = [codes(1, 6, 5, 4), *grid, Weight(codes(3, 4, 2, 2)), *grid]
    inputs += [Weight(np.array(0.02, np.float32)), Weight(codes()), Weight(ints([40, -90, 7]))]
    case("quantized_conv", "QLinearConv", inputs, "y", (6,), channels_last=1, **window)
    case("max_pool", "NhwcMaxPool", [codes(1, 6, 5, 4)], "y", (6,), kernel_shape=[2, 3], **window)
    same_as = """x = Transpose <perm = [0, 3, 1, 2]> (x0) w = Transpose <perm = [0, 3, 1, 2]> (x1)
        c = Conv <pads = [1, 0, 1, 1], strides = [2, 1]> (x, w, x2) y = Transpose <perm = [0, 2, 3, 1]> (c)"""
    case("conv", "NhwcConv", [floats(1, 6, 5, 4), weight(3, 2, 3, 4), weight(3)], same_as=same_as, **window)
    case("transposed_product", "TransposeMatMul", [floats(2, 4, 3), floats(5, 4)], transA=1, transB=1, alpha=0.5)


def retired() -> None:
    x = floats(1, 3, 6, 5)
    case("affine", "Affine", [x], opset=7, alpha=2.0, beta=-1.0)
    case("crop_borders", "Crop", [x], "y", (6,), opset=7, border=[1, 2, 1, 0])
    case("crop_size", "Crop", [x], opset=7, border=[1, 2, 0, 0], scale=[3, 2])
    case("dynamic_slice", "DynamicSlice", [x, *(Weight(np.array([each])) for each in (1, -1, 2))], opset=9)
    case("image_scaler", "ImageScaler", [x], opset=7, scale=0.5, bias=[1.0, 2.0, 3.0])
    case("softplus", "ParametricSoftplus", [x * 30], opset=7, alpha=2.0, beta=0.5)
    case("scale", "Scale", [x], opset=7, scale=3.0)
    case("scaled_tanh", "ScaledTanh", [x], opset=7, alpha=2.0, beta=0.5)


def fallbacks() -> None:
    """What converters write where the standard had no operator at the time."""
    x = floats(2, 3, 6, 5)
    case("pad", "Pad", [x, Weight(np.array([0, 0, 1, 2, 0, 0, 2, 1]))], mode="reflect")
    case("trilu", "Trilu", [x, Weight(np.array(1))], upper=0)
    case("gather_nd", "GatherND", [x, np.array([[1, 2], [0, 0]])])
    case("expand_dims", "ExpandDims", [x, Weight(ints(-2))])
    case("unfold", "UnfoldTensor", [x], "y", (6,), dim=2, size=3, step=2)
    case("grid_sample", "GridSample", [x, floats(2, 4, 4, 2)], padding_mode="border")
    boxes = np.array([[0.1, 0.2, 0.9, 1.0], [0.8, -0.3, 0.3, 0.6], [0, 0, 1, 1]], np.float32)
    for mode, size in [("bilinear", [3, 4]), ("nearest", [4, 1])]:
        inputs: Inputs = [x, boxes, ints([1, 0, 1]), Weight(ints(size))]
        case(f"crops_{mode}", "CropAndResize", inputs, mode=mode, extrapolation_value=9.0)
    inputs = [x, weight(3, 2, 3, 3), Weight(np.array([1, 0, 0, 2])), weight(2)]
    case("dynamic_pads", "ConvTransposeWithDynamicPads", inputs, strides=[2, 2])
    case("distances", "CDist", [floats(5, 3), floats(4, 3)], "y", (5,), metric="euclidean")
    case("inverse", "Inverse", [floats(2, 4, 4) + 4 * np.eye(4, dtype=np.float32)[::-1]])
    case("hash", "MurmurHash3", [ints(RANDOM.integers(-(2**31), 2**31, 9))], seed=7, positive=0)
    case("dynamic_range", "Range", [ints(2), ints(9)])
    case("dynamic_unique", "Unique", [floats(12).round()], "yic")
    case("dynamic_warping", "DynamicTimeWarping", [floats(1, 5, 9)], "y", (5, 9))


def sizes() -> None:
    # As timm pads for TensorFlow: max((ceil(size / 2) - 1) * 2 + 3 - size, 0), half of it on each side.
    layer = """s# = Shape <start = 2> (x#) f# = Cast <to = 1> (s#) h# = Div (f#, two) c# = Ceil (h#)
        n# = Cast <to = 7> (c#) m# = Mul (n#, twos) e# = Add (m#, ones) d# = Sub (e#, s#) t# = Max (d#, zeros)
        a# = Div (t#, twos) b# = Sub (t#, a#) pads# = Concat <axis = 0> (zeros, a#, zeros, b#)
        p# = Pad (x#, pads#) x@ = Conv <strides = [2, 2]> (p#, w)"""
    body = " ".join(layer.replace("#", str(depth)).replace("@", str(depth + 1)) for depth in range(24))
    pairs = {name: np.array([number] * 2) for number, name in enumerate(["zeros", "ones", "twos"])}
    text = f"g (float[1, 1, height, width] x0) => (float[] x3, float[] x24) {{ {body} }}"
    filter_ = abs(floats(1, 1, 3, 3)) + 0.5
    written("same_padding", text, 18, {"x0": floats(1, 1, 37, 50)}, two=np.array(2, np.float32), w=filter_, **pairs)

    text = """g (float[n, 4] x, float[m, 4] y) => (float[] z) {
        halved = Slice (x, start, end, start, step) z = Add (halved, y) }"""
    bounds = {"start": np.array([0]), "end": np.array([2**62]), "step": np.array([2])}
    written("computed_one", text, 18, {"x": floats(2, 4), "y": floats(5, 4)}, **bounds)
    text = """g (float[n, 4] x, float[m, 4] y) => (float[] z) {
        length = Shape <end = 1> (y) head = Slice (x, start, length) z = Add (head, y) }"""
    written("sliced_one", text, 18, {"x": floats(1, 4), "y": floats(5, 4)}, start=np.array([0]))


if __name__ == "__main__":
    for family in (gates, delta_nets, shared_buffers, quantized_caches, minifloats, layouts, retired, fallbacks, sizes):
        family()
