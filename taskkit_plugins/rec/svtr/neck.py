"""SVTR's global mixing blocks (Du et al., 2022) as a neck, with PaddleOCR's parameter names."""

from typing import Annotated

import paddle
from paddle import Tensor, nn
from pydantic import Field, PositiveInt

from taskkit import UserError
from taskkit_plugins.rec.attention import DROPOUT, SelfAttention, feed_forward
from taskkit_plugins.vision import fast

_HEADS = 8


def _conv(channels: int, out: int, kernel: tuple[int, int] = (1, 1)) -> nn.Layer:
    padding = [side // 2 for side in kernel]
    return nn.Sequential(
        ("conv", fast.Conv2D(channels, out, kernel, padding=padding, bias_attr=False)),
        ("norm", fast.BatchNorm2D(out, "swish")),
    )


class _Block(nn.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = fast.LayerNorm(width), fast.LayerNorm(width)
        self.mixer = SelfAttention(width, _HEADS, "proj", DROPOUT)
        self.mlp = feed_forward(width, 2 * width, nn.Swish(), nn.Dropout(DROPOUT))
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.dropout(self.mixer(self.norm1(x)))
        return x + self.dropout(self.mlp(self.norm2(x)))


class SVTRNeck(nn.Layer):
    """Turns a map into a sequence of its columns, each of which attends to all the others.

    `use_guide` keeps its gradient from the backbone, which `MultiHead`'s other branch trains.
    """

    def __init__(
        self,
        in_channels: int,
        /,
        dims: PositiveInt = 64,
        depth: PositiveInt = 2,
        hidden_dims: Annotated[int, Field(gt=0, multiple_of=_HEADS)] = 120,
        kernel_size: tuple[PositiveInt, PositiveInt] = (3, 3),
        use_guide: bool = False,
    ) -> None:
        super().__init__()
        if not all(side % 2 for side in kernel_size):
            raise UserError(f"kernel_size is {list(kernel_size)}; make both sides odd.")
        self.out_channels, self.use_guide = dims, use_guide
        narrow = max(in_channels // 8, 1)
        self.encoder = nn.LayerDict(
            {
                "conv1": _conv(in_channels, narrow, kernel_size),
                "conv2": _conv(narrow, hidden_dims),
                "svtr_block": nn.Sequential(*(_Block(hidden_dims) for _ in range(depth))),
                "norm": fast.LayerNorm(hidden_dims, epsilon=1e-6),
                "conv3": _conv(hidden_dims, in_channels),
                "conv4": _conv(2 * in_channels, narrow, kernel_size),
                "conv1x1": _conv(narrow, dims),
            }
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.encoder
        x = (x.detach() if self.use_guide and self.training else x).mean(axis=2, keepdim=True)
        columns = _columns(parts["conv2"](parts["conv1"](x)))
        mixed = parts["norm"](parts["svtr_block"](columns)).transpose([0, 2, 1]).unsqueeze(2)
        both = paddle.concat([x, parts["conv3"](mixed)], axis=1)
        return _columns(parts["conv1x1"](parts["conv4"](both)))


def _columns(row: Tensor) -> Tensor:
    return row.squeeze(2).transpose([0, 2, 1])
