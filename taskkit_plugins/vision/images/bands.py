"""Images with bands of any number and depth, for a model that has a range for each band."""

from collections.abc import Iterable, Sequence

import numpy as np

from taskkit import BadSample, counted
from taskkit_plugins.vision.images.depth import NO_DATA, range_for
from taskkit_plugins.vision.images.rasters import Raster

GREY = 114
"""The level of a pixel that has no data, as of padding."""
_MOSTLY = 0.9


def swapped(values: np.ndarray) -> np.ndarray:
    """Change three bands between a file's order and an array's, which is BGR."""
    return values[..., ::-1] if values.shape[2:] == (3,) else values


def is_transparency(band: np.ndarray) -> bool:
    """Whether a band that a file calls alpha is that: opaque somewhere, and seldom half so."""
    most = np.iinfo(band.dtype).max if band.dtype.kind in "iu" else 1
    return bool((band == most).any() and ((band == most) | (band == 0)).mean() >= _MOSTLY)


def without_data(raster: Raster, values: np.ndarray, alpha: bool) -> np.ndarray | None:
    """Which pixels of a raster's `values` have no data. None if all have."""
    missing = values[..., -1] == 0 if alpha else np.zeros(values.shape[:2], bool)
    if raster.no_data is not None:
        missing |= (values[..., : raster.count - alpha] == raster.no_data).all(axis=2)
    return missing if missing.any() else None


def bands_of(raster: Raster, values: np.ndarray, alpha: bool) -> np.ndarray:
    """A raster's `values` without any `alpha`. If a pixel has no data, as floats with NaN there."""
    missing, bands = without_data(raster, values, alpha), values[..., : raster.count - alpha]
    return bands if missing is None else np.where(missing[..., None], np.float32("nan"), bands)


def scaled(
    bands: np.ndarray, ranges: Sequence[Sequence[float]], losses: list[str]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Scale each band from its range to floats from 0 to 255, and say which pixels have no data."""
    if bands.shape[2] != len(ranges):
        raise BadSample(
            f"the image has {counted(bands.shape[2], 'band')}, and the model takes {len(ranges)}; "
            "give it the bands that it is trained on, in that order"
        )
    low, high = np.array(ranges, np.float64).T
    with np.errstate(over="ignore", invalid="ignore"):
        missing = ~(np.abs(bands) < NO_DATA) if bands.dtype.kind == "f" else None
        levels = np.subtract(bands, low.astype(np.float32), dtype=np.float32)
        levels *= (255 / (high - low)).astype(np.float32)
    if missing is not None:
        levels[missing], missing = GREY, missing.all(axis=2)
    if levels.min() < -0.5 or levels.max() > 255.5:
        losses.append(
            "an image has values outside their band's range, which are clipped; "
            "Global.input_range sets a [low, high] for each band"
        )
    levels = np.ascontiguousarray(levels.clip(0, 255, out=levels))
    return levels, missing if missing is not None and missing.any() else None


def as_picture(levels: np.ndarray) -> np.ndarray:
    """Show the first three bands of what `scaled` gave, as 8-bit RGB."""
    shown = [min(at, levels.shape[2] - 1) for at in range(3)]
    return levels[..., shown].clip(0, 255).round().astype(np.uint8)


def ranges_for(images: Iterable[np.ndarray]) -> list[list[float]]:
    """A range for each band of these images."""
    bands = zip(*(np.moveaxis(image, 2, 0) for image in images), strict=True)
    return [range_for(band) or [0, 1] for band in bands]
