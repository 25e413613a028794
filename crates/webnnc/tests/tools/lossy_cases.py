"""Saves language models with a text to read, and prints what plain 4-bit rounding costs each: lossy_cases.py DIR.

Compare with `webnnc verify DIR/NAME/model.onnx --data DIR/NAME --backend wasm --compress int4`. Besides
requirements.txt, this needs torch 2.9 and transformers 4.52.
"""

import io
import sys
import warnings
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from onnx_cases import save

TEXT = " ".join(topics["objects"].split())
TOKENS = 256
BLOCK = 32

MODELS = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", transformers.AutoModelForCausalLM),
    "distilgpt2": ("distilbert/distilgpt2", transformers.AutoModelForCausalLM),
    "flan-t5": ("google/flan-t5-small", transformers.AutoModelForSeq2SeqLM),
}


class Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        if not self.model.config.is_encoder_decoder:
            return self.model(ids, use_cache=False).logits
        # The decoder goes on with the half that the encoder reads.
        first, second = ids.chunk(2, 1)
        return self.model(first, decoder_input_ids=torch.nn.functional.pad(second, (1, 0)), use_cache=False).logits


def round_plainly(model: Any) -> None:
    """As onnxruntime's 4-bit quantizer does by default: each product's weight, in symmetric blocks along its depth."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear | transformers.pytorch_utils.Conv1D):
            is_transposed = not isinstance(layer, torch.nn.Linear)
            weight = layer.weight.T if is_transposed else layer.weight
            blocks = weight.reshape(-1, BLOCK)
            scale = blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -8
            rounded = ((blocks / scale).nan_to_num().round().clamp(-8, 7) * scale).reshape(weight.shape)
            layer.weight = torch.nn.Parameter(rounded.T if is_transposed else rounded)


def cost(logits: np.ndarray, original: np.ndarray) -> str:
    own, right = (torch.tensor(each).double().log_softmax(-1) for each in (logits, original))
    divergence = (right.exp() * (right - own)).sum(-1).mean()
    equal = (own.argmax(-1) == right.argmax(-1)).double().mean()
    return f"divergence {divergence:.4f} nats, and {equal:.1%} of top tokens equal"


def main(root: Path) -> None:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    for name, (repository, kind) in MODELS.items():
        ids = transformers.AutoTokenizer.from_pretrained(repository)(TEXT, return_tensors="pt").input_ids[:, :TOKENS]
        model = Logits(kind.from_pretrained(repository, attn_implementation="eager")).eval()
        file = io.BytesIO()
        torch.onnx.export(model, (ids,), file, dynamo=False, input_names=["input_ids"], output_names=["logits"])
        fed = {"input_ids": ids.numpy()}
        [original] = onnxruntime.InferenceSession(file.getvalue()).run(None, fed)
        save(root / name, onnx.load_from_string(file.getvalue()), fed, {"logits": original})
        round_plainly(model)
        print(name, cost(model(ids).numpy(), original))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
