"""The base of every task whose samples are images."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from taskkit import (
    Arrays,
    Dataset,
    Derived,
    Foreign,
    Inspection,
    Layout,
    Node,
    Sample,
    Shared,
    SkipSample,
    Task,
    Upload,
    UserError,
    log,
    runtime,
)
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.documents import Sheet, sheets_of
from taskkit_plugins.vision.draw import save_picture
from taskkit_plugins.vision.formats import Formats
from taskkit_plugins.vision.images import copies, decode, image_of, probe, with_range
from taskkit_plugins.vision.images.decoder import unsaid
from taskkit_plugins.vision.images.ranges import band_ranges, picture_range
from taskkit_plugins.vision.images.sources import is_per_band
from taskkit_plugins.vision.labels import source_of
from taskkit_plugins.vision.labels.samples import spread
from taskkit_plugins.vision.paddleocr.names import COMPONENTS as PADDLEOCR_NAMES
from taskkit_plugins.vision.toolkits import explain_config
from taskkit_plugins.vision.uploads import sheets_in
from taskkit_plugins.vision.videos import VIDEO, frames_of, is_video

__all__ = ["Captioned", "entries_in", "kit", "some_images"]


def entries_in(package: str) -> Callable[..., dict[str, str]]:
    """Give a function that makes table entries of a module's names. A keyword renames one."""

    def entries(module: str, /, *names: str, **renamed: str) -> dict[str, str]:
        targets = {name: name for name in names} | renamed
        return {name: f"{package}.{module}:{target}" for name, target in targets.items()}

    return entries


kit = entries_in("taskkit_plugins.vision")
COMPONENTS = {
    "architecture": kit("nets", "Network"),
    "backbone": kit("nets", "ResNet", "ViT"),
    "dataset": kit("formats", "SimpleDataSet"),
    "transform": kit("transforms", "DecodeImage", "NormalizeImage", "ToCHWImage"),
}
Captioned = tuple[np.ndarray, str]
_RANGE_SAMPLES, _MOST_COMPARED = 200, 250_000
_PACKAGE = Path(__file__).parents[1]


