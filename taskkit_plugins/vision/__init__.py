"""What the image tasks share. The names in `__all__` are public; the modules may change.

A sample starts as `{"image": a Path, encoded bytes or a BGR array, "label": the raw label,
"meta": {"source": "train.txt:12"}}`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taskkit_plugins.vision import fast
    from taskkit_plugins.vision.draw import save_picture
    from taskkit_plugins.vision.images import decode
    from taskkit_plugins.vision.paths import images_under
    from taskkit_plugins.vision.prelabels import add_to_list
    from taskkit_plugins.vision.shapes import scene
    from taskkit_plugins.vision.task import ImageTask, with_shared

__all__ = [
    "ImageTask",
    "add_to_list",
    "decode",
    "fast",
    "images_under",
    "save_picture",
    "scene",
    "with_shared",
]

# Imported on first use, so that a command's `--help` starts at once.
_MODULES = {
    "ImageTask": "task",
    "add_to_list": "prelabels",
    "decode": "images",
    "images_under": "paths",
    "save_picture": "draw",
    "scene": "shapes",
    "with_shared": "task",
}


def __getattr__(name: str) -> Any:
    if name == "fast":
        return import_module(f"{__name__}.fast")
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
