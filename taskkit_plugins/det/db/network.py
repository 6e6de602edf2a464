"""DB's head, with PaddleOCR's parameter names, and its loss."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import NonNegativeFloat, PositiveFloat

from taskkit import Batch, UserError
from taskkit_plugins.vision import fast

_TEXT_PRIOR = -2.0  # most pixels are background, so start there
_TARGETS = ("shrink_map", "shrink_mask", "threshold_map", "threshold_mask")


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


@dataclass
class DBLoss:
    """`alpha` x the probability map's loss + `beta` x the threshold's L1 + the binary map's Dice.

    With `BCELoss`, `balance_loss` keeps only the hardest background pixels, `ohem_ratio` for each
    text pixel. Dice is balanced by nature, and takes no notice of either key.
    """

    balance_loss: bool = True
    main_loss_type: Literal["DiceLoss", "BCELoss"] = "DiceLoss"
    alpha: NonNegativeFloat = 5
    beta: NonNegativeFloat = 10
    ohem_ratio: PositiveFloat = 3
    eps: PositiveFloat = 1e-6

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if "maps" not in outputs:
            raise UserError("DBLoss needs Architecture.Head to be a DBHead.")
        _require_targets(batch, outputs["maps"].shape)
        text, mask, border, near = (batch[key].flatten() for key in _TARGETS)
        positive = text * mask
        count = positive.sum()

        def dice(maps: Tensor) -> Tensor:
            maps = maps.flatten()
            return 1 - 2 * (maps * positive).sum() / ((maps * mask).sum() + count + self.eps)

        if self.main_loss_type == "DiceLoss":
            shrink = dice(outputs["maps"])
        else:
            logits = outputs["logits"].flatten()
            losses = F.binary_cross_entropy_with_logits(logits, text, reduction="none")
            if self.balance_loss:
                negative = mask - positive
                hard = hardest(losses.detach() * negative, count * self.ohem_ratio)
                shrink = self._mean(losses, positive + hard * negative)
            else:
                shrink = self._mean(losses, mask)
        threshold = self._mean((outputs["threshold"].flatten() - border).abs(), near)
        parts = {
            "loss_shrink_maps": self.alpha * shrink,
            "loss_threshold_maps": self.beta * threshold,
            "loss_binary_maps": dice(outputs["binary"]),
        }
        return {"loss": paddle.add_n(list(parts.values())), **parts}

    def _mean(self, values: Tensor, weights: Tensor) -> Tensor:
        return (values * weights).sum() / (weights.sum() + self.eps)


def hardest(losses: Tensor, count: Tensor) -> Tensor:
    """1 at the `count` largest values of a flat tensor (at least one, and any ties), else 0."""
    rank = (losses.shape[0] - count.astype("int64")).clip(0, losses.shape[0] - 1)
    if losses.place.is_cpu_place():  # selecting is many times quicker than sorting
        at = rank.item()
        floor = float(np.partition(losses.numpy(), at)[at])
    else:  # without waiting for the device
        floor = paddle.gather(losses.sort(), rank)
    return (losses >= floor).astype(losses.dtype)


def _require_targets(batch: Batch, shape: list[int]) -> None:
    for key in _TARGETS:
        if key not in batch:
            raise UserError(
                f"DBLoss needs {key}: list MakeBorderMap and MakeShrinkMap in "
                f"Train.dataset.transforms, and {', '.join(_TARGETS)} in its KeepKeys."
            )
        if not isinstance(batch[key], Tensor) or batch[key].shape[1:] != shape[2:]:
            raise UserError(
                "DB trains on images of one size, whose sides are multiples of 4: set such a size "
                "on EastRandomCropData or RandomWindow in Train.dataset.transforms."
            )
