"""The mask branch, after YOLACT (Bolya et al., 2019): an object's mask is its own mix of a few
prototypes that the whole image shares, cut to its box."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import Field, NonNegativeFloat, PositiveInt

from taskkit import Batch, Shared, UserError
from taskkit_plugins.objdet.anchor_free.assignment import Assigned
from taskkit_plugins.objdet.anchor_free.head import AnchorFreeHead, by_cell, towers
from taskkit_plugins.objdet.anchor_free.loss import AnchorFreeLoss
from taskkit_plugins.objdet.anchor_free.neck import conv
from taskkit_plugins.objdet.losses import labels_in
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import Channels

_POINTS, _CELLS = 12, 4  # for each object: points along a side, and cells that learn its mask
_QUARTERS = np.array([0.25, 0.75])


class InstanceHead(AnchorFreeHead):
    """Makes `prototypes` [N, M, h, w] from the neck's finest map, whose stride is
    `prototype_stride`. On the others it detects, and gives each candidate `coefficients`."""

    def __init__(
        self,
        in_channels: list[int],
        /,
        classes: Shared[list[str]],
        depth: PositiveInt = 2,
        bins: Annotated[int, Field(ge=4)] = 16,
        prototypes: PositiveInt = 16,
    ) -> None:
        given = Channels.of(in_channels)
        if len(given) < 2:
            raise UserError(
                "the neck must give a map for the masks too, as strides: [4, 8, 16] do."
            )
        super().__init__(Channels(given[1:], given.strides[1:]), classes, depth, bins)
        self.prototype_stride, width = given.strides[0], given[0]
        self.prototypes = nn.Sequential(conv(width, width), fast.Conv2D(width, prototypes, 1))
        self.mix = towers(given[1:], 1, [0.0] * prototypes)

    def forward(self, maps: list[Tensor]) -> dict[str, Any]:
        outputs, prototypes = super().forward(maps[1:]), self.prototypes(maps[0])
        outputs["coefficients"] = by_cell([self.mix[at](x) for at, x in enumerate(maps[1:])])
        outputs["prototypes"] = prototypes
        ones = paddle.ones_like(prototypes[:, 0, 0, 0])
        outputs["prototype_stride"] = ones * self.prototype_stride
        return outputs


@dataclass
class InstanceLoss(AnchorFreeLoss):
    """The detector's loss, and cross-entropy on a grid of points in and round each object's box."""

    mask_weight: NonNegativeFloat = 3.0

    def _parts(
        self, outputs: dict[str, Any], batch: Batch, assigned: list[Assigned]
    ) -> dict[str, Tensor]:
        prototypes, coefficients = outputs["prototypes"], outputs["coefficients"]
        size, stride = prototypes.shape[2:], outputs["prototype_stride"][0].item()
        rows = []
        labels = labels_in(batch, self, ("boxes", "instances", "instance_ids"))
        for at, (own, boxes, instances, ids) in enumerate(zip(assigned, *labels, strict=True)):
            objects, firsts, counts = np.unique(own.objects, return_index=True, return_counts=True)
            cells = own.cells[firsts[:, None] + np.arange(_CELLS) % counts[:, None]]
            points, shares = _sampled(boxes[objects], instances, ids[objects], size, stride)
            rows.append((cells + at * coefficients.shape[1], points + at * np.prod(size), shares))
        cells, points, shares = (np.concatenate(column) for column in zip(*rows, strict=True))
        mask = paddle.zeros([])
        if len(cells):
            values = _rows_of(prototypes.flatten(2).transpose([0, 2, 1]), points)
            logits = paddle.matmul(_rows_of(coefficients, cells), values, transpose_y=True)
            wanted = paddle.to_tensor(np.repeat(shares[:, None], _CELLS, axis=1))
            mask = F.binary_cross_entropy_with_logits(logits, wanted) * self.mask_weight
        return super()._parts(outputs, batch, assigned) | {"mask": mask}


def _rows_of(batch: Tensor, index: np.ndarray) -> Tensor:
    rows = paddle.gather(batch.flatten(0, 1), paddle.to_tensor(index.ravel()))
    return rows.reshape([*index.shape, -1])


def _sampled(
    boxes: np.ndarray, instances: np.ndarray, ids: np.ndarray, size: list[int], stride: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each object, some of the prototypes' cells, and the share of each that it covers."""
    low, high = boxes[:, :2] / stride - 0.75, boxes[:, 2:] / stride + 0.75
    places = low[..., None] + (high - low)[..., None] * (np.arange(_POINTS) + 0.5) / _POINTS
    x, y = (places[:, axis].astype(int).clip(0, size[1 - axis] - 1) for axis in (0, 1))
    down, across = (
        ((cells[..., None] + _QUARTERS) * stride).astype(int).clip(0, side - 1)
        for cells, side in zip((y, x), instances.shape, strict=True)
    )
    seen = instances[down[:, :, None, :, None], across[:, None, :, None, :]]
    shares = (seen == ids.reshape(-1, 1, 1, 1, 1)).mean(axis=(3, 4), dtype=np.float32)
    points = y[:, :, None] * size[1] + x[:, None]
    return points.reshape(-1, _POINTS**2), shares.reshape(-1, _POINTS**2)
