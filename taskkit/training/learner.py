"""All that training changes, and one update of it from this rank's share of a batch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from taskkit import distributed, runtime
from taskkit.components import Arrays, Batch, optional
from taskkit.config.job import Job
from taskkit.config.schema import Component
from taskkit.data.compact import restored
from taskkit.inference import device
from taskkit.inference.engines import Layers, Network
from taskkit.inference.scoring import Scorer
from taskkit.logs import log
from taskkit.model import edits, weights
from taskkit.model.card import Progress
from taskkit.training.calendar import Calendar
from taskkit.training.feeding import Part
from taskkit.training.precision import Precision
from taskkit.training.pretrained import Start, load_pretrained
from taskkit.training.resume import Saved

Methods = Sequence[tuple[Component, Any]]
"""Each method's node in the config, and the method."""


def build_methods(job: Job) -> Methods:
    device.reseed(job.settings.seed, 0)
    return [(node, node()) for node in job.methods()]


class Learner:
    """The network, with its loss, methods, optimizer, average and progress.

    A step runs `trained`, and an evaluation `evaluated`. Each is all of `model`, unless its frozen
    part is cached.
    """

    scorer: Scorer | None = None
    """Set it to score the training batches."""

    def __init__(
        self, job: Job, calendar: Calendar, methods: Methods, saved: Saved | None = None
    ) -> None:
        settings = self.settings = job.settings
        device.reseed(settings.seed, 0)
        model = self.model = self.trained = job.build("Architecture")
        self.evaluated: Network = Layers(model)
        self.calendar, self.optimizer = calendar, job.build("Optimizer")
        if saved:
            edits.replay(model, saved.card.edits, saved.path, job)
        start = Start(saved.card.edits, False) if saved else load_pretrained(job, model)
        self.edits, self.starts_trained = start
        self._methods = [self._start(job, *method, not saved) for method in methods]
        self.optimizer.attach(model)
        self.precision = Precision(settings, model, self.optimizer.inner)
        averaged = job.config.get("Averaging")
        self.average = job.build("Averaging", model, calendar.steps) if averaged else None
        self.progress = Progress.at_start()
        if saved:
            self._restore(saved)
        self._loss, self._parallel = job.build("Loss"), None

    def _start(self, job: Job, node: Component, method: Any, new_run: bool) -> Any:
        """Let a method edit the network and freeze parts."""
        if new_run and (edit := optional(method, "edit_network")(self.model, job)) is not None:
            self.edits.append({"kind": "method"} | edit | {"method": node.name})
        if frozen := optional(method, "frozen"):
            weights.require_parts(f"{node.path}: frozen", frozen, weights.tensors(self.model))
            self.optimizer.freeze = [*self.optimizer.freeze, *frozen]
        return method

    @property
    def skips_overflows(self) -> bool:
        """Whether a step whose gradients are not finite leaves the weights as they are."""
        return self.precision.scaler is not None

    def groups(self) -> dict[str, Arrays]:
        """Collect the tensors that a resume needs."""
        groups = {"model": weights.read(self.model), "optimizer": self.optimizer.state()}
        if self.average:
            groups |= {"averaged": self.average.weights(), "averaging": self.average.state()}
        return groups | {"precision": self.precision.state()}

    def _restore(self, saved: Saved) -> None:
        self.optimizer.restore(saved.groups["optimizer"])
        weights.write(self.model, saved.groups["model"], saved.path)
        if self.average:
            self.average.restore(saved.groups["averaged"], saved.groups["averaging"])
        self.precision.restore(saved.groups["precision"])
        self.progress = saved.card.progress
        log.info("Resuming from %s at step %d", saved.path, self.progress.step)

    def start_training(self) -> None:
        """Enter training mode. The first call also wraps the network for the ranks."""
        self.precision.copy_masters(training=True)
        if self._parallel is None:
            settings = self.settings
            if settings.use_sync_bn and runtime.ranks() > 1:
                device.synchronize_batch_norm(self.model)
            network = device.compiled(self.model) if settings.to_static else self.trained
            self._parallel = distributed.parallel(network, settings.find_unused_parameters)
        self.optimizer.start_training()

    @contextmanager
    def evaluating(self, values: Arrays) -> Iterator[None]:
        """Enter evaluation mode, with these values in place of the network's own for a while."""
        self.model.eval()
        with weights.swapped_in(self.model, values):
            self.precision.copy_masters(training=False)
            yield

    def update(self, parts: Sequence[Part]) -> dict[str, Any]:
        """Update the weights, and return this rank's share of the values to log."""
        progress, calendar = self.progress, self.calendar
        self.rate = self.optimizer.schedule.rate(progress.step, calendar.steps, calendar.epochs)
        totals: dict[str, Any] = {}
        for number, (batch, tensors, share) in enumerate(parts):
            device.reseed(self.settings.seed, progress.step + 1, runtime.rank(), number)
            with distributed.syncing(self._parallel, number == len(parts) - 1):
                inputs = device.inputs_of(self.trained, tensors)
                outputs = self.precision.forward(self._parallel, inputs)
                losses = self._loss(outputs, tensors)
                for method in self._methods:
                    extra = optional(method, "extra_losses")(self.model, outputs, tensors)
                    losses = losses | extra | {"loss": sum(extra.values(), losses["loss"])}
                self.precision.backward(losses["loss"] * (share * runtime.ranks()))
            values = {name: value.detach() for name, value in losses.items()}
            for name, value in (self._scores(outputs, batch) | values).items():
                totals[name] = totals.get(name, 0) + value * share
        self.optimizer.step(self.rate, self.precision.scaler)
        progress.step += 1
        if self.average:
            self.average.update(progress.step)
        for method in self._methods:
            optional(method, "after_step")(self.model)
        return totals

    def _scores(self, outputs: dict[str, Any], batch: Batch) -> dict[str, float]:
        if not self.scorer:
            return {}
        read: Any = device.LazyArrays(outputs)  # most outputs are for the loss alone
        scores = self.scorer.summarize(self.scorer.measure(read, restored(batch)))
        return {name: score for name, score in scores.items() if "/" not in name}
