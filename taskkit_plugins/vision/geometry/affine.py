"""A change of geometry as a value, and the one place where pixels are moved by it."""

import math
from typing import Any, Literal

import cv2
import numpy as np

from taskkit import SkipSample

Size = tuple[int, int]
"""Height and width."""
Method = Literal["linear", "area", "nearest", "cubic"] | None
"""How to resample. None is `linear`, but `area` for shrinking by over half, which would alias."""
Fill = float | tuple[float, ...] | Literal["edge"]
"""What shows where the image does not: a level, a colour, or its nearest pixel."""

_METHODS = {
    "linear": cv2.INTER_LINEAR,
    "area": cv2.INTER_AREA,
    "nearest": cv2.INTER_NEAREST_EXACT,
    "cubic": cv2.INTER_CUBIC,
}
_NOISE = 1e-6
_MOST_PIXELS = 500_000_000


def resize(image: np.ndarray, size: Size, method: Method = None) -> np.ndarray:
    """The image at `size`, which may be `image` itself."""
    (height, width), (rows, columns) = image.shape[:2], size
    if (height, width) == (rows, columns):
        return image
    method = method or ("area" if height > 2 * rows or width > 2 * columns else "linear")
    return cv2.resize(image, (columns, rows), interpolation=_METHODS[method])


