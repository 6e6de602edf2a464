"""DB's loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor
from pydantic import NonNegativeFloat, PositiveFloat

from taskkit import Batch, UserError

_TARGETS = ("shrink_map", "shrink_mask", "threshold_map", "threshold_mask")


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

    def __call__(self, outputs: Mapping[str, Tensor], batch: Batch) -> dict[str, Tensor]:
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
            losses = F.binary_cross_entropy_with_logits(
                outputs["logits"].flatten(), text, reduction="none"
            )
            if self.balance_loss:
                negative = mask - positive
                hard = hardest(losses.detach() * negative, count * self.ohem_ratio)
                shrink = self._mean(losses, positive + hard * negative)
            else:
                shrink = self._mean(losses, mask)
        parts = {
            "loss_shrink_maps": self.alpha * shrink,
            "loss_threshold_maps": self.beta
            * self._mean((outputs["threshold"].flatten() - border).abs(), near),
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
