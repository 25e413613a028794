"""Exports small models of well-known architectures, with random weights: architectures.py DIR [NAME...].

Each has data sets at other sizes than it was traced with, and onnxruntime's outputs. Check one with
`webnnc verify DIR/NAME/model.onnx --data DIR/NAME --backend both`. Besides requirements.txt, this needs
torch 2.9, torchvision and transformers 4.52.
"""

import io
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
import transformers
from onnx_cases import save
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import MultiScaleRoIAlign

Feeds = dict[str, torch.Tensor]

WORDS = 96
IMAGE_TOKEN = WORDS - 1
LANGUAGE = {"vocab_size": WORDS, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
TOKEN_AXES = {"input_ids": {0: "batch", 1: "length"}, "attention_mask": {0: "batch", 1: "length"}}


@dataclass
class Export:
    model: torch.nn.Module
    call: Callable[[Any, Feeds], Sequence[torch.Tensor]]
    outputs: list[str]
    axes: dict[str, dict[int, str]]
    # The first is traced, and the others are saved.
    feeds: list[Feeds]


class Traced(torch.nn.Module):
    def __init__(self, export: Export) -> None:
        super().__init__()
        self.model, self.export = export.model, export

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.export.call(self.model, dict(zip(self.export.feeds[0], inputs, strict=True))))


def detector(make: Callable[..., torch.nn.Module], outputs: list[str], **options: object) -> Export:
    stages = [(3, 8, 4), (8, 16, 2), (16, 24, 2)]
    layers = [torch.nn.Sequential(torch.nn.Conv2d(a, b, 5, stride, 2), torch.nn.ReLU()) for a, b, stride in stages]
    backbone = BackboneWithFPN(torch.nn.Sequential(*layers), {"1": "0", "2": "1"}, [16, 24], 32)
    model = make(backbone, num_classes=4, min_size=96, max_size=160, **options)
    # As they are initialised, the heads give all boxes nearly one score, and rounding would order them.
    for name, weight in model.named_parameters():
        if weight.dim() > 1:
            torch.nn.init.normal_(weight, std=(0.2 if "bbox" in name else 1.2) / weight[0].numel() ** 0.5)
    feeds = [{"image": torch.rand(3, *size)} for size in [(100, 120), (90, 200), (141, 77), (96, 96)]]

    def call(model: Any, feeds: Feeds) -> list[torch.Tensor]:
        found = model([feeds["image"]])[0]
        return [found[name] for name in outputs]

    return Export(model, call, outputs, {"image": {1: "height", 2: "width"}}, feeds)


def anchors() -> AnchorGenerator:
    return AnchorGenerator(((16,), (32,), (64,)), ((0.5, 1.0, 2.0),) * 3)


def two_stages() -> dict[str, object]:
    return {
        "rpn_anchor_generator": anchors(),
        "rpn_pre_nms_top_n_test": 60,
        "rpn_post_nms_top_n_test": 30,
        "box_roi_pool": MultiScaleRoIAlign(["0", "1"], 3, 2),
        "box_head": detection.faster_rcnn.TwoMLPHead(32 * 3 * 3, 32),
        "box_detections_per_img": 12,
    }


def faster_rcnn() -> Export:
    def make(backbone: torch.nn.Module, num_classes: int, **options: object) -> torch.nn.Module:
        predictor = detection.faster_rcnn.FastRCNNPredictor(32, num_classes)
        return detection.FasterRCNN(backbone, box_predictor=predictor, **options)

    return detector(make, ["boxes", "labels", "scores"], **two_stages())


def mask_rcnn() -> Export:
    def make(backbone: torch.nn.Module, num_classes: int, **options: object) -> torch.nn.Module:
        return detection.MaskRCNN(
            backbone,
            box_predictor=detection.faster_rcnn.FastRCNNPredictor(32, num_classes),
            mask_roi_pool=MultiScaleRoIAlign(["0", "1"], 6, 2),
            mask_head=detection.mask_rcnn.MaskRCNNHeads(32, [16], 1),
            mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(16, 16, num_classes),
            **options,
        )

    return detector(make, ["boxes", "labels", "scores", "masks"], **two_stages())


