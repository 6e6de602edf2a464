"""What the image tasks share. The names in `__all__` are public; the modules may change.

A sample starts as `{"image": a Path, encoded bytes or a BGR array, "label": the raw label,
"meta": {"source": "train.txt:12"}}`.
"""

# ruff: noqa: F401
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taskkit_plugins.vision import fast
    from taskkit_plugins.vision.discover.folder import files_under, head, images_under
    from taskkit_plugins.vision.discover.paths import is_image
    from taskkit_plugins.vision.draw import save_picture
    from taskkit_plugins.vision.formats.prelabels import add_to_list
    from taskkit_plugins.vision.images import decode
    from taskkit_plugins.vision.scenes import SceneDataset, scene
    from taskkit_plugins.vision.task import ImageTask, only, with_shared

# Imported on first use, so that a command's `--help` starts at once.
_MODULES = {
    "discover.folder": ["files_under", "head", "images_under"],
    "discover.paths": ["is_image"],
    "draw": ["save_picture"],
    "formats.prelabels": ["add_to_list"],
    "images": ["decode"],
    "scenes": ["SceneDataset", "scene"],
    "task": ["ImageTask", "only", "with_shared"],
}
_LAZY = {name: f"{module}:{name}" for module, names in _MODULES.items() for name in names}
_LAZY["fast"] = "fast:"
__all__ = sorted(_LAZY)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return resolve_name(f"{__name__}.{_LAZY[name]}")
