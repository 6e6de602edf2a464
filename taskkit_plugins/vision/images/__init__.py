"""The one image decoder. Every command sees an image as it decodes here: upright, 8-bit BGR."""

from .decoder import decode, edit, probe, read_deep
from .files import opened
from .keys import cache_key
from .overviews import overview
from .pyramid import LARGE_PIXELS
from .rasters import write_geotiff
from .sources import image_of, with_range

__all__ = [
    "LARGE_PIXELS", "cache_key", "decode", "edit", "image_of", "opened", "overview", "probe",
    "read_deep", "with_range", "write_geotiff",
]  # fmt: skip
