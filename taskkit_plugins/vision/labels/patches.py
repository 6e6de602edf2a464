"""One object's pixels, kept as a small array with its place."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import pycocotools.mask


class Patch(NamedTuple):
    """The true pixels of `inside`, whose first pixel lies at `left` and `top` of its image."""

    left: int
    top: int
    inside: np.ndarray

    @classmethod
    def around(cls, inside: np.ndarray, left: int = 0, top: int = 0) -> "Patch":
        """Cut a mask down to its true pixels."""
        inside = np.ascontiguousarray(inside, bool)
        x, y, width, height = cv2.boundingRect(inside.view(np.uint8)) if inside.size else (0,) * 4
        return cls(left + x, top + y, inside[y : y + height, x : x + width].copy())

    @classmethod
    def union(cls, patches: Sequence["Patch"]) -> "Patch":
        boxes = np.array([patch.box for patch in patches if patch.inside.size] or [(0, 0, 0, 0)])
        (left, top), (right, bottom) = boxes[:, :2].min(0).tolist(), boxes[:, 2:].max(0).tolist()
        inside = np.zeros((bottom - top, right - left), bool)
        for patch in patches:
            patch.moved(-left, -top).paint(inside, True)
        return cls(left, top, inside)

    @property
    def box(self) -> tuple[int, int, int, int]:
        height, width = self.inside.shape
        return self.left, self.top, self.left + width, self.top + height

    def moved(self, x: int, y: int) -> "Patch":
        return Patch(self.left + x, self.top + y, self.inside)

    def within(self, size: Sequence[int]) -> "Patch":
        """The part that lies in an image of this height and width."""
        x, y = max(0, -self.left), max(0, -self.top)
        part = self.inside[y : max(0, size[0] - self.top), x : max(0, size[1] - self.left)]
        return Patch(self.left + x, self.top + y, part)

    def paint(self, canvas: np.ndarray, value: Any) -> None:
        part = self.within(canvas.shape)
        left, top, right, bottom = part.box
        if part.inside.size:
            canvas[top:bottom, left:right][part.inside] = value

    def to_array(self, size: Sequence[int]) -> np.ndarray:
        """As a mask of the whole image."""
        self.paint(whole := np.zeros(size, bool), True)
        return whole

    def to_rle(self, size: Sequence[int]) -> dict[str, Any]:
        """As COCO's run-length code, without making a mask of the whole image."""
        (left, top, inside), (height, width) = self.within(size), map(int, size)
        columns, rows = np.nonzero(np.diff(inside.T, axis=1, prepend=False, append=False))
        changes = (left + columns) * height + top + rows
        counts = np.diff([0, *changes.tolist(), height * width]).tolist()
        runs = {"size": [height, width], "counts": counts}
        return runs | {
            "counts": pycocotools.mask.frPyObjects(runs, height, width)["counts"].decode()
        }

    def outlines(self) -> list[np.ndarray]:
        """The outermost pixels of each piece, as rows of x and y. Holes are not traced."""
        if not self.inside.size:
            return []
        ways = cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        found, _ = cv2.findContours(self.inside.astype(np.uint8), *ways)
        return [piece[:, 0] + (self.left, self.top) for piece in found]


def patches_by_value(values: np.ndarray) -> dict[int, Patch]:
    """Give the pixels of each value but 0."""
    rows, columns = np.nonzero(values)
    order = np.argsort(values[rows, columns], kind="stable")
    found, starts = np.unique(values[rows, columns][order], return_index=True)
    patches = {}
    for value, own in zip(found.tolist(), np.split(order, starts[1:]), strict=False):
        top, bottom, left = int(rows[own[0]]), int(rows[own[-1]]), int(columns[own].min())
        part = values[top : bottom + 1, left : columns[own].max() + 1]
        patches[value] = Patch(left, top, part == value)
    return patches


def most_objects(images: Sequence[Sequence[Patch]]) -> int:
    """Count the patches of the fullest image, if nearly all are in one piece, as objects are."""
    whole = [
        cv2.connectedComponents(np.ascontiguousarray(patch.inside).view(np.uint8))[0] == 2
        for patches in images
        for patch in patches
    ]
    return max(map(len, images)) if whole and np.mean(whole) >= 0.9 else 0
