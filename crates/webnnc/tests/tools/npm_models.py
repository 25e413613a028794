"""Writes the small models that the npm package's tests use: npm_models.py DIR"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

HEADER = '<ir_version: 9, opset_import: ["" : 18]>'

# Its outputs are not in the order that JavaScript gives an object's keys.
DENSE = """dense (float[batch, 64] x) => (float[batch, 64] y, float[batch, 64] "7") {
    "7" = MatMul(x, w)
    y = Relu("7")
}"""

# One head of attention without a causal mask, which both engines compute alike.
DECODER = """decoder (
    int64[batch_size, length] input_ids,
    float[batch_size, 1, past, 16] "past_key_values.0.key",
    float[batch_size, 1, past, 16] "past_key_values.0.value"
) => (
    float[batch_size, length, 96] logits,
    float[batch_size, 1, total, 16] "present.0.key",
    float[batch_size, 1, total, 16] "present.0.value"
) <int64[1] head = {1}> {
    tokens = Gather(table, input_ids)
    query = Unsqueeze(tokens, head)
    key = MatMul(query, to_key)
    "present.0.key" = Concat<axis = 2>("past_key_values.0.key", key)
    "present.0.value" = Concat<axis = 2>("past_key_values.0.value", query)
    keys = Transpose<perm = [0, 1, 3, 2]>("present.0.key")
    scores = MatMul(query, keys)
    shares = Softmax(scores)
    mixed = MatMul(shares, "present.0.value")
    hidden = Squeeze(mixed, head)
    both = Add(hidden, tokens)
    logits = MatMul(both, to_logits)
}"""

BLOCKED = "blocked (float[1] x) => (float[1] y) { y = Frobnicate(x) }"


def save(path: Path, text: str, seed: int = 0, is_external: bool = False, **shapes: tuple[int, ...]) -> None:
    model, random = parser.parse_model(HEADER + text), np.random.default_rng(seed)
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.5, shape).astype("f"), name))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".onnx_data").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=is_external, location=f"{path.name}_data")


def main(folder: Path) -> None:
    save(folder / "dense.onnx", DENSE, w=(64, 64))
    for seed in (1, 2):
        save(folder / f"external-{seed}/dense.onnx", DENSE, seed, is_external=True, w=(64, 64))
    save(folder / "blocked.onnx", BLOCKED)
    shapes = {"table": (96, 16), "to_key": (16, 16), "to_logits": (16, 96)}
    save(folder / "decoder/onnx/model.onnx", DECODER, 0, True, **shapes)
    config = {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "hidden_size": 16,
        "transformers.js_config": {"use_external_data_format": True},
    }
    (folder / "decoder/config.json").write_text(json.dumps(config))
    (folder / "decoder/generation_config.json").write_text("{}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
