"""Reading a dataset's samples, and counting what their readers repaired."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from taskkit import Dataset, Problems, Sample, SkipSample


def source_of(sample: Sample) -> str:
    """The sample's place, such as `train.txt:12`."""
    return str(sample.get("meta", {}).get("source", ""))


def take_notes(sample: Sample, problems: Problems) -> Callable[[str, int], None]:
    """Count the `notes` on what the sample's reader repaired. The result counts further repairs."""
    source = source_of(sample)
    for cause in sample.get("notes", ()):
        problems.add(cause, source)
    return lambda cause, count: problems.add(cause, source, count)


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
