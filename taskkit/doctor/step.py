"""Take one training step on the device and one on the CPU. Importing this module imports Paddle."""

import logging
from typing import Any

import numpy as np
import paddle

from taskkit import runtime
from taskkit.config.registry import registries
from taskkit.config.sections import Settings
from taskkit.inference import device
from taskkit.logs import filtered, log
from taskkit.model import weights

_TOLERANCE = 0.01  # a GPU multiplies with ten bits of mantissa
_RATE = 0.01


def try_device() -> tuple[dict[str, str], list[str]]:
    """Return what is in force, by topic, and the problems."""
    device.select(Settings())
    facts = {"Device": device.describe().removeprefix("Device: "), "Threads": runtime.describe()}
    records: list[logging.LogRecord] = []

    def divert(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    log.setLevel(logging.INFO)
    with filtered(divert):
        for self_test in dict.fromkeys(registry.task.self_test for registry in registries()[0]):
            self_test()
    problems = [record.getMessage() for record in records if record.levelno > logging.INFO]
    if told := [record.getMessage() for record in records if record.levelno <= logging.INFO]:
        facts["Tasks' setup"] = "; ".join(told)

    place = paddle.get_device()
    first, (before, after), ours = _step(place, None)
    theirs = _step("cpu", first)[2]
    difference = float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    facts["A step"] = f"on {place}, it takes the loss from {before:.4f} to {after:.4f}"
    if place != "cpu":
        facts["A step"] += f", and its update is within {difference:.1e} of the CPU's"
    if not (after < before and difference < _TOLERANCE):
        problems.append(
            f"A step on {place} comes out wrong: its update is {difference:.1%} away from the "
            "CPU's, or does not lower the loss. Install Paddle again, with the line above."
        )
    return facts, problems


def _step(place: str, start: Any) -> tuple[Any, list[float], np.ndarray]:
    """Return the first weights, the loss before and after, and the change of the weights."""
    paddle.set_device(place)
    paddle.seed(0)
    nn = paddle.nn
    layers = nn.Conv2D(3, 8, 3), nn.BatchNorm2D(8), nn.Tanh(), nn.Flatten(), nn.Linear(8 * 36, 4)
    model = nn.Sequential(*layers)
    weights.write(model, start := start or weights.read(model))
    images = paddle.to_tensor(np.random.default_rng(0).normal(size=(4, 3, 8, 8)), "float32")
    optimizer = paddle.optimizer.SGD(_RATE, model.parameters())
    loss = nn.functional.cross_entropy(model(images), paddle.arange(4))
    loss.backward()
    optimizer.step()
    losses = [loss.item(), nn.functional.cross_entropy(model(images), paddle.arange(4)).item()]
    moved = {name: now.numpy() for name, now in model.named_parameters() if not now.stop_gradient}
    return start, losses, np.concatenate([(moved[name] - start[name]).ravel() for name in moved])
