"""Score a network on batches. A metric is a sum, so batching never changes it."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from rich.console import Console
from rich.progress import track

from taskkit import distributed, runtime
from taskkit.components import Batch, optional
from taskkit.config.job import Job, Split
from taskkit.data.batches import EvalBatches
from taskkit.data.workers import Workers
from taskkit.errors import UserError
from taskkit.inference.engines import Network
from taskkit.logs import log
from taskkit.problems import Problems, enforce

Scores = dict[str, float]
Sums = dict[str, Any]


class Scorer:
    """Scores a network, with a job's post-processor and metric."""

    def __init__(self, job: Job, announced: Iterable[str] = (), show_progress: bool = True) -> None:
        self._show_progress = show_progress
        self.postprocess, self.metric = job.build("PostProcess"), job.build("Metric")
        self.indicator: str = self.metric.main_indicator
        self.sign = 1 if optional(self.metric, "higher_is_better") else -1
        self._max_bad_ratio = job.settings.max_bad_ratio
        self._announced = set(announced)

    def measure(self, outputs: dict[str, Any], batch: Batch) -> dict[str, Any]:
        return self.metric.measure(self.postprocess(outputs, batch), batch)

    def summarize(self, sums: dict[str, Any]) -> Scores:
        scores = {
            name: value if isinstance(value, int) else float(value)
            for name, value in self.metric.summarize(sums).items()
        }
        if self.indicator not in scores:
            raise UserError(
                f"Metric.main_indicator: {self.indicator} is not one of {', '.join(scores)}."
            )
        return scores

    def score(
        self, network: Network, batches: EvalBatches, workers: Workers, report: bool = True
    ) -> Scores:
        """Return the metrics, `samples`, and `skipped` if some could not be scored.

        Each rank scores its share, and all get the same result.
        """
        loaded = workers.map("eval", distributed.share(len(batches)))
        console = Console(stderr=True)
        if self._show_progress and console.is_terminal and runtime.rank() == 0:
            total = len(distributed.share(len(batches)))
            loaded = iter(track(loaded, "Scoring", total, console=console, transient=True))
        sums: Sums = {}
        problems, scored, listed = Problems(), 0, len(batches.samples)
        for their_sums, their_problems, count in distributed.gather(self._sum(network, loaded)):
            add(sums, their_sums)
            problems.merge(their_problems)
            scored += count

        enforce(problems, "evaluation", listed, self._max_bad_ratio)
        if not scored:
            raise UserError("\n  ".join(["No evaluation sample is usable:", *problems.lines()]))
        for cause in problems.causes:
            if cause not in self._announced:
                self._announced.add(cause)
                log.warning("In the evaluation data: %s", problems.line(cause))
        for line in optional(self.metric, "report")(sums) if report else ():
            log.info("%s", line)
        skipped = {"skipped": listed - scored} if scored < listed else {}
        return self.summarize(sums) | {"samples": scored} | skipped

    def score_split(self, network: Network, split: Split, report: bool = True) -> Scores:
        """Like `score`, with workers of its own."""
        batches = split.eval_batches(network.inputs)
        count = runtime.workers(split.loader.num_workers, network.on_cpu)
        with Workers({"eval": batches}, count) as workers:
            return self.score(network, batches, workers, report)

    def _sum(
        self, network: Network, loaded: Iterable[tuple[list[Batch], Problems]]
    ) -> tuple[Sums, Problems, int]:
        sums: Sums = {}
        problems, count = Problems(), 0
        pending: deque[Future[Sums]] = deque()
        with ThreadPoolExecutor(1) as beside_the_network:
            for batches, found in loaded:
                problems.merge(found)
                for batch in batches:
                    count += len(batch["meta"])
                    outputs = optional(self.postprocess, "infer")(network, batch)
                    pending.append(beside_the_network.submit(self.measure, outputs, batch))
                    if len(pending) > 2:
                        add(sums, pending.popleft().result())
        for result in pending:
            add(sums, result.result())
        return sums, problems, count


def scores_of(network: Network, split: Split, job: Job) -> Scores:
    """Score a split, without the metric's own report."""
    return Scorer(job).score_split(network, split, report=False)


def add(sums: Sums, more: Sums) -> None:
    for key, value in more.items():
        if isinstance(value, list):
            sums.setdefault(key, []).extend(value)
        else:
            sums[key] = sums[key] + value if key in sums else value
