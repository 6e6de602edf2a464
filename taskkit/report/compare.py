"""`taskkit compare`: score two stored models on one set of samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from taskkit.components import Batch, Prediction
from taskkit.config.job import HELD_OUT, Job, Split
from taskkit.config.layers import Changes, differences
from taskkit.config.resolve import Data, source_in
from taskkit.data.batches import INDEX
from taskkit.data.samples import Samples
from taskkit.errors import UserError, counted
from taskkit.inference.engines import Network
from taskkit.inference.scoring import Scorer
from taskkit.inference.splits import choose_split, require_eval
from taskkit.inference.stored import Stored
from taskkit.logs import log, silenced
from taskkit.report import charts, page
from taskkit.report.cards import Card, card_of, looks_of
from taskkit.report.files import write_page
from taskkit.report.reviewing import ReviewingScorer, cases_of
from taskkit.report.run import collected_warnings
from taskkit.report.significance import Comparison, Outcome, gains, judge
from taskkit.review import Reviewer, Table

_SHOWN = 12  # samples that got better, and as many that got worse


class _EachScorer(Scorer):
    """Also keeps each sample's outcome."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._reviewer = Reviewer(job.task, self.postprocess, job.build("Metric"), job.shared)
        self.outcomes: dict[int, Outcome] = {}

    def observe(self, predictions: list[Prediction], outputs: dict[str, Any], batch: Batch) -> None:
        for case in cases_of(predictions, outputs, batch):
            sums = self._reviewer.metric.measure([case.prediction], case.batch)
            self.outcomes[case["meta"][INDEX]] = Outcome(sums, self._reviewer.judge(case).error)


@dataclass
class _Contender:
    name: str
    stored: Stored
    samples: Samples
    network: Network

    def split(self, indices: Sequence[int]) -> Split:
        """Put these of the common samples through the model's own transforms."""
        job = self.stored.job
        assert job.eval
        return replace(job.eval, source=lambda: lambda: self.samples.only(indices, job.scaler))

    def score(self) -> _EachScorer:
        scorer = _EachScorer(self.stored.job)
        scorer.score_split(self.network, self.split(self.samples.indices().tolist()), report=False)
        return scorer

    def cards(self, indices: Sequence[int]) -> dict[int, Card]:
        if not indices:
            return {}
        scorer = ReviewingScorer(self.stored.job, self.network.inputs, page=True, details=None)
        split = self.split(indices)
        scorer.reviewer.kept = len(indices)
        scorer.reviewer.side = min(scorer.reviewer.side, 900)
        with silenced():  # all has been said once
            scorer.score_split(self.network, split, report=False)
        worst = scorer.findings.worst
        return {at.order[1]: card_of(at, split.samples, scorer.reviewer) for at in worst}


def compare_stored(
    models: Sequence[Stored],
    names: Sequence[str],
    data: Data | None,
    split: str | None,
    overrides: Changes,
    report: Path | None,
) -> Comparison:
    tasks = [model.job.registry.name for model in models]
    if tasks[0] != tasks[1]:
        raise UserError(
            f"{names[0]} is for the task {tasks[0]}, and {names[1]} for {tasks[1]}. Compare two "
            "models of one task."
        )
    for model in models:
        require_eval(model)
    # A published model names no data, so the other one's is used.
    owner = next((model for model in models if source_in(model.job.config, "Eval")), models[0])
    with collected_warnings() as warnings:
        chosen, described = choose_split(owner, data, split, overrides)
        contenders = []
        for name, model in zip(names, models, strict=True):
            if split != "test" and data is None:
                _warn_of_other_data(name, model, owner)
            model = _with_metric_of(owner, model, name)
            contenders.append(_Contender(name, model, chosen.samples, model.network()))
        scorers = [contender.score() for contender in contenders]
        first, second = (scorer.outcomes for scorer in scorers)
        if not first.keys() & second.keys():
            raise UserError("No sample is usable by both models. Name other data with --data.")
        if alone := len(first.keys() ^ second.keys()):
            log.warning("Left out, as only one model can use them: %s", counted(alone, "sample"))
        comparison = judge(scorers, first, second)
    if report:
        text = _render(contenders, comparison, gains(first, second), described, warnings)
        write_page(report, text)
    return comparison


def _warn_of_other_data(name: str, model: Stored, owner: Stored) -> None:
    ours, theirs = ((each.card.data, each.card.derived.get(HELD_OUT)) for each in (model, owner))
    if model.card.data and ours != theirs:
        log.warning(
            "%s had other training or validation data, so it may have trained on these samples. "
            "To be sure, name data that neither model has seen with --data",
            name,
        )


def _with_metric_of(owner: Stored, model: Stored, name: str) -> Stored:
    metric = owner.job.config.get("Metric")
    if model.job.config.get("Metric") == metric:
        return model
    if model.card.data:  # it was trained here, and its own scores were of another kind
        log.warning("%s has another Metric section. Both are scored by %s", name, metric)
    return replace(model, job=replace(model.job, config=model.job.config | {"Metric": metric}))


def _render(
    contenders: Sequence[_Contender],
    comparison: Comparison,
    gained: dict[int, float],
    data: str,
    warnings: Sequence[str],
) -> str:
    ranked = sorted(gained, key=lambda index: (-abs(gained[index]), index))
    better = [index for index in ranked if gained[index] > 0][:_SHOWN]
    worse = [index for index in ranked if gained[index] < 0][:_SHOWN]
    cards = [contender.cards(better + worse) for contender in contenders]
    first, second = comparison.scores
    rows = [
        [key, first[key], second[key], second[key] - first[key]] for key in first if key in second
    ]
    ours, theirs = differences([contender.stored.card.config for contender in contenders])
    keys = [[key, *(str(own.get(key, "–")) for own in (ours, theirs))] for key in ours | theirs]
    histories = {
        letter: page.history_of(one.stored) for letter, one in zip("AB", contenders, strict=True)
    }
    return page.fill(
        "compare.html",
        names=[contender.name for contender in contenders],
        data=data,
        warnings=warnings,
        comparison=comparison,
        curves=charts.compared_curves(histories, comparison.indicator),
        scores=Table("Scores", ["score", "A", "B", "B − A"], rows),  # type: ignore[arg-type]
        keys=Table("Where the configs differ", ["key", "A", "B"], keys),
        **looks_of([card for own in cards for card in own.values()]),
        better=[[own[index] for own in cards] for index in better],
        worse=[[own[index] for own in cards] for index in worse],
    )
