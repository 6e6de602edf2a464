"""Write tests/interface.txt, the public names and flags: python tools/interface.py

`name_breaks` and `key_breaks` compare the working tree with a release's frozen copies.
"""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib import import_module
from io import StringIO
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from taskkit import runtime
from taskkit.cli import main

FILE = Path(__file__).parents[1] / "tests/interface.txt"
MODULES = ["taskkit", "taskkit.review", "taskkit.runtime", "taskkit.testing"]
KIT = "fast images labels formats text geometry transforms nets draw scoring scenes task"
KIT += " paddleocr documents uploads"
MODULES += ["taskkit_plugins.vision", *(f"taskkit_plugins.vision.{name}" for name in KIT.split())]
MODULES += ["taskkit_plugins.ocr"]
# The classes of results have no public path, so each is found through what gives it.
RESULTS = {
    "Run": "taskkit.train",
    "Findings": "taskkit.check",
    "Problem": "Findings",
    "Predictor": "taskkit.load",
    "Result": "Predictor",
    "Export": "taskkit.export",
    "Pruned": "taskkit.prune",
    "Figures": "Pruned",
}
INTERNAL = ["Findings.add", "Findings.noting"]
CORRECTED = {"`max_squeeze = 3.0`": "`max_squeeze = 1.0`"}
"""Released defaults that gave wrong results, with what took their place."""
COMMANDS = "train check eval predict serve export prune list new-plugin ocr synth"


def lines() -> list[str]:
    runtime.prepare()
    return [*_names(), *(" ".join(["taskkit", name, *_flags(name)]) for name in COMMANDS.split())]


def _names() -> Iterator[str]:
    for module in map(import_module, MODULES):
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            built = inspect.isclass(value) and not getattr(value, "_is_protocol", False)
            maker = value.__init__ if built else value  # an inherited one is Paddle's promise
            made = inspect.isfunction(maker) and maker.__module__.startswith("taskkit")
            yield name + (_parameters(value) if made else "")
            if inspect.isclass(value) and value.__module__.startswith("taskkit"):
                yield from _members(name, value)
    for name in RESULTS:
        yield from _members(name, _find(name))


def _members(name: str, cls: type) -> Iterator[str]:
    for key, value in {**inspect.get_annotations(cls), **vars(cls)}.items():
        if not key.startswith("_") and f"{name}.{key}" not in INTERNAL:
            yield f"{name}.{key}{_parameters(value) if inspect.isfunction(value) else ''}"


def _parameters(function: Any) -> str:
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    text = str(inspect.Signature([p for p in plain if p.name != "self" and p.name[0] != "_"]))
    return re.sub(r"<function .*? at 0x\w+>", "<function>", text)


def _flags(command: str) -> list[str]:
    with redirect_stdout(StringIO()) as printed, suppress(SystemExit):
        main([command, "--help"])
    found = re.findall(r"^  (-\w)?(?:[^\n]*?, )??(--[\w-]+)", printed.getvalue(), re.MULTILINE)
    return sorted("/".join(filter(None, pair)) for pair in found if pair[1] != "--help")


@cache
def _find(name: str) -> Any:
    if name not in RESULTS:
        return resolve_name(name)
    module = import_module(_find(RESULTS[name]).__module__)
    for node in ast.walk(ast.parse(inspect.getsource(module))):  # also under TYPE_CHECKING
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            return getattr(import_module(node.module), name)
    return getattr(module, name)


def name_breaks(frozen: str) -> Iterator[str]:
    """Each line of a frozen `interface.txt` that no longer holds. The code itself is asked."""
    for line in frozen.splitlines():
        if line.startswith("taskkit "):
            _, command, *flags = line.split()
            now = _flags(command)
            if command not in COMMANDS.split():
                yield f"taskkit {command} is gone"
            for flag in flags:
                if not any(set(flag.split("/")) <= set(ours.split("/")) for ours in now):
                    yield f"taskkit {command} {flag} is gone"
            continue
        name, bracket, parameters = line.partition("(")
        parent, _, key = name.rpartition(".")
        try:
            owner = _find(parent)
        except (AttributeError, ImportError):
            owner = None
        if key not in _offered(owner):
            yield f"{name} is gone"
        elif bracket and not _takes(now := _parameters(getattr(owner, key)), f"({parameters}"):
            yield f"{line} is now {key}{now}"


