"""From logits to ranked classes, with confidences that are calibrated on validation data."""

from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from taskkit import Arrays, Batch, PostProcess, Prediction, Shared, UserError, counted

_TEMPERATURES = 2 ** np.linspace(-3, 3, 49)
_FEWEST = 30


class ClsPostProcess(PostProcess):
    """The likeliest class, and under `top` the `topk` likeliest, or all if there are fewer.

    `temperature` divides the logits. A run fits it on 30 validation images or more.
    """

    def __init__(
        self,
        classes: Shared[list[str]],
        topk: PositiveInt = 5,
        temperature: Shared[PositiveFloat | None] = None,
    ) -> None:
        self.classes, self.topk, self.temperature = classes, topk, temperature

    def __call__(self, outputs: Arrays, batch: Batch) -> list[Prediction]:
        # Logits still rank the classes whose probabilities have all rounded to 0.
        scores = outputs.get("logits", outputs["probs"])
        if scores.shape[1] != len(self.classes):
            raise UserError(
                f"The network gives {counted(scores.shape[1], 'class')}, and the config names "
                f"{len(self.classes)}. Use the list that belongs with these weights."
            )
        ranks = np.argsort(-scores, axis=1, kind="stable")[:, : self.topk].tolist()
        chances, predictions = outputs["probs"], []
        if self.temperature and "logits" in outputs:
            chances = np.exp(_log_softmax(scores / self.temperature))
        for probs, ranked in zip(chances, ranks, strict=True):
            top = [
                {"label": self.classes[index], "class_id": index, "confidence": float(probs[index])}
                for index in ranked
            ]
            predictions.append({**top[0], "top": top})
        return predictions

    def calibration_sums(self, outputs: Arrays, batch: Batch) -> dict[str, Any]:
        """For each temperature, the log-likelihood of the true classes and of random ones."""
        if "logits" not in outputs:
            return {}
        truth, rows = batch["label"], np.arange(len(batch["label"]))
        logs = (_log_softmax(outputs["logits"].astype(float) / each) for each in _TEMPERATURES)
        sums = np.array([(one[rows, truth].sum(), one.mean(1).sum()) for one in logs])
        return {"true": sums[:, 0], "random": sums[:, 1], "samples": len(truth)}

    def calibrate(self, sums: dict[str, Any]) -> dict[str, Any]:
        """Choose the temperature under which the true classes are likeliest.

        One more sample, of a random class, keeps a flawless score from claiming certainty.
        """
        if sums["samples"] < _FEWEST:
            return {}
        likelihood = sums["true"] + sums["random"] / sums["samples"]
        return {"temperature": round(float(_TEMPERATURES[likelihood.argmax()]), 3)}


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))
