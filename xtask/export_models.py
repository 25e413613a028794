"""Exports small vision and audio models with random weights, as cases for the benchmarks.

Usage: python export_models.py FOLDER. It needs torch, torchvision, transformers, onnx and onnxruntime.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxruntime
import torch
import transformers
from torch import Tensor, nn
from torchvision import models


def block(inputs: int, outputs: int, size: int = 3, stride: int = 1, activation: type = nn.SiLU) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation())


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()

        def double(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(*(block(width, outputs, activation=nn.ReLU) for width in (inputs, outputs)))

        self.down = nn.ModuleList(map(double, (3, *widths), widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.merge = nn.ModuleList(double(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.down:
            skips.append(down(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


class CrossStage(nn.Module):
    """Half of the channels pass through bottlenecks, and every intermediate result is kept."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.enter, self.leave = block(inputs, outputs, 1), block((2 + depth) * half, outputs, 1)
        self.bottlenecks = nn.ModuleList(nn.Sequential(block(half, half), block(half, half)) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, 1))
        for bottleneck in self.bottlenecks:
            parts.append(parts[-1] + bottleneck(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Yolo(nn.Module):
    """A one-stage detector with the layers and widths of YOLOv8n."""

    def __init__(self) -> None:
        super().__init__()
        shapes = [(16, 32, 1), (32, 64, 2), (64, 128, 2), (128, 256, 1)]
        self.stem = block(3, 16, 3, 2)
        self.stages = nn.ModuleList(nn.Sequential(block(a, b, 3, 2), CrossStage(b, b, n)) for a, b, n in shapes)
        self.squeeze, self.pooled = block(256, 128, 1), block(512, 256, 1)
        self.top_down = nn.ModuleList([CrossStage(384, 128), CrossStage(192, 64)])
        self.shrink = nn.ModuleList([block(64, 64, 3, 2), block(128, 128, 3, 2)])
        self.bottom_up = nn.ModuleList([CrossStage(192, 128), CrossStage(384, 256)])
        self.boxes, self.classes = (
            nn.ModuleList(nn.Sequential(block(a, b), block(b, b), nn.Conv2d(b, b, 1)) for a in (64, 128, 256))
            for b in (64, 80)
        )

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.stem(x)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        pools = [self.squeeze(levels.pop())]
        for _ in range(3):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        coarse = [self.pooled(torch.cat(pools, 1))]
        for stage in self.top_down:
            coarse.append(stage(torch.cat([nn.functional.interpolate(coarse[-1], scale_factor=2), levels.pop()], 1)))
        fine = [coarse.pop()]
        for shrink, stage in zip(self.shrink, self.bottom_up, strict=True):
            fine.append(stage(torch.cat([shrink(fine[-1]), coarse.pop()], 1)))
        bins, scores = (
            torch.cat([head(level).flatten(2) for head, level in zip(heads, fine, strict=True)], 2)
            for heads in (self.boxes, self.classes)
        )
        distances = (bins.unflatten(1, (4, 16)).softmax(2) * torch.arange(16.0)[:, None]).sum(2)
        return torch.cat([distances, scores.sigmoid()], 1)


def wav2vec2() -> nn.Module:
    return transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(return_dict=False, apply_spec_augment=False))


IMAGE = (1, 3, 224, 224)
MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "mobilenetv3": (models.mobilenet_v3_large, IMAGE),
    "efficientnet": (models.efficientnet_b0, IMAGE),
    "convnext": (models.convnext_tiny, IMAGE),
    "swin": (models.swin_t, IMAGE),
    "unet": (UNet, (1, 3, 192, 192)),
    "yolo": (Yolo, (1, 3, 416, 416)),
    "wav2vec2": (wav2vec2, (1, 32000)),
}


def export(model: nn.Module, x: Tensor, folder: Path) -> None:
    # One step of training gives the batch norms statistics, without which random weights let the signal die out.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model(x)
    data, path = folder / "test_data_set_0", folder / "model.onnx"
    data.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(model.eval(), (x,), path, input_names=["x"], output_names=["y"], opset_version=17, dynamo=False)
    (y,) = onnxruntime.InferenceSession(path).run(["y"], {"x": x.numpy()})
    onnx.save_tensor(onnx.numpy_helper.from_array(x.numpy(), "x"), data / "input_0.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(y, "y"), data / "output_0.pb")


if __name__ == "__main__":
    for name, (build, shape) in MODELS.items():
        torch.manual_seed(0)
        export(build(), torch.randn(shape), Path(sys.argv[1]) / name)
