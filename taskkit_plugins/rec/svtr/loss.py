"""The losses of `MultiHead`'s branches."""

from collections.abc import Mapping
from typing import Annotated

import paddle.nn.functional as F
from paddle import Tensor
from pydantic import NonNegativeFloat

from taskkit import Batch, Builder, Kind, UserError
from taskkit_plugins.rec.svtr.codec import PADDING


class NRTRLoss:
    """Cross-entropy per character and end mark. `smoothing` spreads a tenth over all classes."""

    def __init__(self, smoothing: bool = True) -> None:
        self.spread = 0.1 if smoothing else 0.0

    def __call__(self, outputs: Mapping[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if "gtc" not in outputs:
            raise UserError("NRTRLoss needs Architecture.Head to be a MultiHead.")
        chances = F.log_softmax(outputs["gtc"])
        following = batch["label_gtc"][:, 1 : chances.shape[1] + 1]
        right = chances.take_along_axis(following.unsqueeze(2), 2).squeeze(2)
        losses = (self.spread - 1) * right - self.spread * chances.mean(axis=2)
        counted = (following != PADDING).astype(losses.dtype)
        return {"loss": (losses * counted).sum() / counted.sum()}


class MultiLoss:
    """`weight_1` x `CTCLoss` + `weight_2` x `NRTRLoss`, which `loss_config_list` names in turn."""

    def __init__(
        self,
        loss_config_list: Annotated[list[Builder], Kind("loss")],
        weight_1: NonNegativeFloat = 1.0,
        weight_2: NonNegativeFloat = 1.0,
    ) -> None:
        self.losses = [build() for build in loss_config_list]
        if [isinstance(loss, NRTRLoss) for loss in self.losses] != [False, True]:
            raise UserError("loss_config_list needs a CTCLoss and then an NRTRLoss.")
        self.weights = weight_1, weight_2

    def __call__(self, outputs: Mapping[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if not {"label_ctc", "label_gtc"} <= batch.keys():
            raise UserError(
                "MultiLoss reads label_ctc and label_gtc. Use MultiLabelEncode, and list both in "
                "KeepKeys."
            )
        batch = batch | {"label": batch["label_ctc"]}
        ctc, nrtr = (loss(outputs, batch)["loss"] for loss in self.losses)
        total = self.weights[0] * ctc + self.weights[1] * nrtr
        return {"loss": total, "ctc_loss": ctc, "nrtr_loss": nrtr}
