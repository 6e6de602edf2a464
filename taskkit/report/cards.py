"""A sample as a page shows it: its pictures, texts and numbers, for the template `parts.html`."""

import base64
import io
import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from PIL import Image

from taskkit.data.samples import Samples
from taskkit.errors import SkipSample
from taskkit.report.reviewing import Kept, mistakes
from taskkit.review import Picture, Reviewer, Text, Verdict

_LOSSLESS_PIXELS = 20_000
# A sample with very many mistakes, such as pixels, is an example only of its commoner ones.
_MANY, _MAIN_SHARE = 1000, 0.02
Card = dict[str, Any]
Show = Callable[[], Sequence[Picture | Text]]


def card_of(entry: Kept, samples: Samples, reviewer: Reviewer) -> Card:
    def show() -> Sequence[Picture | Text]:
        return reviewer.show(samples.get(entry.order[1]), entry.case)

    return make_card(entry.case["meta"]["source"], entry.verdict, show, reviewer.side)


def make_card(source: str, verdict: Verdict, show: Show, side: int) -> Card:
    try:
        parts = show()
    except SkipSample as error:  # it has changed since it was scored
        parts = [Text("not shown", error.cause)]
    facts, wrong = verdict.facts, mistakes(verdict.confusions)
    texts = {name: Text(name, value) for name, value in facts.items() if isinstance(value, str)}
    total = sum(count for _, count in wrong)
    return {
        "source": source,
        "ranked": not math.isnan(verdict.error),
        "pictures": [_encoded(part, side) for part in parts if isinstance(part, Picture)],
        "texts": (texts | {p.caption: p for p in parts if isinstance(p, Text)}).values(),
        "numbers": {
            name: int(value) if isinstance(value, Integral) else float(value)
            for name, value in facts.items()
            if not isinstance(value, str) and math.isfinite(value)
        },
        "pairs": [pair for pair, count in wrong if count >= _MAIN_SHARE * total or total < _MANY],
        "right": bool(verdict.confusions) and not wrong,
    }


def looks_of(cards: Sequence[Card]) -> dict[str, Any]:
    """Give a template the kinds of mark on these cards, and whether they need wide columns."""
    marks = {mark.kind for card in cards for shown in card["pictures"] for mark in shown["marks"]}
    return {"mark_kinds": marks, "wide": bool(marks) or any(map(_is_wide, cards))}


def _is_wide(card: Card) -> bool:
    return len(card["pictures"]) > 1 or any(len(text.text) > 120 for text in card["texts"])


def _encoded(picture: Picture, side: int) -> dict[str, Any]:
    """The picture with a small copy in place of its pixels. Marks keep to the original's size."""
    image, file = Image.fromarray(np.ascontiguousarray(picture.pixels)), io.BytesIO()
    size = image.size
    image.thumbnail((side, side))
    kind = "png" if image.width * image.height <= _LOSSLESS_PIXELS else "jpeg"
    image.save(file, kind, quality=80)
    uri = f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
    return vars(picture) | {"pixels": uri, "size": size}
