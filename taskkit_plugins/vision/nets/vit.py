"""The vision transformer (Dosovitskiy et al., 2021), with DINOv2's or Google's weights."""

import re
from typing import Literal, NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import NonNegativeInt, PositiveInt

from taskkit import Arrays, UserError
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets.network import Backbone
from taskkit_plugins.vision.nets.pretrained import IMAGENET_MEAN, IMAGENET_STD, read, set_weights


class _Model(NamedTuple):
    width: int
    depth: int
    heads: int
    patch: int
    grid: int
    """The side of the stored position embeddings, in patches."""
    epsilon: float = 1e-6
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD


_MODELS = {
    "dinov2-small": _Model(384, 12, 6, 14, 37),
    "vit-base-patch16-224": _Model(768, 12, 12, 16, 14, 1e-12, (0.5,) * 3, (0.5,) * 3),
    "tiny": _Model(48, 2, 2, 14, 4),
}
_SMALL = nn.initializer.TruncatedNormal(std=0.02)


class _Block(nn.Layer):
    def __init__(self, model: _Model) -> None:
        super().__init__()
        width, self.heads = model.width, model.heads
        self.norm1, self.norm2 = (fast.LayerNorm(width, model.epsilon) for _ in range(2))
        self.qkv = fast.Linear(width, 3 * width, _SMALL)
        self.proj = fast.Linear(width, width, _SMALL)
        self.fc1 = fast.Linear(width, 4 * width, _SMALL)
        self.fc2 = fast.Linear(4 * width, width, _SMALL)

    def forward(self, x: Tensor) -> Tensor:
        x = fast.add(x, self.proj(fast.self_attention(self.qkv(self.norm1(x)), self.heads)))
        return fast.add(x, self.fc2(fast.activate(self.fc1(self.norm2(x)), "gelu")))


class ViT(Backbone):
    """A vision transformer for images of any size. Pixels beyond the last whole patch are unseen.

    It gives a map for each block in `maps`, counted from 1. Without `maps` it gives one of 1 x 1:
    the class token beside the patches' mean. `pretrained` is `hf://owner/model`, a URL or a
    safetensors file, and then only the last `trained_blocks` are trained. Whichever the model, it
    takes RGB with NormalizeImage's default numbers. `tiny` has no published weights.
    """

    def __init__(
        self,
        in_channels: int,
        /,
        model: Literal["dinov2-small", "vit-base-patch16-224", "tiny"] = "dinov2-small",
        pretrained: str | None = None,
        trained_blocks: NonNegativeInt = 0,
        maps: list[PositiveInt] | None = None,
    ) -> None:
        super().__init__()
        size = self._size = _MODELS[model]
        self.in_channels = in_channels
        self._model, self.pretrained, self._maps = model, pretrained, sorted(set(maps or ()))
        if max([trained_blocks, *self._maps]) > size.depth:
            raise UserError(f"{model} has {size.depth} blocks. Lower maps or trained_blocks.")
        self.channels = [size.width] * len(self._maps) or [2 * size.width]
        self.strides = [size.patch] * len(self.channels)
        self.patches = fast.Conv2D(in_channels, size.width, size.patch, size.patch)
        self.token = self.create_parameter([1, 1, size.width], _SMALL)
        self.positions = self.create_parameter([1, size.width, size.grid, size.grid], _SMALL)
        depth = max(self._maps, default=size.depth)
        self.blocks = nn.LayerList([_Block(size) for _ in range(depth)])
        self.norm = fast.LayerNorm(size.width, size.epsilon)
        self._fixed = max(0, depth - trained_blocks) if pretrained else 0
        if pretrained:
            trained = [*self.blocks[self._fixed :], *[self.norm] * bool(trained_blocks)]
            for parameter in self.parameters():
                parameter.stop_gradient = True
            for parameter in (p for layer in trained for p in layer.parameters()):
                parameter.stop_gradient = False
            earlier = sum(block <= self._fixed for block in self._maps)
            self.frozen_outputs = 2 + earlier if trained_blocks else len(self.channels)

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        return self.run_rest(self.run_frozen(x))

    def run_frozen(self, x: Tensor) -> list[Tensor]:
        """Give the results if no block is left, and otherwise the state that `_through` takes."""
        if paddle.in_dynamic_mode() and min(x.shape[2:]) < self._size.patch:
            raise UserError(f"ViT needs images of at least {self._size.patch} pixels a side.")
        patches = self.patches(x)
        patches = patches + F.interpolate(self.positions, patches.shape[2:], mode="bicubic")
        state = [self.token.expand([patches.shape[0], -1, -1]), patches.transpose([0, 2, 3, 1])]
        state = self._through(state, 0, self._fixed)
        return state if self._fixed < len(self.blocks) else self._results(state)

    def run_rest(self, features: list[Tensor]) -> Tensor | list[Tensor]:
        if self._fixed < len(self.blocks):
            features = self._results(self._through(features, self._fixed, len(self.blocks)))
        return features if len(features) > 1 else features[0]

    def _through(self, state: list[Tensor], start: int, stop: int) -> list[Tensor]:
        """Run some blocks on the class token and the patches. Any maps so far follow those two."""
        token, patches, *maps = state
        shape = [0, patches.shape[1], patches.shape[2], self._size.width]
        x = paddle.concat([token, patches.flatten(1, 2)], axis=1)
        for index in range(start, stop):
            x = self.blocks[index](x)
            if index + 1 in self._maps:
                maps.append(x[:, 1:].reshape(shape))
        return [x[:, :1], x[:, 1:].reshape(shape), *maps]

    def _results(self, state: list[Tensor]) -> list[Tensor]:
        token, patches, *maps = state
        if self._maps:
            return [self.norm(one).transpose([0, 3, 1, 2]) for one in maps]
        mean = self.norm(patches).flatten(1, 2).mean(axis=1, keepdim=True)
        return [paddle.concat([self.norm(token), mean], axis=2).reshape([0, -1, 1, 1])]

    def load_pretrained(self) -> None:
        if self.pretrained:
            remedy = "Set Architecture.Backbone.model to the file's"
            try:
                found = _converted(read(self.pretrained), self._size, len(self.blocks))
            except (KeyError, ValueError):
                raise UserError(
                    f"Architecture.Backbone.pretrained: {self.pretrained} does not hold "
                    f"{self._model} as `transformers` stores it. {remedy}, or name other weights."
                ) from None
            set_weights(self, found, self.pretrained, f"ViT ({self._model})", remedy)


