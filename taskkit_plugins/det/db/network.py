"""DB's necks and head, with PaddleOCR's parameter names."""

from typing import Annotated

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import Field, PositiveFloat

from taskkit import UserError
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import SqueezeExcite

_LEVELS = 4
_TEXT_PRIOR = -2.0  # most pixels are background, so start there


class _Pyramid(nn.Layer):
    def __init__(self, in_channels: list[int], out_channels: int) -> None:
        super().__init__()
        if not isinstance(in_channels, list | tuple) or len(in_channels) != _LEVELS:
            raise UserError("this neck needs a backbone that gives four maps, at strides 4 to 32.")
        self.out_channels = out_channels

    def convs(self, level: int) -> tuple[nn.Layer, nn.Layer]:
        """The layers before and after a level is merged with those above. 0 is the finest."""
        raise NotImplementedError

    def forward(self, maps: list[Tensor]) -> Tensor:
        merged = None
        parts = []
        for level in range(_LEVELS - 1, -1, -1):
            lateral, smooth = self.convs(level)
            x = lateral(maps[level])
            merged = x if merged is None else x + fast.upsample(merged, x.shape[2:])
            part = smooth(merged)
            parts.append(part if level == 0 else fast.upsample(part, maps[0].shape[2:]))
        return paddle.concat(parts, axis=1)


class DBFPN(_Pyramid):
    """Merges four maps from the top down, and joins them at the finest one's stride."""

    def __init__(
        self,
        in_channels: list[int],
        /,
        out_channels: Annotated[int, Field(gt=0, multiple_of=4)] = 256,
    ) -> None:
        super().__init__(in_channels, out_channels)
        for number, channels in enumerate(in_channels, 2):
            lateral = fast.Conv2D(channels, out_channels, 1, bias_attr=False)
            smooth = fast.Conv2D(out_channels, out_channels // 4, 3, padding=1, bias_attr=False)
            self.add_sublayer(f"in{number}_conv", lateral)
            self.add_sublayer(f"p{number}_conv", smooth)

    def convs(self, level: int) -> tuple[nn.Layer, nn.Layer]:
        return getattr(self, f"in{level + 2}_conv"), getattr(self, f"p{level + 2}_conv")


class _ExcitedConv(nn.Layer):
    def __init__(self, channels: int, out: int, kernel: int, shortcut: bool) -> None:
        super().__init__()
        self.in_conv = fast.Conv2D(channels, out, kernel, padding=kernel // 2, bias_attr=False)
        self.se_block = SqueezeExcite(out)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        x = self.in_conv(x)
        return x + self.se_block(x) if self.shortcut else self.se_block(x)


class RSEFPN(_Pyramid):
    """`DBFPN` with squeeze-and-excitation after each convolution, and a `shortcut` round it."""

    def __init__(
        self,
        in_channels: list[int],
        /,
        out_channels: Annotated[int, Field(ge=16, multiple_of=4)] = 96,
        shortcut: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels)
        self.ins_conv = nn.LayerList(
            _ExcitedConv(channels, out_channels, 1, shortcut) for channels in in_channels
        )
        self.inp_conv = nn.LayerList(
            _ExcitedConv(out_channels, out_channels // 4, 3, shortcut) for _ in in_channels
        )

    def convs(self, level: int) -> tuple[nn.Layer, nn.Layer]:
        return self.ins_conv[level], self.inp_conv[level]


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