def retinanet() -> Export:
    options = {"anchor_generator": anchors(), "score_thresh": 0.011, "topk_candidates": 40, "detections_per_img": 20}
    return detector(detection.RetinaNet, ["boxes", "labels", "scores"], **options)


def tokens(batch: int, length: int) -> Feeds:
    return {
        "input_ids": torch.randint(1, IMAGE_TOKEN, (batch, length)),
        "attention_mask": torch.ones(batch, length, dtype=torch.int64),
    }


def vits() -> Export:
    """With both noise scales at 0, its random numbers do not matter."""
    config = transformers.VitsConfig(
        **{"vocab_size": WORDS, "hidden_size": 16, "num_hidden_layers": 2, "ffn_dim": 32, "flow_size": 16},
        **{"upsample_initial_channel": 32, "upsample_rates": [4, 2], "upsample_kernel_sizes": [8, 4]},
        **{"duration_predictor_filter_channels": 16, "noise_scale": 0.0, "noise_scale_duration": 0.0},
        initializer_range=0.2,
    )
    feeds = [tokens(1, length) for length in (11, 23, 3, 7)]
    model = transformers.VitsModel(config)
    return Export(model, lambda model, feeds: [model(**feeds).waveform], ["waveform"], TOKEN_AXES, feeds)


def logits(model: Any, feeds: Feeds) -> list[torch.Tensor]:
    return [model(**feeds, use_cache=False).logits]


def llava() -> Export:
    vision = transformers.CLIPVisionConfig(
        hidden_size=16, intermediate_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=16, patch_size=8
    )
    text = transformers.LlamaConfig(**LANGUAGE, **HEADS)
    config = transformers.LlavaConfig(vision, text, image_token_index=IMAGE_TOKEN, image_seq_length=4)

    def prompt(batch: int, length: int, start: int) -> Feeds:
        feeds = tokens(batch, length)
        feeds["input_ids"][:, start : start + 4] = IMAGE_TOKEN
        return feeds | {"pixel_values": torch.randn(batch, 3, 16, 16)}

    feeds = [prompt(2, 9, 1), prompt(1, 17, 6), prompt(3, 5, 0)]
    model = transformers.LlavaForConditionalGeneration(config)
    return Export(model, logits, ["logits"], TOKEN_AXES | {"pixel_values": {0: "images"}}, feeds)


def qwen2_moe() -> Export:
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    config = transformers.Qwen2MoeConfig(**LANGUAGE, **HEADS, **experts, shared_expert_intermediate_size=24)
    # With one token, some experts get none.
    feeds = [tokens(2, 24), tokens(1, 37), tokens(1, 1), tokens(3, 5)]
    return Export(transformers.Qwen2MoeForCausalLM(config), logits, ["logits"], TOKEN_AXES, feeds)


def write(folder: Path, export: Export) -> None:
    traced, *others = export.feeds
    file = io.BytesIO()
    names = {"input_names": list(traced), "output_names": export.outputs, "dynamic_axes": export.axes}
    torch.onnx.export(Traced(export).eval(), tuple(traced.values()), file, dynamo=False, opset_version=17, **names)
    session = onnxruntime.InferenceSession(file.getvalue())
    for number, feeds in enumerate(others):
        inputs = {name: tensor.numpy() for name, tensor in feeds.items()}
        outputs = dict(zip(export.outputs, session.run(None, inputs), strict=True))
        save(folder, onnx.load_from_string(file.getvalue()), inputs, outputs, number)
        print(folder.name, {name: value.shape for name, value in outputs.items()})


def main(root: Path, names: list[str]) -> None:
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(3)
    for make in [faster_rcnn, mask_rcnn, retinanet, vits, llava, qwen2_moe]:
        if not names or make.__name__ in names:
            torch.manual_seed(0)
            write(root / make.__name__, make())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
