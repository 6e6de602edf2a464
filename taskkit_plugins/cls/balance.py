"""Class weights, for data in which some classes are far rarer than others."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from taskkit import Dataset, Sample, log
from taskkit_plugins.vision.labels import readable

_MOST_COUNTED, _RATIO, _SKEW = 20_000, 10, 1 / 3


def weights_for(
    train: Dataset, classes: list[str], index_of: Callable[[Sample], int], always: bool
) -> list[float] | None:
    """Give each class the same total weight, or None if the classes are even enough.

    They are not if one is 10 times another's size, or if a third of the images would have to change
    class to even them out. The latter is how far `acc` can lie from `balanced_acc`.
    """
    chosen = np.random.default_rng(0).permutation(len(train))[:_MOST_COUNTED]
    found = Counter(readable(train, sorted(chosen.tolist()), index_of))
    if len(found) < 2:
        return None
    (largest, most), *_, (smallest, least) = found.most_common()
    even = found.total() / len(found)
    skew = sum(max(0, count - even) for count in found.values()) / found.total()
    if not (always or most >= _RATIO * least or skew >= _SKEW):
        return None
    log.info(
        f"The classes are unbalanced, from {most} images ({classes[largest]}) to {least} "
        f"({classes[smallest]}). So the loss counts the classes equally, and balanced_acc takes "
        "the place of acc as the main score. Global.balance_classes=false turns both off"
    )
    return [round(even / found[index], 4) if index in found else 1 for index in range(len(classes))]
