"""`taskkit new-plugin NAME`: write an installable package that holds a small working task."""

import re
from argparse import Namespace
from importlib.resources import files
from pathlib import Path
from string import Template

from taskkit.config.registry import bundled_configs, installed
from taskkit.errors import UserError
from taskkit.task import CONTRACT

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "$kind/README.md": "README.md",
    "$kind/task.py": "$module/__init__.py",
    "$kind/config.yml": "$module/configs/$name.yml",
    "$kind/test.py": "tests/test_$module.py",
}


def create(arguments: Namespace) -> None:
    name, folder = arguments.name, Path(arguments.name)
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name):
        raise UserError(
            f"'{name}' cannot name a task. Start with a letter, and use a-z and 0-9, with - or _ "
            "between words, as in sea_otter."
        )
    if claims := installed("tasks").get(name):
        raise UserError(f"{claims[0].package} already has a task '{name}'. Choose another name.")
    if f"{name}.yml" in bundled_configs():
        raise UserError(f"{name}.yml is already a bundled config. Choose another name.")
    words = re.split("[_-]", name)
    values = {
        "name": name,
        # The prefix keeps a task called `json` or `test` from hiding another module.
        "module": "_".join(["taskkit", *words]),
        "package": "-".join(["taskkit", *words]),
        "Task": "".join(word.title() for word in [*words, "task"]),
        "contract": CONTRACT,
    }
    if values["module"] == "taskkit_plugins":
        raise UserError("taskkit_plugins is taskkit's own module. Choose another name.")
    try:
        folder.mkdir()
        for template, target in _FILES.items():
            template = Template(template).substitute(kind="image" if arguments.image else "plain")
            text = (files("taskkit.cli") / f"plugin_template/{template}.in").read_text("utf-8")
            path = folder / Template(target).substitute(values)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(Template(text).substitute(values), "utf-8")
            print(f"Wrote {path}")
    except OSError as error:
        raise UserError(
            f"Cannot create {folder.absolute()} ({error.strerror}). "
            "Choose another name or working directory."
        ) from None
    print(f"\nNext:\n  pip install -e ./{name}\n  taskkit train -c {name}.yml\n  taskkit eval")