def with_shared(own: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """A task's component table with `COMPONENTS` added. Its own names win."""
    return {kind: COMPONENTS.get(kind, {}) | own.get(kind, {}) for kind in COMPONENTS | own}


class ImageTask(Task):
    """Predicts from images, folders, PDFs, videos and arrays, and checks images before training."""

    components = COMPONENTS
    known_elsewhere = PADDLEOCR_NAMES
    explain_config = staticmethod(explain_config)
    # A wheel carries the configs inside the package; a checkout keeps them beside it.
    configs = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"
    formats: ClassVar[Formats | None] = None
    """The label formats that `--data` looks for."""
    reads_bands: ClassVar[bool] = False
    """Whether its network and transforms take any number of bands, as floats."""

    def __init__(
        self, encoding: Shared[str | None] = None, label_format: str | None = None
    ) -> None:
        self.encoding, self.label_format = encoding, label_format

    @staticmethod
    def self_test() -> None:
        from taskkit_plugins.vision.fast.health import usable  # which needs Paddle

        if runtime.tuned_layers():
            usable()

    def merge_layers(self, model: Any) -> None:
        from taskkit_plugins.vision.nets.merging import merge  # which needs Paddle

        merge(model)

    def import_weights(
        self, model: Any, source: Foreign, graph: Callable[[np.ndarray], np.ndarray]
    ) -> Arrays:
        from taskkit_plugins.vision.nets.importing import import_weights

        return import_weights(model, source, graph)

    def find_data(self, folder: Path) -> Layout:
        if not self.formats:
            return super().find_data(folder)
        return self.formats.find(folder, self.encoding, self.label_format)

    def derive_input_range(self, train: Dataset) -> Sequence[Any] | None:
        """Choose a range from evenly spaced samples, if they are deep or lack a photo's bands."""
        if getattr(train, "generated", False):
            return None
        by_band = band_ranges(some_images(train)) if self.reads_bands else None
        return by_band or picture_range(some_images(train))

    def input_scaler(self, input_range: Sequence[Any]) -> Callable[[Sample], Sample]:
        if is_per_band(input_range) and not self.reads_bands:
            raise UserError("Global.input_range: this task reads pictures; give one [low, high].")
        return partial(_scaled, input_range)

    def derive_for_training(self, train: Dataset, derived: Derived) -> dict[str, Any]:
        ranges = derived.get("input_range") or ()
        return {"bands": len(ranges)} if is_per_band(ranges) and len(ranges) not in (1, 3) else {}

    def adapt_weights(self, weights: Arrays, theirs: Derived, model: Any, ours: Derived) -> Arrays:
        if theirs.get("bands") == ours.get("bands"):
            return weights
        from taskkit_plugins.vision.nets.pretrained import fit_bands  # which needs Paddle

        return fit_bands(weights, model, ours.get("bands", 3))

    def find_copies(self, dataset: Dataset) -> Iterable[Sequence[str]]:
        """Files whose names mark them as copies, and those with the same bytes."""
        groups = getattr(dataset, "groups", None) if len(dataset) <= _MOST_COMPARED else None
        places = {str(group): index for index, group in enumerate(groups() if groups else ())}
        files = {}
        for group, index in places.items():
            with suppress(SkipSample, UserError):
                if isinstance(image := _image_at(dataset, index), np.ndarray | bytes):
                    break  # this dataset reads its images as it goes, which takes too long
                if isinstance(image, Path | str):
                    files[group] = os.fspath(image)
        return copies.named_alike(places) + copies.same_bytes(files)

    def check(self, samples: Iterable[Sample], inspection: Inspection) -> None:
        for sample in samples:
            try:
                note = partial(inspection.problems.add, where=source_of(sample))
                self.check_sample(sample, probe(image_of(sample), note), inspection)
            except SkipSample as error:
                inspection.problems.reject(error, source_of(sample))

    def check_sample(self, sample: Sample, size: tuple[int, int], inspection: Inspection) -> None:
        """Check the label of a sound image of `size` (height, width). May raise `BadSample`."""

    def fingerprint(self, sample: Sample) -> bytes | None:
        """Hash the pixels, so that a copy counts whatever its name, lossless format or label."""
        image = image_of(sample)
        pixels = image if isinstance(image, np.ndarray) else decode(image, note=unsaid)
        return hashlib.sha1(np.ascontiguousarray(pixels).data).digest()

    def thumbnail(self, sample: Sample) -> np.ndarray | None:
        image = image_of(sample)
        if isinstance(image, np.ndarray) and image.ndim == 3 and len(image) == 3:
            image = image.transpose(1, 2, 0)
        with suppress(SkipSample):  # an array of the task's own kind
            return copies.thumbnail(decode(image, note=unsaid))
        return None

    def is_near_copy(self, first: Sample, second: Sample) -> bool:
        """Whether one image is the other, resized or recompressed. `fingerprint` judges equals."""
        with suppress(SkipSample):
            return copies.is_near_copy(image_of(first), image_of(second))
        return False

    def draw_samples(
        self, samples: list[Sample], inspection: Inspection, stem: Path
    ) -> Path | None:
        from taskkit_plugins.vision.draw.contact_sheet import contact_sheet, visible

        if not all(isinstance(sample.get("image"), np.ndarray) for sample in samples):
            return None
        entries = []
        for sample in samples:
            image = visible(sample["image"], inspection.transforms)
            entries.append((*self.draw_targets(image, sample, inspection), source_of(sample)))
        return save_picture(contact_sheet(entries), stem)

    def draw_targets(self, image: np.ndarray, sample: Sample, inspection: Inspection) -> Captioned:
        """A transformed sample's BGR `image` with its targets drawn, and a caption."""
        return image, ""

    def read_inputs(self, item: Any) -> Iterator[Sample]:
        if isinstance(item, dict):
            yield item
            return
        is_path = isinstance(item, str | os.PathLike)
        for each in _image_files(Path(item).expanduser()) if is_path else [item]:
            if is_path and is_video(each):
                yield from _frames(each)
            else:
                yield from (sheet.sample() for sheet in sheets_of(each, frames=False))

    def read_upload(self, upload: Upload) -> Iterator[Sample]:
        for sheet in sheets_in(upload):
            yield from self.read_inputs(sheet)


def only(transforms: list[Node], *names: str) -> list[Node]:
    """The nodes of a config's transforms that have one of these names."""
    return [node for node in transforms if any(name in node for name in names)]


def some_images(dataset: Dataset, most: int = _RANGE_SAMPLES) -> Iterator[Any]:
    """The undecoded images of evenly spaced samples."""
    for index in spread(range(len(dataset)), most):
        with suppress(SkipSample, UserError):  # the check names it
            yield _image_at(dataset, index)


def _image_at(dataset: Dataset, index: int) -> object:
    sample = dataset[index]
    return sample.get("image") if isinstance(sample, dict) else None


def _scaled(input_range: Sequence[Any], sample: Sample) -> Sample:
    if "image" not in sample:
        return sample
    return sample | {"image": with_range(sample["image"], input_range)}


def _frames(path: Path) -> Iterator[Sample]:
    try:
        yield from frames_of(path)
    except SkipSample as error:
        faulty = Sheet.faulty(str(path), error.cause).sample()
        yield faulty | {"meta": faulty["meta"] | {"video": str(path)}}


def _image_files(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError(f"{path}: no such image or folder; relative paths start at {Path.cwd()}.")
    if not path.is_dir():
        return [path]
    folder = Folder(path)
    if pdfs := folder.named(r".*\.pdf"):
        log.warning("%s: a PDF is read only if it is named itself: %s", path, folder.shown(pdfs))
    if videos := folder.named(VIDEO):
        log.warning(
            "%s: a video is read only if it is named itself: %s", path, folder.shown(videos)
        )
    files = list(folder.images())
    if not files:
        raise UserError(f"{path}: this folder holds no images (.jpg, .png, .tif and so on).")
    return files
