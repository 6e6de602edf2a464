"""What the segmentation networks share: the architecture, the head and the loss."""

from typing import Annotated, Literal

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import NonNegativeFloat, PositiveInt

from taskkit import Batch, Builder, Kind, Shared, UserError, counted, listing
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import Network

ClassWeights = Literal["auto"] | list[NonNegativeFloat] | dict[str, NonNegativeFloat]


class Segmenter(Network):
    """A backbone, a neck that reads its maps and the image, and a head that gives `logits`."""

    neck: nn.Layer
    reads_image_twice = True

    def __init__(
        self,
        Backbone: Annotated[Builder, Kind("backbone")],
        Neck: Annotated[Builder, Kind("neck")],
        Head: Annotated[Builder, Kind("head")],
        bands: Shared[PositiveInt | None] = None,
    ) -> None:
        super().__init__(Backbone, Head, Neck, bands=bands)

    def from_maps(self, maps: Tensor | list[Tensor], image: Tensor | None) -> dict[str, Tensor]:
        return self.head(self.neck(maps, image), image)


class SegHead(nn.Layer):
    """A score for each class, at half the image's size. No other layer depends on the classes."""

    def __init__(self, in_channels: int, /, classes: Shared[list[str]]) -> None:
        super().__init__()
        start = nn.initializer.Normal(std=0.01)
        self.classify = fast.Conv2D(in_channels, len(classes), 1, weight_attr=start)

    def forward(self, x: Tensor, image: Tensor) -> dict[str, Tensor]:
        half = [(side + 1) // 2 for side in image.shape[2:]]
        return {"logits": fast.upsample(self.classify(x), half, "bilinear")}


class SegLoss:
    """`cross_entropy` x the class-weighted cross-entropy + `dice` x the soft Dice loss.

    Both equal what logits repeated up to the mask's size would give, but are computed at the
    logits' own size, from the count of each class under each cell. Dice is taken over the whole
    batch, and averaged over the classes in it.
    """

    def __init__(
        self,
        classes: Shared[list[str]],
        class_shares: Shared[list[float]],
        cross_entropy: NonNegativeFloat = 1.0,
        dice: NonNegativeFloat = 0.0,
        class_weights: ClassWeights | None = None,
    ) -> None:
        if not (cross_entropy or dice):
            raise UserError("cross_entropy and dice are both 0; raise one.")
        self.cross_entropy, self.dice = cross_entropy, dice
        if class_weights == "auto":  # ENet's rule (Paszke et al., 2016), made milder
            class_weights = (1 / np.log(1.1 + np.array(class_shares))).tolist()
        elif not isinstance(class_weights, list):
            named = class_weights or {}
            if unknown := [name for name in named if name not in classes]:
                raise UserError(f"class_weights: {unknown[0]} is none of {listing(classes)}.")
            class_weights = [named.get(name, 1.0) for name in classes]
        if len(class_weights) != len(classes):
            raise UserError(
                f"class_weights has {counted(len(class_weights), 'entry')}; give one for each of "
                f"the {len(classes)} classes ({listing(classes)}), or auto."
            )
        self.weights = paddle.to_tensor(class_weights, "float32")

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if not isinstance(batch.get("mask"), Tensor):
            raise UserError(
                "SegLoss needs masks of one size: list DecodeMask and RandomWarp in "
                "Train.dataset.transforms, and mask in its KeepKeys."
            )
        logits = outputs["logits"]
        counts = _counts(batch["mask"], logits.shape)
        logs = F.log_softmax(logits.flatten(2), axis=1)
        truth = _by_class(counts)
        parts = {}
        if self.cross_entropy:
            mean = -(_by_class(counts * logs) * self.weights).sum()
            parts["loss_ce"] = self.cross_entropy * mean / (truth * self.weights).sum().clip(1e-6)
        if self.dice:
            chances = logs.exp()
            predicted = paddle.matmul(chances, counts.sum(1).unsqueeze(2)).sum([0, 2])
            scores = 2 * _by_class(counts * chances) / (predicted + truth).clip(1e-6)
            present = (truth > 0).astype("float32")
            parts["loss_dice"] = self.dice * ((1 - scores) * present).sum() / present.sum().clip(1)
        return {"loss": paddle.add_n(list(parts.values())), **parts}


def _by_class(values: Tensor) -> Tensor:
    return values.sum(2).sum(0)


def _counts(mask: Tensor, shape: list[int]) -> Tensor:
    """[images, classes, cells]: how many of the pixels under each cell have each class."""
    images, classes, rows, columns = shape
    height, width = mask.shape[1:]
    cell = (np.arange(height) * rows // height)[:, None] * columns
    cell = cell + np.arange(width) * columns // width
    first = np.arange(images)[:, None, None] * (classes + 1) * rows * columns + cell
    # Void goes to one class more, which is then cut off.
    slots = mask.astype("int64").clip(max=classes) * (rows * columns) + paddle.to_tensor(first)
    counts = paddle.bincount(slots.flatten(), minlength=images * (classes + 1) * rows * columns)
    return counts.astype("float32").reshape([images, classes + 1, -1])[:, :classes].contiguous()
