"""YOLOv3's neck and head."""

import math
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import NonNegativeInt, PositiveInt

from taskkit import Shared, UserError
from taskkit_plugins.objdet.yolo.anchors import STRIDES, Anchors
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import last_channels

_OBJECT_PRIOR = 0.01  # most cells are background, so start there
_MAX_LOG_SIZE = 8.0
_Widths = tuple[PositiveInt, PositiveInt, PositiveInt]


def _conv(channels: int, out: int, kernel: int) -> nn.Layer:
    return fast.ConvBN(channels, out, kernel, act="leaky_relu")


class YOLOv3FPN(nn.Layer):
    """Merges the maps at strides 8, 16 and 32 from the top down. Each level has `depth` pairs of
    convolutions at its entry of `widths`, and gives twice as many channels."""

    in_strides = STRIDES

    def __init__(
        self,
        in_channels: list[int],
        /,
        widths: _Widths = (128, 256, 512),
        depth: NonNegativeInt = 2,
    ) -> None:
        super().__init__()
        from_above = [*widths[:-1], 0]
        self.blocks = nn.LayerList()
        levels = zip(last_channels(self, in_channels), from_above, widths, strict=True)
        for own, extra, width in levels:
            layers = [_conv(own + extra, width, 1)]
            for _ in range(depth):
                layers += [_conv(width, 2 * width, 3), _conv(2 * width, width, 1)]
            self.blocks.append(nn.Sequential(*layers))
        self.routes = nn.LayerList(_conv(widths[at + 1], widths[at], 1) for at in (0, 1))
        self.tips = nn.LayerList(_conv(width, 2 * width, 3) for width in widths)
        self.out_channels = [2 * width for width in widths]

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        x = self.blocks[2](maps[-1])
        tips = [self.tips[2](x)]
        for level in (1, 0):
            own = maps[level - len(STRIDES)]
            above = fast.upsample(self.routes[level](x), own.shape[2:])
            x = self.blocks[level](paddle.concat([above, own], axis=1))
            tips.insert(0, self.tips[level](x))
        return tips


class YOLOv3Head(nn.Layer):
    """A candidate per stride, anchor, row and column, in that order: `boxes` [N, K, 4] in the
    input's pixels, and `scores` [N, K, classes].

    In training, `logits` (objectness, then the classes), `anchors` and the maps' sizes, `grids`,
    take the place of `scores`.
    """

    in_strides = STRIDES

    def __init__(
        self, in_channels: list[int], /, classes: Shared[list[str]], anchors: Shared[Anchors]
    ) -> None:
        super().__init__()
        self.per_cell, rest = divmod(len(anchors), len(STRIDES))
        if rest:
            raise UserError(
                f"{len(anchors)} anchors do not divide among 3 strides; give 3, 6 or 9."
            )
        self.values = 5 + len(classes)
        # The weights mean nothing without their anchors, so they are stored together.
        self.register_buffer("anchors", paddle.to_tensor(anchors, "float32"))
        priors = [_OBJECT_PRIOR, *len(classes) * [1 / (len(classes) + 0.1)]]
        bias = (4 * [0.0] + [math.log(p / (1 - p)) for p in priors]) * self.per_cell
        small, start = nn.initializer.Normal(std=0.01), nn.initializer.Assign(bias)
        self.outputs = nn.LayerList(
            fast.Conv2D(channels, len(bias), 1, weight_attr=small, bias_attr=start)
            for channels in last_channels(self, in_channels)
        )

    def forward(self, maps: list[Tensor]) -> dict[str, Any]:
        raws = [self.outputs[level](x) for level, x in enumerate(maps[-len(STRIDES) :])]
        levels = [self._decode(raw, level) for level, raw in enumerate(raws)]
        boxes = paddle.concat([level[0] for level in levels], axis=1)
        logits = paddle.concat([level[1] for level in levels], axis=1)
        if self.training:
            grids = [tuple(raw.shape[2:]) for raw in raws]
            return {"boxes": boxes, "logits": logits, "anchors": self.anchors, "grids": grids}
        chances = F.sigmoid(logits)
        return {"boxes": boxes, "scores": chances[:, :, 1:] * chances[:, :, :1]}

    def _decode(self, raw: Tensor, level: int) -> tuple[Tensor, Tensor]:
        # Counting ones gives each cell's place with no shape arithmetic for an export to get wrong.
        ones = paddle.ones_like(raw[:1, :1])
        cells = paddle.concat([ones.cumsum(3), ones.cumsum(2)], axis=1).reshape([1, 1, 2, -1])
        anchors = self.anchors.reshape([len(STRIDES), -1, 2, 1])[level : level + 1]
        raw = raw.reshape([0, self.per_cell, self.values, -1])
        offsets, sizes, logits = paddle.split(raw, [2, 2, self.values - 4], axis=2)
        # A centre reaches half a cell past its own, so that neighbours can learn the object too.
        centres = (2 * F.sigmoid(offsets) + (cells - 1.5)) * STRIDES[level]
        halves = paddle.exp(sizes.clip(-_MAX_LOG_SIZE, _MAX_LOG_SIZE)) * (anchors / 2)
        boxes = paddle.concat([centres - halves, centres + halves], axis=2)
        boxes, logits = boxes.transpose([0, 1, 3, 2]), logits.transpose([0, 1, 3, 2])
        return boxes.reshape([0, -1, 4]), logits.reshape([0, -1, self.values - 4])
