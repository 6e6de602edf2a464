"""Images with their masks. A dataset's `legend` holds the classes that it declares."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field

from taskkit import Lines, Sample, Shared, UserError
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.mask_pairing import OTHER_VIEW, further_masks, pair_masks
from taskkit_plugins.vision.discover.pairing import Pair
from taskkit_plugins.vision.discover.paths import is_image, locate, tidy
from taskkit_plugins.vision.discover.splits import SplitName
from taskkit_plugins.vision.formats.base import Reading
from taskkit_plugins.vision.formats.labelme import LabelMeDataSet
from taskkit_plugins.vision.formats.legend import legend_from, with_legend
from taskkit_plugins.vision.formats.lists import ENTRY, SpacedList
from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.labels.masks import read_masks
from taskkit_plugins.vision.labels.views import CLASS_MAP


class MaskList(SpacedList):
    """Lists with a line for each image: its path, a space or a tab, and its mask's path."""

    title = "lists of images and masks"
    expected = "a list such as train.txt with lines of `images/a.jpg masks/a.png`"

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

    @classmethod
    def files(cls, folder: Folder) -> list[Path]:
        lists = [Lines(file, folder.encoding) for file in super().files(folder)]
        ends = (lines[at][1] for lines in lists for at in (0, len(lines) - 1))
        masks = any(is_image(line.strip().rstrip("\"'")) for line in ends)
        return [lines.path for lines in lists if masks]

    @classmethod
    def named_files(cls, file: Path, folder: Folder) -> list[str]:
        entries = (ENTRY.match(line) for _, line in Lines(file, folder.encoding))
        return [tidy(name) for entry in entries if entry for name in entry.groups()]

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        return with_legend(super().find(folder), folder)


class _WithLegend(PerImageFormat):
    """A label file for each image, and perhaps a `labels_file` that names the classes."""

    challenge = "Segmentation"

    def __init__(
        self,
        data_dir: str,
        split: SplitName | None = None,
        image_set: list[str] | str | None = None,
        image_dir: str = "",
        label_dir: str = "",
        labels_file: Shared[str | None] = None,
        encoding: Shared[str | None] = None,
    ) -> None:
        super().__init__(data_dir, split, image_set, image_dir, label_dir, encoding)
        self.legend = legend_from(labels_file, encoding)

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        return with_legend(super().find(folder), folder)


class MaskFolders(_WithLegend):
    """Images with a mask each, of the same stem or with a tail such as `_mask`. Masks are told by
    their few colours, unless `label_dir` holds them."""

    title, suffixes = "mask files", (".png",)
    expected = "a folder of images and a folder of PNG masks with the same names"
    pair = staticmethod(pair_masks)

    @cached_property
    def _further(self) -> dict[Path, list[Path]]:
        return further_masks(list(Folder(self.root).files()))

    def masks_of(self, first: Path) -> list[Path]:
        return [first, *self._further.get(first, ())]

    def read(self, source: str, image: Path) -> Sample:
        meta = {"source": str(image), "listed_classes": self.legend.names}
        files = [self.root / file for file in self.masks_of(Path(source))]
        return {"image": image, "label": read_masks(files) if files[1:] else files[0], "meta": meta}

    @classmethod
    def also_read(cls, folder: Folder, pairs: Iterable[Pair]) -> list[Path]:
        files = list(folder.files())
        further = further_masks(files)
        masks = [mask for pair in pairs for mask in further.get(pair.label or Path(), ())]
        views = [file for file in files if OTHER_VIEW.search(file.name)]  # of the same labels
        return [folder.root / file for file in masks + views]

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        listed = not folder.label_format and MaskList.files(folder)  # its masks are no rival to it
        return None if listed else super().find(folder)


class LabelMeMasks(_WithLegend, LabelMeDataSet):
    """LabelMe's files. Later shapes cover earlier ones, and what none covers is `background`."""

    view = CLASS_MAP
