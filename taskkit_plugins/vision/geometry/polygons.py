"""Polygons, as arrays of x and y: [points, 2] for one, [count, points, 2] for several."""

from typing import Any

import cv2
import numpy as np


def stack_polygons(outlines: Any) -> np.ndarray:
    """Polygons of any lengths as one array, in which the shorter repeat their last point."""
    longest = max([4, *map(len, outlines)])
    padded = [
        points
        if len(points) == longest
        else [*points, *[points[-1] if len(points) else (0, 0)] * (longest - len(points))]
        for points in outlines
    ]
    return np.array(padded, np.float32).reshape(len(padded), longest, 2)


def corners(polygon: np.ndarray) -> np.ndarray:
    """The polygon without repeated points."""
    distinct = np.concatenate([[True], (polygon[1:] != polygon[:-1]).any(axis=1)])
    points = polygon[distinct]
    return points[:-1] if len(points) > 1 and (points[0] == points[-1]).all() else points


def signed_areas(polygons: np.ndarray) -> np.ndarray:
    """Positive for polygons that run clockwise on the screen."""
    centred = polygons.astype(np.float64) - polygons[..., :1, :]
    x, y = centred[..., 0], centred[..., 1]
    return (x[..., :-1] * y[..., 1:] - x[..., 1:] * y[..., :-1]).sum(axis=-1) / 2


def order_quads(quads: np.ndarray) -> np.ndarray:
    """Convex quads [count, 4, 2], clockwise from the edge that points most nearly right."""
    quads = np.where((signed_areas(quads) < 0)[:, None, None], quads[:, ::-1], quads)
    edges = quads[:, [1, 2, 3, 0]] - quads
    first = (edges[..., 0] / np.maximum(np.linalg.norm(edges, axis=2), 1e-6)).argmax(axis=1)
    return quads[np.arange(len(quads))[:, None], (first[:, None] + np.arange(4)) % 4]


def quad_of(polygon: np.ndarray) -> np.ndarray:
    """The four clockwise corners that `crop_polygon` cuts along."""
    quad = corners(np.asarray(polygon, np.float32))
    if len(quad) != 4:
        quad = order_quads(cv2.boxPoints(cv2.minAreaRect(quad))[None])[0]
    elif signed_areas(quad) < 0:
        quad = quad[[0, 3, 2, 1]]
    return quad


def crop_polygon(
    image: np.ndarray, polygon: np.ndarray, margin: float = 0.0, sharp: bool = False
) -> np.ndarray:
    """The region as an upright rectangle, with `margin` pixels of its surroundings.

    A quad's first point becomes the top left. Other polygons give their smallest rectangle.
    `sharp` cuts as PaddleOCR's pipeline does: bicubically, with the sides rounded down.
    """
    quad = quad_of(polygon)
    top, right, bottom, left = np.linalg.norm(quad[[1, 2, 3, 0]] - quad, axis=1)
    whole = int if sharp else round
    width, height = max(1, whole(max(top, bottom))), max(1, whole(max(left, right)))
    target = np.array([[0, 0], [width, 0], [width, height], [0, height]]) + margin
    # Coordinates count pixel edges, and OpenCV's count pixel centres.
    matrix = cv2.getPerspectiveTransform((target - 0.5).astype(np.float32), quad - np.float32(0.5))
    size = max(1, round(width + 2 * margin)), max(1, round(height + 2 * margin))
    flags = (cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def mean_inside(probability: np.ndarray, outline: np.ndarray) -> float:
    """Score an outline by a network's map."""
    points = outline.astype(np.int32)
    x, y, width, height = cv2.boundingRect(points)
    left, top = max(x, 0), max(y, 0)
    patch = probability[top : max(y + height, 0), left : max(x + width, 0)]
    if not patch.size:
        return 0.0
    mask = np.zeros(patch.shape, np.uint8)
    cv2.fillPoly(mask, [points], 1, offset=(-left, -top))
    return cv2.mean(patch, mask)[0]
