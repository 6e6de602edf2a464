"""One update of the weights, from this rank's share of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from taskkit import distributed, runtime
from taskkit.components import Batch, optional
from taskkit.config.sections import Settings
from taskkit.inference import device
from taskkit.inference.scoring import Scorer
from taskkit.training.state import State


@dataclass
class Updater:
    settings: Settings
    state: State
    loss: Any
    scorer: Scorer | None
    """Given if training batches are to be scored."""

    def __post_init__(self) -> None:
        model, settings = self.state.model, self.settings
        if settings.use_sync_bn and runtime.ranks() > 1:
            device.synchronize_batch_norm(model)
        network = device.compiled(model) if settings.to_static else model
        self._parallel = distributed.parallel(network, settings.find_unused_parameters)

    def __call__(self, parts: Sequence[tuple[Batch, float]], rate: float) -> dict[str, Any]:
        """Update the weights, and return this rank's share of the values to log.

        Each part comes with its share of the whole batch.
        """
        state = self.state
        totals: dict[str, Any] = {}
        for number, (batch, share) in enumerate(parts):
            device.reseed(self.settings.seed, state.progress.step + 1, runtime.rank(), number)
            tensors = device.to_tensors(batch)
            with distributed.syncing(self._parallel, number == len(parts) - 1):
                inputs = device.inputs_of(state.model, tensors)
                outputs = state.precision.forward(self._parallel, inputs)
                losses = self._losses(outputs, tensors)
                state.precision.backward(losses["loss"] * (share * runtime.ranks()))
            values = {name: value.detach() for name, value in losses.items()}
            for name, value in (self._scores(outputs, batch) | values).items():
                totals[name] = totals.get(name, 0) + value * share
        state.optimizer.step(rate, state.precision.scaler)
        state.progress.step += 1
        if state.average:
            state.average.update(state.progress.step)
        for method in state.methods:
            optional(method, "after_step")(state.model)
        return totals

    def _losses(self, outputs: dict[str, Any], batch: Batch) -> dict[str, Any]:
        losses = self.loss(outputs, batch)
        for method in self.state.methods:
            extra = optional(method, "extra_losses")(self.state.model, outputs, batch)
            losses = losses | extra | {"loss": sum(extra.values(), losses["loss"])}
        return losses

    def _scores(self, outputs: dict[str, Any], batch: Batch) -> dict[str, float]:
        if not self.scorer:
            return {}
        scores = self.scorer.summarize(self.scorer.measure(device.to_arrays(outputs), batch))
        return {name: score for name, score in scores.items() if "/" not in name}
