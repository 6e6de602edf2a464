"""What a recogniser takes from its data, and how weights follow a changed dictionary."""

import string
from typing import Any

import numpy as np

from taskkit import Arrays, Dataset, UserError, counted, listing, log
from taskkit_plugins.vision.images import image_of, probe
from taskkit_plugins.vision.labels import readable, spaced, with_rows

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


def _per_class(model: Any) -> list[tuple[str, int, int]]:
    """A head, or a layer in it, names its per-class tensors in `class_axes`, and in
    `first_character` how many special classes precede the dictionary. Any others follow it."""
    return [
        (f"{prefix}.{name}", axis, getattr(layer, "first_character", 0))
        for prefix, layer in model.head.named_sublayers("head", include_self=True)
        for name, axis in getattr(layer, "class_axes", {}).items()
    ]


def compare_classes(weights: Arrays, model: Any) -> None:
    """Say what becomes of the characters in weights that hold no dictionary."""
    live = model.state_dict()
    surpluses = (
        weights[name].shape[axis] - live[name].shape[axis]
        for name, axis, _ in _per_class(model)
        if name in weights and weights[name].ndim == live[name].ndim
    )
    more = next(surpluses, None)
    if more == 0:
        log.info("These weights hold no dictionary; they must have been trained with this one.")
    elif more:
        log.warning(
            f"These weights' dictionary was {'longer' if more > 0 else 'shorter'} than this one by "
            f"{abs(more)}, so the head learns every character afresh. To keep what it knows, set "
            "Global.character_dict_path and Global.use_space_char as they were then."
        )


def carry_rows(weights: Arrays, theirs: list[str], model: Any, ours: list[str]) -> Arrays:
    """Move each class's weights to its character's new index. New characters start afresh."""
    if theirs == ours:
        return weights
    old = {char: index for index, char in enumerate(theirs)}
    pairs = [(index, old[char]) for index, char in enumerate(ours) if char in old]
    fresh, carried = model.state_dict(), {}
    for name, axis, first in _per_class(model):
        if name not in weights:
            continue
        after = range(weights[name].shape[axis] - first - len(theirs))
        source = [*range(first), *(first + at for _, at in pairs), *(-1 - n for n in after)]
        target = [*range(first), *(first + at for at, _ in pairs), *(-1 - n for n in after)]
        if (moved := with_rows(fresh[name], weights[name], source, target, axis)) is not None:
            carried[name] = moved
    if carried:
        new = len(ours) - len(pairs)
        log.info(
            f"The dictionary differs from the weights': what was learned is kept for "
            f"{counted(len(pairs), 'character')}, and {new} {'is' if new == 1 else 'are'} new."
        )
    if lost := sorted(old.keys() - set(ours)):
        log.warning(
            f"This dictionary lacks {counted(len(lost), 'character')} of the weights', which the "
            f"model can no longer read: {listing(list(map(repr, lost)), 20)}. To keep them, set "
            "Global.character_dict_path to auto, without Global.shrink_dictionary."
        )
    return weights | carried
