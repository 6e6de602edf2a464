"""Find tasks and their components through entry points. Nothing is imported until it is named."""

import sys
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from taskkit.errors import FEW, UserError, near
from taskkit.task import CONTRACT, Task


def _table(module: str, *names: str) -> dict[str, str]:
    return {name: f"taskkit.{module}:{name}" for name in names}


_NO_PACKAGE = "an unknown package"
_CORE = {
    "dataset": {"FromPython": "taskkit.data.samples:from_python"},
    "transform": _table("data.pipeline", "KeepKeys"),
    "optimizer": _table("training.optimizers", "Adam", "AdamW", "Momentum"),
    "regularizer": _table("training.optimizers", "L2"),
    "lr": _table("training.schedules", "Const", "Cosine", "Piecewise", "Polynomial", "OneCycle"),
    "averaging": _table("training.averaging", "EMA", "ModelAverage"),
    "callback": _table("training.trackers.local", "TensorBoard")
    | _table("training.trackers.to_mlflow", "MLflow")
    | _table("training.trackers.to_wandb", "WandB"),
    "method": _table("compress.int8.calibrate", "Quantization")
    | _table("compress.distil", "Distillation"),
}


@dataclass(frozen=True)
class Entry:
    target: str | Callable[..., Any]
    package: str

    def load(self) -> Any:
        if callable(self.target):
            return self.target
        try:
            return resolve_name(self.target)
        except (Exception, SystemExit) as error:
            raise UserError(
                f"{self.target}, from {self.package}, failed to load "
                f"({type(error).__name__}: {error}). Repair or reinstall it."
            ) from error


EDITS = {
    "prune": Entry("taskkit.compress.prune.surgery:replay", "taskkit"),
    "quantize": Entry("taskkit.compress.int8.simulate:replay", "taskkit"),
}
"""The function that replays each of the core's own kinds of edit."""


def installed(group: str) -> dict[str, list[Entry]]:
    """List who claims each name in the entry-point group `taskkit.<group>`."""
    claims: dict[str, list[Entry]] = {}
    for its_group, name, entry in _entry_points(tuple(map(_stamp, sys.path))):
        if its_group == f"taskkit.{group}":
            claims.setdefault(name, []).append(entry)
    return dict(sorted(claims.items()))


def _stamp(folder: str) -> tuple[str, int]:
    """Something that changes when a package is installed in the folder, or removed."""
    with suppress(OSError):
        return str(Path(folder).absolute()), Path(folder).stat().st_mtime_ns
    return folder, 0


@lru_cache(maxsize=1)
def _entry_points(stamps: Hashable) -> list[tuple[str, str, Entry]]:
    """Read the metadata of every package, which takes too long to repeat for the same `stamps`."""
    every = entry_points()
    return [
        (group, point.name, Entry(point.value, point.dist.name if point.dist else _NO_PACKAGE))
        for group in every.groups
        if group.startswith("taskkit.")
        for point in every.select(group=group)
    ]


def sole(claims: list[Entry], what: str) -> Entry:
    if len(claims) > 1:
        packages = " and ".join(entry.package for entry in claims)
        raise UserError(f"{what} is claimed by both {packages}; uninstall one of them.")
    return claims[0]


