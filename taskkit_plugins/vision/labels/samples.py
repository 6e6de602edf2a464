"""Reading a dataset's samples, and counting what their readers repaired."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from taskkit import Dataset, Problems, Sample, SkipSample

_T = TypeVar("_T")


def source_of(sample: Sample) -> str:
    """The sample's place, such as `train.txt:12`."""
    return str(sample.get("meta", {}).get("source", ""))


def take_notes(sample: Sample, problems: Problems) -> Callable[[str, int], None]:
    """Count the `notes` on what the sample's reader repaired. The result counts further repairs."""
    source = source_of(sample)
    for cause in sample.get("notes", ()):
        problems.add(cause, source)
    return lambda cause, count: problems.add(cause, source, count)


def spread(items: Sequence[_T], most: int) -> Sequence[_T]:
    """Pick up to `most` evenly spaced items, starting with the first."""
    return items[:: len(items) // most + 1]


def spaced(dataset: Dataset, most: int, read: Callable[[Sample], Any] = lambda s: s) -> list[Any]:
    """List what `read` gives for the readable ones of up to `most` evenly spaced samples."""
    return list(readable(dataset, spread(range(len(dataset)), most), read))


def readable(
    dataset: Dataset,
    indices: Iterable[int],
    read: Callable[[Sample], Any] = lambda sample: sample,
    faults: list[SkipSample] | None = None,
) -> Iterator[Any]:
    """Yield what `read` gives for each readable sample. The check names the others."""
    for index in indices:
        try:
            yield read(dataset[index])
        except SkipSample as error:
            if faults is not None:
                faults.append(error)
