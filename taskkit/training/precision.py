"""Mixed precision: 16-bit operations on a GPU, and bfloat16 products on a CPU."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import paddle

from taskkit import runtime
from taskkit.config.sections import Settings
from taskkit.inference import device
from taskkit.logs import log
from taskkit.model import weights


class Precision:
    """The loss, evaluation and stored weights stay in float32.

    At level O2 a step runs on 16-bit copies of the weights, and the optimizer updates their float32
    masters.
    """

    _STATE = ("scale", "incr_count", "decr_count")

    def __init__(self, settings: Settings, model: Any, optimizer: Any) -> None:
        self._settings, self._mixed = settings, settings.use_amp and not device.on_cpu()
        self._rounding = settings.use_amp and device.on_cpu() and _rounds_on_cpu(settings)
        self.scaler: Any = None
        if self._mixed and settings.amp_dtype == "float16":
            self.scaler = paddle.amp.GradScaler(
                init_loss_scaling=settings.scale_loss,
                use_dynamic_loss_scaling=settings.use_dynamic_loss_scaling,
            )
        self.narrowed: list[Any] = []
        """The tensors that have masters."""
        if self._mixed and settings.amp_level == "O2":
            self._decorate(model, optimizer)

    def _decorate(self, model: Any, optimizer: Any) -> None:
        """Paddle would make its masters from the rounded weights, so give it the exact ones."""
        pairs = [(tensor, tensor.detach().clone()) for tensor in weights.tensors(model).values()]
        paddle.amp.decorate(model, optimizer, "O2", self._settings.amp_dtype, master_weight=True)
        for tensor, master in pairs:
            if tensor.dtype != master.dtype:
                # Under the same name, the optimizer's state is that of any other level.
                tensor.master, master.name = master, tensor.name
                optimizer._master_weights[tensor.name] = master
                self.narrowed.append(tensor)
        self.copy_masters(training=False)

    def copy_masters(self, training: bool) -> None:
        """Give the network its masters' values: rounded for training, and otherwise exact."""
        for tensor in self.narrowed:
            values = tensor.master.astype(self._settings.amp_dtype if training else "float32")
            tensor.get_tensor()._share_data_with(values.get_tensor())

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
