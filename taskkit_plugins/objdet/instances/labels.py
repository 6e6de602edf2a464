"""From objects' masks to one map of their numbers, which geometric transforms can move."""

import numpy as np

from taskkit import Context, Sample, UserError
from taskkit_plugins.objdet.labels import BoxLabelEncode, Objects
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.transforms import size_of


class InstanceLabelEncode(BoxLabelEncode):
    """Turns `label` into `boxes`, `class_ids` and `ignored`. Training also gets `instances`, in
    which each object's pixels have its entry of `instance_ids`. Of two that overlap, the smaller
    has the pixels."""

    def encode(self, sample: Sample, objects: Objects, ctx: Context) -> Sample:
        if len(objects.masks) != len(objects.names):
            raise UserError('Instances need the label {"masks": [...], "names": [...]}.')
        if ctx.mode != "train":
            return super().encode(sample, objects, ctx)
        numbers = np.arange(1, len(objects.names) + 1, dtype=np.int32)
        sample = super().encode(sample | {"instance_ids": numbers}, objects, ctx)
        window = sample["meta"].get("window") or Affine(size_of(sample))
        (_, _, x), (_, _, y) = window.matrix
        canvas = np.zeros(window.size, np.uint16)
        for at in sorted(sample["instance_ids"], key=lambda at: -objects.masks[at - 1].inside.size):
            objects.masks[at - 1].moved(int(x), int(y)).paint(canvas, at)
        return sample | {"instances": canvas}
