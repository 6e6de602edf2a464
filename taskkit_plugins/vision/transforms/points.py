"""From `Annotations` with keypoints to the fields that geometric transforms move."""

from dataclasses import dataclass

import numpy as np

from taskkit import BadSample, Context, Sample, Shared, Transform, counted
from taskkit_plugins.vision.labels import take_notes


@dataclass
class PointLabelEncode(Transform):
    """Turns `label` into `points`, `boxes` and `mirror`. It belongs right after `DecodeImage`.

    Crowds, and objects without a labelled point, are counted and left out.
    """

    mirror: Shared[list[int]]
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        label, count = sample["label"], len(self.mirror)
        if label.size not in (None, size := sample["image"].shape[:2]):
            raise BadSample("the labels are for an image of another size", f"{label.size}, {size}")
        posed = [one for one in label.shapes if one.points is not None and not one.crowd]
        if any(len(one.points) != count for one in posed):
            raise BadSample(f"an object does not have the model's {counted(count, 'keypoint')}")
        posed = [one for one in posed if one.points[:, 2].any()]
        note = take_notes(sample, ctx.problems)
        if left_out := len(label.shapes) - len(posed):
            note("a crowd, or an object without labelled keypoints, is left out", left_out)
        points = np.array([one.points for one in posed], np.float32).reshape(-1, count, 3)
        boxes = np.array([one.bounds() for one in posed], np.float32).reshape(-1, 4)
        if not (np.isfinite(points).all() and (boxes[:, 2:] > boxes[:, :2]).all()):
            raise BadSample("an object has an empty box, or a keypoint that is no number")
        return sample | {"points": points, "boxes": boxes, "mirror": self.mirror}
