"""PaddleOCR's detection lists: a line per image, with its regions as JSON after a tab."""

from taskkit import BadSample, Sample
from taskkit_plugins.vision.formats.lists import SimpleDataSet
from taskkit_plugins.vision.labels.annotations import Annotations
from taskkit_plugins.vision.labels.regions import read_regions, text_shape


class RegionList(SimpleDataSet):
    """Lists of text regions, which are all of the class `text`."""

    holds, kind = ("boxes", "polygons"), "regions"
    expected = (
        'a list with lines of `path<TAB>[{"transcription": "text", "points": [[x, y], ...]}, ...]`'
    )

    def __getitem__(self, index: int) -> Sample:
        sample = super().__getitem__(index)
        source = sample["meta"]["source"]
        try:
            polygons, texts = read_regions(sample["label"], source)
        except BadSample as error:
            raise BadSample(error.cause, f"{source} {error.detail}".strip()) from None
        shapes = list(map(text_shape, texts, polygons))
        return self.sample(sample["image"], Annotations(shapes), source)
