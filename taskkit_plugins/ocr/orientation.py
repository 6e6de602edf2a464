"""Settle which way up a page is, by which way a few of its boxes read best.

It needs no model of its own. A page that reads well as it lies costs at most a few more boxes.
"""

import math
from collections.abc import Callable, Sequence

from taskkit_plugins.ocr.finding import Box
from taskkit_plugins.ocr.reading import Reading

Read = Callable[[Sequence[tuple[Box, int]]], list[Reading]]

_HANDY = 6.0
"""Boxes about this many times as wide as high tell the most for their cost."""
_GLANCE, _STUDY = 12, 80
"""How much is read, in text heights: first, and then if there is doubt."""
_CLEAR = {_GLANCE: 2.0, _STUDY: 1.25}
"""A reading must have this many times a rival's evidence to rule it out."""
_FEWEST = 2
"""The characters' worth of evidence that is taken for chance."""


def runs_upwards(boxes: Sequence[Box]) -> bool:
    """Whether most of the text stands in tall boxes."""
    return sum(1 / box.aspect for box in boxes if box.is_tall) > sum(
        box.aspect for box in boxes if not box.is_tall
    )


def is_upright(readings: Sequence[Reading], read: Read) -> bool:
    """Whether a few of a page's boxes read clearly worse upside down than they did."""
    known = {id(reading.box): reading for reading in readings}
    for width in (_GLANCE, _STUDY):
        boxes = _sample([reading.box for reading in readings], width)
        if any(known[id(box)].turn for box in boxes):
            return False
        evidence, rival = sum(known[id(box)].evidence for box in boxes), _evidence(boxes, 180, read)
        if evidence > _CLEAR[width] * rival + _FEWEST:
            return True
    return False


def best_angle(as_it_lies: Sequence[Box], sideways: Sequence[Box], read: Read) -> int:
    """Choose between the four angles, given the boxes that are found at 0 and at 90 degrees."""
    evidence = {
        angle + turn: _evidence(_sample(boxes, _STUDY), turn, read)
        for angle, boxes in ((0, as_it_lies), (90, sideways))
        for turn in (0, 180)
    }
    best = max(evidence, key=evidence.__getitem__)
    return best if evidence[best] > _CLEAR[_STUDY] * evidence[0] + _FEWEST else 0


def _sample(boxes: Sequence[Box], width: float) -> list[Box]:
    chosen = []
    for box in sorted(boxes, key=lambda box: abs(math.log(box.aspect / _HANDY))):
        if width > 0 and not box.is_tall:
            chosen.append(box)
            width -= max(box.aspect, 2)
    return chosen


def _evidence(boxes: Sequence[Box], turn: int, read: Read) -> float:
    return sum(reading.evidence for reading in read([(box, turn) for box in boxes]))
