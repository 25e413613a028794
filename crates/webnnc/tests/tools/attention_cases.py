"""Saves cases for attention and ONNX Runtime's fused operators: attention_cases.py DIR.

The expected outputs are onnxruntime's. Where its CPU has no kernel, they come from ONNX's reference
implementation, or from onnxruntime running the same formula in standard operators.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_cases import save

RANDOM = np.random.default_rng(0)
MICROSOFT = "com.microsoft"
PENALTIES = {"infinite": -np.inf, "lowest": float(np.finfo(np.float32).min)}


@dataclass
class Weight:
    value: np.ndarray


Inputs = list[Any]


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(np.float32)


def weight(*shape: int) -> Weight:
    return Weight(floats(*shape))


def ints(values: Any) -> np.ndarray:
    return np.array(values, np.int32)


def case(
    name: str,
    operator: str,
    inputs: Inputs,
    outputs: str = "y",
    open_sizes: tuple[int, ...] = (),
    opset: int = 0,
    same_as: str = "",
    **attributes: Any,
) -> None:
    """`outputs` has a letter for each output, or `_`. With an `opset`, the operator is in the default domain."""

    def declared(name: str, array: np.ndarray) -> onnx.ValueInfoProto:
        shape = [f"size{size}" if size in open_sizes else size for size in array.shape]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)

    def model(nodes: list[onnx.NodeProto]) -> onnx.ModelProto:
        results = [helper.make_empty_tensor_value_info(each) for each in wanted]
        graph = helper.make_graph(nodes, name, [declared(*each) for each in fed.items()], results, weights)
        opsets = [helper.make_opsetid("", opset or 23), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    named = {f"x{index}": each for index, each in enumerate(inputs)}
    fed = {name: each for name, each in named.items() if isinstance(each, np.ndarray)}
    weights = [numpy_helper.from_array(each.value, name) for name, each in named.items() if isinstance(each, Weight)]
    wanted = list(outputs.replace("_", ""))
    reads = ["" if each is None else name for name, each in named.items()]
    writes = [each.strip("_") for each in outputs]
    tested = model([helper.make_node(operator, reads, writes, domain="" if opset else MICROSOFT, **attributes)])
    trusted = model(list(onnx.parser.parse_graph(f"g () => () {{ {same_as} }}").node)) if same_as else tested
    engine: Any = ReferenceEvaluator if opset > 23 else onnxruntime.InferenceSession
    runner = engine(trusted.SerializeToString())
    save(Path(sys.argv[1]) / name, tested, fed, dict(zip(wanted, runner.run(None, fed), strict=True)))


def left_padding(penalty: float) -> np.ndarray:
    """A bias that hides the first two of the second sequence's five keys."""
    bias = np.zeros((2, 1, 5, 5), np.float32)
    bias[1, :, :, :2] = penalty
    return bias


def self_attention() -> None:
    def projected(columns: int = 24) -> Inputs:
        return [floats(2, 5, 8), Weight(floats(8, columns) * 0.4), weight(columns)]

    masks = {
        "none": None,
        "ends": ints([3, 5]),
        "ends_and_starts": ints([4, 5, 1, 2]),
        "keys": ints([[1, 1, 0, 1, 0], [0] * 5]),
        "pairs": ints(RANDOM.integers(0, 2, (2, 5, 5))),
    }
    for name, mask in masks.items():
        for causal in (0, 1):
            options: dict[str, Any] = {"num_heads": 2, "unidirectional": causal, "mask_filter_value": -100.0}
            case(f"attention_{name}_{causal}", "Attention", [*projected(), mask], **options)
    case("attention_open_mask", "Attention", [*projected(), ints([4, 5, 1, 2])], "y", (2, 4), num_heads=2)
    past = [ints([[1, 0] + [1] * 6, [1] * 8]), floats(2, 2, 2, 3, 4)]
    case("attention_past", "Attention", projected() + past, "yp", (3, 5), num_heads=2, unidirectional=1)
    biased = [*projected(28), None, None, floats(1, 2, 5, 5)]
    case("attention_widths", "Attention", biased, num_heads=2, qkv_hidden_sizes=[8, 8, 12], scale=0.3)


