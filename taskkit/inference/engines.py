"""What runs a network, seen from outside; and the engine that is Paddle's own layers."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

from taskkit.components import Batch
from taskkit.errors import UserError


class Network(Protocol):
    """Any thread may call it."""

    inputs: Sequence[str]
    on_cpu: bool
    model: Any
    """The Paddle layer, or the engine's own object, that does the work."""

    def __call__(self, batch: Batch, /) -> dict[str, Any]: ...


class Layers:
    """An architecture with its weights, as training evaluates it."""

    _turn = threading.RLock()  # for all networks, as Paddle's modes belong to the process

    def __init__(self, model: Any) -> None:
        from taskkit.inference import device

        self.model, self._infer = model, device.infer
        self.inputs: Sequence[str] = model.inputs
        self.on_cpu = device.on_cpu()

    def __call__(self, batch: Batch) -> dict[str, Any]:
        with self._turn:
            return self._infer(self.model, batch)


class Unfit(UserError):
    """These inputs do not fit an exported graph, though others may."""

    def __init__(self, batch: Batch, cause: str) -> None:
        super().__init__(f"{batch['meta'][0]['source']}: {cause}")
        self.cause = cause
