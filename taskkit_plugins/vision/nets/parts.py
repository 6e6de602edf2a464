"""Parts of a `Network` as networks of their own, which share its layers."""

from typing import Any

from paddle import Tensor

from taskkit import Architecture
from taskkit_plugins.vision import fast


def _names(backbone: Any) -> list[str]:
    return [f"frozen_{index}" for index in range(backbone.frozen_outputs)]


def pooled(maps: Tensor | list[Tensor]) -> Tensor:
    """Average the last map, to a vector for each image."""
    return fast.global_pool(maps[-1] if isinstance(maps, list) else maps).flatten(1)


class _OfBackbone(Architecture):
    inputs = ("image",)

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone


def split(network: Any) -> tuple[Architecture, Architecture] | None:
    """Split a network that has a `backbone` and `from_maps`, if the former has a frozen part."""
    if getattr(network.backbone, "frozen_outputs", 0):
        return FrozenPart(network.backbone), AfterFrozenPart(network)
    return None


class Embedding(_OfBackbone):
    reads_image_twice = False

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return self.from_maps(self.backbone(image), image)

    def from_maps(self, maps: Tensor | list[Tensor], image: Tensor | None) -> dict[str, Tensor]:
        return {"embedding": pooled(maps)}

    def split_frozen(self) -> tuple[Architecture, Architecture] | None:
        return split(self)


class FrozenPart(_OfBackbone):
    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return dict(zip(_names(self.backbone), self.backbone.run_frozen(image), strict=True))


class AfterFrozenPart(Architecture):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.inputs = [*_names(network.backbone), *["image"] * network.reads_image_twice]

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        backbone, count = self.network.backbone, self.network.backbone.frozen_outputs
        image = inputs[count] if len(inputs) > count else None
        return self.network.from_maps(backbone.run_rest(list(inputs[:count])), image)
