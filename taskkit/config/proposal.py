"""Choose a task and its bundled config from the labels, for `train --data` without `-c`."""

import os
from contextlib import suppress
from pathlib import Path

from taskkit.config.job import Job
from taskkit.config.layers import Changes, of_sections, override, read_config
from taskkit.config.registry import registries
from taskkit.config.resolve import Data, data_folder, find_layout, with_source
from taskkit.errors import SkipSample, UserError
from taskkit.logs import command_line, log, silenced
from taskkit.progress import working


def propose_config(data: Data | None, overrides: Changes, command: str) -> str:
    """Name the one config that suits the data. If there are several or none, say so and stop."""
    if not isinstance(data, str | os.PathLike):
        raise UserError(
            "Name a config with -c, or a labelled folder with --data. `taskkit list` shows the "
            "bundled configs."
        )
    folder, reasons = data_folder(data), {}
    configs = {each.name: each.task.default_config for each in registries()[0]}
    with working("Looking at the labels"), silenced():
        for task, config in configs.items():
            with suppress(UserError, SkipSample):  # the task cannot read this folder
                if config and (reason := _reason(config, folder, overrides)):
                    reasons[config] = f"{task}, as {reason}"
    if len(reasons) == 1:
        [(config, reason)] = reasons.items()
        log.info("The labels suit the task %s. Using -c %s", reason, config)
        return config
    if not reasons:
        raise UserError(
            f"--data {data}: no task recognises these labels as its own. Name a config with -c "
            "(`taskkit list` shows them), and it will say what it expects."
        )
    where = command_line(["--data", str(data)])
    choices = "".join(
        f"\n  {reason}:\n    taskkit {command} -c {config} {where}"
        for config, reason in reasons.items()
    )
    raise UserError(f"--data {data}: these labels suit {len(reasons)} tasks. Choose one.{choices}")


def _reason(name: str, folder: Path, overrides: Changes) -> str | None:
    config = override(read_config(name)[0], of_sections(overrides, "Global"))
    layout, _ = find_layout(config, folder, {})
    source = layout.splits.get("train") or next(iter(layout.splits.values()))
    job = Job(with_source(config | {"Train": {}}, "Train", source))
    return job.task.suits(layout, lambda: job.train.samples.whole)
