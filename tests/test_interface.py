"""What a release promises: public names with their parameters, commands with their flags, and
config keys. Lines may be added to `interface.txt`; none that a release had may change or go."""

import inspect
import re
import runpy
from contextlib import redirect_stdout, suppress
from importlib import import_module
from io import StringIO
from pathlib import Path

from taskkit.cli import main

ROOT = Path(__file__).parents[1]
MODULES = ["taskkit", "taskkit.review", "taskkit.runtime", "taskkit.testing"]
MODULES += ["taskkit_plugins.vision", "taskkit_plugins.vision.fast"]
RESULTS = [
    "taskkit.training.run:Run",
    "taskkit.checking.findings:Findings",
    "taskkit.checking.findings:Problem",
    "taskkit.inference.predictor:Predictor",
    "taskkit.exporting.export:Export",
    "taskkit.compress.prune.run:Pruned",
    "taskkit.compress.prune.run:Figures",
]
INTERNAL = ["Findings.add", "Findings.noting"]
COMMANDS = "train check eval predict export prune list new-plugin ocr synth"


def parameters(function):
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([p for p in plain if p.name != "self"]))


def members(name, cls):
    own = {**inspect.get_annotations(cls), **vars(cls)}
    for key, value in own.items():
        if not key.startswith("_") and f"{name}.{key}" not in INTERNAL:
            yield f"{name}.{key}{parameters(value) if inspect.isfunction(value) else ''}"


def names():
    for module in map(import_module, MODULES):
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            ours = getattr(value, "__module__", "").startswith("taskkit")
            built = inspect.isclass(value) and not getattr(value, "_is_protocol", False)
            maker = value.__init__ if built else value  # an inherited one is Paddle's promise
            made = inspect.isfunction(maker) and maker.__module__.startswith("taskkit")
            yield name + (parameters(value) if made else "")
            if ours and inspect.isclass(value):
                yield from members(name, value)
    for module, _, name in (target.partition(":") for target in RESULTS):
        yield from members(name, getattr(import_module(module), name))


def usage(*command):
    with redirect_stdout(StringIO()) as printed, suppress(SystemExit):
        main([*command, "--help"])
    return printed.getvalue()


def flags():
    for command in COMMANDS.split():
        found = re.findall(r"^  (-\w)?(?:[^\n]*?, )??(--[\w-]+)", usage(command), re.MULTILINE)
        listed = sorted("/".join(filter(None, pair)) for pair in found if pair[1] != "--help")
        yield " ".join(["taskkit", command, *listed])


def interface():
    return [*names(), *flags()]


def test_public_names_and_flags_are_the_pinned_ones():
    assert interface() == (ROOT / "tests/interface.txt").read_text().splitlines()


def test_the_config_reference_is_current():
    tool = runpy.run_path(str(ROOT / "tools/reference.py"))
    assert tool["page"]() == tool["PAGE"].read_text(), "run: python tools/reference.py"
