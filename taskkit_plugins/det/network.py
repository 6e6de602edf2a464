"""The detectors' architecture."""

from paddle import Tensor

from taskkit import UserError
from taskkit_plugins.vision.nets import Network


class Detector(Network):
    """A backbone, a neck and a head. Auxiliary heads also read the neck's levels, in training."""

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        if not (self.training and getattr(self.head, "auxiliary", False)):
            return self.head(self.features(image))
        if self.neck is None or not hasattr(self.neck, "top_down"):
            raise UserError(
                "Architecture.Head.aux_in_channels needs a neck with levels, such as RepLKFPN or "
                "DBFPN. Use one, or set the key to 0."
            )
        levels = self.neck.top_down(self.maps(image))
        return self.head(self.neck.join(levels), levels)