def multi_head() -> None:
    def attend(name: str, inputs: Inputs, outputs: str = "y", **attributes: Any) -> None:
        case(f"multi_head_{name}", "MultiHeadAttention", inputs, outputs, num_heads=2, **attributes)

    def operands(queries: int, keys: int) -> Inputs:
        return [floats(2, queries, 8), floats(2, keys, 8), floats(2, keys, 8)]

    attend("cross", [floats(2, 5, 8), floats(2, 7, 8), floats(2, 7, 12), weight(28), ints([4, 7])])
    attend("cross_causal", operands(5, 7), unidirectional=1)
    attend("lone_query", operands(1, 7), unidirectional=1)
    attend("cached_cross", [floats(2, 5, 8), floats(2, 2, 7, 4), floats(2, 2, 7, 4), weight(24)])
    attend("running_totals", [*operands(5, 5), None, ints([3, 5, 0, 5, 10, 0, 5, 10])])
    rest = [weight(24), ints([[1, 0] + [1] * 6, [1] * 8]), floats(2, 1, 5, 8), floats(2, 2, 3, 4), floats(2, 2, 3, 4)]
    for name, penalty in PENALTIES.items():
        attend(f"hidden_bias_{name}", [*operands(5, 5), None, None, left_padding(penalty)], unidirectional=1)
        padded = [*operands(5, 5), None, ints([[1] * 5, [0, 0, 1, 1, 1]])]
        attend(f"hidden_keys_{name}", padded, unidirectional=1, mask_filter_value=penalty)
    attend("open_running_totals", [*operands(5, 5), None, ints([3, 5, 0, 5, 10, 0, 5, 10])], open_sizes=(2, 8))
    attend("past", operands(5, 5) + rest, "ykv", unidirectional=1)


