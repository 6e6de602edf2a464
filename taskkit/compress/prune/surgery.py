"""Make a network's layers narrower, in place. Importing this module imports Paddle.

The edit is a stored format, and needs no tracing to replay:
`{"kind": "prune", "tensors": {NAME: {"from": SHAPE, "to": SHAPE}}}`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import paddle
from paddle import nn

from taskkit.components import Node
from taskkit.model import weights
from taskkit.model.edits import Misfit

_CONVOLUTIONS = nn.Conv1D, nn.Conv2D, nn.Conv3D
_TRANSPOSED = nn.Conv1DTranspose, nn.Conv2DTranspose, nn.Conv3DTranspose
_NORMS = nn.BatchNorm1D, nn.BatchNorm2D, nn.BatchNorm3D

Slices = dict[tuple[str, int], np.ndarray]
"""Positions along an axis of a tensor, by the tensor's name and the axis."""


def cuttable(model: Any) -> dict[str, Any]:
    """The tensors of the layers that are known to work at another width."""
    kinds = *_CONVOLUTIONS, *_TRANSPOSED, *_NORMS, nn.Linear, nn.PReLU
    layers = [layer for layer in model.sublayers() if isinstance(layer, kinds)]
    known = {id(p) for layer in layers for p in layer.parameters(include_sublayers=False)}
    return {name: t for name, t in weights.tensors(model).items() if id(t) in known}


def cut(model: Any, removed: Slices) -> Node:
    """Take these slices out of the model, and give the edit that says so."""
    live = weights.tensors(model)
    arrays = {name: live[name].numpy() for name, _ in removed}
    for (name, axis), positions in removed.items():
        arrays[name] = np.delete(arrays[name], positions, axis)
    shapes = {n: {"from": list(live[n].shape), "to": list(a.shape)} for n, a in arrays.items()}
    _install(model, arrays)
    return {"kind": "prune", "tensors": shapes}


def replay(model: Any, edit: Node) -> None:
    """Cut a new network alike. Other axes may have any length, so a head for other classes fits."""
    live, arrays = weights.tensors(model), {}
    for name, shapes in edit["tensors"].items():
        if name not in live:
            raise Misfit(f"it has the pruned tensor {name}, which this network lacks")
        ours, before, after = list(live[name].shape), shapes["from"], shapes["to"]
        ends = [None if old == new else new for old, new in zip(before, after, strict=True)]
        if len(ours) != len(before) or any(e and ours[i] != before[i] for i, e in enumerate(ends)):
            raise Misfit(f"its {name} was pruned from {before}, and this network's is {ours}")
        arrays[name] = live[name].numpy()[tuple(map(slice, ends))]
    _install(model, arrays)


def _install(model: Any, arrays: Mapping[str, np.ndarray]) -> None:
    """Replace the parameters' values in place, so that each stays frozen, shared or regularised."""
    live = weights.tensors(model)
    for name, array in arrays.items():
        narrower = paddle.to_tensor(np.ascontiguousarray(array), place=live[name].place)
        live[name].get_tensor()._share_data_with(narrower.get_tensor())
    for layer in model.sublayers():
        if isinstance(layer, _CONVOLUTIONS + _TRANSPOSED):
            _recount(layer)
        elif isinstance(layer, _NORMS):
            layer._num_features = layer._mean.shape[0]


def _recount(conv: Any) -> None:
    """Update a convolution's channel counts. Only a depthwise one loses groups."""
    whole, per_group = conv.weight.shape[:2]
    transposed = isinstance(conv, _TRANSPOSED)
    if conv._groups == conv._in_channels > 1:
        conv._groups = whole if transposed else whole * conv._groups // conv._out_channels
    other = per_group * conv._groups
    conv._in_channels, conv._out_channels = (whole, other) if transposed else (other, whole)
