"""The keypoints of one object in each image, found as the peaks of heatmaps."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from taskkit import Batch, Context, Dataset, Inspection, Node, Sample, Shared, SkipSample, Transform
from taskkit_plugins.vision import ImageTask, SceneDataset, decode, save_picture, scene, with_shared
from taskkit_plugins.vision.draw import Canvas
from taskkit_plugins.vision.formats import Formats, formats_for
from taskkit_plugins.vision.geometry import areas, to_source
from taskkit_plugins.vision.labels import Annotations, Shape, Skeleton, View, derive_skeleton
from taskkit_plugins.vision.transforms import PointLabelEncode, RandomWarp, ResizeToFit

FORMATS = Formats("keypoint", formats_for(View({"points"})))
KIT_STEPS = PointLabelEncode, ResizeToFit, RandomWarp
STRIDE = 4


class Figures(SceneDataset):
    """Stick figures that face us. Their hands look alike, so only the side tells them apart."""

    skeleton = Skeleton.named(["head", "hip", "left hand", "right hand"], [[0, 1], [0, 2], [0, 3]])

    def draw(self, rng: np.random.Generator) -> Sample:
        image = scene(rng, self.size, objects=(0, 0)).image
        pose = np.array([[0.5, 0.25], [0.5, 0.75], [0.75, 0.45], [0.25, 0.45]])
        places = ((pose + rng.uniform(-0.12, 0.12, (4, 2))) * self.size[::-1]).astype(int)
        cv2.polylines(image, places[self.skeleton.edges], False, (0, 0, 255), 2, cv2.LINE_AA)
        box = [*places.min(0) - 1, *places.max(0) + 2]
        shape = Shape(box=box, points=np.column_stack([places + 0.5, [2] * 4]))
        return {"image": image, "label": Annotations([shape])}


class KeepLargest(Transform):
    """Keeps the object with the largest box, and counts the others."""

    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if not len(boxes := sample["boxes"]):
            raise SkipSample("no object with keypoints is in the picture")
        ctx.note("an object is not its image's largest, so it is left out", len(boxes) - 1)
        return sample | {key: sample[key][[areas(boxes).argmax()]] for key in ("boxes", "points")}


class Peaks:
    """Gives x, y and a score for each point: the centre and the mass of its heatmap's peak."""

    def __init__(self, point_names: Shared[list[str]], edges: Shared[list[list[int]]]) -> None:
        self.skeleton = {"names": point_names, "edges": edges}

    def __call__(self, outputs: Batch, batch: Batch) -> list[Node]:
        found = np.array([[*map(self.peak, planes)] for planes in np.exp(outputs["log_heat"])])
        return [self.skeleton | {"points": to_source(x, batch, at)} for at, x in enumerate(found)]

    def peak(self, heat: np.ndarray) -> list[float]:
        cells = np.indices(heat.shape)[::-1].reshape(2, -1).T
        near = heat.ravel() * (abs(cells - cells[heat.argmax()]) <= 2).all(axis=1)
        return [*(np.average(cells, 0, near) + 0.5) * STRIDE, near.sum()]


class OKS:
    """Object keypoint similarity, as in COCO, but with one `sigma` and the box's area."""

    main_indicator = "oks"

    def __init__(self, point_names: Shared[list[str]], sigma: float = 0.05) -> None:
        self.names, self.sigma = point_names, sigma

    def measure(self, predictions: list[Node], batch: Batch) -> Node:
        truth, boxes = np.concatenate(batch["points"]), np.concatenate(batch["boxes"])
        errors = (np.array([one["points"] for one in predictions]) - truth)[..., :2]
        spread, known = 8 * self.sigma**2 * areas(boxes)[:, None], truth[..., 2] > 0
        alike = np.exp(-np.square(errors).sum(2) / spread) * known
        return {"oks": [*alike.sum(1) / known.sum(1)], "alike": alike.sum(0), "known": known.sum(0)}

    def summarize(self, sums: Node) -> dict[str, float]:
        rows = zip(self.names, sums["alike"], sums["known"], strict=True)
        by_point = {f"oks/{name}": alike / count for name, alike, count in rows if count}
        return {"oks": np.mean(sums["oks"]), **by_point}


class Keypoints(ImageTask):
    """Keypoint detection: finds the named points of an image's largest object."""

    contract = 1
    configs = Path(__file__).parent / "configs"
    formats = FORMATS
    components = with_shared(
        {
            "dataset": {"Figures": Figures, **FORMATS.datasets},
            "transform": {step.__name__: step for step in (*KIT_STEPS, KeepLargest)},
            "backbone": {"CompactNet": "taskkit_plugins.vision.nets:CompactNet"},
            "neck": {"DBFPN": "taskkit_plugins.vision.nets:DBFPN"},
            "head": {"HeatmapHead": "taskkit_keypoints.network:HeatmapHead"},
            "loss": {"HeatmapLoss": "taskkit_keypoints.network:HeatmapLoss"},
            "postprocess": {"Peaks": Peaks},
            "metric": {"OKS": OKS},
        }
    )

    def derive(self, train: Callable[[], Dataset]) -> Node:
        return derive_skeleton(train())

    def describe(self, prediction: Mapping[str, Any]) -> str:
        pairs = zip(prediction["names"], prediction["points"], strict=True)
        return ", ".join(f"{name} ({x:.0f}, {y:.0f})" for name, (x, y, _) in pairs)

    def draw(self, sample: Sample, prediction: Mapping[str, Any], stem: Path) -> None:
        canvas = Canvas(decode(sample["image"]), min_side=320)
        save_picture(canvas.points([prediction["points"]], prediction["edges"]).image, stem)

    def draw_targets(self, image: np.ndarray, sample: Sample, inspection: Inspection) -> tuple:
        return Canvas(image, 250).points(sample["points"], inspection.shared["edges"]).image, ""
