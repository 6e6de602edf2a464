"""From a config's name to its merged content: `_base_`, the file and `-o`."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from taskkit.components import Node
from taskkit.config import yaml_io
from taskkit.config.foreign import refuse_foreign
from taskkit.config.registry import Registry, bundled_config
from taskkit.config.sections import INERT, SECTIONS
from taskkit.errors import UserError, near

ConfigLike = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Mapping[str, Any] | Iterable[str] | None
Changes = dict[str, Any]
"""Overrides once they are parsed: values by dotted key."""

# The other keys win when they are set too, so a later layer that sets only the first clears them.
_RIVALS = {"epoch_num": ["max_steps", "min_steps"], "eval_batch_step": ["eval_batch_epoch"]}


def read_config(config: ConfigLike) -> tuple[Node, str]:
    """Read a config with its bases merged in. Also return the name that its runs take."""
    if isinstance(config, Mapping):
        return _with_bases(_plain(dict(config)), Path(), ()), "run"
    path = _locate(str(config), Path())
    try:
        content = _read(path, ())
    except UserError:
        refuse_foreign(path)
        raise
    if "Architecture" not in content and content.keys() - {*SECTIONS, *INERT[""]}:
        refuse_foreign(path)
    return content, path.stem


def _locate(name: str, folder: Path, referrer: Path | None = None) -> Path:
    path = folder / Path(name).expanduser()
    if path.is_file() and path.resolve() != referrer:
        return path
    try:
        return bundled_config(name)
    except UserError as error:
        if path.is_file():
            return path
        raise UserError(f"{referrer}: _base_: {error}" if referrer else str(error)) from None


def _read(path: Path, chain: tuple[Path, ...]) -> Node:
    path = path.resolve()
    if path in chain:
        cycle = " -> ".join(str(link) for link in (*chain, path))
        raise UserError(f"_base_ forms a cycle: {cycle}. Remove one of these links.")
    return _with_bases(yaml_io.read(path), path.parent, (*chain, path))


def _with_bases(config: Node, folder: Path, chain: tuple[Path, ...]) -> Node:
    bases = config.pop("_base_", None) or []
    merged: Node = {}
    for base in bases if isinstance(bases, list) else [bases]:
        layer = _read(_locate(str(base), folder, (None, *chain)[-1]), chain)
        _forget_replaced(merged.get("WithData"), merged, layer)
        merged = merge(merged, layer)
    _forget_replaced(merged.get("WithData"), merged, config)
    if isinstance(inherited := merged.get("WithData"), dict):
        # The file outranks its bases, their WithData included.
        merged["WithData"] = merge(inherited, _overlap(config, inherited))
    return merge(merged, config)


def _forget_replaced(with_data: Any, base: Any, layer: Any) -> None:
    """Remove from a base's `WithData` the keys of the components that `layer` replaces."""
    if not all(isinstance(node, dict) for node in (with_data, base, layer)):
        return
    name = with_data.get("name", base.get("name"))
    if name and layer.get("name", name) != name:
        for key in with_data.keys() - {"transforms"}:
            del with_data[key]
    for key, node in with_data.items():
        _forget_replaced(node, base.get(key), layer.get(key))


def _overlap(config: Node, other: Node) -> Node:
    """The part of `config` that `other` also speaks of."""
    return {
        key: _overlap(value, other[key])
        if isinstance(value, dict) and isinstance(other.get(key), dict) and "name" not in value
        else value
        for key, value in config.items()
        if other.keys() & {key, *_RIVALS.get(key, ())}
    }


def merge(base: Any, layer: Any) -> Any:
    """Mappings merge; anything else, and a component of another `name`, replaces."""
    if not (isinstance(base, dict) and isinstance(layer, dict)):
        return deepcopy(layer)
    if "name" in base and layer.get("name", base["name"]) != base["name"]:
        base = {key: base[key] for key in ("transforms",) if key in base}
    cleared = {rival for key in _RIVALS if layer.get(key) is not None for rival in _RIVALS[key]}
    merged = {key: deepcopy(value) for key, value in base.items() if key not in cleared}
    return merged | {key: merge(base.get(key), value) for key, value in layer.items()}


def parse_overrides(overrides: Overrides) -> Changes:
    if isinstance(overrides, Mapping):
        return _plain(dict(overrides))
    parsed = {}
    for item in [overrides] if isinstance(overrides, str) else overrides or ():
        key, equals, text = item.partition("=")
        if not equals or not all(key.split(".")):
            raise UserError(f"-o {item}: expected Section.key=value, as in Global.max_steps=100.")
        parsed[key.strip()] = yaml_io.parse(text, f"-o {key}")
    return parsed


