"""What the training masks and the labels file say the classes are."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from taskkit import Dataset, Problems, Sample, SkipSample, UserError, counted, listing, log
from taskkit_plugins.seg.masks import out_of_range
from taskkit_plugins.vision.formats import Legend
from taskkit_plugins.vision.labels import (
    BACKGROUNDS,
    IGNORED,
    VOID,
    StoredMask,
    Value,
    is_colour,
    read_mask,
    readable,
    take_notes,
    warn_of_lookalikes,
)

MAX_SURVEYED, MAX_SURVEYED_GENERATED = 5000, 32
# Past these, unnamed values are more likely the greys and blends of smoothed edges.
MAX_UNNAMED_NUMBER, MAX_UNNAMED_COLOURS = 200, 40


class Tally:
    """Pixels by value, and the first mask that holds each."""

    def __init__(self) -> None:
        self.pixels: Counter[Value] = Counter()
        self.first: dict[Value, str] = {}

    def add(self, values: Sequence[Value], counts: Sequence[int], name: str) -> None:
        for value, count in zip(values, counts, strict=True):
            self.pixels[value] += count
            self.first.setdefault(value, name)

    def share(self, value: Value) -> float:
        return self.pixels[value] / self.pixels.total()


class Survey:
    """The values of the training masks, read both as they are stored and as colours."""

    def __init__(self, dataset: Dataset) -> None:
        self.values, self.colours, self.sides = Tally(), Tally(), []
        self.numbers: list[set[int]] = []
        self.shown: dict[Value, set[Value]] = {}
        most = MAX_SURVEYED_GENERATED if getattr(dataset, "generated", False) else MAX_SURVEYED
        faults: list[SkipSample] = []
        indices = np.linspace(0, len(dataset) - 1, min(most, len(dataset)), dtype=int).tolist()
        self.notes = Problems()

        def read(sample: Sample) -> StoredMask:
            take_notes(sample, self.notes)
            return read_mask(sample)

        for mask in readable(dataset, indices, read, faults):
            self.values.add(mask.values, mask.counts, mask.name)
            self.colours.add(mask.colours, mask.counts, mask.name)
            self.numbers.append({value for value in mask.values if isinstance(value, int)})
            self.sides.append(min(mask.pixels.shape))
            for value, colour in zip(mask.values, mask.colours, strict=True):
                self.shown.setdefault(value, set()).add(colour)
            if len(self.values.pixels) > 4 * VOID:
                raise _smoothed(mask.name, list(self.values.pixels))
        if not self.sides:
            raise UserError(
                f"No training mask can be read: {faults[-1] if faults else 'there are none'}."
            )


def derive_mask_classes(
    dataset: Dataset,
    legend: Legend,
    classes: list[str] | int,
    given: list[Value],
    ignored: list[Value],
) -> dict[str, Any]:
    """Work out the classes, and the value that marks each in the masks.

    `classes`, `given` (the value of each) and `ignored` are the config's, and may be empty.
    """
    survey = Survey(dataset)
    names = classes if classes and isinstance(classes, list) else legend.names
    count = classes if isinstance(classes, int) else len(names)
    source = "Global.label_list" if classes else legend.source
    tally = survey.values
    void: list[Value] = []
    painted = set(survey.colours.pixels) - set(ignored) <= set(legend.colours)
    used = (int(value) for value in tally.pixels if value not in ignored)

    if not (given or names) and _are_instance_ids(survey.numbers, {0, *ignored}):
        log.warning(
            "The masks' values look like instance ids, a number for each object, but each is "
            "learned as a class. Save the masks with one value for all objects of a class; if the "
            "values are classes, name them in Global.label_list."
        )

    if given:
        values = given
        tally = survey.colours if all(map(is_colour, given)) else tally
    elif painted or any(map(is_colour, tally.pixels)):
        tally = survey.colours
        values = legend.colours or _by_colour(tally, names, source, ignored)
    elif any(isinstance(value, str) for value in tally.pixels):
        values, void = _by_name(tally, names), [IGNORED]
        names, count = [str(value) for value in values], len(values)
    elif set(tally.pixels) == {0, 255} and count <= 2 and set(legend.numbers) <= {0, 1, 255}:
        log.info("The masks hold only 0 and 255: 0 is the first class and 255 the second.")
        given = values = [255, 0] if legend.numbers[1:] == [0] else [0, 255]
    elif legend.numbers:
        values = legend.numbers
    elif count > 1 and not classes and (numbers := legend.counted(used))[-1] >= count:
        values = [*numbers]  # the file's blank lines have numbers too
    elif count == 1:
        values = [0, 1]
    elif count:
        values, void = _counted(tally, count, source, ignored)
    else:
        values = _by_number(tally, ignored)

    if count == 1 and len(values) == 2:
        names, count = ["background", *names], 2
    if count and count != len(values) or names and len(names) != len(values):
        raise UserError(
            f"{source} has {counted(count, 'class')}, but the masks are read as {len(values)}: "
            f"{listing(values)}. Make Global.label_list and Global.mask_values agree."
        )
    named = dict(zip(values, names or map(str, values), strict=True))
    if len(set(named.values())) < len(values):
        raise UserError("Global.label_list or Global.mask_values has an entry twice; remove one.")
    named = {value: name for value, name in named.items() if given or value not in ignored}
    if unknown := [value for value in tally.pixels if value not in [*named, *void, *ignored]]:
        raise out_of_range(tally.first[unknown[0]], unknown[:1], list(named))
    _announce(survey, tally, named, [value for value in ignored if value not in named])
    return {
        "classes": list(named.values()),
        "mask_values": list(named),
        "void_values": void,
        "listed_classes": legend.names,
        "class_shares": [tally.share(value) for value in named],
        "typical_side": int(np.median(survey.sides)),
    }


def _are_instance_ids(masks: list[set[int]], other: set[Value]) -> bool:
    """Whether masks count from 1 without a gap, each to its own end, or never share a value."""
    ids = [kept for values in masks if (kept := values - other)]
    ends = [len(values) for values in ids if max(values) == len(values)]
    if len(ends) >= 0.9 * len(ids) and len(set(ends)) >= 3 and max(ends) >= 4:
        return True
    return len(ids) >= 3 and len(set().union(*ids)) == sum(map(len, ids)) >= 10


def _counted(
    tally: Tally, count: int, source: str, ignored: list[Value]
) -> tuple[list[Value], list[Value]]:
    """The values of `count` classes, and any that means void."""
    if count not in tally.pixels or count in ignored:
        return list(range(count)), []
    if 0 not in tally.pixels or 0 in ignored:
        log.info(f"The masks count from 1: the classes are stored as 1 to {count}.")
        return list(range(1, count + 1)), []
    log.warning(
        f"The value {count} is read as void: {source} has {counted(count, 'class')}, 0 to "
        f"{count - 1}, and {count} is the next number ({tally.share(count):.1%} of the pixels, "
        f"first in {tally.first[count]}). "
        "Void is neither learned nor scored. If instead the classes are "
        f"1 to {count}, list a first class for 0, or set Global.ignore_index to 0."
    )
    return list(range(count)), [count]


def _by_number(tally: Tally, ignored: list[Value]) -> list[Value]:
    found = sorted(int(value) for value in tally.pixels if value not in ignored)
    if found and (found[0] < 0 or found[-1] > min(2 * len(found) + 1, MAX_UNNAMED_NUMBER)):
        odd = found[0] if found[0] < 0 else found[-1]
        if len(found) > MAX_UNNAMED_COLOURS:
            raise _smoothed(tally.first[odd], found)
        every = sorted(map(int, tally.pixels))
        void = [value for value in every if value not in found]
        unless = f", or {found} if {listing(void)} marks void" if void else ""
        raise UserError(
            f"{tally.first[odd]} holds the value {odd}, but no labels file names the classes, and "
            f"the masks' values ({listing(every)}) do not count up from 0. If each is a class, add "
            f"-o 'Global.mask_values={every}'{unless}. Otherwise correct the mask, or set "
            "Global.ignore_index."
        )
    return list(range(min(found[0], 1), found[-1] + 1)) if found else []


def _by_colour(tally: Tally, names: list[str], source: str, ignored: list[Value]) -> list[Value]:
    found = sorted((value for value in tally.pixels if value not in ignored), key=str)
    if len(found) > MAX_UNNAMED_COLOURS:
        raise _smoothed(tally.first[min(found, key=tally.share)], found)
    if names and not (len(found) == 2 >= len(names) and found[0] == "#000000"):
        raise UserError(
            f"{tally.first[found[-1]]} is a colour mask, and {source} does not say which colour is "
            "which class. Write its lines as `name red green blue`, or put these colours in the "
            f'order of the classes: -o "Global.mask_values={found}".'
        )
    log.info("The masks are in colour: each colour is a class, in the order of their hex codes.")
    return found


def _by_name(tally: Tally, names: list[str]) -> list[Value]:
    found = names or sorted(map(str, tally.pixels.keys() - {IGNORED}))
    return [BACKGROUNDS[0], *(name for name in found if name not in BACKGROUNDS)]


def _smoothed(name: str, found: Sequence[Value]) -> UserError:
    return UserError(
        f"{name}: the masks hold {len(found)} or more values ({listing(found, 6)}), as they do "
        "after smooth resizing or lossy compression, or with an id for each object. Save them "
        "with one value for each class, or, if each is a class, name them in a labels file."
    )


def _announce(survey: Survey, tally: Tally, named: dict[Value, str], ignored: list[Value]) -> None:
    present = [value for value in named if tally.pixels[value]]
    if len(present) < 2 or len(named) > VOID:
        raise UserError(
            f"Segmentation takes 2 to {VOID} classes, but the training masks hold {len(present)} "
            f"of {len(named)} (values: {listing(list(tally.pixels))}). Check the masks, "
            "Global.mask_values and Global.ignore_index."
            + "".join(f"\n  {line}" for line in survey.notes.lines())
        )
    shown = [
        f"{name if name == str(value) else f'{value} = {name}'} ({tally.share(value):.1%})"
        for value, name in named.items()
    ]
    log.info(f"{len(named)} classes, with their shares of the pixels: {listing(shown, 30)}.")
    warn_of_lookalikes(list(named.values()))
    for value in filter(tally.pixels.get, ignored):
        log.info(f"Global.ignore_index leaves out {value}: {tally.share(value):.1%} of the pixels.")
    if tally is survey.values and (varied := [v for v in present if len(survey.shown[v]) > 1]):
        log.warning(
            f"Palette masks are read as indices, but index {varied[0]} has several colours "
            f"({listing(sorted(map(str, survey.shown[varied[0]])), 4)}). If the colours mark the "
            "classes, list them in Global.mask_values."
        )
