"""DB's neck and head, with PaddleOCR's parameter names."""

from typing import Annotated

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import Field, PositiveFloat

from taskkit import UserError
from taskkit_plugins.vision import fast

_LEVELS = (2, 3, 4, 5)
_TEXT_PRIOR = -2.0  # most pixels are background, so start there


class DBFPN(nn.Layer):
    """Merges four maps from the top down, and joins them at the finest one's stride."""

    def __init__(
        self,
        in_channels: list[int],
        /,
        out_channels: Annotated[int, Field(gt=0, multiple_of=4)] = 256,
    ) -> None:
        super().__init__()
        if not isinstance(in_channels, list | tuple) or len(in_channels) != len(_LEVELS):
            raise UserError("DBFPN needs a backbone that gives four maps, at strides 4 to 32.")
        self.out_channels = out_channels
        for level, channels in zip(_LEVELS, in_channels, strict=True):
            lateral = fast.Conv2D(channels, out_channels, 1, bias_attr=False)
            smooth = fast.Conv2D(out_channels, out_channels // 4, 3, padding=1, bias_attr=False)
            self.add_sublayer(f"in{level}_conv", lateral)
            self.add_sublayer(f"p{level}_conv", smooth)

    def forward(self, maps: list[Tensor]) -> Tensor:
        merged = None
        parts = []
        for level in _LEVELS[::-1]:  # to_static rejects zip(strict=True)
            x = getattr(self, f"in{level}_conv")(maps[level - _LEVELS[0]])
            merged = x if merged is None else x + fast.upsample(merged, x.shape[2:])
            part = getattr(self, f"p{level}_conv")(merged)
            parts.append(part if level == 2 else fast.upsample(part, maps[0].shape[2:]))
        return paddle.concat(parts, axis=1)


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
