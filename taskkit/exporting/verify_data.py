"""Choose the data that an export is verified on."""

import os
from collections import UserList
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from taskkit.components import Sample
from taskkit.config.job import Job, Split
from taskkit.config.layers import Changes, configs_of, read_config
from taskkit.config.resolve import Data, find_layout, resolve
from taskkit.data.samples import Samples
from taskkit.errors import SkipSample, UserError, counted
from taskkit.exporting.calls import Watched
from taskkit.inference.engines import Network
from taskkit.inference.predictor import Predictor
from taskkit.inference.scoring import Scores, scores_of
from taskkit.inference.splits import choose_split
from taskkit.inference.stored import Stored
from taskkit.logs import log

_UNSCORED = 16


@dataclass
class VerifyData:
    """Labelled data to score, or else `inputs` to predict from."""

    data: Data | None
    overrides: Changes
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


def first_run(
    stored: Stored, data: Data | None, overrides: Changes
) -> tuple[VerifyData, Watched, Scores | None]:
    """Run the checkpoint on the best data that there is for it."""
    job, network, used = stored.job, stored.network(), VerifyData(data, overrides)
    try:
        if job.config.get("Eval"):
            return used, *used.run(stored, network)
        log.warning("The config has no Eval section, so the export is checked but not scored")
        used = _unscored(_first(_training_samples(job, data)), "of the training data")
    except (UserError, SkipSample) as error:
        if data is None:
            log.warning("The model's own data cannot be used: %s", error)
            used = _generated(job)
        elif isinstance(data, str | os.PathLike) and not used.name:
            used = _files(job, data, error)
        else:
            raise UserError(str(error)) from None
        log.warning(
            f"Checking the export on {used.name} instead, without a score. For one, name labelled "
            "data with --data"
        )
    return used, *used.run(stored, network)


def _unscored(inputs: list[Sample], origin: str) -> VerifyData:
    return VerifyData(None, {}, f"{counted(len(inputs), 'input')} {origin}", inputs)


def _first(samples: Samples) -> list[Sample]:
    return [samples.get(index) for index in samples.indices()[:_UNSCORED]]


def _training_samples(job: Job, data: Data | None) -> Samples:
    if data is None:
        return job.train.samples
    layout, objects = find_layout(job.config, data, {})
    return job.split("Train", {"dataset": next(iter(layout.splits.values()))}, objects).samples


def _files(job: Job, folder: str | os.PathLike[str], why: Exception) -> VerifyData:
    try:
        inputs = list(islice(job.task.read_inputs(os.fspath(folder)), _UNSCORED))
    except UserError:
        inputs = []
    if not inputs or not Path(folder).expanduser().is_dir():
        raise UserError(str(why))
    log.warning("--data holds no labelled set: %s", why)
    return _unscored(inputs, f"from {folder}")


def _generated(job: Job) -> VerifyData:
    """Take what one of the task's bundled configs trains on without `--data`."""
    for path in configs_of(job.registry, lenient=True):
        with suppress(UserError, SkipSample):
            demo = resolve(read_config(path)[0], None, {}).with_derived()
            return _unscored(_first((demo.eval or demo.train).samples), f"of {path.name}'s data")
    raise UserError("There is nothing to verify the export on. Name some inputs with --data.")
