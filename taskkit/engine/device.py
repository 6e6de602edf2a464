"""Everything that depends on the device. Importing this module imports Paddle."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import paddle

from taskkit.config.sections import Settings
from taskkit.errors import UserError
from taskkit.task import Batch

log = logging.getLogger("taskkit")


def select(settings: Settings) -> None:
    has_gpu = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
    if settings.device == "gpu" and not has_gpu:
        raise UserError(
            "Global.device: gpu, but Paddle finds none. Install paddlepaddle-gpu on a machine "
            "with a GPU, or set Global.device to cpu."
        )
    automatic = settings.device == "auto"
    if automatic and settings.use_gpu and not has_gpu:
        log.warning("Global.use_gpu is true, but Paddle finds no GPU: running on the CPU")
    wanted = settings.device == "gpu" or (automatic and settings.use_gpu is not False)
    paddle.set_device("gpu" if wanted and has_gpu else "cpu")


def on_cpu() -> bool:
    return paddle.get_device() == "cpu"


def reseed(*position: int) -> None:
    paddle.seed(int(np.random.SeedSequence(position).generate_state(1)[0] >> 1))


def to_tensors(batch: Batch) -> Batch:
    return {
        key: paddle.to_tensor(value) if isinstance(value, np.ndarray) else value
        for key, value in batch.items()
    }


def to_arrays(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value.numpy() if isinstance(value, paddle.Tensor) else value
        for key, value in values.items()
    }


def forward(model: Any, batch: Batch) -> dict[str, Any]:
    """Call the network with the fields that it names."""
    names = [*model.inputs, *(getattr(model, "train_inputs", ()) if model.training else ())]
    for name in names:
        if name not in batch:
            raise UserError(
                f"The network reads '{name}', but the batch has only {', '.join(batch)}. "
                "Check the transforms and KeepKeys."
            )
        if not isinstance(batch[name], paddle.Tensor):
            raise UserError(
                f"'{name}' is not an array of one shape throughout the batch with "
                f"{batch['meta'][0]['source']}. Add a transform that resizes, crops or pads it."
            )
    return model(*(batch[name] for name in names))


def infer(model: Any, batch: Batch) -> dict[str, Any]:
    """Outputs as arrays, for a network in evaluation mode."""
    inputs = {name: batch[name] for name in model.inputs if name in batch}
    with paddle.no_grad():
        return to_arrays(forward(model, batch | to_tensors(inputs)))