def group_query() -> None:
    def attend(name: str, new: int, past: int, lengths: list[int], *rest: Any, **options: Any) -> None:
        batch, keys = len(lengths), options.pop("keys", new)
        parts: Inputs = [floats(batch, new, 64), floats(batch, keys, 32), floats(batch, keys, 32)]
        parts = [np.concatenate(parts, 2), None, None] if options.pop("packed", False) else parts
        cache = [floats(batch, 2, past, 16), floats(batch, 2, past, 16)]
        sizes = [ints(lengths) - 1, options.pop("total", Weight(ints(past + keys)))]
        inputs = [*parts, *cache, *sizes, weight(30, 8), weight(30, 8), *rest]
        options.setdefault("outputs", "ykv")
        case(f"group_query_{name}", "GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2, do_rotary=1, **options)

    attend("prompt", 5, 0, [5, 5])
    attend("ragged_step", 1, 6, [7, 3], open_sizes=(6,))
    attend("packed", 3, 7, [10], packed=True, rotary_interleaved=1, open_sizes=(3, 7))
    attend("valid_prefix", 3, 7, [5], open_sizes=(3, 7))
    attend("empty_prefix", 3, 7, [3])
    attend("roomy_past", 3, 9, [5], total=Weight(ints(5)))
    attend("window", 3, 7, [10], local_window_size=4)
    attend("capped", 3, 7, [10], None, floats(1, 4, 3, 10), softcap=1.5, scale=0.4, qk_output=1, outputs="ykvs")
    attend("weights", 3, 7, [10], qk_output=2, outputs="ykvs")
    attend("smooth", 3, 7, [10], smooth_softmax=1)
    attend("sink", 3, 7, [10], None, None, weight(4))
    attend("first_positions", 4, 0, [4, 4], np.array([[3, 1, 4, 1], [5, 9, 2, 6]]))
    attend("later_positions", 1, 4, [5, 5], np.array([[3], [9]]))
    attend("bidirectional", 3, 7, [8], causal=0)
    attend("borrowed_cache", 2, 7, [7], keys=0)
    attend("borrowed_prefix", 2, 7, [5], keys=0, open_sizes=(7,))
    attend("padded_prompt", 5, 0, [5, 2])
    attend("padded_window", 5, 0, [5, 2], local_window_size=2)
    attend("open_roomy_past", 3, 9, [5], total=Weight(ints(5)), open_sizes=(3, 9))
    for name, penalty in PENALTIES.items():
        attend(f"hidden_rows_{name}", 5, 0, [5, 5], None, left_padding(penalty))
    attend("query_lengths", 3, 7, [5, 8], *[None] * 7, ints([3, 3]))


def rotary() -> None:
    for mode in (0, 1):
        offset = [floats(2, 5, 24), np.array([2]), weight(9, 4), weight(9, 4)]
        case(f"rotary_offset_{mode}", "RotaryEmbedding", offset, "y", (5,), interleaved=mode, scale=2.0)
        part = [floats(2, 3, 5, 8), RANDOM.integers(0, 9, (2, 5)), weight(9, 2), weight(9, 2)]
        case(f"rotary_part_{mode}", "RotaryEmbedding", part, interleaved=mode, rotary_embedding_dim=4, num_heads=3)


def normalizations() -> None:
    x, gamma = floats(2, 5, 8), weight(8)
    case("skip", "SkipLayerNormalization", [x, floats(5, 8), gamma, weight(8), weight(8)], "ymis")
    case("skip_rms", "SkipSimplifiedLayerNormalization", [x, floats(2, 5, 8), gamma, weight(8)], "y__s", epsilon=0.1)
    case("rms", "SimplifiedLayerNormalization", [x, weight(5, 8)], "yi", opset=21, axis=1)
    large = [(x * 300).astype(np.float16), Weight(gamma.value.astype(np.float16))]
    case("rms_of_large_halves", "SimplifiedLayerNormalization", large, opset=21)

    ids = ints(RANDOM.integers(0, 2, (2, 5)))
    full = [ids * 8, 1 - ids, weight(9, 8), weight(7, 8), weight(2, 8), gamma, weight(8), ids]
    case("embed", "EmbedLayerNormalization", full, "yms", (5,))
    placed = [ids, None, weight(9, 8), weight(7, 8), None, gamma, weight(8), None, ids[:1] * 6]
    case("embed_positions", "EmbedLayerNormalization", placed, "ym")

    image = [floats(2, 6, 6, 6), weight(6), weight(6)]
    normalize = "n = GroupNormalization <num_groups = 3> "
    silu = f"{normalize} (x0, x1, x2) s = Sigmoid (n) y = Mul (n, s)"
    case("group_norm", "GroupNorm", image, same_as=silu, groups=3, activation=1, channels_last=0)
    skip = f"""b = Add (x0, x4) s = Add (b, x3) t = Transpose <perm = [0, 3, 1, 2]> (s)
        {normalize} (t, x1, x2) y = Transpose <perm = [0, 2, 3, 1]> (n)"""
    skipped = [*image, floats(2, 1, 1, 6), weight(6)]
    case("skip_group_norm", "SkipGroupNorm", skipped, "ys", same_as=skip, groups=3, activation=0)


def fusions() -> None:
    x, bias = floats(2, 5, 8), weight(8)
    for operator in ("Gelu", "QuickGelu"):
        case(operator.lower(), operator, [x])
    for operator in ("BiasGelu", "FastGelu"):
        case(operator.lower(), operator, [x, bias])
    gated = "s = Add (x0, x1) a, b = Split <axis = 2, num_outputs = 2> (s) g = Gelu (b) y = Mul (a, g)"
    case("bias_split_gelu", "BiasSplitGelu", [x, bias], same_as=gated)
    case("bias_add", "BiasAdd", [x, bias, floats(2, 5, 8)], same_as="y = Sum (x0, x1, x2)")

    after_conv = {"Relu": None, "Sigmoid": None, "LeakyRelu": [0.2], "Clip": [-1.0, 2.0], "HardSigmoid": [0.3, 0.4]}
    for name, values in after_conv.items():
        inputs = [floats(1, 4, 6, 6), weight(4, 2, 3, 3), weight(4), floats(1, 4, 6, 6)]
        case(f"conv_{name}", "FusedConv", inputs, group=2, pads=[1] * 4, activation=name, activation_params=values)
    after_gemm = {"Tanh": "", "Softplus": "", "Softsign": "", "Elu": "alpha", "ThresholdedRelu": "alpha"}
    after_gemm |= {"Selu": "alpha gamma", "ScaledTanh": "alpha beta", "ParametricSoftplus": "alpha beta"}
    for name, words in after_gemm.items():
        options: dict[str, Any] = {f"activation_{word}": 0.3 + index for index, word in enumerate(words.split())}
        case(f"gemm_{name}", "FusedGemm", [floats(3, 4), weight(5, 4), weight(5)], transB=1, activation=name, **options)
    for flags in ("transA", "transB transBatchA", "transBatchB", "transA transB transBatchA transBatchB"):
        options = dict.fromkeys(flags.split(), 1) | {"alpha": 0.5}
        case(f"matmul_{'_'.join(flags.split())}", "FusedMatMul", [floats(3, 3, 3, 3), floats(3, 3, 3, 3)], **options)


def standard() -> None:
    # Several chunks, and keys so alike that an unstable solver would show.
    for tokens, decays in [(150, 2), (70, 8)]:
        keys = floats(1, 1, 2, 4) + 0.1 * floats(1, tokens, 2, 4)
        keys = (keys / np.linalg.norm(keys, axis=-1, keepdims=True)).reshape(1, tokens, 8)
        gates = [abs(floats(1, tokens, decays)) * -0.05, RANDOM.random((1, tokens, 2), np.float32)]
        inputs = [floats(1, tokens, 16), keys, floats(1, tokens, 6), floats(1, 2, 4, 3), *gates]
        case(f"linear_{tokens}", "LinearAttention", inputs, "ys", (tokens,), 29, q_num_heads=4, kv_num_heads=2)
    operands = [floats(2, 4, 5, 8), floats(2, 2, 5, 8), floats(2, 2, 5, 8)]
    rest = [RANDOM.random((5, 7)) > 0.6, floats(2, 2, 3, 8), floats(2, 2, 3, 8)]
    case("short_mask", "Attention", operands + rest, "ykv", (3, 5, 7), 25, is_causal=1)


if __name__ == "__main__":
    for family in (self_attention, multi_head, group_query, rotary, normalizations, fusions, standard):
        family()
