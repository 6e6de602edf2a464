"""Built-in tasks and examples use only what the core and the kit publish, as anyone else must."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest

from taskkit_plugins.vision.text import TEXT_DATASETS

ROOT = Path(__file__).parents[1]
KIT = "taskkit_plugins.vision"
PINNED = [
    line.partition("(")[0] for line in (ROOT / "tests/interface.txt").read_text().splitlines()
]
USERS = [path for path in (ROOT / "taskkit_plugins").iterdir() if (path / "__init__.py").exists()]
USERS = [path for path in USERS if path.name != "vision"] + sorted(
    ROOT.glob("examples/*/taskkit_*")
)


def borrowed(source):
    """The dotted names that a module imports from the core or the kit, or uses on their modules."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            homes = {"taskkit": "taskkit", "fast": f"{KIT}.fast", "runtime": "taskkit.runtime"}
            if node.value.id in homes:
                yield f"{homes[node.value.id]}.{node.attr}"


def private(names):
    shared = (name for name in names if re.match(rf"taskkit\.|{KIT}\.", name))
    return sorted(
        name for name in shared if not any(at == name or at.startswith(f"{name}.") for at in PINNED)
    )


def test_a_private_name_is_noticed():
    source = f"from {KIT}.labels.views import View\nfrom {KIT}.labels import View\nfast.simd"
    assert private(borrowed(source)) == [f"{KIT}.fast.simd", f"{KIT}.labels.views.View"]


@pytest.mark.parametrize("package", USERS, ids=lambda path: path.name)
def test_only_public_names_are_used(package):
    names = [name for file in package.rglob("*.py") for name in borrowed(file.read_text("utf-8"))]
    built_in = package.parent.name == "taskkit_plugins"
    for value in vars(import_module("taskkit_plugins." * built_in + package.name)).values():
        tables = getattr(value, "components", {}).values() if isinstance(value, type) else ()
        targets = {at for row in tables for at in row.values()} - {*TEXT_DATASETS.values()}
        names += [at.replace(":", ".") for at in targets if isinstance(at, str)]
    assert names and not private(names)
