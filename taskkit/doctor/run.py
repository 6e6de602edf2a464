"""Gather the facts and the problems. Paddle runs in a child, as a wrong build can crash it."""

import os
import platform
from contextlib import closing
from importlib.metadata import version
from typing import Any, NamedTuple

from taskkit import runtime
from taskkit.config.registry import registries
from taskkit.doctor import packages
from taskkit.errors import UserError, gist
from taskkit.process import Child, Payload


class Diagnosis(NamedTuple):
    facts: dict[str, str]
    problems: list[str]


def diagnose() -> Diagnosis:
    cuda, paddle = packages.driver_cuda(), packages.providers("paddle")
    tasks, broken = registries()
    extras = [name for name, package in packages.EXTRAS.items() if packages.installed(package)]
    lacking = ", ".join(name for name in packages.EXTRAS if name not in extras)
    facts = {
        "taskkit": f"{version('taskkit')}, on Python {platform.python_version()}",
        "System": platform.platform(),
        "GPU driver": "NVIDIA's, for CUDA up to {}.{}".format(*cuda) if cuda else "none found",
        "Paddle": _listed(paddle),
        "Engines": _listed(packages.providers("onnxruntime") | packages.installed("openvino")),
        "Extras": (", ".join(extras) or "none") + f" (not installed: {lacking})" * bool(lacking),
        "Tasks": ", ".join(task.name for task in tasks),
        "Cache": str(runtime.cache_folder("")),
    }
    problems, line = [*packages.clashes(), *broken], packages.install_line(cuda)
    if not paddle:
        problems.append("Paddle is not installed, so nothing can train. Use the line above.")
    else:
        more, faults = _in_child()
        facts, problems = facts | more, problems + faults
        if "gpu" in line and facts.get("Device", "").startswith("cpu"):
            problems.append(
                "This machine has a GPU, and Paddle does not use it. Run `python -m pip uninstall "
                f"{' '.join(paddle)}`, and then the line above."
            )
    return Diagnosis(facts | {"To reinstall": line}, problems)


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {number}" for name, number in versions.items()) or "not installed"


def _in_child() -> Diagnosis:
    payload = Payload({"try": _try_device})
    with payload.file, closing(Child("Paddle", payload, os.environ)) as child:
        try:
            return Diagnosis(*child.submit("try", None).result())
        except (RuntimeError, UserError) as error:
            remedy = "Install it again, with the line above."
            return Diagnosis({}, [f"Paddle cannot take a step: {gist(error)} {remedy}"])


def _try_device(_: None) -> Any:
    from taskkit.doctor.step import try_device

    return try_device()
