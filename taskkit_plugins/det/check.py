"""Estimating, before training, how much of the text is too small for a config to learn."""

from typing import Any

import numpy as np

from taskkit import Context, Problems
from taskkit_plugins.det.augment import Warp
from taskkit_plugins.det.labels import too_small
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.labels import Regions


class SmallText:
    """Estimates the share of regions under `min_text_size` once augmentation has scaled them."""

    PAGES = 300

    def __init__(self, transforms: list[Any]) -> None:
        steps = (getattr(step, "crop", step) for step in transforms)
        self.warps = [step for step in steps if isinstance(step, Warp)]
        self.limit = max((getattr(step, "min_text_size", 0) for step in transforms), default=0)
        self.ctx = Context(np.random.default_rng(0))
        self.pages = self.regions = 0
        self.lost: list[tuple[str, int]] = []

    def add(self, regions: Regions, size: tuple[int, int], source: str) -> None:
        if not self.limit or self.pages == self.PAGES:
            return
        affine, sample = Affine(size), {"polys": regions.polygons, "ignore_tags": regions.ignored}
        for warp in self.warps:
            affine = warp.plan(affine, sample, self.ctx)
        polygons = affine.points(regions.polygons[~regions.ignored])
        self.pages += 1
        self.regions += len(polygons)
        if lost := int(too_small(polygons, self.limit).sum()):
            self.lost.append((source, lost))

    def report(self, problems: Problems) -> None:
        total = sum(count for _, count in self.lost)
        for source, count in self.lost:
            problems.add(
                f"text is under min_text_size ({self.limit:g} px) at this config's scale and is "
                f"not learned: about {total / self.regions:.2%} of the regions on {self.pages} "
                "images. Enlarge the images in training, or lower min_text_size",
                source,
                count,
            )
