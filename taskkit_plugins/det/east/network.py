"""EAST's neck and head, with PaddleOCR's parameter names, and its loss."""

from typing import Literal

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import PositiveFloat

from taskkit import Batch, UserError
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import last_channels

_WIDTHS = {"large": 128, "small": 64}
_FIRST_GUESS = np.array([16, 6, -16, 6, -16, -6, 16, -6], np.float32)  # a short word
_TARGETS = ("score_map", "geo_map", "training_mask")
_EPS = 1e-6
_Size = Literal["large", "small"]


def _doubling(channels: int, out: int) -> nn.Layer:
    deconv = fast.Conv2DTranspose(channels, out, 4, 2, 1, bias_attr=False)
    return nn.Sequential(("deconv", deconv), ("bn", fast.BatchNorm2D(out, "relu")))


class EASTFPN(nn.Layer):
    """Doubles the coarsest of four maps and joins it with the next, down to stride 4, in 128
    channels (`large`) or 64 (`small`)."""

    in_strides = (4, 8, 16, 32)

    def __init__(self, in_channels: list[int], /, model_name: _Size = "small") -> None:
        super().__init__()
        in_channels = last_channels(self, in_channels)
        self.out_channels = width = _WIDTHS[model_name]
        for step in range(3):
            double = _doubling(width if step else in_channels[3], width)
            join = fast.ConvBN(width + in_channels[2 - step], width, 3, act="relu")
            self.add_sublayer(f"g{step}_deconv", double)
            self.add_sublayer(f"h{step + 1}_conv", join)
        self.g3_conv = fast.ConvBN(width, width, 3, act="relu")

    def forward(self, maps: list[Tensor]) -> Tensor:
        maps, x = maps[-4:], maps[-1]
        if paddle.in_dynamic_mode() and list(maps[0].shape[2:]) != [8 * n for n in x.shape[2:]]:
            raise UserError(
                "EASTFPN needs images whose sides are multiples of 32: set such a size in "
                f"{'Train' if self.training else 'Eval'}.dataset.transforms."
            )
        for step in range(3):
            x = getattr(self, f"g{step}_deconv")(x)
            x = getattr(self, f"h{step + 1}_conv")(paddle.concat([x, maps[2 - step]], axis=1))
        return self.g3_conv(x)


class EASTHead(nn.Layer):
    """Gives `f_score`, the probability of shrunk text, and `f_geo`, each pixel's offsets from the
    four corners of its region, of up to `max_offset` pixels."""

    def __init__(
        self, in_channels: int, /, model_name: _Size = "small", max_offset: PositiveFloat = 800
    ) -> None:
        super().__init__()
        if not isinstance(in_channels, int):
            raise UserError("EASTHead reads one map; add a Neck such as EASTFPN.")
        width = _WIDTHS[model_name]
        self.max_offset = max_offset
        self.det_conv1 = fast.ConvBN(in_channels, width, 3, act="relu")
        self.det_conv2 = fast.ConvBN(width, width // 2, 3, act="relu")
        self.score_conv = fast.ConvBN(width // 2, 1, 1)
        self.geo_conv = fast.ConvBN(width // 2, 8, 1)
        # BatchNorm alone sets each output's mean and spread, and they are slow to move. Its usual
        # start would call half of the page text, with corners hundreds of pixels astray.
        guess = _FIRST_GUESS * np.float32(2 / max_offset)
        self.geo_conv.bn.bias.set_value(guess)
        self.geo_conv.bn.weight.set_value(np.abs(guess) / 2)
        self.score_conv.bn.bias.set_value(np.array([-4], np.float32))
        self.score_conv.bn.weight.set_value(np.array([3], np.float32))

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        x = self.det_conv2(self.det_conv1(x))
        geometry = (F.sigmoid(self.geo_conv(x)) - 0.5) * (2 * self.max_offset)
        return {"f_score": F.sigmoid(self.score_conv(x)), "f_geo": geometry}


class EASTLoss:
    """The score map's Dice + the corners' smooth L1, as a share of their region's short side."""

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if "f_score" not in outputs:
            raise UserError("EASTLoss needs Architecture.Head to be an EASTHead.")
        score = outputs["f_score"]
        for key in _TARGETS:
            if not isinstance(batch.get(key), Tensor) or batch[key].shape[2:] != score.shape[2:]:
                raise UserError(
                    f"EASTLoss needs {', '.join(_TARGETS)}, a quarter as wide as the image: list "
                    "EASTProcessTrain or MakeQuadMaps in Train.dataset.transforms, after any "
                    "change of size, and those keys in its KeepKeys."
                )
        text, geometry, mask = (batch[key] for key in _TARGETS)
        count = text.sum()
        dice = 1 - 2 * (score * text).sum() / ((score * mask).sum() + count + _EPS)
        errors = F.smooth_l1_loss(outputs["f_geo"], geometry[:, :8], reduction="none")
        corners = (errors * geometry[:, 8:]).sum() / (8 * count + _EPS)
        return {"loss": dice + corners, "dice_loss": dice, "smooth_l1_loss": corners}