_DINO_NAMES = {
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "intermediate.dense": "mlp.fc1",
    r"(?<=\d\.)output.dense": "mlp.fc2",
    r"^(vit|dinov2)\.": "",
}


def _converted(file: Arrays, model: _Model, depth: int) -> Arrays:
    """Rename the tensors of `transformers`, and fold into them what needs no layer of its own."""
    for old, new in _DINO_NAMES.items():
        file = {re.sub(old, new, name): array.astype(np.float32) for name, array in file.items()}
    positions = file["embeddings.position_embeddings"]
    kernel = file["embeddings.patch_embeddings.projection.weight"]
    # The file's own normalisation is a linear function of ImageNet's.
    gain = np.divide(IMAGENET_STD, model.std)
    shift = np.subtract(IMAGENET_MEAN, model.mean) / model.std
    found = {
        "token": file["embeddings.cls_token"] + positions[:, :1],
        "positions": positions[0, 1:].T.reshape(1, -1, model.grid, model.grid),
        "patches.weight": kernel * gain[:, None, None],
        "patches.bias": file["embeddings.patch_embeddings.projection.bias"]
        + kernel.sum((2, 3)) @ shift,
    }
    for kind in ("weight", "bias"):
        found[f"norm.{kind}"] = file[f"layernorm.{kind}"]
        for index in range(depth):
            at = f"encoder.layer.{index}"
            thirds = (f"{at}.attention.attention.{third}" for third in ("query", "key", "value"))
            scales = [file.get(f"{at}.layer_scale{number}.lambda1", 1) for number in (1, 2)]
            block = {
                "norm1": file[f"{at}.norm1.{kind}"],
                "qkv": np.concatenate([file[f"{third}.{kind}"] for third in thirds]).T,
                "proj": file[f"{at}.attention.output.dense.{kind}"].T * scales[0],
                "norm2": file[f"{at}.norm2.{kind}"],
                "fc1": file[f"{at}.mlp.fc1.{kind}"].T,
                "fc2": file[f"{at}.mlp.fc2.{kind}"].T * scales[1],
            }
            found |= {f"blocks.{index}.{name}.{kind}": array for name, array in block.items()}
    return found
