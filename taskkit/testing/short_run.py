"""One config, shrunk to a few samples and steps, and the results that several checks share."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from taskkit import api
from taskkit.components import Node
from taskkit.config.job import Job, Split
from taskkit.config.layers import Changes, ConfigLike, override, read_config, section
from taskkit.config.resolve import resolve
from taskkit.data.batches import first_batch
from taskkit.inference import device
from taskkit.model import runs
from taskkit.testing.compare import Violation

SAMPLES, BATCH_SIZE = 6, 2
OVERFIT_STEPS, OVERFIT_SHARE = 300, 0.25
_SHRUNK = {
    "Global.device": "cpu",  # the only one on which runs repeat bit for bit
    "Global.max_steps": 4,  # so that a run enters its second epoch
    "Global.eval_batch_step": 4,
    "Global.print_batch_step": 1,
    "Global.save_batch_step": 2,
    "Global.checkpoints": None,
    "Global.use_visualdl": False,
    "Train.dataset.limit": SAMPLES,
    "Train.loader.batch_size_per_card": BATCH_SIZE,
    "Train.loader.num_workers": 0,
    "Eval.dataset.limit": SAMPLES,
    "Eval.loader.num_workers": 0,
}


@dataclass
class Fit:
    model: Any
    losses: list[float]

    @property
    def reached(self) -> bool:
        first, last = self.losses[0], self.losses[-1]
        return first - last > (1 - OVERFIT_SHARE) * abs(first)


class ShortRun:
    def __init__(self, task: str, config: ConfigLike, overrides: Changes, folder: Path) -> None:
        self._task, self._given, self._overrides = task, config, overrides
        self.name = "the config" if isinstance(config, Mapping) else Path(config).name
        self.folder = folder

    @cached_property
    def config(self) -> Node:
        config = read_config(self._given)[0]
        if (task := section(config, "Architecture").get("model_type")) != self._task:
            raise Violation(f"Its model_type is {task}, not {self._task}.")
        if not config.get("Eval"):
            raise Violation("The check needs an Eval section. Add one, or pass other `configs`.")
        return override(override(config, _SHRUNK), self._overrides)

    @cached_property
    def job(self) -> Job:
        job = resolve(self.config, None, {})
        job.validate()
        device.select(job.settings)
        return job.with_derived()

    @property
    def eval(self) -> Split:
        assert self.job.eval
        return self.job.eval

    @cached_property
    def unbroken(self) -> Path:
        """The last checkpoint of a short run, made through the public interface."""
        source, target = self.folder / "unbroken", self.folder / "resumed"

        def on_log(record: dict[str, Any]) -> None:
            if record["step"] == 3:  # keep what a kill in the step after a save would leave
                target.mkdir(exist_ok=True)
                shutil.copy(source / runs.LATEST, target)

        changes, copier = {"Global.save_model_dir": source}, SimpleNamespace(on_log=on_log)
        return api.train(self.config, None, changes, callbacks=[copier]).folder / runs.LATEST

    @cached_property
    def resumed(self) -> Path:
        """The same, for a run that continues from the middle of that one, with a data worker."""
        _ = self.unbroken
        changes = {"Global.save_model_dir": self.folder / "resumed", "Train.loader.num_workers": 1}
        return api.train(self.config, None, changes, resume=True).folder / runs.LATEST

    @cached_property
    def fit(self) -> Fit:
        """The network after the config's optimizer has worked on one batch for long enough."""
        job, seed = self.job, self.job.settings.seed
        epochs, train = job.settings.epoch_num or OVERFIT_STEPS, job.train
        pipeline = train.pipeline("train")
        batch = first_batch(train.samples, pipeline, train.batch_sizes(), seed, epochs)
        device.reseed(seed, 0)
        fit = Fit(job.build("Architecture"), [])
        loss, optimizer = job.build("Loss"), job.build("Optimizer")
        optimizer.attach(fit.model)
        optimizer.start_training()
        for step in range(OVERFIT_STEPS):
            tensors = device.to_tensors(batch)
            total = loss(fit.model(*device.inputs_of(fit.model, tensors)), tensors)["loss"]
            fit.losses.append(total.item())
            if fit.reached:
                break
            total.backward()
            optimizer.step(optimizer.schedule.rate(step, OVERFIT_STEPS, epochs))
        fit.model.eval()
        return fit