def override(config: Node, overrides: Changes) -> Node:
    """Set dotted keys. A list item is named by its index or its component's name."""
    config = deepcopy(config)
    for key, value in overrides.items():
        *parents, last = key.split(".")
        node: Any = config
        for part in parents:
            node, slot = _slot(node, part, key)
            if node[slot] is None:
                node[slot] = {}
            node = node[slot]
        node, slot = _slot(node, last, key)
        other = isinstance(node, list) and _name_of(value) not in (None, _name_of(node[slot]))
        node[slot] = merge(None if other else node[slot], value)
        for rival in _RIVALS.get(last, ()) if value is not None else ():
            if ".".join([*parents, rival]) not in overrides:
                node.pop(rival, None)
    return config


def _name_of(item: Any) -> str | None:
    """Of a list item that is written `- Name:`, with any keys under it."""
    if isinstance(item, dict) and len(item) == 1:
        ((name, keys),) = item.items()
        return name if name[:1].isupper() and isinstance(keys, dict | None) else None
    return None


def _slot(node: Any, part: str, key: str) -> tuple[Any, Any]:
    if isinstance(node, dict):
        node.setdefault(part, None)
        return node, part
    if not isinstance(node, list):
        raise UserError(f"-o {key}: the key before {part} holds {node!r}, which has no keys.")
    if part.isdecimal() and int(part) < len(node):
        return node, int(part)
    names = [next(iter(item), "") if isinstance(item, dict) else "" for item in node]
    if names.count(part) == 1:
        return node[names.index(part)], part
    known = [str(name) for name in names if name and names.count(name) == 1]
    hint = f"; {near(part, known)}" if known else "."
    raise UserError(f"-o {key}: {part} names no single item of this list of {len(node)}{hint}")


def section(node: Node, path: str, prefix: str = "") -> Node:
    """Get the mapping at a dotted path, which is empty where absent. `prefix` is for messages."""
    for key in filter(None, path.split(".")):
        node, prefix = node.get(key) or {}, f"{prefix}{key}."
        if not isinstance(node, dict):
            raise UserError(
                f"{prefix[:-1]}: expected indented `key: value` lines, got {node!r:.60}."
            )
    return node


def without(node: Node, keys: Collection[str]) -> Node:
    return {key: value for key, value in node.items() if key not in keys}


def of_sections(overrides: Changes, *names: str) -> dict[str, Any]:
    """Pick the overrides that fall in these top-level sections."""
    return {key: value for key, value in overrides.items() if key.split(".")[0] in names}


def configs_of(registry: Registry, pattern: str = "*.yml", lenient: bool = False) -> Iterator[Path]:
    """List a task's bundled configs, as tasks may share a folder. `lenient` skips faulty ones."""
    folder = registry.task.configs
    for path in sorted(Path(folder).glob(pattern)) if folder else ():
        with suppress(*[UserError] * lenient):
            if section(read_config(path)[0], "Architecture").get("model_type") == registry.name:
                yield path


def flatten(node: Any, prefix: str = "") -> dict[str, Any]:
    """Every leaf by its dotted key."""
    if not isinstance(node, dict):
        return {prefix[:-1]: node}
    return {
        path: leaf
        for key, value in node.items()
        for path, leaf in flatten(value, f"{prefix}{key}.").items()
    }


def dotted_keys(config: Node) -> list[str]:
    """Name every leaf as `-o` takes it."""
    return list(flatten(_by_name(config)))


def differences(configs: Sequence[Node]) -> list[Changes]:
    """Give each config's values for the keys on which they disagree, named as `-o` takes them."""
    leaves = [without(flatten(_by_name(config)), ["Global.save_model_dir"]) for config in configs]
    return [
        {key: value for key, value in own.items() if any(it.get(key) != value for it in leaves)}
        for own in leaves
    ]


def _by_name(node: Any) -> Any:
    """Turn each list of distinct components into a mapping. One without keys becomes `True`."""
    if isinstance(node, dict):
        return {key: _by_name(value) for key, value in node.items()}
    names = [_name_of(item) for item in node] if isinstance(node, list) else []
    if names and all(names) and len(set(names)) == len(names):
        return {name: _by_name(item[name]) or True for name, item in zip(names, node, strict=True)}
    return node


def _plain(values: Node) -> Node:
    """Values from Python as a config file would hold them."""

    def convert(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        raise UserError(f"A config holds only plain values, not {value!r}.")

    return json.loads(json.dumps(values, default=convert))
