"""Ask the installed tasks about a config that taskkit cannot read, as it may be another's."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from taskkit.components import Node
from taskkit.config import yaml_io
from taskkit.config.registry import registries
from taskkit.errors import UserError


def refuse_foreign(path: Path) -> None:
    """Raise a task's explanation of the file, if one of them recognises it."""
    try:
        config = _read(path, set())
    except UserError:
        return
    for explain in dict.fromkeys(each.task.explain_config for each in registries()[0]):
        if explanation := explain(config):
            raise UserError(f"{path}: {explanation}") from None


def _read(path: Path, seen: set[Path]) -> Node:
    """Read leniently. Under the key of the bases, in any case, stay those that cannot be read."""
    seen.add(path.resolve())
    config = yaml_io.read(path, lenient=True)
    merged: Node = {}
    for key in [key for key in config if str(key).lower() == "_base_"]:
        bases, missing = config[key] or [], []
        for base in map(str, bases if isinstance(bases, list) else [bases]):
            missing.append(base)
            with suppress(UserError, OSError, ValueError):
                file = path.parent / base
                layer = {} if file.is_file() and file.resolve() in seen else _read(file, seen)
                missing[-1:] = layer.get(key, [])
                merged = _merge(merged, layer)
        config[key] = missing
    return _merge(merged, config)


def _merge(base: Any, layer: Any) -> Any:
    """Merge mappings, without taskkit's rules for a component of another name or a rival key."""
    if not (isinstance(base, dict) and isinstance(layer, dict)):
        return layer
    return base | {key: _merge(base.get(key), value) for key, value in layer.items()}
