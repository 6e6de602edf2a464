"""Class weights, for data in which some classes are far rarer than others."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from taskkit import Dataset, Sample, log
from taskkit_plugins.vision.labels import readable

_MOST_COUNTED, _RATIO, _SKEW = 20_000, 10, 1 / 3


def balancing(
    train: Dataset, classes: list[str], index_of: Callable[[Sample], int], always: bool
) -> dict[str, list[float]]:
    """Derive the classes' sizes and weights that make up for them, unless they are even enough.

    They are not if one is 10 times another's size, or if a third of the images would have to change
    class to even them out. The latter is how far `acc` can lie from `balanced_acc`.
    """
    chosen = np.random.default_rng(0).permutation(len(train))[:_MOST_COUNTED]
    found = Counter(readable(train, sorted(chosen.tolist()), index_of))
    if len(found) < 2:
        return {}
    (largest, most), *_, (smallest, least) = found.most_common()
    even = found.total() / len(found)
    skew = sum(max(0, count - even) for count in found.values()) / found.total()
    if not (always or most >= _RATIO * least or skew >= _SKEW):
        return {}
    log.info(
        f"The classes are unbalanced, from {most} images ({classes[largest]}) to {least} "
        f"({classes[smallest]}). So the loss counts the classes equally, and balanced_acc takes "
        "the place of acc as the main score. Global.balance_classes=false turns both off"
    )
    sizes: list[float] = [found[index] for index in range(len(classes))]
    weights = [round(even / size, 4) if size else 1 for size in sizes]
    return {"balancing_weights": weights, "class_sizes": sizes}
