"""Connectionist temporal classification (Graves et al., 2006)."""

import logging
from collections.abc import Mapping

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from taskkit import Batch, UserError
from taskkit_plugins.rec.crnn.codec import steps_needed

log = logging.getLogger("taskkit")


class CTCLoss:
    """The mean over the labels that fit the time steps.

    Paddle gives the others a loss of 0, which would pass for a perfect reading.
    """

    def __init__(self) -> None:
        self._warned = False

    def __call__(self, outputs: Mapping[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if not {"label", "length"} <= batch.keys():
            raise UserError(
                "CTCLoss reads label and length. Use CTCLabelEncode, and list both in KeepKeys; "
                "with MultiLabelEncode, use MultiLoss."
            )
        logits, labels, lengths = outputs["logits"], batch["label"], batch["length"]
        count, steps = logits.shape[:2]
        rows = zip(labels.tolist(), lengths.tolist(), strict=True)
        unfit = [at for at, (ids, size) in enumerate(rows) if steps_needed(ids[:size]) > steps]
        if unfit and not self._warned:
            self._warned = True
            log.warning(
                f"{batch['meta'][unfit[0]].get('source', 'A sample')}: the label needs more than "
                f"{steps} time steps. Such labels are left out of the loss; widen image_shape."
            )
        losses = F.ctc_loss(
            logits.transpose([1, 0, 2]),
            labels.astype("int32"),
            paddle.full([count], steps, "int64"),
            lengths.astype("int64"),
            reduction="none",
        )
        return {"loss": losses.sum() / max(count - len(unfit), 1)}
