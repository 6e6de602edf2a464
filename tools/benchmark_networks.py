"""The networks whose steps benchmark.py times. benchmark_torch.py has the same ones."""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import paddle
from paddle import Tensor, nn

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.fast import winograd
from taskkit_plugins.vision.fast.onednn import Geometry
from taskkit_plugins.vision.nets import DBFPN, DetMobileNetV3, Network, RecMobileNetV3, ResNet


class Block(nn.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.qkv = fast.LayerNorm(width), fast.Linear(width, 3 * width)
        self.heads, self.proj = width // 64, fast.Linear(width, width)
        up, down = fast.Linear(width, 4 * width), fast.Linear(4 * width, width)
        self.mlp = nn.Sequential(fast.LayerNorm(width), up, fast.GELU(), down)

    def forward(self, x: Tensor) -> Tensor:
        x = fast.add(x, self.proj(fast.self_attention(self.qkv(self.norm(x)), self.heads)))
        return fast.add(x, self.mlp(x))


class ViT(nn.Layer):
    """ViT-S/14 for 224 pixels and 1,000 classes."""

    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.patches = fast.Conv2D(3, width, 14, 14)
        self.token = self.create_parameter([1, 1, width])
        self.positions = self.create_parameter([1, 257, width])
        self.blocks = nn.Sequential(*(Block(width) for _ in range(12)), fast.LayerNorm(width))
        self.head = fast.Linear(width, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = self.patches(x).flatten(2).transpose([0, 2, 1])
        x = paddle.concat([self.token.expand([len(x), -1, -1]), x], 1) + self.positions
        return self.head(self.blocks(x)[:, 0])


def dbnet() -> nn.Layer:
    from taskkit_plugins.det.db.network import DBHead  # its task's libraries take memory too

    return Network(DetMobileNetV3, DBHead, DBFPN)


# Each network, and how to pick the output that the loss is taken of.
NETWORKS: dict[str, tuple[Callable[[], nn.Layer], Callable[[Any], Tensor]]] = {
    "mobilenet": (lambda: RecMobileNetV3(3, "large", 0.5), lambda y: y),
    "resnet": (lambda: ResNet(3), itemgetter(-1)),
    "dbnet": (dbnet, itemgetter("binary")),
    "vit": (ViT, lambda y: y),
}


def multiplications(layer: nn.Layer, x: list[int], y: list[int]) -> int:
    """Those of a layer's forward pass, by the method that it uses."""
    if isinstance(layer, Block):
        return 2 * math.prod(x) * x[1]  # its attention
    weight = layer.weight.shape
    if isinstance(layer, fast.Linear):
        return math.prod(y) * weight[0]
    if isinstance(layer, fast.Conv2DTranspose):
        return math.prod(x) * math.prod(weight[1:])
    settings = layer._stride, [layer._padding] * 2, layer._dilation
    if winograd.suits(Geometry(*map(tuple, (x, weight, y, *settings)), layer._groups)):
        return 36 * y[0] * math.ceil(y[2] / 4) * math.ceil(y[3] / 4) * weight[0] * weight[1]
    return math.prod(y) * math.prod(weight[1:])


def operations(model: nn.Layer, x: Tensor) -> int:
    """The multiplications and additions of the products in a training step."""
    counts = []

    def count(layer: nn.Layer, inputs: tuple[Tensor], y: Tensor) -> None:
        passes = 2 if inputs[0] is x else 3  # the image needs no gradient
        counts.append(2 * passes * multiplications(layer, list(inputs[0].shape), list(y.shape)))

    for layer in model.sublayers():
        if isinstance(layer, Block | fast.Linear | fast.Conv2D | fast.Conv2DTranspose):
            layer.register_forward_post_hook(count)
    with paddle.no_grad():
        model(x)
    return sum(counts)
