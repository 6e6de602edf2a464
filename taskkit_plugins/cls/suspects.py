"""Judge each label by a linear classifier that is fitted to all the other images."""

import numpy as np

from taskkit import UserError
from taskkit.review import Verdict

_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)  # times the mean eigenvalue


def doubt(embeddings: np.ndarray, labels: np.ndarray, classes: list[str]) -> list[Verdict]:
    """Judge each label by how much the best other class outscores it: about -1 to 1."""
    counts = np.bincount(labels, minlength=len(classes))
    if np.count_nonzero(counts > 1) < 2:
        raise UserError("--suspects needs two classes with two images or more each.")
    scores = _left_out_scores(embeddings.astype(np.float64), labels, counts)
    verdicts = []
    for label, row in zip(labels, scores, strict=True):
        rival = np.where(np.arange(len(row)) == label, -np.inf, row).argmax()
        margin, name = round(float(row[rival] - row[label]), 3), classes[label]
        facts: dict[str, float | str] = {"label": name, "rival": classes[rival], "doubt": margin}
        verdicts.append(Verdict(margin, facts, {(name, classes[rival] if margin > 0 else name): 1}))
    return verdicts


def _left_out_scores(x: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Fit a ridge regression, whose leave-one-out predictions have a closed form.

    Classes weigh the same, or every image of a small one would look doubtful. The penalty is the
    one with the least left-out error.
    """
    weights = 1 / counts[labels]
    root = np.sqrt(weights / weights.sum())[:, None]
    targets = np.eye(len(counts))[labels]
    mean = (root**2 * targets).sum(0)
    x, y = root * (x - (root**2 * x).sum(0)), root * (targets - mean)
    basis, values, _ = np.linalg.svd(x, full_matrices=False)

    def errors(penalty: float) -> np.ndarray:
        kept = values**2 / (values**2 + penalty * np.mean(values**2) + 1e-30)
        leverage = (basis**2 @ kept)[:, None] + root**2
        return (y - (basis * kept) @ (basis.T @ y)) / (1 - leverage)

    return targets - min(map(errors, _PENALTIES), key=lambda e: (e**2).sum()) / root
