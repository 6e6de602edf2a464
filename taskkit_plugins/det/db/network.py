"""DB's head, with PaddleOCR's parameter names."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import PositiveFloat

from taskkit import UserError
from taskkit_plugins.vision import fast

_TEXT_PRIOR = -2.0  # most pixels are background, so start there


class _Branch(nn.Layer):
    """One logit per pixel of the image, from features at stride 4."""

    def __init__(self, channels: int, fix_nan: bool, prior: float) -> None:
        super().__init__()
        inner = channels // 4
        self.conv1 = fast.Conv2D(channels, inner, 3, padding=1, bias_attr=False)
        self.conv_bn1 = fast.BatchNorm2D(inner, "relu")
        self.conv2 = fast.Conv2DTranspose(inner, inner, 2, 2)
        self.conv_bn2 = fast.BatchNorm2D(inner, "relu")
        self.conv3 = fast.Conv2DTranspose(inner, 1, 2, 2, bias_attr=nn.initializer.Constant(prior))
        self.fix_nan = fix_nan

    def forward(self, x: Tensor) -> Tensor:
        x = self._mend(self.conv_bn1(self.conv1(x)))
        x = self._mend(self.conv_bn2(self.conv2(x)))
        return self.conv3(x)

    def _mend(self, x: Tensor) -> Tensor:
        if self.fix_nan and self.training:
            return paddle.where(paddle.isnan(x), paddle.zeros_like(x), x)
        return x


class DBHead(nn.Layer):
    """Gives `maps`, the probability of shrunk text. Training adds its `logits`, the learned
    `threshold`, and `binary`: a step of steepness `k` where the one crosses the other."""

    def __init__(self, in_channels: int, /, k: PositiveFloat = 50, fix_nan: bool = False) -> None:
        super().__init__()
        if not isinstance(in_channels, int):
            raise UserError("DBHead reads one map; add a Neck such as DBFPN.")
        self.k = k
        self.binarize = _Branch(in_channels, fix_nan, _TEXT_PRIOR)
        self.thresh = _Branch(in_channels, fix_nan, 0.0)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        logits = self.binarize(x)
        maps = F.sigmoid(logits)
        if not self.training:
            return {"maps": maps}
        threshold = F.sigmoid(self.thresh(x))
        binary = F.sigmoid((maps - threshold) * self.k)
        return {"maps": maps, "logits": logits, "threshold": threshold, "binary": binary}
