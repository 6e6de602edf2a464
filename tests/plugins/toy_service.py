"""A service for testing the server. It uses only the public API."""

import time
from pathlib import Path

from PIL import Image
from pydantic import Field

from taskkit import Answer, Service


class Echo(Service):
    """Repeats each line of a file."""

    settings = {"times": (int, Field(1, ge=1, description="How often"))}

    @staticmethod
    def add_flags(parser):
        parser.add_argument("--prefix", default="")

    def __init__(self, flags):
        self.prefix = flags.prefix

    def read(self, upload, settings):
        return [(upload.name, line) for line in upload.data.decode().splitlines()]

    def answer(self, items, settings):
        for name, line in items:
            while line == "wait" and not Path("go").exists():
                time.sleep(0.02)
            if line == "bug":
                raise ZeroDivisionError("a bug in a service")
            text = self.prefix + line * settings.get("times", 1)
            result = {"error": "a bad line"} if line == "bad" else {"text": text}
            result |= {"notes": {"a <b>note</b>": 2}} if line == "xy" else {}
            yield Answer({"input": name, **result}, text, lambda: Image.new("RGB", (40, 30)))
