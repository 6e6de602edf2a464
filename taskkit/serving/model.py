"""The service of one stored model, of any task."""

from collections import UserList
from collections.abc import Iterator, Mapping
from typing import Any

from taskkit.components import Sample
from taskkit.errors import UserError
from taskkit.inference.predictor import Predictor
from taskkit.service import Answer, Service, TooLarge, Upload
from taskkit.task import Task


class ModelService(Service):
    """Predicts from each uploaded file, and answers as `taskkit predict --json` does."""

    def __init__(self, predictor: Predictor, max_characters: int) -> None:
        self.predictor, self.task, self.max_characters = predictor, predictor.task, max_characters
        self.settings = predictor.thresholds
        own = type(self.task)
        if own.read_upload is Task.read_upload and own.read_inputs is Task.read_inputs:
            raise UserError(
                f"The task {own.__name__} reads no files, so it cannot be served. Give it a "
                "`read_inputs` or `read_upload` method."
            )

    def read(self, upload: Upload, settings: Mapping[str, Any]) -> Iterator[Sample]:
        for sample in self.task.read_upload(upload):
            meta = sample.get("meta", {})
            source = upload._named_in(str(meta.get("source", upload.name)))
            length = max((len(v) for v in sample.values() if isinstance(v, str)), default=0)
            if length > self.max_characters:
                raise TooLarge(
                    f"{source}: {length} characters is over the limit of {self.max_characters} "
                    "(--max-characters); divide the text."
                )
            yield sample | {"meta": meta | {"source": source}}

    def answer(self, items: list[Sample], settings: Mapping[str, Any]) -> Iterator[Answer]:
        # As a data set, so that `read_inputs` does not get the samples a second time.
        for _, result in self.predictor.stream(UserList(items), **settings):
            if "error" in result:
                yield Answer(dict(result))
                continue
            prediction = result.prediction
            entry = result.place | self.task.to_json(prediction)
            yield Answer(entry, self.task.describe(prediction), result.draw)
