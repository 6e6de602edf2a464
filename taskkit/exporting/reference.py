"""Choose the inputs that verify an export, and run a model on them from file to result."""

import logging
import os
from collections import UserList
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from taskkit.components import Sample
from taskkit.config.job import Job, Split, section
from taskkit.config.layers import read_config
from taskkit.config.registry import bundled_configs
from taskkit.config.resolve import Data, find_layout, resolve
from taskkit.data.samples import Samples
from taskkit.errors import SkipSample, UserError
from taskkit.exporting.verify import Watched
from taskkit.inference.engines import Network
from taskkit.inference.evaluation import choose_split, scores_of
from taskkit.inference.predictor import Predictor
from taskkit.inference.scoring import Scores
from taskkit.inference.stored import Stored

log = logging.getLogger("taskkit")

_UNSCORED = 16


@dataclass
class Trial:
    """Labelled data to score, or else `inputs` to predict from."""

    data: Data | None
    overrides: Mapping[str, Any]
    name: str = ""
    inputs: list[Sample] | None = None
    split: Split | None = None
    """What was scored."""

    def run(self, stored: Stored, network: Network) -> tuple[Watched, Scores | None]:
        watched = Watched(network)
        if self.inputs is None:
            self.split, self.name = choose_split(stored, self.data, None, self.overrides)
            return watched, scores_of(watched, self.split, stored.job)
        results = Predictor(stored, watched).predict(UserList(self.inputs))
        if all("error" in result for result in results):
            raise UserError(f"None of {self.name} is usable. Name other inputs with --data.")
        return watched, None

    def training(self, stored: Stored) -> Split:
        """The given data's train split, unless it is all scored; otherwise the model's own."""
        job, held_out = stored.job, bool(self.split and self.split.dataset.holdout)
        splits = find_layout(job.config, self.data, {})[0].splits if self.data is not None else {}
        if "train" in splits and (held_out or len(splits) > 1):
            source = splits["train"] | ({"holdout": "train"} if held_out else {})
            return job.split("Train", {"dataset": source})
        try:
            _ = job.train.samples
        except UserError as error:
            raise UserError(
                f"Int8 is calibrated on training data, and the model's own cannot be used: {error}"
                "\nName a folder with a train and a val split with --data."
            ) from None
        return job.train


def first_run(
    stored: Stored, network: Network, data: Data | None, overrides: Mapping[str, Any]
) -> tuple[Trial, Watched, Scores | None]:
    """The best trial there is for this model, and its result."""
    job, trial = stored.job, Trial(data, overrides)
    try:
        if job.config.get("Eval"):
            return trial, *trial.run(stored, network)
        log.warning("The config has no Eval section, so the export is checked but not scored")
        trial = _unscored(_first(_training_samples(job, data)), "of the training data")
    except (UserError, SkipSample) as error:
        if data is None:
            log.warning("The model's own data cannot be used: %s", error)
            trial = _generated(job)
        elif isinstance(data, str | os.PathLike) and not trial.name:
            trial = _files(job, data, error)
        else:
            raise UserError(str(error)) from None
        log.warning(
            "Checking the export on %s instead, without a score. For one, name labelled data "
            "with --data",
            trial.name,
        )
    return trial, *trial.run(stored, network)


def _unscored(inputs: list[Sample], origin: str) -> Trial:
    return Trial(None, {}, f"{len(inputs)} inputs {origin}", inputs)


def _first(samples: Samples) -> list[Sample]:
    return [samples.get(index) for index in samples.indices()[:_UNSCORED]]


def _training_samples(job: Job, data: Data | None) -> Samples:
    if data is None:
        return job.train.samples
    layout, job.objects = find_layout(job.config, data, {})
    return job.split("Train", {"dataset": next(iter(layout.splits.values()))}).samples


def _files(job: Job, folder: str | os.PathLike[str], why: Exception) -> Trial:
    try:
        inputs = list(islice(job.task.read_inputs(os.fspath(folder)), _UNSCORED))
    except UserError:
        inputs = []
    if not inputs or not Path(folder).expanduser().is_dir():
        raise UserError(str(why))
    log.warning("--data holds no labelled set: %s", why)
    return _unscored(inputs, f"from {folder}")


def _generated(job: Job) -> Trial:
    """What one of the task's bundled configs trains on without `--data`."""
    for name, path in bundled_configs().items():
        config = read_config(path)[0]
        if "/" in name or section(config, "Architecture").get("model_type") != job.registry.name:
            continue
        try:
            demo = resolve(config, None, {})
            demo.derive()
            return _unscored(_first((demo.eval or demo.train).samples), f"of {name}'s data")
        except (UserError, SkipSample):
            continue
    raise UserError("There is nothing to verify the export on. Name some inputs with --data.")
