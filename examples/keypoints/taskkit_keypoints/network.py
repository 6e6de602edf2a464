"""The parts that need Paddle."""

import numpy as np
from paddle import Tensor, nn, to_tensor
from paddle.nn.functional import log_softmax

from taskkit import Batch, Shared
from taskkit_keypoints import STRIDE


class HeatmapHead(nn.Layer):
    """Gives, for each point, the log of the chance that it lies in each cell."""

    def __init__(self, in_channels: int, /, point_names: Shared[list[str]]) -> None:
        super().__init__()
        self.logits = nn.Sequential(nn.ReLU(), nn.Conv2D(in_channels, len(point_names), 1))

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        logits = self.logits(features)
        return {"log_heat": log_softmax(logits.flatten(2)).reshape(logits.shape)}


class HeatmapLoss:
    """The divergence from a bell round each labelled point."""

    def __call__(self, outputs: Batch, batch: Batch) -> dict[str, Tensor]:
        log_heat, points = outputs["log_heat"], batch["points"][:, 0]
        cells = to_tensor(np.indices(log_heat.shape[2:])[::-1].reshape(2, -1).T + 0.5, "float32")
        bell = log_softmax(-(cells - points[:, :, None, :2] / STRIDE).square().sum(-1))
        divergence = (bell.exp() * (bell - log_heat.flatten(2))).sum(-1)
        return {"loss": (divergence * (points[:, :, 2] > 0).astype("float32")).mean()}
