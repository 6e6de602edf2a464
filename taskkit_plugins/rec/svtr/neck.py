"""SVTR's global mixing blocks (Du et al., 2022) as necks, with PaddleOCR's parameter names."""

from typing import Annotated

import paddle
from paddle import Tensor, nn
from pydantic import Field, PositiveFloat, PositiveInt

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
    def __init__(self, width: int, ratio: float = 2) -> None:
        super().__init__()
        self.norm1, self.norm2 = fast.LayerNorm(width), fast.LayerNorm(width)
        self.mixer = SelfAttention(width, _HEADS, "proj", DROPOUT)
        self.mlp = feed_forward(width, int(ratio * width), nn.Swish(), nn.Dropout(DROPOUT))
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


class LightSVTRNeck(nn.Layer):
    """PP-OCRv6's smaller `svtr`: it narrows to `dims` at once, mixes `local_kernel` neighbouring
    columns before the blocks, and adds a projection of its input after them."""

    def __init__(
        self,
        in_channels: int,
        /,
        dims: Annotated[int, Field(gt=0, multiple_of=_HEADS)] = 64,
        depth: PositiveInt = 1,
        mlp_ratio: PositiveFloat = 4.0,
        local_kernel: PositiveInt = 7,
        use_guide: bool = False,
    ) -> None:
        super().__init__()
        if local_kernel % 2 == 0:
            raise UserError(f"local_kernel is {local_kernel}; make it odd.")
        self.out_channels, self.use_guide = dims, use_guide
        kernel, padding = (1, local_kernel), [0, local_kernel // 2]
        local = fast.Conv2D(dims, dims, kernel, padding=padding, groups=dims, bias_attr=False)
        self.encoder = nn.LayerDict(
            {
                "skip_conv": _conv(in_channels, dims),
                "conv_reduce": _conv(in_channels, dims),
                "local_conv": nn.Sequential(local, fast.BatchNorm2D(dims, "swish")),
                "svtr_block": nn.Sequential(*(_Block(dims, mlp_ratio) for _ in range(depth))),
                "norm": fast.LayerNorm(dims, epsilon=1e-6),
            }
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.encoder
        x = (x.detach() if self.use_guide and self.training else x).mean(axis=2, keepdim=True)
        skip, narrow = parts["skip_conv"](x), parts["conv_reduce"](x)
        columns = _columns(fast.add(narrow, parts["local_conv"](narrow)))
        return parts["norm"](parts["svtr_block"](columns)) + _columns(skip)


def _columns(row: Tensor) -> Tensor:
    return row.squeeze(2).transpose([0, 2, 1])