class Registry:
    """One task's table: the core's components, its own, and those that other packages add."""

    def __init__(
        self, name: str, importable: Collection[str] | None = None, borrowed: Mapping[str, str] = {}
    ) -> None:
        tasks = installed("tasks")
        if name not in tasks:
            raise UserError(
                f"Architecture.model_type: no installed package provides the task '{name}'; "
                f"{near(name, tasks)}"
            )
        entry = sole(tasks[name], f"The task '{name}'")
        self.name, self.package = name, entry.package
        self.importable = importable
        """The `module:attr` names that may be imported. None allows any."""
        self.borrowed = dict(borrowed)
        """The package of each `kind.name` in use that is neither the core's nor the task's."""
        self.task: type[Task] = entry.load()
        if not (isinstance(self.task, type) and issubclass(self.task, Task)):
            raise UserError(f"{entry.target}, from {entry.package}, must subclass taskkit.Task.")
        if self.task.contract != CONTRACT:
            raise UserError(
                f"{entry.package} is written for plugin contract {self.task.contract}, and this "
                f"taskkit has contract {CONTRACT}. Upgrade whichever is older."
            )
        if not _well_formed(self.task):
            raise UserError(
                f"{entry.target}, from {entry.package}: `components` must map kind -> name -> "
                "component, and `configs` must be a folder's path."
            )
        self.table: dict[str, dict[str, list[Entry]]] = {}
        for package, table in (("taskkit", _CORE), (entry.package, self.task.components)):
            for kind, targets in table.items():
                for key, target in targets.items():
                    self.table.setdefault(kind, {})[key] = [Entry(target, package)]
        for point, claims in installed("components").items():
            if point.startswith(f"{name}."):
                kind, _, key = point.removeprefix(f"{name}.").partition(".")
                self.table.setdefault(kind, {}).setdefault(key, []).extend(claims)

    def default(self, kind: str) -> str | None:
        """The component that a node without a `name` means."""
        if kind in ("architecture", "lr", "regularizer"):
            return next(iter(self.table.get(kind, ())), None)
        return None

    def resolve(self, kind: str, name: str) -> Callable[..., Any]:
        if ":" in name:
            return self._import(name)
        known = self.table.get(kind, {})
        if name not in known:
            raise UserError(self._lacking(kind, name, sorted(known)))
        entry = sole(known[name], f"The {kind} {name}")
        if entry.package not in ("taskkit", self.package):
            self.borrowed[f"{kind}.{name}"] = entry.package
        return entry.load()

    def _lacking(self, kind: str, name: str, known: list[str]) -> str:
        lacks, names = f"the {self.name} task has no {kind} named {name}", ", ".join(known)
        if package := self.borrowed.get(f"{kind}.{name}"):
            return f"{lacks}; the model took it from a plugin. Install the package {package}."
        if toolkit := self.task.known_elsewhere.get(kind, {}).get(name):
            remedy = f"Use one of {names}" if known else f"It has no {kind}: remove this"
            return (
                f"{name} is a {toolkit} component that taskkit's {self.name} task does not have. "
                f"{remedy}, or add it as a plugin."
            )
        hint = near(name, known, f"taskkit list {self.name}")
        return f"{lacks}; {hint}" + f" (known: {names})" * (hint[-1] == "?" and len(known) <= FEW)

    def _import(self, target: str) -> Callable[..., Any]:
        if self.importable is not None and target not in self.importable:
            raise UserError(
                f"the model asks to import {target}, which is no installed plugin. If you trust "
                "it, pass --allow-imports (in Python, allow_imports=True)."
            )
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        return Entry(target, "the config").load()


def _well_formed(task: type[Task]) -> bool:
    kinds = task.components.values() if isinstance(task.components, Mapping) else [None]
    tables = all(isinstance(names, Mapping) for names in kinds)
    return tables and isinstance(task.configs, str | Path | None)


def registries() -> tuple[list[Registry], list[str]]:
    """Load every installed task. Also return the errors of those that do not load."""
    loaded, errors = [], []
    for name in installed("tasks"):
        try:
            loaded.append(Registry(name))
        except UserError as error:  # a broken plugin fails only the runs that select it
            errors.append(str(error))
    return loaded, errors


def _configs() -> tuple[dict[str, dict[Path, str]], list[str]]:
    """Each bundled name's files with their packages, and the errors of tasks that do not load."""
    found: dict[str, dict[Path, str]] = {}
    loaded, errors = registries()
    for registry in loaded:
        folder = registry.task.configs
        for path in sorted(Path(folder).rglob("*.yml")) if folder else ():
            found.setdefault(path.relative_to(folder or "").as_posix(), {})[path] = registry.package
    return found, errors


def bundled_configs() -> dict[str, Path]:
    """The configs that tasks ship, by the name that `-c` takes."""
    return {name: next(iter(files)) for name, files in _configs()[0].items()}


def bundled_config(name: str) -> Path:
    found, errors = _configs()
    files = found.get(name) or found.get(f"{name}.yml")
    if not files:
        broken = "".join(f"\nIt may belong to a task that does not load: {e}" for e in errors)
        raise UserError(
            f"{name} is neither a file nor a bundled config; "
            f"{near(name, found, 'taskkit list')}{broken}"
        )
    if len(files) > 1:
        owners = " and ".join(f"{package} ({path})" for path, package in files.items())
        raise UserError(f"{name} is bundled by both {owners}. Give the path of one.")
    return next(iter(files))
