"""Making lines out of words."""

import numpy as np
from pydantic import PositiveInt

from taskkit import Context, Sample, Shared, UserError
from taskkit_plugins.rec.crnn.codec import steps_needed
from taskkit_plugins.rec.labels import Direction, LabelEncode
from taskkit_plugins.vision.geometry import resize
from taskkit_plugins.vision.transforms import Share

PIXELS_A_STEP = 8


class RecConAug:
    """With chance `prob`, appends up to `ext_data_num` other samples and their labels.

    The result keeps within the proportions of `image_shape` ([height, width, channels]), within
    `max_text_length`, and within a CTC step for every 8 pixels of that width. A label with a fault
    is never joined, so that the fault is reported against its own line.
    """

    skip_in_prediction = True

    def __init__(
        self,
        characters: Shared[list[str]],
        prob: Share = 0.5,
        ext_data_num: PositiveInt = 1,
        image_shape: tuple[PositiveInt, PositiveInt, PositiveInt] = (32, 320, 3),
        max_text_length: Shared[PositiveInt] = 25,
        lowercase: Shared[bool] = False,
        text_direction: Shared[Direction] = "ltr",
    ) -> None:
        self.prob, self.count, self.max_text_length = prob, ext_data_num, max_text_length
        self.height, self.width = image_shape[:2]
        self.steps = self.width // PIXELS_A_STEP
        self.encoder = LabelEncode(characters, max_text_length, lowercase, text_direction)

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        raw = isinstance(sample["image"], np.ndarray) and sample["image"].dtype == np.uint8
        if not raw or "length" in sample:
            raise UserError(
                "list RecConAug after DecodeImage, and before the label is encoded or the image "
                "resized."
            )
        if ctx.rng.random() < self.prob:
            for _ in range(self.count):
                if not (joined := self._join(sample, ctx.other())):
                    break
                sample = joined
        return sample

    def _join(self, first: Sample, second: Sample) -> Sample | None:
        text = "".join(str(part["label"]).strip() for part in (first, second))
        parts = [second, first] if self.encoder.text_direction == "rtl" else [first, second]
        left, right = (self.encoder.encode(str(part["label"]).strip())[0] for part in parts)
        ids, unknown = self.encoder.encode(text)
        # Two numbers in right-to-left text would merge into one that the image does not show.
        sound = left and right and not unknown and ids == left + right
        images = [part["image"] for part in parts]
        widths = [max(1, round(self.height * image.shape[1] / len(image))) for image in images]
        fits = len(ids) <= self.max_text_length and steps_needed(ids) <= self.steps
        if not (sound and fits and sum(widths) <= self.width):
            return None
        scaled = [resize(x, (self.height, w)) for x, w in zip(images, widths, strict=True)]
        return {**first, "image": np.concatenate(scaled, axis=1), "label": text}