class Affine:
    """A map from an image of size `source` to one of `size`. It starts as no change, and each
    step returns a new map: `Affine((480, 640)).scale(0.5).flip()`.

    Coordinates are x and y, and count pixel edges: the first pixel's centre is (0.5, 0.5).
    `window` is the box in which the result shows the image, so what a crop cut off stays off.
    """

    def __init__(self, size: Size) -> None:
        self.source = self.size = size
        self.matrix = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0)
        self.window: tuple[float, ...] = 0, 0, size[1], size[0]
        self._method: Method = None

    def then(self, matrix: Any, size: Size | None = None) -> "Affine":
        """Go on by any 2 x 3 matrix, into a frame of `size` or else the present one."""
        (a, b, x), (c, d, y) = matrix
        (e, f, u), (g, h, v) = self.matrix
        moved = Affine(self.source)
        moved.size = height, width = size or self.size
        moved.matrix = (
            (a * e + b * g, a * f + b * h, a * u + b * v + x),
            (c * e + d * g, c * f + d * h, c * u + d * v + y),
        )
        left, top, right, bottom = self.window
        moved.window = 0, 0, 0, 0
        if left < right and top < bottom:  # as `boxes`, but several times as quick for one
            u, v = (right - left) / 2, (bottom - top) / 2
            x, y = a * (left + u) + b * (top + v) + x, c * (left + u) + d * (top + v) + y
            u, v = abs(a) * u + abs(b) * v, abs(c) * u + abs(d) * v
            moved.window = max(x - u, 0), max(y - v, 0), min(x + u, width), min(y + v, height)
        moved._method = self._method if abs(a * d - b * c) == 1 else None
        return moved

    def after(self, first: "Affine") -> "Affine":
        """This map, from the image that `first` turns into its source."""
        both = first.then(self.matrix, self.size)
        both.window = self.window
        return both

    def crop(self, left: float, top: float, size: Size) -> "Affine":
        """Frame `size` from this corner on. A frame that reaches past the image pads it."""
        return self.then(((1, 0, -left), (0, 1, -top)), size)

    def flip(self, vertical: bool = False) -> "Affine":
        height, width = self.size
        return self.then(((1, 0, 0), (0, -1, height)) if vertical else ((-1, 0, width), (0, 1, 0)))

    def resize(self, size: Size, method: Method = None) -> "Affine":
        """Stretch to `size`. `method` holds unless another step scales too."""
        moved = self.then(((size[1] / self.size[1], 0, 0), (0, size[0] / self.size[0], 0)), size)
        moved._method = method if abs(self.determinant) == 1 else None
        return moved

    def scale(self, factor: float, method: Method = None) -> "Affine":
        height, width = self.size
        return self.resize((max(1, round(height * factor)), max(1, round(width * factor))), method)

    def rotate(self, degrees: float, size: Size | None = None) -> "Affine":
        """Turn anticlockwise about the centre, which stays the centre of a frame of `size`."""
        cos, sin = (round(part(math.radians(degrees)), 15) for part in (math.cos, math.sin))
        (y, x), (v, u) = self.size, size or self.size
        shifts = (u - cos * x - sin * y) / 2, (v + sin * x - cos * y) / 2
        return self.then(((cos, sin, shifts[0]), (-sin, cos, shifts[1])), size)

    def inverse(self) -> "Affine":
        (a, b, x), (c, d, y) = self.matrix
        a, b, c, d = (value / (a * d - b * c) for value in (d, -b, -c, a))
        matrix = (a, b, -a * x - b * y), (c, d, -c * x - d * y)
        return Affine(self.size).then(matrix, self.source)

    @property
    def determinant(self) -> float:
        """The factor of areas, which is negative for a mirror image."""
        (a, b, _), (c, d, _) = self.matrix
        return a * d - b * c

    def points(self, points: np.ndarray) -> np.ndarray:
        """Move an array of any shape whose last axis is x and y."""
        matrix = np.array(self.matrix)
        moved = points.reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2]
        return moved.reshape(points.shape).astype(np.result_type(points, np.float32))

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        """The upright boxes round these, once moved."""
        (a, b, x), (c, d, y) = self.matrix
        # Each edge takes whichever of two opposite ones carries it further out.
        same = np.array([[a, c, 0, 0], [b, d, 0, 0], [0, 0, a, c], [0, 0, b, d]])
        weights = np.maximum(same, 0) + np.minimum(same[[2, 3, 0, 1]], 0)
        return (boxes @ weights + (x, y, x, y)).astype(np.result_type(boxes, np.float32))

    def image(self, image: np.ndarray, fill: Fill = 0, method: Method = None) -> np.ndarray:
        """Move a height x width (x channels) array. The result may share its memory.

        Whole-pixel crops, padding, flips and quarter turns interpolate nothing.
        """
        if math.prod(self.size) > _MOST_PIXELS:
            cause = "a transform would give it over 500 million pixels; lower the config's sizes"
            raise SkipSample(cause, f"{self.size[1]}x{self.size[0]}")
        if image.ndim == 3 and image.shape[2] > 4:  # more than OpenCV takes at once
            parts = (image[..., at : at + 4].copy() for at in range(0, image.shape[2], 4))
            return np.dstack([self.image(part, fill, method) for part in parts])
        (height, width), method = self.size, method or self._method
        left, top, right, bottom = frame = _outwards(self.window)
        colour = fill if isinstance(fill, tuple) else (0 if fill == "edge" else fill,) * 4
        border = cv2.BORDER_REPLICATE if fill == "edge" else cv2.BORDER_CONSTANT
        if left >= right or top >= bottom:
            blank = colour[: math.prod(image.shape[2:])]
            return np.full((height, width, *image.shape[2:]), blank, image.dtype)
        part = self._copy(image, frame, method)
        if part is None:
            part = self._interpolate(image, frame, method, borderMode=border, borderValue=colour)
        if frame != (0, 0, width, height):
            margins = top, height - bottom, left, width - right
            part = cv2.copyMakeBorder(part, *margins, border, value=colour)
        return part.reshape(height, width, *image.shape[2:])  # OpenCV drops a lone channel

    def _copy(self, image: np.ndarray, frame: tuple[int, ...], method: Method) -> np.ndarray | None:
        """Cut, resize and flip, if the frame shows an upright block of whole pixels."""
        (a, b, x), (c, d, y) = self.matrix
        if (b or c) and (a or d):
            return None
        if b:
            image, a, d = image.swapaxes(0, 1), b, c
        edges = (frame[0] - x) / a, (frame[1] - y) / d, (frame[2] - x) / a, (frame[3] - y) / d
        x0, y0, x1, y1 = whole = [round(edge) for edge in edges]
        inside = min(whole) >= 0 and max(x0, x1) <= image.shape[1] and max(y0, y1) <= len(image)
        if not inside or math.dist(edges, whole) > _NOISE:
            return None
        block = image[min(y0, y1) : max(y0, y1), min(x0, x1) : max(x0, x1)]
        block = resize(block, (frame[3] - frame[1], frame[2] - frame[0]), method)
        return block if a > 0 and d > 0 else cv2.flip(block, 0 if a > 0 else 1 if d > 0 else -1)

    def _interpolate(
        self, image: np.ndarray, frame: tuple[int, ...], method: Method, **border: Any
    ) -> np.ndarray:
        left, top, right, bottom = frame
        size = bottom - top, right - left
        into = self if size == self.size else self.crop(left, top, size)
        (a, b, _), (c, d, _) = self.matrix
        across, down = min(1, math.hypot(a, c)), min(1, math.hypot(b, d))
        if method in (None, "area") and min(across, down) < 0.5:
            # A warp would skip whole pixels, so first shrink the part that it reads by averaging.
            wider = into.crop(-2, -2, (size[0] + 4, size[1] + 4))
            x0, y0, x1, y1 = _outwards(wider.inverse().window)
            small = math.ceil((y1 - y0) * down), math.ceil((x1 - x0) * across)
            shrink = Affine(self.source).crop(x0, y0, (y1 - y0, x1 - x0)).resize(small, "area")
            image, into = shrink.image(image), shrink.inverse().then(into.matrix, into.size)
        # OpenCV counts pixel centres.
        matrix = np.array([(a, b, shift + (a + b - 1) / 2) for a, b, shift in into.matrix])
        flags = cv2.INTER_NEAREST if method == "nearest" else cv2.INTER_LINEAR
        return cv2.warpAffine(image, matrix, into.size[::-1], flags=flags, **border)


def quarter_turns(image: np.ndarray, turns: int) -> np.ndarray:
    """The whole image, turned anticlockwise by `turns` right angles."""
    height, width = image.shape[:2]
    size = (width, height) if turns % 2 else (height, width)
    return np.ascontiguousarray(Affine((height, width)).rotate(90 * (turns % 4), size).image(image))


def _outwards(box: tuple[float, ...]) -> tuple[int, ...]:
    left, top, right, bottom = box
    lows = math.floor(left + _NOISE), math.floor(top + _NOISE)
    return *lows, math.ceil(right - _NOISE), math.ceil(bottom - _NOISE)
