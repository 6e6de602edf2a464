"""A report's tables start with their worst rows."""

from collections import Counter
from types import SimpleNamespace

import numpy as np

from taskkit.report.classes import class_table
from taskkit_plugins.cls.report import ClsReviewer
from taskkit_plugins.det.report import DetReviewer
from taskkit_plugins.tags.report import TagReviewer


def first_column(table):
    return [row[0] for row in table.rows]


def test_classes():
    confusions = {("a", "a"): 9, ("b", "b"): 1, ("b", "c"): 1, ("d", "a"): 1, ("d", "d"): 3}
    table = class_table({"f1/absent": np.nan}, confusions, ["absent", *"abcd"], "images")
    assert first_column(table) == ["c", "b", "d", "a", "absent"]
    assert first_column(class_table({"f1/a": 0.9, "f1/b": 0.2}, {}, "ab", "tags")) == ["b", "a"]


def test_confidences():
    counts = {(9, "images"): 9, (9, "confidence"): 8.9, (9, "right"): 9}
    counts |= {(6, "images"): 5, (6, "confidence"): 3.2, (6, "right"): 1}
    [table] = ClsReviewer.sections(SimpleNamespace(postprocess=None), Counter(counts))
    assert first_column(table) == ["0.6 to 0.7", "0.9 to 1"]


def test_text_sizes():
    counts = Counter({("height", 0, True): 2, ("height", 1, False): 1})
    [table] = DetReviewer.sections(SimpleNamespace(tried={}), counts)
    assert first_column(table) == ["8 to 11", "0 to 7"]


def test_tags():
    class Case(dict):
        prediction = {"tags": ["a"]}

    postprocess = SimpleNamespace(thresholds=np.array([0.5, 0.3]))
    reviewer = SimpleNamespace(classes=lambda: ["a", "b"], postprocess=postprocess)
    [table] = TagReviewer.sections(reviewer, TagReviewer.count(reviewer, Case(label=[1, 1])))
    assert table.rows == [("b", 0.3, 1), ("a", 0.5, 0)]
