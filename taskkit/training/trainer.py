"""The one loop that trains every task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from taskkit import distributed, runtime
from taskkit.components import Arrays
from taskkit.data.batches import EvalBatches, TrainBatches
from taskkit.data.workers import Workers, WorkersLost
from taskkit.errors import UserError
from taskkit.inference import device
from taskkit.inference.intervals import split_off
from taskkit.inference.scoring import Scorer, Scores
from taskkit.model import weights
from taskkit.signals import StopRequest
from taskkit.training.callbacks import notify
from taskkit.training.feeding import fed
from taskkit.training.learner import Learner
from taskkit.training.meter import Meter
from taskkit.training.sample_checks import FaultLog
from taskkit.training.saver import Saver

_ASK_RANKS_EVERY = 5  # steps, whether one of them has had a signal


class Evaluation(NamedTuple):
    batches: EvalBatches
    scorer: Scorer
    chooses: bool
    """Whether it has samples enough to pick weights from the middle of a run."""


@dataclass
class Trainer:
    learner: Learner
    batches: TrainBatches
    evaluation: Evaluation | None
    saver: Saver
    workers: Workers
    faults: FaultLog
    callbacks: Sequence[Any]

    def fit(self, stop: StopRequest) -> None:
        learner = self.learner
        settings, calendar, progress = learner.settings, learner.calendar, learner.progress
        if learner.starts_trained and self.evaluation:  # so that the best is never worse than this
            self.emit("on_eval", "eval", self.evaluate_and_keep_best())
            self.saver.save_latest()
        meter = Meter(progress.window, settings.log_smooth_window, learner.skips_overflows)
        learner.start_training()
        for parts, faults in self._batches(meter):
            meter.batch_read()
            values = learner.update(parts)
            step, last = progress.step, progress.step == calendar.steps
            meter.add(step, values, parts)
            self.faults.add(faults)

            logging = last or step % settings.print_batch_step == 0
            evaluating = self.evaluation is not None and calendar.evaluation_due(step)
            saving = last or evaluating or self.saver.scheduled(step)
            # Reading losses and syncing ranks stalls a GPU, so do it only when something is due.
            asking = step % _ASK_RANKS_EVERY == 0 if runtime.ranks() > 1 else stop.signal
            if logging or saving or asking or calendar.ends_epoch(step) or device.on_cpu():
                meter.settle()
                self.faults.settle()
                stop.agreed = max(distributed.gather(stop.signal))
                if logging:
                    self.emit("on_log", "train", {"lr": learner.rate, **meter.report()})
                if evaluating:
                    self.emit("on_eval", "eval", self.evaluate_and_keep_best())
                if saving or stop.agreed or self.saver.overdue(step):
                    self.saver.save_latest()
                if stop.agreed or self.out_of_patience:
                    return
            meter.start()

    def _batches(self, meter: Meter) -> Iterator[Any]:
        """Give each remaining step's batch. If the workers keep dying, save before giving up."""
        progress = self.learner.progress
        try:
            yield from fed(self.workers.map("train", self.batches.requests(progress.step)))
        except WorkersLost as error:
            if runtime.ranks() > 1 or not progress.step:  # the other ranks are within a step
                raise
            meter.settle()
            self.saver.save_latest()
            raise UserError(f"{error} Step {progress.step} is saved; add --resume.") from None

    @property
    def out_of_patience(self) -> bool:
        patience = self.learner.settings.early_stop_patience
        return patience is not None and self.learner.progress.stale >= patience

    def evaluate_and_keep_best(self) -> Scores:
        assert self.evaluation
        learner, (batches, scorer, chooses) = self.learner, self.evaluation
        model, average, progress = learner.model, learner.average, learner.progress
        threshold = learner.settings.early_stop_threshold

        def ours(values: Arrays) -> Arrays:
            """Take rank 0's BatchNorm statistics, which are the ones saved: ranks differ."""
            if runtime.ranks() == 1:
                return values
            live = weights.tensors(model)
            buffers = {n: values.get(n, t.numpy()) for n, t in live.items() if t.stop_gradient}
            return values | distributed.from_first(buffers)

        raw: Scores = {}
        if average and average.log_raw:
            with learner.evaluating(ours({})):
                raw, _ = split_off(scorer.score(learner.evaluated, batches, self.workers, False))
        with learner.evaluating(ours(average.weights() if average else {})):
            progress.scores = scorer.score(learner.evaluated, batches, self.workers, False)
            score = progress.scores[scorer.indicator]
            counts = chooses or progress.step in (0, learner.calendar.steps)
            if counts and not chooses and progress.best_step:  # the end of a run since extended
                progress.best = self.saver.best_on_disk = None
            if counts and progress.record(score, scorer.sign, threshold):
                self.saver.save_best(scorer.sign, scorer.calibration or {})
        learner.start_training()
        last = progress.step == learner.calendar.steps or self.out_of_patience
        scorer.report(file_only=not last)

        record = progress.scores | {f"raw_{n}": v for n, v in raw.items() if isinstance(v, float)}
        if progress.best is not None and progress.best_step is not None:
            record |= {f"best_{scorer.indicator}": progress.best, "best_step": progress.best_step}
        return record

    def emit(self, hook: str, split: str, values: dict[str, float]) -> None:
        step = self.learner.progress.step
        position = {"step": step, "split": split, "epoch": self.learner.calendar.epoch(step)}
        notify(self.callbacks, hook, position | values)
