"""What the segmentation networks share: a backbone, a decoder as the neck, and a head."""

from typing import Annotated

from paddle import Tensor, nn

from taskkit import Builder, Kind, Shared
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import Network


class Segmenter(Network):
    """A backbone, a neck that reads its maps and the image, and a head that gives `logits`."""

    neck: nn.Layer

    def __init__(
        self,
        Backbone: Annotated[Builder, Kind("backbone")],
        Neck: Annotated[Builder, Kind("neck")],
        Head: Annotated[Builder, Kind("head")],
    ) -> None:
        super().__init__(Backbone, Head, Neck)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return self.head(self.neck(self.maps(image), image), image)


class SegHead(nn.Layer):
    """A score for each class, at half the image's size. No other layer depends on the classes."""

    def __init__(self, in_channels: int, /, classes: Shared[list[str]]) -> None:
        super().__init__()
        start = nn.initializer.Normal(std=0.01)
        self.classify = fast.Conv2D(in_channels, len(classes), 1, weight_attr=start)

    def forward(self, x: Tensor, image: Tensor) -> dict[str, Tensor]:
        half = [(side + 1) // 2 for side in image.shape[2:]]
        return {"logits": fast.upsample(self.classify(x), half, "bilinear")}
