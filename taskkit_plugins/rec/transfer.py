"""Fine-tuning to another dictionary: each character's weights follow it to its new place."""

from typing import Any

from taskkit import Arrays, counted, listing, log
from taskkit_plugins.vision.labels import with_rows


def _per_class(model: Any) -> list[tuple[str, int, int]]:
    """List the name, the class axis and the first character's index of each per-class tensor.

    A head, or a layer in it, names those tensors in `class_axes`, and says in `first_character`
    how many special classes precede the dictionary. Any others follow it.
    """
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
            f"The head keeps what it learned for {counted(len(pairs), 'character')}"
            + (f", and starts anew on {new}." if new else ".")
        )
    if lost := sorted(old.keys() - set(ours)):
        log.warning(
            f"This dictionary lacks {counted(len(lost), 'character')} of the weights', which the "
            f"model can no longer read: {listing(list(map(repr, lost)), 20)}. To keep them, set "
            "Global.character_dict_path to auto, without Global.shrink_dictionary."
        )
    return weights | carried
