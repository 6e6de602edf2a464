"""Whole pages into text, by chaining stored models: `Reader`, and `taskkit ocr`."""

from taskkit_plugins.ocr.reader import Reader
from taskkit_plugins.ocr.results import Line, Page, Region, Word

__all__ = ["Line", "Page", "Reader", "Region", "Word"]
