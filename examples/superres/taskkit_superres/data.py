"""A sample is a small `image` and the `target` that it should become, both BGR and uint8."""

from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import Field, NonNegativeInt, PositiveInt

from taskkit import BadSample, Layout, Node, Sample, Shared, UserError, counted
from taskkit_plugins.vision import decode, images_under, scene

Scale = Shared[Annotated[int, Field(ge=2, le=8)]]


def bicubic(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Pillow's filter, which unlike OpenCV's is the antialiased one of published figures."""
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))


def _pair(target: np.ndarray, image: np.ndarray | None, scale: int, source: str) -> Sample:
    """The target loses the rows and columns that are left over when divided by `scale`."""
    height, width = target.shape[0] // scale, target.shape[1] // scale
    if not height or not width:
        raise BadSample("the image is smaller than Global.scale; remove it", source)
    if image is not None and image.shape[:2] != (height, width):
        raise BadSample(
            f"the pair's sizes are not 1 to {scale}; check Global.scale",
            f"{source}: {image.shape[1]}x{image.shape[0]} and {target.shape[1]}x{target.shape[0]}",
        )
    target = target[: height * scale, : width * scale]
    image = bicubic(target, height, width) if image is None else image
    return {"image": image, "target": target, "meta": {"source": source}}


class ImagePairs:
    """The images in `high`, each with the one of its name in `low`, or else scaled down.

    Each loading process keeps up to `cache_mb` of decoded pairs.
    """

    def __init__(
        self, high: Path, low: Path | None = None, scale: Scale = 2, cache_mb: NonNegativeInt = 500
    ) -> None:
        self.scale, self._room = scale, cache_mb << 20
        self._high, self._low = _by_name(high), _by_name(low) if low else {}
        if low and (lone := sorted(self._high.keys() ^ self._low.keys())):
            path = (self._high | self._low)[lone[0]]
            raise UserError(
                f"{counted(len(lone), 'image')} with no partner of the same name, first {path}. "
                f"Give {high} and {low} the same names."
            )
        self._names = list(self._high)
        self._cache: dict[str, Sample] = {}

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, index: int) -> Sample:
        name = self._names[index]
        if name in self._cache:
            return self._cache[name]
        image = decode(self._low[name]) if self._low else None
        sample = _pair(decode(self._high[name]), image, self.scale, str(self._high[name]))
        if (size := sample["image"].nbytes + sample["target"].nbytes) <= self._room:
            self._cache[name], self._room = sample, self._room - size
        return sample

    def groups(self) -> list[str]:
        return self._names


def _by_name(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in images_under(folder):
        name = path.relative_to(folder).with_suffix("").as_posix()
        if found.setdefault(name, path) != path:
            raise UserError(f"{path} and {found[name].name} share a name; rename one.")
    if not found:
        raise UserError(f"{folder}: no images here; relative paths start at {Path.cwd()}.")
    return found


def find_layout(folder: Path, scale: int) -> Layout:
    parts = {name: folder / name for name in ("train", "val", "test") if (folder / name).is_dir()}
    splits = {name: _node(path, scale) for name, path in (parts or {"train": folder}).items()}
    words = [
        (f"{name}: " if parts else "") + ("pairs" if "low" in node else "images to scale down")
        for name, node in splits.items()
    ]
    return Layout(", ".join(words), splits)


def _node(folder: Path, scale: int) -> Node:
    if (folder / "hr").is_dir():
        lows = [folder / name for name in (f"lr_x{scale}", "lr") if (folder / name).is_dir()]
        node = {"name": "ImagePairs", "high": str(folder / "hr")}
        return node | ({"low": str(lows[0])} if lows else {})
    # Taking every image below would train on the small halves of pairs, and on test sets.
    if nested := next(folder.rglob("hr"), None):
        raise UserError(
            f"{folder} holds the set {nested.parent}. Name one set's own folder, or call the "
            "folders train, val and test."
        )
    return {"name": "ImagePairs", "high": str(folder)}


class GeneratedPairs:
    """Scenes of shapes, `size` pixels wide and high."""

    generated = True

    def __init__(
        self,
        count: PositiveInt = 200,
        size: Annotated[int, Field(ge=32)] = 96,
        seed: NonNegativeInt = 0,
        scale: Scale = 2,
    ) -> None:
        self.count, self.size, self.seed, self.scale = count, size, seed, scale

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, index])
        # Drawn larger and scaled down, which leaves sharp edges and little grain.
        large = scene(rng, (2 * self.size, 2 * self.size), objects=(4, 8)).image
        return _pair(bicubic(large, self.size, self.size), None, self.scale, f"scene {index}")
