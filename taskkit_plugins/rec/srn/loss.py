"""SRN's three cross-entropies."""

from collections.abc import Mapping

import paddle.nn.functional as F
from paddle import Tensor

from taskkit import Batch, UserError


class SRNLoss:
    """3 x visual + fused + 0.15 x semantic, each summed over positions and averaged over images."""

    def __call__(self, outputs: Mapping[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if "visual" not in outputs:
            raise UserError("SRNLoss needs Architecture.Head to be an SRNHead.")
        labels, positions = batch["label"], outputs["logits"].shape[1]
        if labels.shape[1] != positions:
            raise UserError(
                f"Architecture.Head.max_text_length is {positions} and Global.max_text_length is "
                f"{labels.shape[1]}. Make them equal."
            )
        visual, fused, semantic = (
            F.cross_entropy(outputs[key].flatten(0, 1), labels.flatten()) * positions
            for key in ("visual", "logits", "semantic")
        )
        return {
            "loss": 3 * visual + fused + 0.15 * semantic,
            "visual_loss": visual,
            "fused_loss": fused,
            "semantic_loss": semantic,
        }
