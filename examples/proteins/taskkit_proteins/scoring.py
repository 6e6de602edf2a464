"""A post-processor and a metric for each head. A prediction's first key is its answer."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import log_softmax, softmax

from taskkit import Batch, Shared
from taskkit_proteins.data import UNKNOWN_LABEL, truth_in
from taskkit_proteins.transforms import FIRST_RESIDUE, IGNORED, MASK, PAD, VOCABULARY

Outputs = dict[str, np.ndarray]
Predictions = list[dict[str, Any]]
Sums = dict[str, Any]


class FillMasks:
    """The sequence with each `_` filled in, and `log_probs` [length, vocabulary]."""

    def __call__(self, outputs: Outputs, batch: Batch) -> Predictions:
        predictions = []
        for logits, padded in zip(outputs["logits"], batch["tokens"], strict=True):
            tokens, log_probs = padded[padded != PAD], log_softmax(logits[padded != PAD], axis=1)
            best = FIRST_RESIDUE + log_probs[:, FIRST_RESIDUE:].argmax(1)
            filled = "".join(VOCABULARY[token] for token in np.where(tokens == MASK, best, tokens))
            predictions.append({"sequence": filled, "log_probs": log_probs})
        return predictions


class Perplexity:
    main_indicator = "perplexity"
    higher_is_better = False

    def measure(self, predictions: Predictions, batch: Batch) -> Sums:
        surprise, count = 0.0, 0
        for prediction, truth in zip(predictions, batch["truth"], strict=True):
            (places,) = np.nonzero(truth != IGNORED)
            surprise -= float(prediction["log_probs"][places, truth[places]].sum())
            count += len(places)
        return {"surprise": surprise, "count": count}

    def summarize(self, sums: Sums) -> dict[str, float]:
        return {"perplexity": np.exp(sums["surprise"] / sums["count"])}


@dataclass
class BestLabels:
    residue_labels: Shared[list[str]]

    def __call__(self, outputs: Outputs, batch: Batch) -> Predictions:
        return [
            {"labels": "".join(self.residue_labels[code] for code in best[tokens != PAD])}
            for best, tokens in zip(outputs["logits"].argmax(2), batch["tokens"], strict=True)
        ]


class ResidueAccuracy:
    """Over all labelled residues. With three states of secondary structure, this is Q3."""

    main_indicator = "acc"

    def measure(self, predictions: Predictions, batch: Batch) -> Sums:
        found = "".join(prediction["labels"] for prediction in predictions)
        pairs = zip(found, "".join(truth_in(batch, "labels")), strict=True)
        hits = [ours == truth for ours, truth in pairs if truth != UNKNOWN_LABEL]
        return {"right": sum(hits), "count": len(hits)}

    def summarize(self, sums: Sums) -> dict[str, float]:
        count = sums["count"]
        return {"acc": sums["right"] / count if count else math.nan, "residues": count}


@dataclass
class BestClass:
    classes: Shared[list[str]]

    def __call__(self, outputs: Outputs, batch: Batch) -> Predictions:
        return [
            {"label": self.classes[row.argmax()], "confidence": float(row.max())}
            for row in softmax(outputs["logits"], axis=1)
        ]


class Accuracy:
    main_indicator = "acc"

    def measure(self, predictions: Predictions, batch: Batch) -> Sums:
        pairs = zip(predictions, truth_in(batch, "label"), strict=True)
        hits = [prediction["label"] == label for prediction, label in pairs]
        return {"right": sum(hits), "count": len(hits)}

    def summarize(self, sums: Sums) -> dict[str, float]:
        return {"acc": sums["right"] / sums["count"]}


class Value:
    def __call__(self, outputs: Outputs, batch: Batch) -> Predictions:
        return [{"value": float(value)} for value in outputs["value"]]


class Spearman:
    """Ranks need every pair of values, so the sum is a list of them."""

    def __init__(self, main_indicator: Literal["spearman", "mse"] = "spearman") -> None:
        self.main_indicator = main_indicator
        self.higher_is_better = main_indicator == "spearman"

    def measure(self, predictions: Predictions, batch: Batch) -> Sums:
        values = [prediction["value"] for prediction in predictions]
        return {"pairs": list(zip(values, batch["truth"].tolist(), strict=True))}

    def summarize(self, sums: Sums) -> dict[str, float]:
        from scipy.stats import spearmanr  # slow to import

        values, truth = np.array(sums["pairs"]).T
        return {"spearman": spearmanr(values, truth)[0], "mse": np.mean((values - truth) ** 2)}
