"""DB's heads, with PaddleOCR's parameter names, and their loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from taskkit import Batch, UserError
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.transforms import Share

_TEXT_PRIOR = -2.0  # most pixels are background, so start there
_AUXILIARY = ("p2", "p3", "p4")  # the neck's levels at strides 4, 8 and 16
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

    def features(self, x: Tensor) -> Tensor:
        """What the last layer reads, at stride 2."""
        x = self._mend(self.conv_bn1(self.conv1(x)))
        return self._mend(self.conv_bn2(self.conv2(x)))

    def forward(self, x: Tensor) -> Tensor:
        return self.conv3(self.features(x))

    def _mend(self, x: Tensor) -> Tensor:
        if self.fix_nan and self.training:
            return paddle.where(paddle.isnan(x), paddle.zeros_like(x), x)
        return x


class DBHead(nn.Layer):
    """Gives `maps`, the probability of shrunk text. Training adds its `logits`, the learned
    `threshold`, and `binary`: a step of steepness `k` where the one crosses the other.

    With `aux_in_channels`, the neck's width, training also makes all four from each of the neck's
    three finest levels, as `maps_p2` to `binary_p4`.
    """

    def __init__(
        self,
        in_channels: int,
        /,
        k: PositiveFloat = 50,
        fix_nan: bool = False,
        aux_in_channels: NonNegativeInt = 0,
    ) -> None:
        super().__init__()
        if not isinstance(in_channels, int):
            raise UserError("DBHead reads one map; add a Neck such as DBFPN.")
        if aux_in_channels not in (0, in_channels):
            raise UserError(f"set aux_in_channels to the neck's out_channels, {in_channels}, or 0.")
        self.k, self.auxiliary = k, bool(aux_in_channels)
        self.binarize = _Branch(in_channels, fix_nan, _TEXT_PRIOR)
        self.thresh = _Branch(in_channels, fix_nan, 0.0)
        for level in _AUXILIARY * self.auxiliary:
            self.add_sublayer(f"aux_binarize_{level}", _Branch(in_channels, fix_nan, _TEXT_PRIOR))
            self.add_sublayer(f"aux_thresh_{level}", _Branch(in_channels, fix_nan, 0.0))

    def forward(self, x: Tensor, levels: Sequence[Tensor] = ()) -> dict[str, Tensor]:
        if not self.training:
            return {"maps": F.sigmoid(self.binarize(x))}
        outputs = self._training_maps(self.binarize(x), x, self.thresh)
        for at, level in enumerate(levels[: len(_AUXILIARY)]):  # Paddle cannot trace zip's `strict`
            name = _AUXILIARY[at]
            y = level if name == "p2" else fast.upsample(level, x.shape[2:], "bilinear")
            logits = getattr(self, f"aux_binarize_{name}")(y)
            maps = self._training_maps(logits, y, getattr(self, f"aux_thresh_{name}"))
            outputs |= {f"{key}_{name}": value for key, value in maps.items()}
        return outputs

    def _training_maps(self, logits: Tensor, x: Tensor, thresh: nn.Layer) -> dict[str, Tensor]:
        maps, threshold = F.sigmoid(logits), F.sigmoid(thresh(x))
        binary = F.sigmoid((maps - threshold) * self.k)
        return {"maps": maps, "logits": logits, "threshold": threshold, "binary": binary}


class PFHeadLocal(DBHead):
    """`DBHead` with a second map, refined at full size from the first. It gives their mean.

    In training, `maps` is the refined one and `binary` follows the first, which is `coarse`.
    """

    def __init__(
        self,
        in_channels: int,
        /,
        k: PositiveFloat = 50,
        mode: Literal["small", "large"] = "small",
        fix_nan: bool = False,
    ) -> None:
        super().__init__(in_channels, k, fix_nan)
        inner = in_channels // (4 if mode == "large" else 8)
        self.cbn_layer = nn.Sequential(
            ("last_3", fast.ConvBN(in_channels // 4 + 1, inner, 3, act="relu")),
            ("last_1", fast.Conv2D(inner, 1, 1)),
        )

    def forward(self, x: Tensor, levels: Sequence[Tensor] = ()) -> dict[str, Tensor]:
        features = self.binarize.features(x)
        logits = self.binarize.conv3(features)
        coarse = F.sigmoid(logits)
        both = paddle.concat([coarse, fast.upsample(features, coarse.shape[2:])], axis=1)
        refined = self.cbn_layer(both)
        if not self.training:
            return {"maps": (coarse + F.sigmoid(refined)) * 0.5}
        own = {"maps": F.sigmoid(refined), "logits": refined, "coarse": coarse}
        return self._training_maps(logits, x, self.thresh) | own


@dataclass
class DBLoss:
    """`alpha` x the probability map's loss + `beta` x the threshold's L1 + the binary map's Dice.

    With `BCELoss`, `balance_loss` keeps only the hardest background pixels, `ohem_ratio` for each
    text pixel. Dice is balanced by nature, and takes no notice of either key. `DiceFocalLoss` adds
    the focal loss (Lin et al., 2017) to both Dice terms. Each `aux_weight` weighs the whole loss
    of one auxiliary head.
    """

    balance_loss: bool = True
    main_loss_type: Literal["DiceLoss", "BCELoss", "DiceFocalLoss"] = "DiceLoss"
    alpha: NonNegativeFloat = 5
    beta: NonNegativeFloat = 10
    ohem_ratio: PositiveFloat = 3
    eps: PositiveFloat = 1e-6
    focal_alpha: Share = 0.25
    focal_gamma: NonNegativeFloat = 2.0
    aux_weight_p4: NonNegativeFloat = 0.0
    aux_weight_p3: NonNegativeFloat = 0.0
    aux_weight_p2: NonNegativeFloat = 0.0

    def __call__(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if "maps" not in outputs:
            raise UserError("DBLoss needs Architecture.Head to be a DBHead.")
        _require_targets(batch, outputs["maps"].shape)
        parts = self._parts(outputs, batch)
        if "coarse" in outputs:  # only the binary map trains it, so PaddleOCR counts that twice
            parts["loss_cbn"] = parts["loss_binary_maps"]
        terms = list(parts.values())
        for level in _AUXILIARY:
            if weight := getattr(self, f"aux_weight_{level}"):
                if f"maps_{level}" not in outputs:
                    raise UserError(
                        f"Loss.aux_weight_{level} needs Architecture.Head.aux_in_channels. Set "
                        "that to the neck's out_channels, or the weight to 0."
                    )
                total = paddle.add_n(list(self._parts(outputs, batch, f"_{level}").values()))
                parts[f"loss_aux_maps_{level}"] = total
                terms.append(weight * total)
        return {"loss": paddle.add_n(terms), **parts}

    def _parts(self, outputs: dict[str, Tensor], batch: Batch, head: str = "") -> dict[str, Tensor]:
        text, mask, border, near = (batch[key].flatten() for key in _TARGETS)
        positive = text * mask
        count = positive.sum()

        def overlap(maps: Tensor) -> Tensor:
            maps = maps.flatten()
            dice = 1 - 2 * (maps * positive).sum() / ((maps * mask).sum() + count + self.eps)
            if self.main_loss_type == "DiceFocalLoss":
                return dice + self._mean(self._focal(maps, text), mask)
            return dice

        if self.main_loss_type != "BCELoss":
            shrink = overlap(outputs[f"maps{head}"])
        else:
            logits = outputs[f"logits{head}"].flatten()
            losses = F.binary_cross_entropy_with_logits(logits, text, reduction="none")
            if self.balance_loss:
                negative = mask - positive
                hard = hardest(losses.detach() * negative, count * self.ohem_ratio)
                shrink = self._mean(losses, positive + hard * negative)
            else:
                shrink = self._mean(losses, mask)
        threshold = self._mean((outputs[f"threshold{head}"].flatten() - border).abs(), near)
        return {
            "loss_shrink_maps": self.alpha * shrink,
            "loss_threshold_maps": self.beta * threshold,
            "loss_binary_maps": overlap(outputs[f"binary{head}"]),
        }

    def _focal(self, maps: Tensor, text: Tensor) -> Tensor:
        wrong = (maps - text).abs().clip(self.eps, 1 - self.eps)
        balance = text * (2 * self.focal_alpha - 1) + (1 - self.focal_alpha)
        return -balance * wrong.pow(self.focal_gamma) * (1 - wrong).log()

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
