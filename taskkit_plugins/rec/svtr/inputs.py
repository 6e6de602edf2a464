"""The inputs of training: images at several sizes, and labels for both of the head's branches."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from taskkit import Context, Sample, Shared, log
from taskkit_plugins.rec.crnn.codec import CTCLabelEncode
from taskkit_plugins.rec.labels import Direction
from taskkit_plugins.vision.formats import SimpleDataSet
from taskkit_plugins.vision.transforms import RecResizeImg

PADDING, START, END, FIRST_CHARACTER = 0, 2, 3, 4
"""NRTR's classes: padding, unknown, start and end, then the dictionary."""
Pair = tuple[PositiveInt, PositiveInt]


class MultiLabelEncode(CTCLabelEncode):
    """Class ids for `MultiLoss`: `label_ctc`, and `label_gtc` between NRTR's start and end."""

    def __init__(
        self,
        characters: Shared[list[str]],
        gtc_encode: Literal["NRTRLabelEncode"] = "NRTRLabelEncode",
        max_text_length: Shared[PositiveInt] = 25,
        lowercase: Shared[bool] = False,
        text_direction: Shared[Direction] = "ltr",
    ) -> None:
        super().__init__(characters, max_text_length, lowercase, text_direction)

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        sample = super().__call__(sample, ctx)
        ids = sample["label"][: sample["length"]] - self.first_character + FIRST_CHARACTER
        guide = np.full(self.max_text_length + 2, PADDING, np.int64)
        guide[: len(ids) + 2] = START, *ids, END
        return {**sample, "label_ctc": sample["label"], "label_gtc": guide}


class MultiScaleSampler:
    """Gives each batch one of `scales` ([width, height]), rounded down to `divided_factor`.

    The first scale's batches have `first_bs` samples, or the loader's size if that is smaller.
    Without `fix_bs`, the others have as many as make the same number of pixels.
    """

    def __init__(
        self,
        scales: Annotated[list[Pair], Field(min_length=1)],
        first_bs: PositiveInt | None = None,
        fix_bs: bool = True,
        divided_factor: Pair = (8, 16),
        is_training: Literal[True] = True,
    ) -> None:
        across, down = divided_factor
        self.resizes = [
            RecResizeImg((3, max(height // down, 1) * down, max(width // across, 1) * across))
            for width, height in scales
        ]
        self.first_bs, self.fix_bs = first_bs, fix_bs

    def batch_sizes(self, size: int) -> list[int]:
        # The stock files tie the two keys with an anchor, which -o does not follow.
        if self.first_bs not in (None, size):
            log.warning(
                f"Train.sampler.first_bs is {self.first_bs} and Train.loader.batch_size_per_card "
                f"is {size}: using the smaller. Set first_bs to null to follow the loader."
            )
        first = min(size, self.first_bs or size)
        areas = [resize.image_shape[1] * resize.image_shape[2] for resize in self.resizes]
        return [first if self.fix_bs else max(1, first * areas[0] // area) for area in areas]

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        return self.resizes[ctx.variant](sample, ctx)


class MultiScaleDataSet(SimpleDataSet):
    """The images of one or more label lists. `ds_width` and `ext_op_transform_idx` have no effect.

    PaddleOCR's recognition configs give both dataset names these keys. `Train.sampler` does the
    resizing, and a sample to mix in has been through the transforms before the one that asks.
    """

    def __init__(
        self,
        data_dir: str,
        label_file_list: Annotated[list[str], Field(min_length=1)] | str,
        delimiter: Annotated[str, Field(min_length=1)] = "\t",
        ds_width: Literal[False] = False,
        ext_op_transform_idx: NonNegativeInt = 1,
        encoding: Shared[str | None] = None,
    ) -> None:
        super().__init__(data_dir, label_file_list, delimiter, encoding)
