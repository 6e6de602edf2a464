"""The head and loss for several tags an image."""

from typing import Annotated

import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import Field

from taskkit import Batch, Shared, UserError
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import pooled


class TagHead(nn.Layer):
    """A linear layer on the mean of the last feature map, with a chance for each tag by itself."""

    def __init__(
        self,
        in_channels: int | list[int],
        /,
        classes: Shared[list[str]],
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
    ) -> None:
        super().__init__()
        channels = in_channels if isinstance(in_channels, int) else in_channels[-1]
        self.dropout = nn.Dropout(dropout)
        self.fc = fast.Linear(channels, len(classes), nn.initializer.Normal(std=0.01))

    def forward(self, maps: Tensor | list[Tensor]) -> dict[str, Tensor]:
        logits = self.fc(self.dropout(pooled(maps)))
        return {"logits": logits, "probs": F.sigmoid(logits)}


class TagLoss:
    """Binary cross-entropy, averaged over the tags."""

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if not isinstance(batch.get("label"), Tensor):
            raise UserError("TagLoss needs rows of 0 and 1: add TagLabelEncode, and keep label.")
        return {"loss": F.binary_cross_entropy_with_logits(outputs["logits"], batch["label"])}
