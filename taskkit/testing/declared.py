"""The properties of what a task declares. None of them trains."""

import json
import subprocess
import sys

from taskkit.config.layers import configs_of, read_config
from taskkit.config.registry import Registry
from taskkit.config.resolve import resolve
from taskkit.config.schema import parameters
from taskkit.errors import UserError
from taskkit.testing.compare import Violation

_WITHOUT_PADDLE = """
import json, sys
sys.path[:], sys.modules["paddle"] = json.loads(sys.argv[2]), None
from taskkit import UserError
from taskkit.config.registry import Registry
try:
    registry = Registry(sys.argv[1])
    for kind in ("dataset", "transform", "batch_transform", "postprocess", "metric"):
        for name in registry.table.get(kind, ()):
            registry.resolve(kind, name)
except UserError as error:
    sys.exit(str(error))
"""


def names(task: str) -> None:
    registry, faults = Registry(task), []
    for kind, known in registry.table.items():
        for name in known:
            try:
                parameters(registry.resolve(kind, name))
            except UserError as error:
                faults.append(f"{kind} {name}: {error}")
    if faults:
        raise Violation("\n".join(faults))


def imports(task: str) -> None:
    command = [sys.executable, "-c", _WITHOUT_PADDLE, task, json.dumps(list(map(str, sys.path)))]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise Violation(
            "Only networks and losses may need Paddle: import it inside them, or keep them in a "
            f'module of their own, named as "module:attr". Without Paddle: {result.stderr.strip()}'
        )


def configs(task: str, needed: bool) -> None:
    faults = []
    for path in configs_of(Registry(task), "**/*.yml"):
        for data, case in ((None, ""), ({"train": [], "val": []}, " with --data")):
            try:
                resolve(read_config(path)[0], data, {}).validate()
            except UserError as error:
                faults.append(f"{path.name}{case}: {error}")
                break
    if faults:
        raise Violation("\n".join(faults))
    if needed and not any(configs_of(Registry(task))):
        raise Violation(
            f"No bundled config has the model_type {task}. Set Task.configs to a folder that the "
            "package ships, or pass `configs`."
        )
