"""From scores and findings to one HTML page that needs nothing else."""

import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from taskkit.data.samples import Samples
from taskkit.inference import intervals
from taskkit.inference.stored import Stored
from taskkit.model import runs
from taskkit.model.card import RunCard
from taskkit.report import charts, classes
from taskkit.report.cards import Card, card_of, looks_of
from taskkit.report.reviewing import Findings, mistakes
from taskkit.review import Reviewer, Sweep, Table


@dataclass(frozen=True)
class Heading:
    """What was scored, and the name of its main score."""

    name: str
    indicator: str
    kind: str = ""
    weights: str = ""
    step: int | None = None
    curves: Sequence[charts.Chart] = ()


@dataclass(frozen=True)
class Evaluation:
    """The data that was scored, in words, and what came of it. `split` is as the user named it."""

    data: str
    scores: Mapping[str, float]
    warnings: Sequence[str]
    split: str | None = None


def render(
    stored: Stored, samples: Samples, reviewer: Reviewer, findings: Findings, evaluation: Evaluation
) -> str:
    """Make the page of a stored model."""
    indicator = reviewer.metric.main_indicator
    step = stored.card.progress.step if isinstance(stored.card, RunCard) else None
    curves = charts.curves(history_of(stored), indicator, step) if step is not None else []
    name = stored.path.resolve().parent.name if curves else stored.path.stem
    architecture = stored.job.config["Architecture"]
    kind = " · ".join(str(at) for at in map(architecture.get, ("model_type", "algorithm")) if at)
    heading = Heading(name, indicator, kind, stored.path.name, step, curves)
    sections = reviewer.sections(findings.counts)
    cards = [card_of(entry, samples, reviewer) for entry in findings.worst]
    return compose(heading, evaluation, reviewer, findings, cards, sections)


def history_of(stored: Stored) -> charts.History:
    """Read the curves of the run that a checkpoint lies in, if it does."""
    with suppress(OSError, LookupError, TypeError, UnicodeError):  # another program's file
        if isinstance(stored.card, RunCard):
            return charts.series_of(runs.history(stored.path.parent, sys.maxsize))
    return charts.series_of([])


def compose(
    heading: Heading,
    evaluation: Evaluation,
    reviewer: Reviewer,
    findings: Findings,
    cards: Sequence[Card],
    sections: Sequence[Table | Sweep],
) -> str:
    order, (scores, in_words) = reviewer.classes(), intervals.split_off(evaluation.scores)
    table = classes.class_table(scores, findings.confusions, order, reviewer.unit)
    pairs = {pair for card in cards for pair in card["pairs"]}
    return fill(
        "page.html",
        **vars(heading),
        evaluation=evaluation,
        scores=scores,
        intervals=in_words,
        reviewer=reviewer,
        findings=findings,
        sweeps=[_sweep(section) for section in sections if isinstance(section, Sweep)],
        tables=[section for section in (table, *sections) if isinstance(section, Table)],
        matrix=classes.matrix(findings.confusions, order),
        mistakes=mistakes(findings.confusions)[:12],
        cards=cards,
        ranked=any(card["ranked"] for card in cards),
        pairs=pairs,
        card_classes=classes.ordered([name for pair in pairs for name in pair], order),
        sort_keys=list(dict.fromkeys(name for card in cards for name in card["numbers"])),
        **looks_of(cards),
    )


def _sweep(sweep: Sweep) -> dict[str, Any]:
    """Of equal scores, the value nearest to the config's is the best."""
    scores, current = dict(sorted(sweep.scores.items())), sweep.current
    names = list(scores[current])
    best = max(scores, key=lambda value: (scores[value][names[0]], -abs(value - current)))
    lines = {name: [(value, found[name]) for value, found in scores.items()] for name in names}
    rules = {"best": best} | ({"now": current} if best != current else {})
    rows = [[f"{value:g}", *found.values()] for value, found in scores.items()]
    return vars(sweep) | {
        "best": best,
        "name": names[0],
        "chart": charts.chart(sweep.key, "threshold", lines, rules),
        "table": Table("", ["threshold", *names], rows),  # type: ignore[arg-type]
    }


def _number(value: Any, digits: int = 3) -> str:
    if isinstance(value, Integral):
        return f"{value:,}"
    if not isinstance(value, Real) or not math.isfinite(value):
        return value if isinstance(value, str) else "–"
    size = abs(float(value))
    return f"{value:.{digits}f}" if not size or 0.1**digits <= size < 1e6 else f"{value:.1e}"


def _points(points: Any) -> str:
    return " ".join(f"{x:.6g},{y:.6g}" for x, y in np.round(np.asarray(points, float), 1).tolist())


def fill(template: str, /, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, points=_points)
    environment.filters.update(shown=classes.shown, token=classes.token)
    made = f"{datetime.now():%Y-%m-%d %H:%M}, taskkit {version('taskkit')}"
    return environment.get_template(template).render(made=made, **values)