def _offered(owner: Any) -> list[str]:
    if inspect.isclass(owner):
        return [
            *dir(owner),
            *(key for cls in owner.__mro__ for key in inspect.get_annotations(cls)),
        ]
    return getattr(owner, "__all__", [])


def _takes(now: str, then: str) -> bool:
    """Whether every call that fitted the parameters `then` means the same `now`."""

    def parse(text: str) -> tuple[list[str], dict[str, str | None]]:
        quoted = re.sub(r"=(<[^>]*>)", lambda match: f"={match[1]!r}", text)
        found = ast.parse(f"def f{quoted}: pass").body[0].args
        ordered = [*found.posonlyargs, *found.args]
        defaults = [None] * (len(ordered) - len(found.defaults)) + found.defaults
        pairs = zip(ordered + found.kwonlyargs, defaults + found.kw_defaults, strict=True)
        keys = {key.arg: default and ast.unparse(default) for key, default in pairs}
        keys |= {star: "" for star, rest in (("*", found.vararg), ("**", found.kwarg)) if rest}
        return [key.arg + "/" * (key in found.posonlyargs) for key in ordered], keys

    (old_order, old), (new_order, new) = parse(then), parse(now)
    return (
        new_order[: len(old_order)] == old_order
        and all(key in new and default in (None, new[key]) for key, default in old.items())
        and all(default is not None for key, default in new.items() if key not in old)
    )


class Key(NamedTuple):
    text: str
    required: bool
    shared: bool
    types: set[str]
    default: Any


def key_breaks(frozen: str, current: str) -> Iterator[str]:
    """Each component or key of a frozen `reference.md` that `current` has lost or changed."""
    now = _components(current)
    for wrong, right in CORRECTED.items():
        frozen = frozen.replace(wrong, right)
    for name, keys in _components(frozen).items():
        if name not in now:
            yield f"{name} is gone"
            continue
        for key, old in keys.items():
            if not (new := now[name].get(key)):
                yield f"{name}: {key} is gone"
            elif not _covers(new, old):
                yield f"{name}: {old.text} is now {new.text}"
        for key, new in now[name].items():
            if new.required and key not in keys:
                yield f"{name}: {key} is new, and required"


def _covers(new: Key, old: Key) -> bool:
    def taken(kind: str) -> bool:
        if kind.startswith("{"):  # a mapping may gain keys
            named = set(re.findall(r'(?:\{|, )"?(\w+)', kind))
            if any(named < set(at.strip("{}").split(", ")) for at in new.types if at[0] == "{"):
                return True
        wider = {"int": "float"}.get(kind, "str" if kind.startswith('"') else kind)
        return bool({kind, wider, "any"} & new.types)

    same = old.required or (not new.required and new.default == old.default)
    return same and new.shared >= old.shared and all(map(taken, old.types))


def _components(page: str) -> dict[str, dict[str, Key]]:
    """The keys of each task's components, whichever chapter lists them."""
    every, tasks, found = re.findall(r"^## `(.+)`", page, re.MULTILINE), [], {}
    for line in page.splitlines():
        if line.startswith("## "):
            tasks = re.findall("`(.+)`", line) or every
        elif row := re.fullmatch(r"\| (\w+) \| `(\S+)`(?: \((.*?)\))? \| .* \| (.*) \|", line):
            kind, name, some, cell = row.groups()
            keys = dict(_key(*pair) for pair in re.findall(r"(\*\*)?`([^`]+)`", cell))
            for task in some.split(", ") if some else tasks:
                found.setdefault(f"{task} {kind} {name}", {}).update(keys)
    return found


def _key(bold: str, text: str) -> tuple[str, Key]:
    name, star, kinds, shown = re.fullmatch(r"(\w+)(\*)?(?:: (.*?))?(?: = (.*))?", text).groups()
    default = json.loads(shown or "null")
    types = {type(default).__name__}
    if kinds:
        types, depth, start = set(), 0, 0
        for mark in re.finditer(r"[][{}]| or ", f"{kinds} or "):
            depth += (mark[0] in "[{") - (mark[0] in "]}")
            if mark[0] == " or " and not depth:
                types.add(kinds[start : mark.start()])
                start = mark.end()
        if isinstance(default, list):  # its type is left out wherever it has no alternative
            types.add("list")
    return name, Key(text, bool(bold), bool(star), types, default)


if __name__ == "__main__":
    FILE.write_text("".join(f"{line}\n" for line in lines()))
