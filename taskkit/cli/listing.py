"""`taskkit list`: the installed tasks, or one task's components with their keys."""

import json
import textwrap
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from taskkit import runtime
from taskkit.config.registry import Registry, installed
from taskkit.errors import UserError


def show(arguments: Namespace) -> None:
    listing = _components(arguments.task) if arguments.task else _tasks()
    if arguments.json:
        print(json.dumps(listing, indent=1, default=str))
    elif arguments.task:
        _print_components(listing)
    else:
        _print_tasks(listing)


def _tasks() -> dict[str, Any]:
    from taskkit.config.layers import configs_of

    tasks: dict[str, Any] = {}
    for name, claims in installed("tasks").items():
        tasks[name] = {"package": claims[0].package}
        try:
            registry = Registry(name)
            tasks[name]["summary"] = (registry.task.__doc__ or "").strip().split("\n")[0]
            tasks[name]["configs"] = [path.name for path in configs_of(registry, lenient=True)]
            if models := registry.task.published:
                tasks[name]["models"] = {key: model.summary for key, model in models.items()}
        except UserError as error:
            tasks[name]["error"] = str(error)
    return tasks


def _print_tasks(tasks: dict[str, Any]) -> None:
    width = max(map(len, tasks), default=0)
    for name, task in tasks.items():
        print(f"{name:{width}}  {task.get('error') or task['summary']} [{task['package']}]")
        if task.get("configs"):
            print(f"{'':{width}}  configs: {', '.join(task['configs'])}")
    print(
        "\nTrain one with `taskkit train -c CONFIG`; see its components with `taskkit list TASK`."
    )
    models = [
        (key, name, summary)
        for name, task in tasks.items()
        for key, summary in task.get("models", {}).items()
    ]
    if models:
        print("\nPublished models. Each name is a MODEL, which is downloaded when first used:")
    widths = [max(map(len, column)) for column in zip(*models, strict=True)]
    for key, name, summary in models:
        print(f"  {key:{widths[0]}}  {name:{widths[1]}}  {summary}")


def _components(task: str) -> dict[str, Any]:
    from taskkit.config.schema import REQUIRED, Parameter, parameters
    from taskkit.config.sections import Settings

    def described(keys: Iterable[Parameter]) -> dict[str, Any]:
        return {
            key.name: {"required": key.default is REQUIRED, "shared": key.shared}
            | ({} if key.default is REQUIRED else {"default": key.default})
            for key in keys
        }

    runtime.prepare()
    registry, kinds = Registry(task), {}
    for kind, names in sorted(registry.table.items()):
        components: dict[str, Any] = {}
        for name, claims in names.items():
            entry = components[name] = {"package": claims[0].package}
            try:
                entry["parameters"] = described(parameters(registry.resolve(kind, name)).values())
            except UserError as error:
                entry["error"] = str(error)
        kinds[kind] = components
    own: dict[str, Any] = {"package": registry.package}
    try:
        task_class: Any = registry.task
        own["parameters"] = described((parameters(Settings) | parameters(task_class)).values())
    except UserError as error:
        own["error"] = str(error)
    return kinds | {"section": {"Global": own}}


def _print_components(kinds: dict[str, Any]) -> None:
    for kind, components in kinds.items():
        print(kind)
        for name, entry in components.items():
            keys = []
            for key, facts in entry.get("parameters", {}).items():
                value = "" if facts["required"] else f"={json.dumps(facts['default'], default=str)}"
                keys.append(key + "*" * facts["shared"] + value)
            line = f"{name} [{entry['package']}] {entry.get('error') or ', '.join(keys)}"
            print(textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="      "))
    print("\n* may come from Global, or be derived from the data")
