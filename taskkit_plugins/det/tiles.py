"""The part that the detectors' post-processors share: a large page goes through in tiles."""

import math
from collections.abc import Callable

from taskkit import Arrays, Batch, PostProcess
from taskkit_plugins.vision.geometry import in_windows

_MOST_PIXELS, _SIDE, _OVERLAP = 4_000_000, 1536, 0.08


class TiledPostProcess(PostProcess):
    """Runs a large page in tiles, and joins their `maps`, so that no line breaks at a seam."""

    maps: tuple[str, ...]

    def infer(self, network: Callable[[Batch], Arrays], batch: Batch) -> Arrays:
        is_page = "page_zoom" in batch["meta"][0]  # see `DetResizeForTest`
        if not is_page or math.prod(batch["image"].shape[2:]) <= _MOST_PIXELS:
            return network(batch)
        return in_windows(network, batch, self.maps, _SIDE, _OVERLAP)
