"""Saves cases for ONNX Runtime's quantized, expert and stateful operators: contrib_cases.py DIR.

The expected outputs are onnxruntime's. A form that its CPU lacks is rearranged into one that it has.
"""

from typing import Any

import numpy as np
from attention_cases import RANDOM, Inputs, Weight, case, floats, ints, weight


def codes(*shape: int, dtype: type = np.uint8) -> np.ndarray:
    return RANDOM.integers(0, 256, shape).astype(dtype)


def scales(*shape: int) -> Weight:
    return Weight(np.asarray(RANDOM.uniform(0.005, 0.01, shape), np.float32))


def quantized_encoders() -> None:
    x, bias, mask = codes(2, 5, 8), weight(24), ints([[1, 1, 1, 0, 0], [1] * 5])
    inputs: Inputs = [x, Weight(codes(8, 24)), bias, scales(), scales(), mask, codes(), Weight(codes())]
    case("qattention", "QAttention", inputs, open_sizes=(5,), num_heads=2)
    # Weights of seven bits, since onnxruntime's products saturate on some processors.
    inputs = [x, Weight(codes(8, 24, dtype=np.int8) // 2), bias, scales(), scales(24), None, codes(), None]
    case("qattention_past", "QAttention", [*inputs, floats(2, 2, 2, 3, 4)], "yp", (3, 5), num_heads=2, unidirectional=1)

    for dtype, has_segments in [(np.uint8, True), (np.int8, False)]:
        tables = [Weight(codes(*shape, dtype=dtype)) for shape in [(9, 8), (7, 8), (2, 8), (8,), (8,)]]
        inputs = [ints(RANDOM.integers(0, 9, (2, 5))), mask, *tables, mask, *(scales() for _ in tables)]
        inputs += [Weight(codes(dtype=dtype)) for _ in tables]
        inputs = [each if has_segments or index not in (1, 4, 10, 15) else None for index, each in enumerate(inputs)]
        case(f"qembed_{dtype.__name__}", "QEmbedLayerNormalization", inputs, "ym", (5,))

    # onnxruntime's CPU transposes whatever `transB` says.
    untransposed = """
        shape = Constant <value_ints = [20, 20]> () zeros = ConstantOfShape (shape) eye = EyeLike (zeros)
        t = com.microsoft.MatMulBnb4 <K = 20, N = 9, quant_type = 1, block_size = 16> (eye, x1, x2)
        y = Gemm <transB = 1> (x0, t)"""
    for kind, rows, columns, transposes in [(0, 7, 5, 1), (1, 64, 48, 1), (1, 9, 20, 0)]:
        count = rows * columns
        inputs = [floats(3, columns if transposes else rows), Weight(codes(-(-count // 2))), weight(-(-count // 16))]
        options: dict[str, Any] = {"K": columns, "N": rows, "quant_type": kind, "block_size": 16, "transB": transposes}
        case(f"bnb4_{count}", "MatMulBnb4", inputs, "y", (3,), same_as="" if transposes else untransposed, **options)


SWIGLU: dict[str, Any] = {"activation_type": "swiglu", "activation_alpha": 1.7, "activation_beta": 1.0, "k": 2}


def experts() -> None:
    # Some experts tie, and the last is never chosen.
    x, logits = floats(7, 8), floats(7, 5).round() - np.array([0, 0, 0, 0, 9], np.float32)
    down = [weight(5, 8, 6), weight(5, 8)]
    for k, activation in enumerate(["relu", "gelu", "silu", "identity"], 1):
        inputs: Inputs = [x, logits, weight(5, 6, 8), weight(5, 6), *down]
        options: dict[str, Any] = {"k": k, "activation_type": activation, "normalize_routing_weights": k % 2}
        case(f"moe_{activation}", "MoE", inputs, open_sizes=(7,), **options)
    inputs = [x[None], logits, weight(5, 12, 8), None, *down]
    case("moe_swiglu", "MoE", inputs, open_sizes=(7,), swiglu_fusion=1, swiglu_limit=2.0, **SWIGLU)

    interleaved = """
        g = Unsqueeze (gate, two) u = Unsqueeze (up, two) both = Concat <axis = 2> (g, u)
        shape = Constant <value_ints = [5, 12, 8]> () w = Reshape (both, shape)
        two = Constant <value_ints = [2]> ()
        y = com.microsoft.MoE <activation_type = "swiglu", activation_alpha = 1.7, activation_beta = 1.0, k = 2,
            swiglu_fusion = 1> (x0, x1, w, "", x4, x5)"""
    halves = "gate, up = Split <axis = 1, num_outputs = 2> (x2)"
    case("moe_halves", "MoE", inputs, same_as=halves + interleaved, swiglu_fusion=2, **SWIGLU)
    inputs = [x, logits, weight(5, 6, 8), None, *down, weight(5, 6, 8)]
    case("moe_apart", "MoE", inputs, same_as="gate = Identity (x2) up = Identity (x6)" + interleaved, **SWIGLU)


def quantized_experts() -> None:
    forms = [(4, 0, False), (4, 0, True), (4, 16, False), (4, 16, True), (8, 0, True), (2, 16, False)]
    for bits, block, has_points in forms:
        inputs: Inputs = [floats(7, 32), floats(7, 3)]
        points: Inputs = []
        for rows, columns in [(96, 32), (32, 48)]:
            shape = (3, rows, columns // block) if block else (3, rows)
            inputs += [Weight(codes(3, rows, columns * bits // 8)), scales(*shape), weight(3, rows)]
            points.append(Weight(codes(*shape[:-1], -(-shape[-1] * bits // 8))) if has_points else None)
        inputs += [None, None, None, *points, None, abs(floats(7, 3)) if block and has_points else None]
        options = SWIGLU | {"expert_weight_bits": bits, "block_size": block or None, "swiglu_fusion": 1}
        case(f"qmoe_{bits}_{block}_{has_points}", "QMoE", inputs, open_sizes=(7,), **options)


def rotary() -> None:
    positions, caches = RANDOM.integers(0, 9, (3, 2, 5)), [weight(9, 8), weight(9, 8)]
    inputs = [floats(2, 5, 32), positions, *caches]
    case("mrope_sections", "MRotaryEmbedding", inputs, open_sizes=(5,), mrope_section=[2, 3, 3], scale=0.5, num_heads=2)
    options: dict[str, Any] = {"mrope_layout": 1, "interleaved": 1, "rotary_embedding_dim": 16, "num_heads": 4}
    inputs = [floats(2, 4, 5, 20), positions, *caches]
    case("mrope_woven", "MRotaryEmbedding", inputs, open_sizes=(5,), mrope_section=[5, 2, 1], **options)


def stateful() -> None:
    taps = [weight(6, 1, 3), weight(6)]
    case("conv", "CausalConvWithState", [floats(2, 6, 5), *taps], "ys", (5,), activation="silu")
    inputs = [floats(1, 5, 2, 3), *taps, floats(1, 4, 2, 3)]
    case("conv_channels_last", "CausalConvWithState", inputs, "ys", (5,), channels_last=1, dilation=2)
    for tokens, queries, keys, states in [(1, 2, 2, 2), (70, 4, 2, 2), (9, 2, 2, 4), (9, 2, 4, 4), (9, 4, 1, 2)]:
        inputs = [floats(2, tokens, queries * 4), floats(2, tokens, keys * 4) * 0.4, floats(2, tokens, states * 3)]
        inputs += [floats(2, states, 4, 3), -abs(floats(2, tokens, states)), abs(floats(2, tokens, states)) * 0.3]
        name, opened = f"linear_{queries}_{keys}_{states}", (tokens,)
        case(name, "LinearAttention", inputs, "ys", opened, q_num_heads=queries, kv_num_heads=states)


def recurrent() -> None:
    """The forms that WebNN lacks, with more steps than a program writes out."""
    x, lengths = floats(11, 3, 5), ints([11, 0, 4])

    def operands(gates: int, lanes: int) -> Inputs:
        return [Weight(floats(lanes, gates * 4, size) * 0.4) for size in (5, 4)] + [weight(lanes, gates * 8)]

    for direction, lanes in [("reverse", 1), ("bidirectional", 2)]:
        states = [floats(lanes, 3, 4), floats(lanes, 3, 4)]
        options: dict[str, Any] = {"open_sizes": (3, 11), "opset": 22, "direction": direction, "hidden_size": 4}
        case(f"rnn_{direction}", "RNN", [x, *operands(1, lanes)], "yh", **options)
        inputs = [x, *operands(3, lanes), lengths, states[0]]
        case(f"gru_{direction}", "GRU", inputs, "yh", linear_before_reset=lanes - 1, **options)
        inputs = [x, *operands(4, lanes), lengths if lanes == 2 else None, *states, weight(lanes, 12)]
        case(f"lstm_{direction}", "LSTM", inputs, "yhc", clip=0.9, **options)


if __name__ == "__main__":
    for family in (quantized_encoders, experts, quantized_experts, rotary, stateful, recurrent):
        family()
