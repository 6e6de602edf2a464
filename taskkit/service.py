"""The contract of `taskkit serve`: an upload goes in, and answers come out."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from taskkit.errors import UserError

if TYPE_CHECKING:
    from PIL import Image


class TooLarge(UserError):
    """An upload is over a limit. The message names the limit, and the client gets status 413."""


@dataclass
class Upload:
    """A file that a client sent. The client chose its `name`, so never open that."""

    name: str
    data: bytes
    max_pixels: int
    """A reader of pictures raises `TooLarge` for a larger one, before it decodes it."""

    def path(self) -> Path:
        """Write the data to a private file, which lasts until the request is answered."""
        suffix = re.search(r"\.[A-Za-z0-9]{1,8}\Z", self.name)
        path = Path(self._folder.name, "upload" + (suffix[0] if suffix else ""))
        path.write_bytes(self.data)
        return path

    @cached_property
    def _folder(self) -> "TemporaryDirectory[str]":
        return TemporaryDirectory(prefix="taskkit-upload-")

    def _named_in(self, text: str) -> str:
        """Put the client's name for the file in place of the private one."""
        if "_folder" not in vars(self):
            return text
        private = re.escape(str(Path(self._folder.name, "upload"))) + r"(\.[A-Za-z0-9]+)?"
        return re.sub(private, lambda _: self.name, text)

    def _close(self) -> None:
        if "_folder" in vars(self):
            self._folder.cleanup()


@dataclass(frozen=True)
class Answer:
    """The result for one item. `json` has the key `error` if the item could not be read."""

    json: Mapping[str, Any]
    text: str = ""
    """The result in words, for the page."""
    draw: "Callable[[], Image.Image] | None" = None
    """Pictures the result, for the page. It raises `UserError` if it cannot."""


class Service:
    """What `taskkit serve NAME` runs, for a class in the entry-point group `taskkit.services`.

    Several threads call `read` and `answer` at once. A `UserError` from them refuses the request.
    """

    settings: Mapping[str, tuple[Any, Any]] = {}
    """Each query parameter's annotation and default. The methods get those that a request sets."""

    @staticmethod
    def add_flags(parser: ArgumentParser) -> None:
        """Add the service's own flags to the command."""

    def __init__(self, flags: Namespace) -> None:
        """Open the models, once."""

    def read(self, upload: Upload, settings: Mapping[str, Any]) -> Iterable[Any]:
        """List an upload's items, such as its pages. Be quick: this runs before the queue."""
        return [upload]

    def answer(self, items: list[Any], settings: Mapping[str, Any]) -> Iterable[Answer]:
        """Answer each item of a request, in order. If the client leaves, no more are asked for."""
        raise NotImplementedError
