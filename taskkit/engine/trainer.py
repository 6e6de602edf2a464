"""The one loop that trains every task."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from taskkit.config.sections import Settings
from taskkit.data.checks import FaultLog
from taskkit.data.workers import Workers
from taskkit.engine import device, weights
from taskkit.engine.callbacks import notify
from taskkit.engine.evaluation import Scorer, Scores
from taskkit.engine.meter import Meter
from taskkit.engine.progress import Calendar
from taskkit.engine.signals import StopRequest
from taskkit.engine.state import Saver, State
from taskkit.task import Batch


@dataclass
class Trainer:
    settings: Settings
    calendar: Calendar
    state: State
    loss: Any
    saver: Saver
    workers: Workers
    faults: FaultLog
    scorer: Scorer | None
    eval_batches: int
    eval_samples: int
    scores_training: bool
    callbacks: Sequence[Any]

    def fit(self, stop: StopRequest) -> None:
        progress, calendar = self.state.progress, self.calendar
        meter = Meter(progress.window, self.settings.log_smooth_window)
        self.state.optimizer.start_training()
        for batch, faults in self.workers.map("train", range(progress.step, calendar.steps)):
            meter.batch_read()
            self.faults.add(faults)
            rate = self.state.optimizer.schedule.rate(
                progress.step, calendar.steps, calendar.epochs
            )
            values = self.update(batch, rate)
            step = progress.step
            meter.add(step, values, batch)

            evaluating = self.eval_samples > 0 and calendar.evaluation_due(step)
            ending = step == calendar.steps or stop.signal is not None
            saving = evaluating or ending or self.saver.due(step)
            if saving or device.on_cpu():
                meter.settle()
            if step % self.settings.print_batch_step == 0 or step == calendar.steps:
                self.emit("on_log", "train", {"lr": rate, **meter.report()})
            if evaluating:
                self.emit("on_eval", "eval", self.evaluate_and_keep_best())
            if saving:
                self.saver.save_latest()
            if ending or self.out_of_patience:
                return
            meter.start()

    @property
    def out_of_patience(self) -> bool:
        patience = self.settings.early_stop_patience
        return patience is not None and self.state.progress.stale >= patience

    def update(self, batch: Batch, rate: float) -> dict[str, Any]:
        """One step. Returns the values to log."""
        state = self.state
        device.reseed(self.settings.seed, state.progress.step + 1)
        tensors = device.to_tensors(batch)
        outputs = device.forward(state.model, tensors)
        losses = self.loss(outputs, tensors)
        losses["loss"].backward()
        state.optimizer.step(rate)
        state.progress.step += 1
        if state.average:
            state.average.update(state.progress.step)
        values = {name: value.detach() for name, value in losses.items()}
        if self.scorer and self.scores_training:
            scores = self.scorer.summarize(self.scorer.measure(device.to_arrays(outputs), batch))
            values = {name: score for name, score in scores.items() if "/" not in name} | values
        return values

    def evaluate_and_keep_best(self) -> Scores:
        assert self.scorer
        model, average, progress = self.state.model, self.state.average, self.state.progress
        indicator, sign = self.scorer.indicator, self.scorer.sign
        model.eval()
        raw = self.score(report=False) if average and average.log_raw else {}
        with weights.swapped_in(model, average.weights() if average else {}):
            progress.scores = self.score(report=True)
            score = progress.scores[indicator]
            if progress.record(score, sign, self.settings.early_stop_threshold):
                self.saver.save_best(sign)
        self.state.optimizer.start_training()
        record = progress.scores | {
            f"raw_{name}": value for name, value in raw.items() if isinstance(value, float)
        }
        if progress.best is not None and progress.best_step is not None:
            record |= {f"best_{indicator}": progress.best, "best_step": progress.best_step}
        return record

    def score(self, report: bool) -> Scores:
        assert self.scorer
        loaded = self.workers.map("eval", range(self.eval_batches))
        infer = partial(device.infer, self.state.model)
        return self.scorer.score(infer, loaded, self.eval_samples, report)

    def emit(self, hook: str, split: str, values: dict[str, float]) -> None:
        step = self.state.progress.step
        record = {"step": step, "split": split, "epoch": self.calendar.epoch(step), **values}
        notify(self.callbacks, hook, record)
