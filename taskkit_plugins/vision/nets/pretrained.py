"""Published weights for backbones: their records, and reading their safetensors files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from paddle import nn
from safetensors import SafetensorError
from safetensors.numpy import load_file

import taskkit
from taskkit import Arrays, UserError, counted, log

_KEY = "Architecture.Backbone.pretrained"
_WITHOUT = f"To train from scratch, add -o {_KEY}=null"
_RENAMED = {"running_mean": "_mean", "running_var": "_variance"}
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Weights:
    """The record of a published file. `mean` and `std` are of RGB values from 0 to 1."""

    address: str
    revision: str
    sha256: str
    licence: str
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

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
    Weights(
        "hf://facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        "Apache-2.0",
    ),
    Weights(  # `ViT` folds this file's own mean and deviation, 0.5 and 0.5, into its first layer
        "hf://google/vit-base-patch16-224",
        "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
        "1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d",
        "Apache-2.0",
    ),
)
PUBLISHED = {record.address: record for record in _RECORDS}


def fit_bands(weights: Arrays, model: nn.Layer, bands: int) -> Arrays:
    """Adapt the convolutions that read RGB to a model that reads `bands`.

    The first three bands keep the colours' kernels, and others start from their mean. All are
    scaled so that a grey image gives what it did.
    """
    fitted = {}
    for name, tensor in model.state_dict().items():
        shape, kernel = tensor.shape, weights.get(name, np.empty(0))
        reads_rgb = kernel.ndim == 4 and kernel.shape[1] == 3 != bands
        if reads_rgb and list(shape) == [len(kernel), bands, *kernel.shape[2:]]:
            more = (0, 0), (0, max(0, bands - 3)), (0, 0), (0, 0)
            fitted[name] = np.pad(kernel, more, "mean")[:, :bands] * (3 / bands)
    if fitted:
        log.info("The first layer is adapted from RGB to %s", counted(bands, "band"))
    return weights | fitted


def set_weights(backbone: nn.Layer, found: Arrays, source: str, name: str, remedy: str) -> None:
    """Set every tensor of `backbone`, which messages call `name`, or refuse."""
    live = backbone.state_dict()
    found = fit_bands(found, backbone, backbone.in_channels)
    ours = {key: list(tensor.shape) for key, tensor in live.items()}
    theirs = {key: list(array.shape) for key, array in found.items()}
    if wrong := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
        first = wrong[0]
        raise UserError(
            f"{_KEY}: {source} does not hold a {name}: it differs in "
            f"{counted(len(wrong), 'tensor')}. The first is "
            f"{first}, which is {theirs.get(first, 'absent')} there and "
            f"{ours.get(first, 'absent')} here. {remedy}, or name other weights. For a taskkit "
            "checkpoint, use Global.pretrained_model."
        )
    for key, tensor in live.items():
        tensor.set_value(np.ascontiguousarray(found[key], np.float32))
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
