"""Exports small decoders with random weights by onnxruntime-genai's builder: genai_exports.py DIR [NAME...].

Each folder gets `tokens.json`: a prompt, and the tokens that onnxruntime chooses greedily after it. A module from
`webnnc compile --kv-cache 64` must generate the same. Besides requirements.txt, this needs torch 2.9, transformers 5,
onnx-ir and onnxruntime-genai 0.18.
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tokenizers
import torch
import transformers

WORDS = 256
PROMPT = [3, 141, 59, 26, 53, 58, 97, 93, 23, 84, 62]
SIZES: dict[str, Any] = {"vocab_size": WORDS, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 128}
COMMON = SIZES | HEADS | {"initializer_range": 0.2, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}


def qwen3() -> Any:
    return transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**COMMON, head_dim=32))


def qwen3_5() -> Any:
    recurrence = {"linear_key_head_dim": 16, "linear_value_head_dim": 16}
    recurrence |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [3, 3, 2], "mrope_interleaved": True}
    text = COMMON | recurrence | {"head_dim": 64, "rope_parameters": rope | {"partial_rotary_factor": 0.25}}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 64}
    config = transformers.Qwen3_5Config(text_config=text, vision_config=vision)
    return transformers.Qwen3_5ForConditionalGeneration(config)


def gemma3() -> Any:
    layers = ["sliding_attention"] * 5 + ["full_attention"]
    options = COMMON | {"num_hidden_layers": 6, "head_dim": 32, "tie_word_embeddings": False}
    config = transformers.Gemma3TextConfig(**options, sliding_window=8, layer_types=layers)
    model = transformers.Gemma3ForCausalLM(config)
    # The builder looks for these where transformers 4 kept them.
    config.rope_parameters |= {"rope_type": "default", "rope_theta": 1e6, "rope_local_base_freq": 1e4}
    return model


def phi4() -> Any:
    rope = {"type": "longrope", "rope_theta": 1e4, "partial_rotary_factor": 0.5}
    rope |= {"short_factor": [1.0] * 8, "long_factor": [1.0 + step / 2 for step in range(8)]}
    options = COMMON | {"hidden_size": 128, "original_max_position_embeddings": 64, "rope_parameters": rope}
    return transformers.Phi3ForCausalLM(transformers.Phi3Config(**options))


def lfm2() -> Any:
    layers = ["conv", "full_attention", "conv", "full_attention"]
    config = transformers.Lfm2Config(**COMMON, layer_types=layers, block_auto_adjust_ff_dim=False)
    return transformers.Lfm2ForCausalLM(config)


def gpt_oss() -> Any:
    experts = {"num_local_experts": 4, "num_experts_per_tok": 2}
    return transformers.GptOssForCausalLM(transformers.GptOssConfig(**COMMON, **experts, head_dim=32, sliding_window=8))


def packed_experts(model: Any) -> dict[str, torch.Tensor]:
    """The builder takes gpt-oss's 4-bit experts from the checkpoint's MXFP4 blocks."""
    packed = {}
    for name, weight in model.state_dict().items():
        if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
            experts, inputs, outputs = weight.shape
            packed[f"{name}_blocks"] = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
            packed[f"{name}_scales"] = torch.randint(122, 124, (experts, outputs, inputs // 32), dtype=torch.uint8)
    return packed


def export(model: Any, precision: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as checkpoint:
        model.save_pretrained(checkpoint, state_dict=model.state_dict() | packed_experts(model))
        words = tokenizers.models.WordLevel({str(word): word for word in range(WORDS)}, unk_token="0")
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words), eos_token="2")
        tokenizer.save_pretrained(checkpoint)
        sys.argv[1:] = ["-i", checkpoint, "-o", str(folder), "-p", precision, "-e", "cpu", "-c", f"{checkpoint}/cache"]
        sys.argv += ["--extra_options", "hf_token=false", "exclude_embeds=false"]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


def greedy_tokens(folder: Path, count: int) -> list[int]:
    [file] = folder.glob("*.onnx")
    model = onnx.load(file)
    # At the builder's level, onnxruntime may round activations to 8 bits, in a way that varies with the processor.
    for attribute in (each for node in model.graph.node for each in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    session = onnxruntime.InferenceSession(model.SerializeToString())
    width = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]["head_size"]
    known = {"batch_size": 1, "past_sequence_length": 0, "past_sliding_length": 24, "kv_cache_dim": width}
    inputs = {each.name: each for each in session.get_inputs()}
    carried = {
        name: np.zeros([known.get(size, size) for size in each.shape], np.float32)
        for name, each in inputs.items()
        if name.startswith("past")
    }
    text, read = list(PROMPT), 0
    while len(text) < len(PROMPT) + count:
        fed = {"input_ids": np.array([text[read:]]), "attention_mask": np.ones((1, len(text)), np.int64)}
        if positions := inputs.get("position_ids"):
            leading = [known.get(size, size) for size in positions.shape[:-1]]
            fed["position_ids"] = np.tile(np.arange(read, len(text)), [*leading, 1])
        presents = [name.replace("past_key_values", "past").replace("past", "present") for name in carried]
        logits, *states = session.run(["logits", *presents], fed | carried)
        carried = dict(zip(carried, states, strict=True))
        read = len(text)
        text.append(int(logits[0, -1].argmax()))
    return text[len(PROMPT) :]


def main(root: Path, names: list[str]) -> None:
    for make in [qwen3, qwen3_5, gemma3, phi4, lfm2, gpt_oss]:
        for precision in ["fp32", "int4"] if not names or make.__name__ in names else []:
            torch.manual_seed(0)
            folder = root / f"{make.__name__}-{precision}"
            export(make(), precision, folder)
            (folder / "tokens.json").write_text(json.dumps({"prompt": PROMPT, "tokens": greedy_tokens(folder, 24)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
