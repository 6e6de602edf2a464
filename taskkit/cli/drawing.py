"""What `predict --draw` writes: a picture for each input, and a video for each video."""

from fractions import Fraction
from pathlib import Path
from typing import Any

from PIL import Image

from taskkit.components import Sample
from taskkit.files import Names, writing
from taskkit.inference.result import Result, stem_of
from taskkit.task import Task


class Drawings:
    """Names files after their inputs, so that none replaces another, or an input."""

    def __init__(self, folder: Path, inputs: list[str]) -> None:
        self.folder = folder
        target, paths = folder.resolve(), [Path(item).expanduser() for item in inputs]
        self._among_inputs = target.is_dir() and any(
            target.is_relative_to(p.resolve()) if p.is_dir() else p.parent.resolve() == target
            for p in paths
        )
        self._names = Names()
        self._video: _Video | None = None

    def add(self, task: Task, sample: Sample, result: Result) -> None:
        if not (source := sample["meta"].get("video")):
            task.draw(sample, result.prediction, self._stem(result["input"], stem_of(sample)))
            return
        with writing(self.folder, "--draw"):
            if not self._video or self._video.source != source or not result["frame"]:
                self.close()
                stem = self._stem(source, Path(source).stem)
                self._video = _Video(source, stem.with_name(f"{stem.name}.mp4"))
            self._video.add(result.draw(), result["time"])

    def close(self) -> None:
        """Finish the video that is being written, so that it plays even after an error."""
        video, self._video = self._video, None
        if video:
            with writing(self.folder, "--draw"):
                video.close()

    def _stem(self, source: str, name: str) -> Path:
        with writing(self.folder, "--draw"):
            self.folder.mkdir(parents=True, exist_ok=True)
        beside = self._among_inputs or Path(source).resolve().parent == self.folder.resolve()
        base = name + ("-prediction" if beside else "")
        return self.folder / self._names.unused(base)


class _Video:
    """An H.264 file, of the first picture's size, in which each picture keeps its time."""

    def __init__(self, source: str, path: Path) -> None:
        import av

        self.source, self._last = source, -1
        self._container = av.open(str(path.absolute()), "w")
        self._stream: Any = None

    def add(self, picture: Image.Image, time: float) -> None:
        import av

        if self._stream is None:
            self._stream = self._container.add_stream("libx264", options={"preset": "veryfast"})
            self._stream.width, self._stream.height = (side + side % 2 for side in picture.size)
            self._stream.codec_context.time_base = Fraction(1, 1000)
        canvas = Image.new("RGB", (self._stream.width, self._stream.height), "white")
        picture.thumbnail(canvas.size)
        canvas.paste(picture)
        frame = av.VideoFrame.from_image(canvas)
        frame.pts = self._last = max(round(time * 1000), self._last + 1)
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode() if self._stream else [])
