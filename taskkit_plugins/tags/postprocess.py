"""From chances to tags, by thresholds that are chosen on validation data."""

from typing import Any

import numpy as np

from taskkit import Arrays, Batch, PostProcess, Prediction, Shared, UserError, counted
from taskkit_plugins.vision.transforms import Share

_TRIED = np.arange(1, 50) / 50
_USUAL, _FEWEST = 0.5, 5


class TagPostProcess(PostProcess):
    """Gives the `tags` whose chance reaches their threshold, from the surest, and all `scores`.

    A run chooses `tag_thresholds` for the best F1, for each tag that 5 validation images have and
    5 lack. The others get 0.5. `threshold` takes the place of them all.
    """

    def __init__(
        self,
        classes: Shared[list[str]],
        tag_thresholds: Shared[list[Share] | None] = None,
        threshold: Share | None = None,
    ) -> None:
        if tag_thresholds and len(tag_thresholds) != len(classes):
            raise UserError(f"tag_thresholds needs {counted(len(classes), 'value')}, one per tag.")
        chosen = (tag_thresholds or _USUAL) if threshold is None else threshold
        self.classes, self.thresholds = classes, np.broadcast_to(chosen, len(classes))

    def __call__(self, outputs: Arrays, batch: Batch) -> list[Prediction]:
        predictions = []
        for chances in outputs["probs"]:
            ranked = np.argsort(-chances, kind="stable")
            tags = [self.classes[at] for at in ranked if chances[at] >= self.thresholds[at]]
            scores = dict(zip(self.classes, chances.tolist(), strict=True))
            predictions.append({"tags": tags, "scores": scores})
        return predictions

    def calibration_sums(self, outputs: Arrays, batch: Batch) -> dict[str, Any]:
        truth, said = batch["label"] > 0, outputs["probs"] >= _TRIED[:, None, None]
        counts = {"said": said.sum(1), "right": (said & truth).sum(1)}
        return counts | {"true": truth.sum(0), "false": (~truth).sum(0)}

    def calibrate(self, sums: dict[str, Any]) -> dict[str, Any]:
        """Choose each tag's threshold for the best F1, and of equals the one nearest to 0.5."""
        f1 = 2 * sums["right"] / np.maximum(sums["said"] + sums["true"], 1)
        best = _TRIED[(f1 - 1e-9 * abs(_TRIED - _USUAL)[:, None]).argmax(0)]
        enough = np.minimum(sums["true"], sums["false"]) >= _FEWEST
        return {"tag_thresholds": np.where(enough, best, _USUAL).tolist()} if enough.any() else {}
