"""The PyTorch contender of benchmark.py, with the same two backbones: CASE SECONDS THREADS."""

import json
import sys

import torch
from benchmark_clock import SHAPES, repeat, summary
from torch import Tensor, nn

# MobileNetV3, large, at scale 0.5: kernel, expanded and output channels, excitation, row stride.
BLOCKS = [
    *[(3, 8, 8, False, 1), (3, 32, 16, False, 2), (3, 40, 16, False, 1)],
    *[(5, 40, 24, True, 2), (5, 64, 24, True, 1), (5, 64, 24, True, 1)],
    *[(3, 120, 40, False, 1), (3, 104, 40, False, 1), (3, 96, 40, False, 1)],
    *[(3, 96, 40, False, 1), (3, 240, 56, True, 1), (3, 336, 56, True, 1)],
    *[(5, 336, 80, True, 2), (5, 480, 80, True, 1), (5, 480, 80, True, 1)],
]


def conv_bn(
    ins: int, outs: int, kernel: int, stride: int | tuple[int, int] = 1, groups: int = 1
) -> nn.Module:
    conv = nn.Conv2d(ins, outs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outs))


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


class Excite(nn.Sequential):
    def __init__(self, channels: int) -> None:
        down, up = nn.Conv2d(channels, channels // 4, 1), nn.Conv2d(channels // 4, channels, 1)
        super().__init__(nn.AdaptiveAvgPool2d(1), down, nn.ReLU(), up, nn.Hardsigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x)


def mobilenet() -> nn.Module:
    layers, channels = [conv_bn(3, 8, 3, 2), nn.Hardswish()], 8
    for index, (kernel, wide, outs, excite, stride) in enumerate(BLOCKS):
        act = nn.ReLU(inplace=True) if index < 6 else nn.Hardswish()
        body = nn.Sequential(
            *(conv_bn(channels, wide, 1), act, conv_bn(wide, wide, kernel, (stride, 1), wide), act),
            Excite(wide) if excite else nn.Identity(),
            conv_bn(wide, outs, 1),
        )
        layers.append(Residual(body, nn.Identity()) if stride == 1 and channels == outs else body)
        channels = outs
    return nn.Sequential(*layers, conv_bn(channels, 480, 1), nn.Hardswish(), nn.MaxPool2d(2))


def resnet() -> nn.Module:
    relu = nn.ReLU(inplace=True)
    layers, channels = [conv_bn(3, 64, 7, 2), relu, nn.MaxPool2d(3, 2, 1)], 64
    for outs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outs // channels
        body = nn.Sequential(conv_bn(channels, outs, 3, stride), relu, conv_bn(outs, outs, 3))
        shortcut = conv_bn(channels, outs, 1, stride) if stride > 1 else nn.Identity()
        layers += [Residual(body, shortcut), relu]
        channels = outs
    return nn.Sequential(*layers)


def time_backbone(case: str, seconds: float, layout: torch.memory_format) -> dict[str, float]:
    model = (resnet if case == "resnet" else mobilenet)().to(memory_format=layout)
    x = torch.randn(SHAPES[case]).to(memory_format=layout)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> None:
        model(x).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    count = sum(p.numel() for p in model.parameters())
    return summary(repeat(step, seconds), len(x)) | {"parameters": count}


def main(case: str, seconds: str, threads: str) -> None:
    torch.set_num_threads(int(threads))
    layouts = torch.contiguous_format, torch.channels_last
    results = [time_backbone(case, float(seconds), layout) for layout in layouts]
    print(json.dumps(max(results, key=lambda result: result["ips"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
