"""Line images with a `.gt.txt` each, as Tesseract and Kraken train from."""

from pathlib import Path

from taskkit import BadSample
from taskkit_plugins.vision.formats.icdar import ICDARDataSet
from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.labels.annotations import Annotations


class Transcripts(PerImageFormat):
    """Images of a line each, with its text in a `.gt.txt` file of the same name."""

    title, suffixes, holds = ".gt.txt files", (".gt.txt",), ("text",)

    @classmethod
    def recognises(cls, head: str) -> bool:
        return not ICDARDataSet.recognises(head)

    def parse(self, source: str, image: Path) -> Annotations:
        lines = [line for _, line in self.lines_of(source)]
        if len(lines) > 1:
            raise BadSample("a .gt.txt file has several lines; cut its image into lines", source)
        return Annotations(text="".join(lines))
