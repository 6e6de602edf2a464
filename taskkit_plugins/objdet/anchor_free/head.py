"""The head: for each cell, a score for each class and its distance to each side of a box."""

import math
from typing import Annotated, Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import Field, PositiveInt

from taskkit import Shared
from taskkit_plugins.objdet.anchor_free.neck import conv
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import Channels

FIRST_BIN = -1
"""The distance, in cells, of the first bin. An object may lie beside a cell's centre, if tiny."""
_PRIOR = 0.005  # most cells are background, so start there
_FADING = 0.3  # boxes start about three cells wide, so that an object goes to a level of its size


def towers(
    in_channels: list[int], depth: int, bias: list[float], centred: bool = False
) -> nn.LayerList:
    """Make a branch for each level, whose outputs start near `bias`.

    Scores need `centred` features. A ReLU's are never negative, so the background drives all of a
    rare class's weights below 0. Its objects then do best with no features, and stay at the bias.
    """
    small, start = nn.initializer.Normal(std=0.01), nn.initializer.Assign(bias)
    return nn.LayerList(
        nn.Sequential(
            *(conv(width, width) for _ in range(depth)),
            *(fast.BatchNorm2D(width) for _ in range(centred)),
            fast.Conv2D(width, len(bias), 1, weight_attr=small, bias_attr=start),
        )
        for width in in_channels
    )


def by_cell(maps: list[Tensor]) -> Tensor:
    """Join maps into [N, K, channels], with a row for each level, row and column in turn."""
    return paddle.concat([x.flatten(2) for x in maps], axis=2).transpose([0, 2, 1])


class AnchorFreeHead(nn.Layer):
    """A candidate for each cell: `boxes` [N, K, 4] in the input's pixels, and `scores` [N, K, C].

    Classes and boxes have separate branches of `depth` convolutions. A side's distance is the mean
    of a distribution over `bins` steps of one cell. Training gets `logits`, those distributions as
    `sides` [N, K, 4 x bins], and `cells` [K, 3]: the x and y of each centre, and the stride.
    """

    def __init__(
        self,
        in_channels: list[int],
        /,
        classes: Shared[list[str]],
        depth: PositiveInt = 2,
        bins: Annotated[int, Field(ge=4)] = 16,
    ) -> None:
        super().__init__()
        self.strides, self.bins = Channels.of(in_channels).strides, bins
        priors = [math.log(_PRIOR / (1 - _PRIOR))] * len(classes)
        self.classify = towers(in_channels, depth, priors, centred=True)
        self.locate = towers(in_channels, depth, 4 * [-_FADING * at for at in range(bins)])

    def forward(self, maps: list[Tensor]) -> dict[str, Any]:
        logits = by_cell([self.classify[level](x) for level, x in enumerate(maps)])
        sides = [self.locate[level](x) for level, x in enumerate(maps)]
        if self.training:
            return {"logits": logits, "sides": by_cell(sides), "cells": self._cells(maps)}
        boxes = by_cell([self._decode(x, self.strides[level]) for level, x in enumerate(sides)])
        return {"boxes": boxes, "scores": F.sigmoid(logits)}

    def class_layers(self) -> list[str]:
        """Where in a network the tensors are that run over the classes."""
        return [f"head.classify.{at}.{len(tower) - 1}." for at, tower in enumerate(self.classify)]

    def _cells(self, maps: list[Tensor]) -> np.ndarray:
        levels = []
        for level, stride in enumerate(self.strides):
            rows, columns = np.indices(maps[level].shape[2:]).reshape(2, -1) + 0.5
            levels.append(np.column_stack([columns, rows, np.ones_like(rows)]) * stride)
        return np.concatenate(levels, dtype=np.float32)

    def _decode(self, sides: Tensor, stride: float) -> Tensor:
        # Counting ones gives each cell's place with no shape arithmetic for an export to get wrong.
        ones = paddle.ones_like(sides[:1, :1])
        centres = paddle.concat([ones.cumsum(3), ones.cumsum(2)], axis=1).flatten(2) - 0.5
        steps = paddle.arange(FIRST_BIN, FIRST_BIN + self.bins, dtype="float32").reshape([-1, 1])
        distances = (F.softmax(sides.reshape([0, 4, self.bins, -1]), axis=2) * steps).sum(axis=2)
        before, after = distances.chunk(2, axis=1)
        return paddle.concat([centres - before, centres + after], axis=1) * stride
