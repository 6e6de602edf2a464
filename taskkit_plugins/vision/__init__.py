"""What the image tasks share. The names in `__all__` are public; the modules may change.

A sample starts as `{"image": a Path, encoded bytes or a BGR array, "label": the raw label,
"meta": {"source": "train.txt:12"}}`.
"""

# ruff: noqa: F401
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taskkit_plugins.vision import fast
    from taskkit_plugins.vision.draw import save_picture
    from taskkit_plugins.vision.images import decode
    from taskkit_plugins.vision.paths import images_under
    from taskkit_plugins.vision.prelabels import add_to_list
    from taskkit_plugins.vision.shapes import scene
    from taskkit_plugins.vision.task import ImageTask, with_shared

# Imported on first use, so that a command's `--help` starts at once.
_LAZY = {
    "ImageTask": "task:ImageTask",
    "add_to_list": "prelabels:add_to_list",
    "decode": "images:decode",
    "fast": "fast:",
    "images_under": "paths:images_under",
    "save_picture": "draw:save_picture",
    "scene": "shapes:scene",
    "with_shared": "task:with_shared",
}
__all__ = list(_LAZY)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return resolve_name(f"{__name__}.{_LAZY[name]}")
