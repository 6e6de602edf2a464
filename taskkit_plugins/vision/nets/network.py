"""The architecture of most image tasks: a backbone, a neck if any, and a head."""

from typing import Annotated

import paddle
from paddle import Tensor
from pydantic import PositiveInt

from taskkit import Architecture, Builder, Kind
from taskkit_plugins.vision.nets.backbone import require_fit


class Network(Architecture):
    """A backbone, a neck if any, and a head, each built with the `out_channels` of the one before.

    The head returns a dict. A rectifier maps an image to an image; none is built in.
    """

    inputs: tuple[str, ...] = ("image",)

    def __init__(
        self,
        Backbone: Annotated[Builder, Kind("backbone")],
        Head: Annotated[Builder, Kind("head")],
        Neck: Annotated[Builder | None, Kind("neck")] = None,
        Transform: Annotated[Builder | None, Kind("rectifier")] = None,
        in_channels: PositiveInt = 3,
    ) -> None:
        super().__init__()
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
        return self.head(self.features(image))

    @paddle.jit.not_to_static  # the tracer cannot follow this check
    def _require_fit(self) -> None:
        require_fit(self.backbone, self.head if self.neck is None else self.neck)

    def load_pretrained(self) -> None:
        self._require_fit()  # before any download
        if hasattr(self.backbone, "load_pretrained"):
            self.backbone.load_pretrained()
