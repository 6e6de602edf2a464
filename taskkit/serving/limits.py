"""What a server takes at most. Each field is also a flag of the command."""

from dataclasses import dataclass, field
from typing import Any


def _limit(default: int, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class Limits:
    max_megabytes: int = _limit(20, "of a request's body")
    max_megapixels: int = _limit(40, "of a picture or page")
    max_pages: int = _limit(100, "pages, pictures or other samples in a request")
    max_characters: int = _limit(2000, "of a sample that is text")
    queue: int = _limit(64, "requests held at once, from upload to answer")
    workers: int = _limit(2, "requests worked on at once")
    timeout: int = _limit(60, "seconds in which an upload must arrive")
