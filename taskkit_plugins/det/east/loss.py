"""EAST's loss."""

from collections.abc import Mapping

import paddle.nn.functional as F
from paddle import Tensor

from taskkit import Batch, UserError

_TARGETS = ("score_map", "geo_map", "training_mask")
_EPS = 1e-6


class EASTLoss:
    """The score map's Dice + the corners' smooth L1, as a share of their region's short side."""

    def __call__(self, outputs: Mapping[str, Tensor], batch: Batch) -> dict[str, Tensor]:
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
