"""The 95% interval of a score: where it may lie on more data of the same kind."""

import math
import statistics
from collections.abc import Mapping, Sequence

PARTS = 10
SMALL = 500
"""With fewer samples, a part is too small to score alone: the precision of one image is 1."""
_Z, _ROUNDING = 1.96, 1e-12
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)  # Student's, from 2 parts
_ENDS = ("_low", "_high")
Interval = tuple[float, float]


def of_share(share: float, trials: float, z: float = _Z) -> Interval:
    """Compute Wilson's interval."""
    extra = z * z / trials
    middle = share + extra / 2
    reach = math.sqrt(extra * share * (1 - share) + extra * extra / 4)
    return max(0.0, (middle - reach) / (1 + extra)), min(1.0, (middle + reach) / (1 + extra))


def of_parts(
    score: float, parts: Sequence[float], samples: int, rising: bool, left_out: bool = False
) -> Interval | None:
    """Estimate it from the scores of up to `PARTS` equal parts of the samples.

    With `left_out`, each is the score of all the samples but that part's: the jackknife.
    Where higher is better and all lie from 0 to 1, the score counts as a share, and stays there.
    """
    parts = [part for part in parts if math.isfinite(part)]
    if len(parts) < 2:
        return None
    variance, t = statistics.variance(parts) / len(parts), _T[len(parts) - 2]
    variance *= (len(parts) - 1) ** 2 if left_out else 1
    if not (rising and all(0 <= value <= 1 for value in (score, *parts))):
        return score - t * math.sqrt(variance), score + t * math.sqrt(variance)
    if variance > _ROUNDING and 0 < score < 1:
        return of_share(score, score * (1 - score) / variance, t)
    return of_share(score, samples)


def named(name: str, interval: Interval | None) -> dict[str, float]:
    return {name + end: value for end, value in zip(_ENDS, interval or (), strict=False)}


def split_off(scores: Mapping[str, float]) -> tuple[dict[str, float], dict[str, str]]:
    """Return the scores to show, and the intervals in words, by the score's name.

    `top3` among three classes is always 1, so it is shown only if it is the main score.
    """
    names = [name for name in scores if all(name + end in scores for end in _ENDS)]
    hidden = {name + end for name in names for end in _ENDS}
    classes = {name.partition("/")[2] for name in scores if "/" in name}
    if scores.get(every := f"top{len(classes)}") == 1 and every not in names:
        hidden.add(every)
    phrase = "95% interval {:.3f} to {:.3f}"
    words = {name: phrase.format(*(scores[name + end] for end in _ENDS)) for name in names}
    return {name: value for name, value in scores.items() if name not in hidden}, words
