"""What a recogniser takes from its data: its characters, and the width of its input."""

import string

import numpy as np

from taskkit import Dataset, UserError, counted, listing, log
from taskkit_plugins.vision.images import image_of, probe
from taskkit_plugins.vision.labels import readable, spaced

DEFAULT_CHARACTERS = string.digits + string.ascii_lowercase


def characters_of(dataset: Dataset) -> set[str]:
    """Every character of the labels. A generated dataset lists its own."""
    found = set(getattr(dataset, "characters", ()))
    if not found:
        for sample in readable(dataset, range(len(dataset))):
            found.update(str(sample["label"]).strip())
    if not found:
        raise UserError(
            "Global.character_dict_path is auto, but no training sample has a label that can be "
            "read. Check the training data, or name a dictionary file."
        )
    return found


def extended(known: list[str], wanted: list[str]) -> list[str]:
    """A model's dictionary with the characters that it lacks. A final space stays last, as
    PaddleOCR needs."""
    new = sorted(set(wanted) - set(known))
    added = f"adds {listing(list(map(repr, new)), 20)}" if new else "needs no others"
    log.info(
        f"The dictionary keeps the {counted(len(known), 'character')} of the pretrained weights, "
        f"and {added}. Global.shrink_dictionary: true keeps only those of the labels."
    )
    end = len(known) - (known[-1:] == [" "])
    return [*known[:end], *new, *known[end:]]


def aspect_of(dataset: Dataset) -> float:
    """The width over height that nine in ten training images stay within."""
    sizes = spaced(dataset, 500, lambda sample: probe(image_of(sample)))
    ratios = [width / height for height, width in sizes]
    aspect = round(float(np.clip(np.percentile(ratios or [0], 90), 2, 40)), 1)
    log.info(f"Global.fit_width: the input is {aspect} times as wide as high.")
    return aspect
