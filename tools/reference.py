"""Write docs/reference.md from the components' signatures: python tools/reference.py"""

import inspect
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from taskkit import runtime
from taskkit.config.registry import Registry, installed
from taskkit.config.schema import REQUIRED, Parameter, parameters
from taskkit.config.sections import DatasetSection, LoaderSection, Settings

PAGE = Path(__file__).parents[1] / "docs/reference.md"
INTRODUCTION = """\
# Config reference

Generated from the signatures by `python tools/reference.py`. [Configuration](configuration.md)
explains the sections, and `taskkit list TASK` also shows what installed plugins add.

A key is followed by its type, or by its default where that shows the type. One in bold is required.
One marked * may instead come from `Global`, or be derived from the data. `<kind>` is a nested
component of that kind.
"""
SECTIONS = {"Global": Settings, "dataset": DatasetSection, "loader": LoaderSection}
Row = tuple[str, str, str, str]  # kind, name, description, keys


def page() -> str:
    runtime.prepare()
    ours = [
        Registry(n) for n, claims in installed("tasks").items() if claims[0].package == "taskkit"
    ]
    users: dict[Row, list[str]] = {}
    for registry in ours:
        users.setdefault(_describe("section", "Global", registry.task), []).append(registry.name)
        for kind, names in registry.table.items():
            for name, claims in names.items():
                if claims[0].package == "taskkit":
                    row = _describe(kind, name, claims[0].load())
                    users.setdefault(row, []).append(registry.name)
    chapters: dict[str, list[str]] = {"Every task": [], "Several tasks": []}
    chapters["Every task"] += [_row(_describe("section", *entry)) for entry in SECTIONS.items()]
    for row, tasks in users.items():
        if len(tasks) == 1:
            chapters.setdefault(f"`{tasks[0]}`", []).append(_row(row))
        elif len(tasks) == len(ours):
            chapters["Every task"].append(_row(row))
        else:
            chapters["Several tasks"].append(_row(row, f" ({', '.join(tasks)})"))
    parts = [INTRODUCTION]
    for title, rows in chapters.items():
        rows.sort(key=lambda row: (not row.startswith("| section"), row))
        head = [f"## {title}", "", "| Kind | Name | What it is | Keys |", "|---|---|---|---|"]
        parts.append("\n".join([*head, *rows, ""]))
    return "\n".join(parts)


def _describe(kind: str, name: str, factory: Callable[..., Any]) -> Row:
    text = " ".join(inspect.cleandoc(factory.__doc__ or "").split("\n\n")[0].split())
    if not text or text.startswith(f"{factory.__name__}("):  # a dataclass makes one up
        raise ValueError(f"{factory.__module__}.{factory.__name__} needs a docstring.")
    return kind, name, text, ", ".join(map(_key, parameters(factory).values()))


def _row(row: Row, tasks: str = "") -> str:
    kind, name, text, keys = row
    cells = (kind, f"`{name}`{tasks}", text, keys)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _key(key: Parameter) -> str:
    kind = " or ".join(dict.fromkeys(_types(key.annotation, key.kind)))
    name = key.name + "*" * key.shared
    if key.default is REQUIRED:
        return f"**`{name}: {kind}`**"
    default = json.dumps(key.default, default=str)
    if key.default is None or default in ("[]", "{}"):
        return f"`{name}: {kind}`"
    plain = re.fullmatch(r"\w+", kind) or (kind.startswith("[") and " or " not in kind)
    return f"`{name} = {default}`" if plain else f"`{name}: {kind} = {default}`"


def _types(hint: Any, kind: str | None) -> Iterator[str]:
    """The alternatives that an annotation allows, in YAML's terms."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin is Annotated:
        yield from _types(inner[0], kind)
    elif origin in (Union, UnionType):
        yield from (name for member in inner for name in _types(member, kind))
    elif origin is Literal:
        yield from map(json.dumps, inner)
    elif kind and origin is not list and hint is not NoneType:
        yield f"<{kind}>"
    elif origin:
        items = [" or ".join(_types(item, kind)) if item is not ... else "..." for item in inner]
        if origin is dict:
            yield f"{{{': '.join(items)}}}"
        else:
            yield f"[{', '.join(items if origin is tuple else [*items, '...'])}]"
    elif hasattr(hint, "model_fields") or hasattr(hint, "__dataclass_fields__"):
        yield f"{{{', '.join(inspect.signature(hint).parameters)}}}"
    elif hint is not NoneType:
        yield getattr(hint, "__name__", "any").lower()


if __name__ == "__main__":
    PAGE.write_text(page())
