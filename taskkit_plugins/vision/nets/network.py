"""The architecture of most image tasks, and what a backbone states so that its parts fit."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Annotated, Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import PositiveInt

from taskkit import Architecture, Builder, Kind, Shared, UserError
from taskkit_plugins.vision.nets.parts import Embedding, split

_REMEDY = (
    "Choose another Architecture.Backbone, or change its keys: a ResNet gives strides 4, 8, 16 "
    "and 32 with stages: 4 and output_stride: 32."
)


class Network(Architecture):
    """A backbone, a neck if any, and a head, each built with the `out_channels` of the one before.

    The head returns a dict. A rectifier maps an image to an image; none is built in.
    """

    inputs: tuple[str, ...] = ("image",)
    reads_image_twice = False
    """Whether `from_maps` needs the image."""

    def __init__(
        self,
        Backbone: Annotated[Builder, Kind("backbone")],
        Head: Annotated[Builder, Kind("head")],
        Neck: Annotated[Builder | None, Kind("neck")] = None,
        Transform: Annotated[Builder | None, Kind("rectifier")] = None,
        in_channels: PositiveInt = 3,
        bands: Shared[PositiveInt | None] = None,
    ) -> None:
        super().__init__()
        in_channels = bands or in_channels
        self.transform = Transform(in_channels) if Transform else None
        self.backbone = Backbone(in_channels)
        self.neck = Neck(self.backbone.out_channels) if Neck else None
        self.head = Head((self.backbone if self.neck is None else self.neck).out_channels)

    def maps(self, image: Tensor) -> Tensor | list[Tensor]:
        """What the backbone gives."""
        if self.training:  # a model that was stored with the wrong strides still predicts
            self._require_fit()
        return self.backbone(image if self.transform is None else self.transform(image))

    def features(self, image: Tensor) -> Tensor | list[Tensor]:
        """What the head reads."""
        maps = self.maps(image)
        return maps if self.neck is None else self.neck(maps)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return self.from_maps(self.maps(image), image)

    def from_maps(self, maps: Tensor | list[Tensor], image: Tensor | None) -> dict[str, Tensor]:
        """Run all that follows the backbone."""
        return self.head(maps if self.neck is None else self.neck(maps))

    def split_frozen(self) -> tuple[Architecture, Architecture] | None:
        usual = type(self).forward is Network.forward and self.transform is None
        return split(self) if usual else None

    def embedding_network(self) -> Architecture:
        return Embedding(self.backbone)

    @paddle.jit.not_to_static  # the tracer cannot follow this check
    def _require_fit(self) -> None:
        _require_strides(self.backbone, self.head if self.neck is None else self.neck)

    def load_pretrained(self) -> None:
        self._require_fit()  # before any download
        if hasattr(self.backbone, "load_pretrained"):
            self.backbone.load_pretrained()


class Channels(list[int]):
    """The channels of several maps from fine to coarse, with the `strides` of those maps."""

    def __init__(self, channels: Iterable[int] = (), strides: Sequence[float] = ()) -> None:
        super().__init__(channels)
        self.strides = list(strides)

    @classmethod
    def of(cls, in_channels: Any) -> "Channels":
        """Take what a layer is built with, or refuse it if it does not state its strides."""
        if not isinstance(in_channels, cls):
            raise UserError(
                "this layer needs several maps of known strides. Put a PAN between the backbone "
                "and the head; give a ViT two `maps`, as in [9, 12], and PP-OCR's backbones `det`."
            )
        return in_channels


class Backbone(nn.Layer):
    """Turns an image into a list of maps from fine to coarse, or into one map alone."""

    channels: list[int]
    """Of each map."""
    strides: list[int]
    """How many of the image's pixels a column of each map spans."""
    frozen_outputs = 0
    """How many tensors `run_frozen` gives, if the backbone starts with a part that never trains."""

    def run_frozen(self, x: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def run_rest(self, features: list[Tensor]) -> Tensor | list[Tensor]:
        """Give, from what `run_frozen` gave, what `forward` would have."""
        raise NotImplementedError

    @property
    def out_channels(self) -> Any:
        """What the next layer is built with."""
        if len(self.channels) == 1:
            return self.channels[0]
        return Channels(self.channels, self.strides) if hasattr(self, "strides") else self.channels


def run_stages(x: Tensor, stages: Iterable[Iterable[nn.Layer]]) -> list[Tensor]:
    """Apply all the layers in turn, and keep the map that each stage ends with."""
    maps = []
    for stage in stages:
        for layer in stage:
            x = layer(x)
        maps.append(x)
    return maps


def as_row(x: Tensor) -> Tensor:
    """Average a text line's map over its height, and over each pair of columns."""
    # Adaptive pooling would not export with a free width.
    return F.avg_pool2d(x.mean(axis=2, keepdim=True), (1, 2))


def last_channels(reader: Any, in_channels: Any) -> list[int]:
    """The channels of the last maps, one for each of a neck's or head's `in_strides`."""
    count = len(reader.in_strides)
    if not isinstance(in_channels, list | tuple) or len(in_channels) < count:
        raise UserError(f"{_needs(reader)}, but it is given fewer. {_REMEDY}")
    return list(in_channels[-count:])


def _require_strides(backbone: Any, reader: Any) -> None:
    """Refuse strides other than the `in_strides` of `reader`, in which None is any."""
    if isinstance(backbone, Backbone) and (wanted := getattr(reader, "in_strides", ())):
        given = backbone.strides
        pairs = zip(reversed(wanted), reversed(given), strict=False)
        if any(a not in (None, b) for a, b in pairs) or any(a > b for a, b in pairwise(given)):
            listed = ", ".join(map(str, given))
            raise UserError(f"{_needs(reader)}, but the backbone's are at {listed}. {_REMEDY}")


def _needs(reader: Any) -> str:
    strides = ", ".join(str(stride or "any") for stride in reader.in_strides)
    return f"{type(reader).__name__} needs maps from fine to coarse that end with strides {strides}"
