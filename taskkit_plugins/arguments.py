"""Checks of the arguments of the `ocr` and `synth` commands."""

import argparse
from pathlib import Path

from taskkit import UserError


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder}: this exists already. Name a new or empty folder.")


class Within:
    """An argparse type: a number of the bounds' type, between them."""

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = low, high

    def __call__(self, text: str) -> float:
        try:
            if self.low <= (value := type(self.low)(text)) <= self.high:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"give a number from {self.low} to {self.high}")
