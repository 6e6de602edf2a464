"""Export in one of a task's own formats: an ONNX export, with more files for another toolkit."""

from dataclasses import replace
from typing import Any

from taskkit.components import optional
from taskkit.errors import UserError
from taskkit.exporting.calls import Call
from taskkit.exporting.export import Export, Exporter
from taskkit.exporting.verify import largest_difference
from taskkit.inference.predictor import prediction_split
from taskkit.inference.scoring import Scores
from taskkit.model.manifest import GRAPH_FILES

USAGE = "usage.txt"


class FormatExporter(Exporter):
    """`graph` arrives as the format's name."""

    def run(self) -> Export:
        job, name, self.graph = self.stored.job, self.graph, "onnx"
        if self.fixed_shape:
            raise UserError(f"--format {name} takes inputs of any size. Leave out --fixed-shape.")
        split = prediction_split(job)
        builders: list[Any] = [*split.dataset.transforms, *split.loader.batch_transforms]
        transforms = [
            each() for each in builders if not optional(each.factory, "skip_in_prediction")
        ]
        shared = job.shared | {"input_range": job.input_range}
        try:
            self._format = job.task.export_formats[name](
                transforms, job.build("PostProcess"), shared
            )
        except UserError as error:
            raise UserError(f"--format {name}: {error} Or export it with --format onnx.") from None
        return super().run()

    def alternatives(self) -> list[str]:
        return ["--format onnx", "--format paddle"]

    def convert(self, expected: Scores | None) -> Export:
        made = super().convert(expected)
        self._format.write(self.folder / GRAPH_FILES["onnx"][0], self.folder)
        network, gaps = self.reopen().network(), [made.difference]
        for call in self.reference.calls:
            wanted, found = self._format.compare(call.batch, network(call.batch))
            gaps.append(largest_difference([Call(call.batch, wanted)], [found]))
        usage = self._format.usage(self.out.resolve())
        (self.folder / USAGE).write_text(f"{usage}\n", "utf-8")
        return replace(made, difference=max(gaps), usage=usage)
