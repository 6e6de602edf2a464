"""The recognisers' architecture, and backbones that give one map."""

import math
from typing import Annotated, Literal

import paddle
from paddle import Tensor, nn
from pydantic import Field, PositiveFloat, PositiveInt

from taskkit import UserError, counted
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import Backbone, Network, PPHGNetV2B4, PPLCNetV3, PPLCNetV4

Layers = Annotated[list[tuple[PositiveInt, PositiveInt, PositiveInt]], Field(min_length=1)]


class Recogniser(Network):
    """A backbone, a neck if any, and a head that gives `logits` [batch, positions, classes]."""

    @property
    def train_inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return getattr(self.head, "train_inputs", ())

    def forward(self, image: Tensor, *targets: Tensor) -> dict[str, Tensor]:
        return self.head(self.features(image), *targets)

    def positions(self, image_shape: tuple[int, int, int]) -> int:
        """How many positions the output has for such an image."""
        channels = next(weight for weight in self.parameters() if weight.ndim == 4).shape[1]
        if image_shape[0] != channels:
            raise UserError(
                f"image_shape has {counted(image_shape[0], 'channel')} and "
                f"Architecture.in_channels is {channels}. Make them equal."
            )
        with paddle.no_grad():
            return self(paddle.zeros([1, *image_shape]))["logits"].shape[1]


def line_lcnet(
    in_channels: int, /, scale: PositiveFloat = 1.0, det: Literal[False] = False
) -> nn.Layer:
    """The backbone of PP-OCRv4 and PP-OCRv5 mobile: one row, with a column for every 8 pixels."""
    return PPLCNetV3(in_channels, scale, det)


def line_lcnet_v4(
    in_channels: int,
    /,
    model_size: Literal["tiny", "small", "medium"] = "small",
    det: Literal[False] = False,
) -> nn.Layer:
    """The backbone of PP-OCRv6: one row, with a column for every 8 pixels."""
    return PPLCNetV4(in_channels, model_size, det)


def line_hgnet(in_channels: int, /, text_rec: Literal[True] = True) -> nn.Layer:
    """The backbone of PP-OCRv5 server: one row, with a column for every 8 pixels."""
    return PPHGNetV2B4(in_channels, text_rec=text_rec)


class PlainNet(Backbone):
    """3x3 convolutions, each given as [channels, vertical stride, horizontal stride].

    They run near a CPU's peak and learn in far fewer steps than a deep separable network. The
    rows left of `height` are stacked as channels, so the output is one row high.
    """

    def __init__(self, in_channels: int, /, layers: Layers, height: PositiveInt = 32) -> None:
        super().__init__()
        self.height = rows = height
        convs = []
        for channels, down, across in layers:
            convs.append(fast.ConvBN(in_channels, channels, 3, (down, across), act="relu"))
            in_channels, rows = channels, math.ceil(rows / down)
        self.convs = nn.Sequential(*convs)
        self.channels, self.strides = [in_channels * rows], [math.prod(row[2] for row in layers)]

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[2] not in (self.height, -1):
            raise UserError(
                f"Architecture.Backbone.height is {self.height}, but image_shape gives images "
                f"{x.shape[2]} high. Make them equal."
            )
        return self.convs(x).flatten(1, 2).unsqueeze(2)
