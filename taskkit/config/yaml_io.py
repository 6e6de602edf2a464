"""YAML without its traps: `no` and `010` stay text, `1e-3` is a number, `None` is null."""

import re
from pathlib import Path
from typing import Any

import yaml

from taskkit.errors import UserError
from taskkit.text import read_text

_MAX_BYTES = 1 << 20
MAX_NODES = 1_000_000
_TEXT_A_NODE = 16  # a long text counts as a value for so many characters
_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+|\.inf)",
    "merge": r"<<",
}
_PLAIN = {yaml.ScalarNode: "str", yaml.SequenceNode: "seq", yaml.MappingNode: "map"}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}

    def check_printable(self, data: str) -> None:
        """Allow the bytes of a path in `-o` that are not UTF-8."""
        super().check_printable(data.encode(errors="replace").decode())


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


for _name, _pattern in _SCALARS.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(_TAG + _name, re.compile(f"^(?:{_pattern})$"), None)


def read(path: Path, lenient: bool = False) -> dict[str, Any]:
    """Read a config's own file, without its bases. For `lenient`, see `parse`."""
    text = read_text(path, remedy="save it as UTF-8", max_bytes=_MAX_BYTES)
    if not isinstance(config := parse(text, str(path), lenient), dict):
        raise UserError(f"{path}: not a config; expected sections such as Global and Architecture.")
    return config


def parse(text: str, source: str, lenient: bool = False) -> Any:
    """Plain data from YAML text. `source` names it in messages.

    `lenient` drops tags, and takes the last of a repeated key.
    """
    try:
        root = yaml.compose(text, _Loader)
        if root is None:
            return None
        _inspect(root, source, {}, lenient)
        return _unshare(_Loader("").construct_document(root))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(
            f"{source}:{line}: invalid YAML ({error.problem}). "
            "Indent with spaces, and quote text that holds ':', '#' or '\\' in single quotes."
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError, LookupError) as error:
        raise UserError(f"{source}: invalid YAML ({str(error).splitlines()[0]}).") from None


def dump(config: Any) -> str:
    return yaml.dump(
        config, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def _inspect(node: yaml.Node, source: str, sizes: dict[int, int], lenient: bool) -> int:
    """Refuse tags, repeated keys and runaway aliases. Returns the node's expanded size."""
    if id(node) in sizes:
        return sizes[id(node)]
    where = f"{source}:{node.start_mark.line + 1}"
    if node.tag.removeprefix(_TAG) not in (*_SCALARS, "str", "seq", "map"):
        if not lenient:
            raise UserError(f"{where}: the tag {node.tag} is not allowed; write plain values.")
        node.tag = _TAG + _PLAIN[type(node)]
    sizes[id(node)] = MAX_NODES  # what an alias to an enclosing node counts as
    children = node.value if isinstance(node, yaml.SequenceNode) else []
    if isinstance(node, yaml.MappingNode):
        children = [part for pair in node.value for part in pair]
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines and not lenient:
                raise UserError(
                    f"{source}:{line}: the key {name} repeats line {lines[name]}; keep one of them."
                )
            lines[name] = line
    own = 1 + (len(node.value) // _TEXT_A_NODE if isinstance(node, yaml.ScalarNode) else 0)
    size = sizes[id(node)] = own + sum(
        _inspect(child, source, sizes, lenient) for child in children
    )
    if size > MAX_NODES:
        raise UserError(f"{where}: aliases expand to over {MAX_NODES:,} values; use fewer.")
    return size


def _unshare(value: Any) -> Any:
    """Copy aliased nodes, so that an override changes only the place it names."""
    if isinstance(value, dict):
        return {key: _unshare(item) for key, item in value.items()}
    return [_unshare(item) for item in value] if isinstance(value, list) else value
