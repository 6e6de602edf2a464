"""The classifier's head and loss, and LeNet."""

from typing import Annotated

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from taskkit import Batch, Shared, UserError, counted
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import Backbone, pooled

Fraction = Annotated[float, Field(ge=0, lt=1)]
_FEWEST = 10  # `scarce_margin` was measured down to classes of this size, and grows no further


class LeNet(Backbone):
    """LeNet-5 (LeCun et al., 1998), with ReLU and max pooling, for images of 28 x 28.

    Its dense layers are written as convolutions, so larger images work too.
    """

    channels, strides = [84], [4]

    def __init__(self, in_channels: int, /) -> None:
        super().__init__()
        self.conv1 = fast.Conv2D(in_channels, 6, 5, padding=2)
        self.conv2 = fast.Conv2D(6, 16, 5)
        self.conv3 = fast.Conv2D(16, 120, 5)
        self.conv4 = fast.Conv2D(120, self.out_channels, 1)
        self.pool = fast.MaxPool2D(2, 2)

    def forward(self, x: Tensor) -> Tensor:
        if paddle.in_dynamic_mode() and min(x.shape[2:]) < 28:
            raise UserError("LeNet needs images of at least 28 x 28; raise Global.image_size.")
        x = self.pool(F.relu(self.conv1(x)))
        x = self.pool(F.relu(self.conv2(x)))
        return F.relu(self.conv4(F.relu(self.conv3(x))))


class ClsHead(nn.Layer):
    """A linear layer on the mean of the last feature map. `class_dim` is only checked."""

    def __init__(
        self,
        in_channels: int | list[int],
        /,
        classes: Shared[list[str]],
        class_dim: PositiveInt | None = None,
        dropout: Fraction = 0.0,
    ) -> None:
        super().__init__()
        if class_dim not in (None, len(classes)):
            raise UserError(
                f"class_dim is {class_dim}, but the data has {counted(len(classes), 'class')}. "
                "Set it to null, or correct Global.label_list."
            )
        channels = in_channels if isinstance(in_channels, int) else in_channels[-1]
        self.dropout = nn.Dropout(dropout) if dropout else nn.Identity()
        # Small weights, so that a new head's first gradients do not upset a trained backbone.
        small = nn.initializer.Normal(std=0.01)
        self.fc = fast.Linear(channels, len(classes), weight_attr=small)

    def forward(self, maps: Tensor | list[Tensor]) -> dict[str, Tensor]:
        logits = self.fc(self.dropout(pooled(maps)))
        return {"logits": logits, "probs": F.softmax(logits)}


class ClsLoss:
    """Cross-entropy with `label`, or with `target` in a mixed or taught batch.

    `balancing_weights` has a weight for each class, and is derived if the classes are unbalanced.
    Their logarithms are taken off the logits (Menon et al., 2021), so a rare class must win by a
    wider margin. Scaling the losses instead does little once the few rare images are fitted.
    `scarce_margin`, over the root of a class's size, then widens its margin further: a head that
    fits every image draws its border too close round a class of a few.
    """

    def __init__(
        self,
        label_smoothing: Fraction = 0.0,
        balancing_weights: Shared[list[PositiveFloat] | None] = None,
        scarce_margin: NonNegativeFloat = 0.0,
        class_sizes: Shared[list[NonNegativeInt] | None] = None,
    ) -> None:
        self.smoothing = label_smoothing
        self.margins = (
            paddle.to_tensor(balancing_weights, "float32").log() if balancing_weights else None
        )
        if self.margins is not None and class_sizes and scarce_margin:
            sizes = paddle.to_tensor(class_sizes, "float32")
            self.margins += scarce_margin * sizes.clip(min=_FEWEST).rsqrt()

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        logits = outputs["logits"]
        if not isinstance(batch.get("label"), Tensor):
            raise UserError("ClsLoss needs class indices: add ClsLabelEncode, and keep label.")
        classes = logits.shape[1]
        target = batch["target"] if "target" in batch else F.one_hot(batch["label"], classes)
        spread: Tensor | float = self.smoothing / classes
        if self.margins is not None:
            if len(self.margins) != classes:
                raise UserError(
                    f"Loss.balancing_weights needs a weight for each of {classes} classes."
                )
            logits = logits - self.margins
            spread = self.smoothing * F.softmax(-self.margins)  # an even one would favour the rare
        target = (1 - self.smoothing) * target + spread
        return {"loss": -(target * F.log_softmax(logits)).sum(1).mean()}
