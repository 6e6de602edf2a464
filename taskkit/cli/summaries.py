"""Describe a plugin's command from its source, since importing it may be slow or fail."""

import ast
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from taskkit.config.registry import Entry
from taskkit.logs import printable


def summary(command: Entry) -> str | None:
    """Give the first line of the command's docstring, in the style of the other commands' help."""
    module, _, name = str(command.target).partition(":")
    with suppress(Exception):  # whatever is wrong shows when the command is run
        for node in ast.parse(_source(module)).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
                line = printable((ast.get_docstring(node) or "").splitlines()[0]).removesuffix(".")
                return line[0].lower() + line[1:] if line.split()[0].istitle() else line
    return None


def _source(module: str) -> bytes:
    """Read a module without importing the packages around it, as `find_spec` alone would."""
    top, *inner = module.split(".")
    spec = find_spec(top)
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(spec.origin).read_bytes() if spec and spec.origin else b""
