"""A prediction that can draw itself."""

import io
import threading
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from taskkit.components import Prediction, Sample
from taskkit.errors import UserError
from taskkit.review import pictures_of
from taskkit.task import Task

if TYPE_CHECKING:
    from PIL import Image

_ROOM, _LEAST = 256 << 20, 64 << 10


def stem_of(sample: Sample) -> str:
    """Name the files that are made from a sample."""
    return sample["meta"].get("stem") or Path(sample["meta"]["source"]).stem


def place_of(sample: Sample) -> dict[str, Any]:
    meta = sample["meta"]
    if "video" in meta and "frame" in meta:
        return {"input": meta["video"], "frame": meta["frame"], "time": meta["time"]}
    return {"input": meta["source"]}


@dataclass
class Origin:
    """What a result is drawn from."""

    task: Task
    sample: Sample | None


class Result(dict[str, Any]):
    """A prediction, with its input's name under `input`. It is stored as a plain dict."""

    def __init__(self, prediction: Any = (), origin: Origin | None = None) -> None:
        super().__init__(prediction)
        self._origin = origin
        self._place = [*place_of(origin.sample)] if origin and origin.sample else ["input"]

    @property
    def place(self) -> dict[str, Any]:
        """The keys that say where it is from: `input` and, in a video, `frame` and `time`."""
        return {key: self[key] for key in self._place}

    @property
    def prediction(self) -> Prediction:
        """The other keys."""
        return {key: value for key, value in self.items() if key not in self._place}

    def draw(self) -> "Image.Image":
        """Give the picture that `taskkit predict --draw` writes."""
        if "error" in self:
            raise UserError(f"{self['input']}: {self['error']}")
        if not self._origin or (sample := self._origin.sample) is None:
            raise UserError(
                f"{self['input']}: results keep only the last {_ROOM >> 20} MB of the inputs that "
                "were given in memory. Draw it sooner, or predict from a path."
            )
        for picture in pictures_of(self._origin.task, sample, self.prediction).values():
            return picture
        raise UserError("This task draws no image; see what `taskkit predict --draw` writes.")

    def _repr_png_(self) -> bytes | None:
        with suppress(UserError):
            self.draw().save(file := io.BytesIO(), "PNG")
            return file.getvalue()
        return None

    def __reduce__(self) -> tuple[type, tuple[Prediction]]:
        return dict, (dict(self),)


class Origins:
    """Takes their samples from older results, so that those cannot keep a whole video alive."""

    def __init__(self, task: Task) -> None:
        self._task, self._held = task, 0
        self._recent: deque[tuple[weakref.ref[Origin], int]] = deque()
        self._lock = threading.Lock()

    def of(self, sample: Sample) -> Origin:
        origin = Origin(self._task, sample)
        if size := sum(map(_bytes_in, sample.values())):
            with self._lock:
                self._recent.append((weakref.ref(origin), max(size, _LEAST)))
                self._held += max(size, _LEAST)
                while self._held > _ROOM and len(self._recent) > 1:
                    reference, size = self._recent.popleft()
                    self._held -= size
                    if oldest := reference():
                        oldest.sample = None
        return origin

    def __reduce__(self) -> tuple[type, tuple[Task]]:
        return Origins, (self._task,)


def _bytes_in(value: Any) -> int:
    return len(value) if isinstance(value, bytes) else int(getattr(value, "nbytes", 0))


for _dumper in yaml.Dumper, yaml.SafeDumper:
    _dumper.add_representer(Result, yaml.SafeDumper.represent_dict)
