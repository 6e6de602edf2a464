"""Everything that depends on the device. Importing this module imports Paddle."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import paddle

from taskkit import distributed, runtime
from taskkit.components import Batch, optional
from taskkit.config.sections import Settings
from taskkit.errors import UserError
from taskkit.logs import log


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
    number = int(os.environ.get("FLAGS_selected_gpus", "0").split(",")[0])  # noqa: SIM112
    if wanted and has_gpu and number >= paddle.device.cuda.device_count():
        raise UserError("--nproc: there are more ranks than GPUs. Lower it, to one rank a GPU.")
    paddle.set_device(f"gpu:{number}" if wanted and has_gpu else "cpu")
    distributed.join(on_cpu())


def on_cpu() -> bool:
    return paddle.get_device() == "cpu"


def describe() -> str:
    """Name the device and Paddle's build, for the log."""
    name = "" if on_cpu() else f" ({paddle.device.cuda.get_device_name()})"
    build = f"CUDA {paddle.version.cuda()}" if paddle.is_compiled_with_cuda() else "the CPU"
    return f"Device: {paddle.get_device()}{name}, with Paddle {paddle.__version__} for {build}"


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


def inputs_of(model: Any, batch: Batch) -> list[Any]:
    """Pick the fields that the network names, in its order."""
    names = [*model.inputs, *(optional(model, "train_inputs") if model.training else ())]
    for name in names:
        if name not in batch:
            raise UserError(
                f"The network reads '{name}', but the batch has only {', '.join(batch)}. "
                "Check the transforms and KeepKeys."
            )
        if not isinstance(batch[name], paddle.Tensor):
            raise UserError(
                f"'{name}' is not an array of one shape throughout the batch with "
                f"{batch['meta'][0]['source']}. Add a transform that resizes, crops or pads it, "
                f"or set Train.loader.split_by_shape to [{name}]."
            )
    return [batch[name] for name in names]


def infer(model: Any, batch: Batch) -> dict[str, Any]:
    """Run a network that is in evaluation mode, and return its outputs as arrays."""
    inputs = {name: batch[name] for name in model.inputs if name in batch}
    with paddle.no_grad():
        return to_arrays(model(*inputs_of(model, batch | to_tensors(inputs))))


def compiled(model: Any) -> Any:
    """Wrap the model as a static graph for training. Evaluation, whose shapes vary, avoids it."""

    def run(inputs: list[Any]) -> Any:
        return model(*inputs)

    graph = paddle.jit.to_static(run, full_graph=True, backend=None)

    class Static(paddle.nn.Layer):
        def __init__(self) -> None:
            super().__init__()
            self.model = model  # for DataParallel, which looks for the parameters

        def forward(self, *inputs: Any) -> Any:
            return graph(list(inputs))

    if on_cpu():
        log.warning("Global.to_static sets the tuned CPU layers aside, so expect it to be slower")
    return Static()


def synchronize_batch_norm(model: Any) -> None:
    """Make BatchNorm span the ranks. Paddle's own converter would drop what a subclass adds."""
    if on_cpu():
        log.warning("Global.use_sync_bn has no effect on a CPU: each rank normalises its own part")
        return
    plain = (paddle.nn.BatchNorm1D, paddle.nn.BatchNorm2D, paddle.nn.BatchNorm3D)
    for layer in model.sublayers():
        if type(layer) in plain:
            layer.__class__ = paddle.nn.SyncBatchNorm
        elif isinstance(layer, plain):
            # The subclass's own base has this method too, with another signature.
            check = {"_check_data_format": paddle.nn.SyncBatchNorm._check_data_format}
            bases = type(layer), paddle.nn.SyncBatchNorm
            layer.__class__ = type(type(layer).__name__, bases, check)


class Precision:
    """Mixed precision. The weights, the loss and evaluation stay in float32."""

    _STATE = ("scale", "incr_count", "decr_count")

    def __init__(self, settings: Settings) -> None:
        self._settings, self._mixed = settings, settings.use_amp and not on_cpu()
        self._rounding = settings.use_amp and on_cpu() and _rounds_on_cpu(settings)
        self.scaler: Any = None
        if self._mixed and settings.amp_dtype == "float16":
            self.scaler = paddle.amp.GradScaler(
                init_loss_scaling=settings.scale_loss,
                use_dynamic_loss_scaling=settings.use_dynamic_loss_scaling,
            )

    def forward(self, network: Any, inputs: list[Any]) -> dict[str, Any]:
        if not self._mixed:
            with runtime.bfloat16_products() if self._rounding else nullcontext():
                return network(*inputs)
        with paddle.amp.auto_cast(
            custom_white_list=self._settings.amp_custom_white_list,
            custom_black_list=self._settings.amp_custom_black_list,
            level=self._settings.amp_level,
            dtype=self._settings.amp_dtype,
        ):
            outputs = network(*inputs)
        return paddle.utils.map_structure(_widened, outputs)

    def backward(self, loss: Any) -> None:
        (self.scaler.scale(loss) if self.scaler else loss).backward()

    def state(self) -> dict[str, np.ndarray]:
        state = self.scaler.state_dict() if self.scaler else {}
        return {key: np.asarray(state[key]) for key in self._STATE if key in state}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        if self.scaler and state:
            values = {
                key: array if key == "scale" else array.item() for key, array in state.items()
            }
            self.scaler.load_state_dict(self.scaler.state_dict() | values)


def _rounds_on_cpu(settings: Settings) -> bool:
    """Decide whether the CPU multiplies in bfloat16, and say which way and why."""
    if settings.amp_dtype != "bfloat16":
        reason = "has no effect on a CPU unless Global.amp_dtype is bfloat16"
    elif not runtime.has_instructions("bfloat16"):
        reason = "has no effect, as this processor has no bfloat16 instructions"
    elif settings.to_static or not runtime.tuned_layers():
        reason = "has no effect on a CPU without the tuned layers"
    else:
        log.info("Mixed precision: the tuned CPU layers multiply in bfloat16, and sum in float32")
        return True
    log.warning("Global.use_amp %s: training in float32", reason)
    return False


def _widened(value: Any) -> Any:
    narrow = isinstance(value, paddle.Tensor) and value.dtype in (paddle.float16, paddle.bfloat16)
    return value.astype("float32") if narrow else value
