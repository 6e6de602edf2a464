"""The PyTorch contender of benchmark.py, with the same networks: CASE SECONDS MODE LAYOUT."""

import json
import sys

import torch
import torch.nn.functional as F
from benchmark_clock import SHAPES, repeat, summary
from torch import Tensor, nn

# MobileNetV3, large, at scale 0.5: kernel, expanded and output channels, excitation, stride.
BLOCKS = [
    *[(3, 8, 8, False, 1), (3, 32, 16, False, 2), (3, 40, 16, False, 1)],
    *[(5, 40, 24, True, 2), (5, 64, 24, True, 1), (5, 64, 24, True, 1)],
    *[(3, 120, 40, False, 2), (3, 104, 40, False, 1), (3, 96, 40, False, 1)],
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
        return self.body(x).add_(self.shortcut(x))


class Excite(nn.Sequential):
    def __init__(self, channels: int) -> None:
        down, up = nn.Conv2d(channels, channels // 4, 1), nn.Conv2d(channels // 4, channels, 1)
        super().__init__(nn.AdaptiveAvgPool2d(1), down, nn.ReLU(), up, nn.Hardsigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x)


def mobilenet_layers(text_line: bool) -> list[nn.Module]:
    """The stem, the blocks and the last convolution. A text line shrinks in height only."""
    layers: list[nn.Module] = [nn.Sequential(conv_bn(3, 8, 3, 2), nn.Hardswish())]
    channels = 8
    for index, (kernel, wide, outs, excite, stride) in enumerate(BLOCKS):
        act = nn.ReLU(inplace=True) if index < 6 else nn.Hardswish()
        strides = (1 if index == 6 else stride, 1) if text_line else stride
        body = nn.Sequential(
            *(conv_bn(channels, wide, 1), act, conv_bn(wide, wide, kernel, strides, wide), act),
            Excite(wide) if excite else nn.Identity(),
            conv_bn(wide, outs, 1),
        )
        layers.append(Residual(body, nn.Identity()) if stride == 1 and channels == outs else body)
        channels = outs
    return [*layers, nn.Sequential(conv_bn(channels, 480, 1), nn.Hardswish())]


def mobilenet() -> nn.Module:
    return nn.Sequential(*mobilenet_layers(text_line=True), nn.MaxPool2d(2))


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


class DB(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers, cuts = mobilenet_layers(text_line=False), ((0, 4), (4, 7), (7, 13), (13, 17))
        self.stages = nn.ModuleList(nn.Sequential(*layers[start:end]) for start, end in cuts)
        self.lateral = nn.ModuleList(nn.Conv2d(c, 256, 1, bias=False) for c in (16, 24, 56, 480))
        self.smooth = nn.ModuleList(nn.Conv2d(256, 64, 3, padding=1, bias=False) for _ in cuts)
        self.binarize, self.thresh = (
            nn.Sequential(
                *(conv_bn(256, 64, 3), nn.ReLU(inplace=True), nn.ConvTranspose2d(64, 64, 2, 2)),
                *(nn.BatchNorm2d(64), nn.ReLU(inplace=True), nn.ConvTranspose2d(64, 1, 2, 2)),
                nn.Sigmoid(),
            )
            for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        maps = [x := stage(x) for stage in self.stages]
        merged, parts = None, []
        for level in (3, 2, 1, 0):
            x = self.lateral[level](maps[level])
            merged = x if merged is None else x.add_(F.interpolate(merged, x.shape[2:]))
            part = self.smooth[level](merged)
            parts.append(F.interpolate(part, maps[0].shape[2:]) if level else part)
        x = torch.cat(parts, 1)
        del parts, part, merged
        return torch.sigmoid((self.binarize(x) - self.thresh(x)) * 50)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.norm(x)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4).unbind()
        x = x + self.proj(F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class ViT(nn.Module):
    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, 14, 14)
        self.token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.zeros(1, 257, width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(12)), nn.LayerNorm(width))
        self.head = nn.Linear(width, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1) + self.positions
        return self.head(self.blocks(x)[:, 0])


def main(case: str, seconds: str, mode: str, layout: str) -> None:
    networks = {"mobilenet": mobilenet, "resnet": resnet, "dbnet": DB, "vit": ViT}
    model = networks[case]().to(memory_format=getattr(torch, layout))
    x = torch.randn(SHAPES[case]).to(memory_format=getattr(torch, layout))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    torch.set_flush_denormal(True)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=mode == "bfloat16"):
            y = model(x)
        y.float().square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    count = sum(p.numel() for p in model.parameters())
    print(json.dumps(summary(repeat(step, float(seconds)), len(x)) | {"parameters": count}))


if __name__ == "__main__":
    main(*sys.argv[1:])
