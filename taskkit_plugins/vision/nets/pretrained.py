"""Public ImageNet weights: safetensors files with the names of torchvision and timm."""

import logging
from pathlib import Path

import numpy as np
from paddle import nn
from safetensors import SafetensorError
from safetensors.numpy import load_file

from taskkit import UserError

log = logging.getLogger("taskkit")

_KEY = "Architecture.Backbone.pretrained"
_WITHOUT = f"To train from scratch, add -o {_KEY}=null"
_HUB, _FILE, _TIMEOUT = "hf://", "model.safetensors", 10
_RENAMED = {"running_mean": "_mean", "running_var": "_variance"}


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
    log.info(
        f"Loaded from {source}: all {len(live)} tensors of the {name} backbone. "
        "ImageNet weights expect RGB images with NormalizeImage's default mean and std."
    )


def read(source: str) -> dict[str, np.ndarray]:
    """The tensors of `hf://owner/model` or a local file, under Paddle's names."""
    path = _download(source) if source.startswith(_HUB) else Path(source).expanduser()
    if not path.is_file():
        raise UserError(
            f"{_KEY}: {path} is not a file. Name a .safetensors file or {_HUB}owner/model. "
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


def _download(source: str) -> Path:
    import huggingface_hub as hub

    repository = source.removeprefix(_HUB)
    try:
        cached = hub.try_to_load_from_cache(repository, _FILE)
        if isinstance(cached, str):
            return Path(cached)
        # The download alone would retry an unreachable hub for minutes.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, _FILE), timeout=_TIMEOUT)
        log.info(f"Downloading {source}")
        return Path(hub.hf_hub_download(repository, _FILE))
    except Exception as error:  # the hub's HTTP library, and so its errors, vary by version
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"{_KEY}: cannot fetch {source} ({reason}). Check the name and the connection, or "
            f"set the key to a local copy of its {_FILE}. {_WITHOUT}"
        ) from None
