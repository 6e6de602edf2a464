"""The network and its loss."""

import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import PositiveInt

from taskkit import Batch
from taskkit_plugins.vision import fast
from taskkit_superres.data import Scale


class SubPixelNet(nn.Layer):
    """Convolves at the small size, then spreads channels into pixels, as ESPCN does.

    It predicts what bicubic interpolation misses, and so starts as good as that.
    """

    inputs = ("image", "bicubic")

    def __init__(self, scale: Scale = 2, width: PositiveInt = 32, layers: PositiveInt = 4) -> None:
        super().__init__()
        self.scale = scale
        self.body = nn.LayerList(
            fast.Conv2D(width if layer else 3, width, 3, padding=1) for layer in range(layers)
        )
        zeros = nn.initializer.Constant(0)
        self.head = fast.Conv2D(width, 3 * scale**2, 3, padding=1, weight_attr=zeros)

    def forward(self, image: Tensor, bicubic: Tensor) -> dict[str, Tensor]:
        for conv in self.body:
            image = F.relu(conv(image))
        return {"image": bicubic + F.pixel_shuffle(self.head(image), self.scale)}


class PixelLoss:
    """The mean squared error, in grey levels."""

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        return {"loss": F.mse_loss(outputs["image"], batch["truth"]) * 255**2}
