"""Which of the head's candidates learn which object."""

from collections.abc import Sequence

import numpy as np

from taskkit_plugins.objdet.yolo.anchors import STRIDES, shape_iou


class Candidates:
    """The head's candidates for maps of the sizes `grids`, in its order."""

    def __init__(self, anchors: np.ndarray, grids: Sequence[tuple[int, int]]) -> None:
        per_cell = len(anchors) // len(STRIDES)
        self.anchors = anchors
        self.strides = np.repeat(STRIDES, per_cell)
        self.grids = np.repeat(np.array(grids)[:, ::-1], per_cell, axis=0)  # columns, rows
        self.starts = np.concatenate([[0], self.grids.prod(axis=1).cumsum()])

    def assign(self, boxes: np.ndarray, anchor_iou: float) -> tuple[np.ndarray, np.ndarray]:
        """Candidate indices, and the index of the box that each learns.

        A box takes its best anchor and all that fit it above `anchor_iou`, each in the cell of
        its centre and the two nearest beside that. Of several claims the closest wins.
        """
        fit = shape_iou(boxes[:, 2:] - boxes[:, :2], self.anchors)
        box, anchor = np.nonzero((fit > anchor_iou) | (fit == fit.max(axis=1, keepdims=True)))
        grid = self.grids[anchor]
        centre = (boxes[box, :2] + boxes[box, 2:]) / 2 / self.strides[anchor, None]
        own = np.floor(centre).astype(int).clip(0, grid - 1)
        towards = np.where(centre - own < 0.5, -1, 1)
        cells = own + towards * np.array([[0, 0], [1, 0], [0, 1]])[:, None]
        choice, pair = np.nonzero(((cells >= 0) & (cells < grid)).all(axis=2))
        cells, box, anchor = cells[choice, pair], box[pair], anchor[pair]
        index = self.starts[anchor] + cells[:, 1] * grid[pair, 0] + cells[:, 0]
        cost = np.hypot(*(cells + 0.5 - centre[pair]).T) - fit[box, anchor]
        order = np.argsort(cost, kind="stable")
        index, first = np.unique(index[order], return_index=True)
        return index, box[order][first]
