"""`taskkit predict`."""

import json
import sys
import tempfile
from argparse import Namespace
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from taskkit.cli.commands import call
from taskkit.errors import UserError, counted
from taskkit.logs import json_ready, log, one_cell


def run(arguments: Namespace) -> None:
    from taskkit.cli.drawing import Drawings
    from taskkit.inference.labelling import labelling
    from taskkit.model.locate import is_model

    inputs, stdout = arguments.inputs, sys.stdout
    if arguments.config and arguments.model and not is_model(arguments.model):
        arguments.model, inputs = None, [arguments.model, *inputs]
    if not (arguments.model or arguments.config):
        raise UserError("predict needs a model and an input: taskkit predict MODEL INPUT...")
    entries, drawings, add_label = _Entries(stdout), None, None
    total, failed, frames = 0, 0, 0
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        if arguments.draw:
            folder = Path(arguments.draw).expanduser()
            drawings = stack.enter_context(closing(Drawings(folder, inputs)))
        if arguments.labels:
            add_label = stack.enter_context(labelling(Path(arguments.labels).expanduser()))
        predictor = call("load", arguments)
        for sample, result in predictor.stream(inputs, every=arguments.every):
            place, prediction, ok = result.place, result.prediction, "error" not in result
            total, frames = total + 1, frames + ("frame" in place)
            if arguments.json:
                shown = predictor.task.to_json(prediction) if ok else prediction
                entries.add(place | shown, "video" in sample["meta"])
            elif ok:
                name = place["input"] + (f" at {place['time']:.3f} s" if "time" in place else "")
                said = "\t".join(map(one_cell, predictor.task.describe(prediction).split("\t")))
                print(f"{one_cell(name)}\t{said}", file=stdout)
            if ok and drawings:
                drawings.add(predictor.task, sample, result)
            if ok and add_label:
                add_label(predictor, sample, prediction)
            failed += not ok
    if arguments.json:
        entries.finish()
    if arguments.every > 1 and not frames:
        log.warning("--every takes frames of a video, and none was read")
    if drawings and total > failed:
        log.info("Drew %d of them in %s", total - failed, drawings.folder)
    if failed and frames:
        raise UserError(f"Read {counted(frames, 'frame')}; what could not be read is named above.")
    if failed:
        raise UserError(f"{failed} of {counted(total, 'input')} gave no prediction; see above.")


class _Entries:
    """Prints one JSON list at the end or, once a video is met, each entry at once, on a line."""

    def __init__(self, stdout: TextIO) -> None:
        self._stdout, self._streaming = stdout, False
        # The entries wait on disk, so that stdout gets a whole document or none.
        self._waiting = tempfile.SpooledTemporaryFile(1 << 24, "w+")  # noqa: SIM115

    def add(self, entry: dict[str, Any], of_video: bool) -> None:
        if of_video and not self._streaming:
            self._streaming = True
            self._waiting.seek(0)
            self._stdout.writelines(self._waiting)
        try:
            line = json.dumps(entry, default=json_ready, allow_nan=False)
        except ValueError:  # a NaN; converting every value is slower, so it is left to this case
            line = json.dumps(json_ready(entry))
        print(line, file=self._stdout if self._streaming else self._waiting, flush=self._streaming)

    def finish(self) -> None:
        if not self._streaming:
            self._waiting.seek(0)
            self._stdout.write("[")
            lines = enumerate(self._waiting)
            self._stdout.writelines(",\n " * bool(at) + line.rstrip("\n") for at, line in lines)
            self._stdout.write("]\n")
