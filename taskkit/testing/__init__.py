"""The conformance check. Call `check_task` from a plugin's tests."""

import traceback
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from taskkit import runtime
from taskkit.config.layers import ConfigLike, Overrides, configs_of, parse_overrides
from taskkit.config.registry import Registry
from taskkit.errors import UserError
from taskkit.testing import declared
from taskkit.testing.compare import Violation

__all__ = ["ConformanceError", "check_task"]


class ConformanceError(AssertionError):
    """`failures` maps each property that does not hold to the reasons."""

    def __init__(self, task: str, failures: dict[str, list[str]]) -> None:
        lines = [f"[{name}] {reason}" for name, reasons in failures.items() for reason in reasons]
        super().__init__("\n".join([f"The task '{task}' breaks the plugin contract:", *lines]))
        self.failures = failures


def check_task(
    task: str, configs: Iterable[ConfigLike] | None = None, overrides: Overrides = None
) -> None:
    """Raise `ConformanceError` unless the installed task has all of these properties:

    - `names`: every component loads, and its signature serves as a schema.
    - `imports`: the task, its data components, post-processors and metrics load without Paddle.
    - `configs`: every bundled config validates, with and without its `WithData`.
    - `overfit`: the loss on one batch falls to a quarter.
    - `sharding`: sums and scores do not depend on how the samples are split or ordered.
    - `resume`: an interrupted run ends bit-equal to an unbroken one.
    - `checkpoint`: the file alone, given samples without labels, predicts as the live model does.

    The last four run on a few samples of each of `configs`, with `overrides` applied. The default
    is the task's bundled configs, except those in subfolders such as `recipes/`.
    """
    __tracebackhide__ = True  # pytest shows the caller
    runtime.prepare()
    failures: dict[str, list[str]] = {}

    def attempt(name: str, check: Callable[[], None], where: str = "") -> None:
        try:
            check()
        except (Violation, UserError) as error:
            failures.setdefault(name, []).append(f"{where}{error}")
        except Exception:
            failures.setdefault(name, []).append(f"{where}{traceback.format_exc(-4)}")

    attempt("names", partial(declared.names, task))
    if not failures:
        attempt("imports", partial(declared.imports, task))
        attempt("configs", partial(declared.configs, task, needed=configs is None))
    if not failures.keys() & {"names", "configs"}:  # or else all that follows would repeat them
        from taskkit.testing import behaviour
        from taskkit.testing.short_run import ShortRun

        changes = parse_overrides(overrides)
        for config in configs_of(Registry(task)) if configs is None else configs:
            with TemporaryDirectory() as folder:
                run = ShortRun(task, config, changes, Path(folder))
                for check in behaviour.CHECKS:
                    attempt(check.__name__, partial(check, run), f"{run.name}: ")
    if failures:
        raise ConformanceError(task, failures)
