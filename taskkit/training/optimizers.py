"""Optimizers: Paddle's, with their state keyed by parameter name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import paddle
from pydantic import NonNegativeFloat, PositiveFloat

from taskkit.components import Builder, Kind
from taskkit.errors import UserError
from taskkit.model.weights import in_parts, require_parts
from taskkit.training.schedules import Share


@dataclass
class L2:
    """Adds `factor` times each weight to its gradient."""

    factor: NonNegativeFloat = 0.0


@dataclass(kw_only=True)
class Optimizer:
    """The keys that all optimizers take. A part is a sublayer's dotted name, such as `backbone`."""

    lr: Annotated[Builder, Kind("lr")]
    regularizer: Annotated[Builder | None, Kind("regularizer")] = None
    clip_norm: PositiveFloat | None = None
    clip_norm_global: PositiveFloat | None = None
    freeze: list[str] = field(default_factory=list)
    lr_scale: dict[str, NonNegativeFloat] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.clip_norm and self.clip_norm_global:
            raise UserError("clip_norm and clip_norm_global are both set; keep one.")
        self.schedule = self.lr()
        self._l2 = self.regularizer().factor if self.regularizer else 0.0

    def create(self, **common: Any) -> Any:
        """Build Paddle's optimizer. `common` holds its parameters, clipping and weight decay."""
        raise NotImplementedError

    def attach(self, model: Any) -> None:
        named = dict(model.named_parameters())
        require_parts("Optimizer.freeze", self.freeze, named)
        require_parts("Optimizer.lr_scale", self.lr_scale, named)
        self._model = model
        self._frozen = [layer for n, layer in model.named_sublayers() if in_parts(n, self.freeze)]
        for name, parameter in named.items():
            if in_parts(name, self.freeze):
                parameter.stop_gradient = True
            if scaled := [part for part in self.lr_scale if in_parts(name, [part])]:
                parameter.optimize_attr["learning_rate"] *= self.lr_scale[max(scaled, key=len)]
        self.parameters = {name: p for name, p in named.items() if not p.stop_gradient}
        if not self.parameters:
            raise UserError("Optimizer.freeze leaves nothing to train; remove a part from it.")
        clip = None
        if self.clip_norm:
            clip = paddle.nn.ClipGradByNorm(self.clip_norm)
        elif self.clip_norm_global:
            clip = paddle.nn.ClipGradByGlobalNorm(self.clip_norm_global)
        trained, decay = list(self.parameters.values()), self._l2 or None
        self.inner = self.create(parameters=trained, grad_clip=clip, weight_decay=decay)

    def start_training(self) -> None:
        """Enter training mode, except in frozen parts, whose BatchNorm statistics stay too."""
        self._model.train()
        for layer in self._frozen:
            layer.training = False

    def step(self, rate: float, scaler: Any = None) -> None:
        self.inner.set_lr(float(rate))
        if scaler:
            scaler.step(self.inner)
            scaler.update()
        else:
            self.inner.step()
        self.inner.clear_grad(set_to_zero=False)

    def _slots(self) -> dict[str, Any]:
        """Key the state by the model's names. Paddle's follow process-wide counters."""
        names = {parameter.name: name for name, parameter in self.parameters.items()}
        slots = {}
        for key, tensor in self.inner.state_dict().items():
            cuts = (at for at in range(len(key), 0, -1) if key[:at] in names and key[at] == "_")
            if cut := next(cuts, None):
                slots[f"{names[key[:cut]]}/{key[cut + 1 :].rsplit('_', 1)[0]}"] = tensor
        return slots

    def state(self) -> dict[str, np.ndarray]:
        return {key: tensor.numpy() for key, tensor in self._slots().items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Load the state. Paddle creates it at the first update, so make an empty one first."""
        if not state:
            return
        updated = {key.rpartition("/")[0] for key in state}
        paddle.add_n([(self.parameters[name] * 0).sum() for name in updated]).backward()
        self.step(0.0)
        for key, tensor in self._slots().items():
            tensor.set_value(state[key])


@dataclass(kw_only=True)
class Momentum(Optimizer):
    """Stochastic gradient descent with momentum."""

    momentum: Share = 0.9
    use_nesterov: bool = False

    def create(self, **common: Any) -> Any:
        return paddle.optimizer.Momentum(
            momentum=self.momentum, use_nesterov=self.use_nesterov, **common
        )


@dataclass(kw_only=True)
class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015)."""

    beta1: Share = 0.9
    beta2: Share = 0.999
    epsilon: PositiveFloat = 1e-8

    def create(self, **common: Any) -> Any:
        return paddle.optimizer.Adam(0.0, self.beta1, self.beta2, self.epsilon, **common)


@dataclass(kw_only=True)
class AdamW(Adam):
    """Adam with decoupled weight decay. `no_weight_decay_name` holds pieces of the names of
    exempt parameters, separated by spaces."""

    weight_decay: NonNegativeFloat = 0.01
    no_weight_decay_name: str = ""
    one_dim_param_no_weight_decay: bool = False

    def create(self, **common: Any) -> Any:
        if self._l2:
            raise UserError("Optimizer.regularizer: AdamW takes weight_decay instead; remove it.")
        decayed = {
            parameter.name
            for name, parameter in self.parameters.items()
            if not (self.one_dim_param_no_weight_decay and parameter.ndim <= 1)
            and not any(piece in name for piece in self.no_weight_decay_name.split())
        }
        common |= {"weight_decay": self.weight_decay, "apply_decay_param_fun": decayed.__contains__}
        return paddle.optimizer.AdamW(0.0, self.beta1, self.beta2, self.epsilon, **common)
