"""Public ImageNet weights: safetensors files with the names of torchvision and timm."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from paddle import nn
from safetensors import SafetensorError
from safetensors.numpy import load_file

import taskkit
from taskkit import Arrays, UserError, log

_KEY = "Architecture.Backbone.pretrained"
_WITHOUT = f"To train from scratch, add -o {_KEY}=null"
_RENAMED = {"running_mean": "_mean", "running_var": "_variance"}


@dataclass(frozen=True)
class Weights:
    """The record of a published file. `mean` and `std` are of RGB values from 0 to 1."""

    address: str
    revision: str
    sha256: str
    licence: str
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def fetch(self) -> Path:
        return taskkit.fetch(f"{self.address}@{self.revision}", self.sha256)


_RECORDS = (
    Weights(
        "hf://timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        "Apache-2.0",
    ),
    Weights(
        "hf://timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        "Apache-2.0",
    ),
)
PUBLISHED = {record.address: record for record in _RECORDS}


def load_into(backbone: nn.Layer, source: str, name: str, unused: tuple[str, ...]) -> None:
    """Set every tensor of `backbone`, which messages call `name`, or refuse. The file may also
    hold tensors whose names start with one of `unused`."""
    found = {key: array for key, array in read(source).items() if not key.startswith(unused)}
    live = backbone.state_dict()
    ours = {key: list(tensor.shape) for key, tensor in live.items()}
    theirs = {key: list(array.shape) for key, array in found.items()}
    if wrong := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
        first = wrong[0]
        raise UserError(
            f"{_KEY}: {source} does not hold a {name}: {len(wrong)} tensors differ. The first is "
            f"{first}, which is {theirs.get(first, 'absent')} there and "
            f"{ours.get(first, 'absent')} here. Set Architecture.Backbone.layers to the file's "
            "depth, or name other weights. For a taskkit checkpoint, use Global.pretrained_model."
        )
    for key, tensor in live.items():
        tensor.set_value(found[key].astype(np.float32))
    expects = "ImageNet weights expect RGB images with NormalizeImage's default mean and std."
    if known := PUBLISHED.get(source):
        expects = f"They expect RGB with mean {known.mean} and std {known.std} ({known.licence})."
    log.info(f"Loaded from {source}: all {len(live)} tensors of the {name} backbone. {expects}")


def read(source: str) -> Arrays:
    """The tensors at an address or in a local file, under Paddle's names."""
    path = Path(source).expanduser()
    if "://" in source:
        try:
            path = PUBLISHED[source].fetch() if source in PUBLISHED else taskkit.fetch(source)
        except UserError as error:
            raise UserError(f"{_KEY}: {error} {_WITHOUT}") from None
    if not path.is_file():
        raise UserError(
            f"{_KEY}: {path} is not a file. Name a .safetensors file or hf://owner/model. "
            f"{_WITHOUT}"
        )
    try:
        arrays = load_file(path)
    except (SafetensorError, OSError, TypeError) as error:
        raise UserError(
            f"{_KEY}: cannot read {path} ({error}). It must be a safetensors file of float32 or "
            "float16 weights; .pth and .bin files are pickles, and are not read."
        ) from None
    converted = {}
    for key, array in arrays.items():
        layer, dot, kind = key.rpartition(".")
        if kind != "num_batches_tracked":
            converted[layer + dot + _RENAMED.get(kind, kind)] = array
    return converted
