"""What the tasks that read text share: their data, and dictionaries."""

from taskkit_plugins.vision.text.data import (
    ANGLES,
    PAGES,
    TEXT_DATASETS,
    TEXTS,
    are_transcribed,
    cropped,
    find_angles,
    find_text_data,
    why_text,
)
from taskkit_plugins.vision.text.dictionary import read_dictionary

__all__ = [
    "ANGLES", "PAGES", "TEXTS", "TEXT_DATASETS", "are_transcribed", "cropped", "find_angles",
    "find_text_data", "read_dictionary", "why_text",
]  # fmt: skip
