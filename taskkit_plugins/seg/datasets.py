"""Images with their masks. A dataset's `legend` holds the classes that it declares."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from taskkit import Sample, Shared, UserError
from taskkit_plugins.seg.legend import Legend, legend_from
from taskkit_plugins.seg.pairing import pair_masks
from taskkit_plugins.vision import shapes
from taskkit_plugins.vision.lists import SimpleDataSet
from taskkit_plugins.vision.paired import PairedDataSet, SplitName
from taskkit_plugins.vision.paths import is_image, locate, tidy


class MaskList(SimpleDataSet):
    """Lists with a line for each image: its path, a space or a tab, and its mask's path."""

    def __init__(
        self,
        data_dir: str,
        label_file_list: Annotated[list[str], Field(min_length=1)] | str,
        delimiter: Annotated[str, Field(min_length=1)] = " ",
        labels_file: Shared[str | None] = None,
        encoding: Shared[str | None] = None,
    ) -> None:
        super().__init__(data_dir, label_file_list, delimiter, encoding)
        self.root, self.legend = Path(data_dir).expanduser(), legend_from(labels_file, encoding)

    def __getitem__(self, index: int) -> Sample:
        sample = super().__getitem__(index)
        name = tidy(sample["label"])
        if not is_image(name):
            raise UserError(
                f"{sample['meta']['source']}: {name[:80]!r} is not the path of a mask. "
                "Write each line as an image's path, a space and its mask's path."
            )
        sample["meta"]["listed_classes"] = self.legend.names
        return sample | {"label": locate(self.root, name) or self.root / name}


class PairedMasks(PairedDataSet):
    """A label file for each image, and perhaps a `labels_file` that names the classes."""

    challenge = "Segmentation"

    def __init__(
        self,
        data_dir: str,
        split: SplitName | None = None,
        image_set: str | None = None,
        image_dir: str = "",
        label_dir: str = "",
        labels_file: Shared[str | None] = None,
        encoding: Shared[str | None] = None,
    ) -> None:
        super().__init__(data_dir, split, image_set, image_dir, label_dir, encoding)
        self.legend = legend_from(labels_file, encoding)


class MaskFolders(PairedMasks):
    """Images with a mask each, of the same stem or with a tail such as `_mask`. Masks are told by
    their few colours, unless `label_dir` holds them."""

    title, suffixes = "mask files", (".png",)
    pair = staticmethod(pair_masks)

    def read(self, file: Path, source: str, image: Path | None) -> Sample:
        return {"label": file, "meta": {"source": str(image), "listed_classes": self.legend.names}}


class SyntheticShapes(shapes.ShapeDataset):
    """Generated scenes of coloured shapes. Training never sees one twice."""

    legend = Legend("SyntheticShapes", ["background", *shapes.CLASSES])

    def draw(self, rng: np.random.Generator) -> Sample:
        scene = shapes.scene(rng, self.size, extent=(0.25, 0.6))
        return {"image": scene.image, "label": scene.mask}
