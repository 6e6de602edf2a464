"""In any folder, every file gets one verdict, and every object is read or counted."""

import json
import random
import shutil
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from taskkit import Problems, UserError
from taskkit_plugins.cls import Classification
from taskkit_plugins.det import TextDetection
from taskkit_plugins.objdet import ObjectDetection
from taskkit_plugins.objdet.labels import read_objects
from taskkit_plugins.rec import TextRecognition
from taskkit_plugins.seg import Segmentation
from taskkit_plugins.vision.labels import parse_regions, read_mask, take_notes

TASKS = {"det": TextDetection, "rec": TextRecognition, "cls": Classification}
TASKS |= {"seg": Segmentation, "objdet": ObjectDetection}
STRAYS = [
    "extra/x.png",
    "img/y.png",
    "more/l.mat",
    "img/notes.docx",
    "old.zip",
    "more/a/b/c/d/z.bin",
]
LITTER = ["README.md", "img/.DS_Store", ".git/HEAD", "__MACOSX/img/a.png", "run.py", "LICENSE"]
PNG = np.zeros((24, 32, 3), np.uint8)
seeded = settings(
    max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)


def on_disk(top):
    files = top.rglob("*") if top.is_dir() else [top]
    return [file.relative_to("data").as_posix() for file in files if file.is_file()]


def opened(task, folder="data"):
    node = task.find_data(Path(folder).resolve()).splits["train"]
    kind = task.components["dataset"][node["name"]]
    kind = kind if callable(kind) else resolve_name(kind)
    return kind(**{key: value for key, value in node.items() if key != "name"})


def test_the_verdicts_add_up_to_the_files_on_disk(data):
    task, rng, found = TASKS[data.config.partition("_")[0]](), random.Random(0), 0
    shutil.copytree("data", "clean")
    for _ in range(8):
        shutil.rmtree("data")
        shutil.copytree("clean", "data")
        strays, litter = rng.sample(STRAYS, 3), rng.sample(LITTER, 3)
        data.write(dict.fromkeys(strays + litter, Path("data/img/a.png").read_bytes()))
        renamed, missing = (Path("data", name) for name in rng.sample(data.paths, 2))
        renamed.rename("data/img/renamed.png")
        missing.unlink()
        try:
            layout = task.find_data(Path("data").resolve())
        except UserError:
            continue
        found, (used, passed, unused) = found + 1, layout.account
        passed = [file for name in passed for file in on_disk(Path("data", name))]
        named = sum(unused.values(), [])
        assert sorted(used + passed + named) == sorted(on_disk(Path("data")))
        assert sorted(passed) == sorted(litter)
        new = {*strays, "img/renamed.png"}
        if "YOLO" in layout.description:  # where an image needs no label file
            new -= {"img/y.png", "img/renamed.png"}
        assert set(named) == new
        said = " ".join(layout.unused)
        assert all(name in said or f"{name.partition('/')[0]}/ (" in said for name in new)
    assert found > 4


def test_a_clean_folder_has_nothing_unused(data):
    layout = TASKS[data.config.partition("_")[0]]().find_data(Path("data").resolve())
    assert not layout.unused and sorted(layout.account.used) == sorted(on_disk(Path("data")))


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("funsd", "det"),
        ("funsd", "rec"),
        ("clothing", "cls"),
        ("camvid", "seg"),
        ("bccd", "objdet"),
    ],
)
def test_public_sets_have_nothing_unused(shared, name, task):
    assert not TASKS[task]().find_data(shared / "data" / name).unused


POINTS = st.lists(st.tuples(st.integers(-20, 50), st.integers(-20, 40)), min_size=1, max_size=4)
SHAPES = st.lists(st.tuples(st.sampled_from(["polygon", "rectangle", "line", "point"]), POINTS))


@seeded
@given(SHAPES)
def test_objects_read_and_lost_equal_those_written(shapes):
    Path("data").mkdir(exist_ok=True)
    Image.fromarray(PNG).save("data/a.png")
    entries = [{"label": "a", "shape_type": kind, "points": points} for kind, points in shapes]
    Path("data/a.json").write_text(json.dumps({"shapes": entries}))

    def lost(problems, *fates):
        causes = problems.causes.items()
        return sum(entry.count for cause, entry in causes if any(map(cause.__contains__, fates)))

    sample, problems = opened(ObjectDetection())[0], Problems()
    objects = read_objects(sample, (24, 32), ["a"], take_notes(sample, problems))
    assert len(objects.names) + lost(problems, "left out") == len(shapes)
    sample, problems = opened(TextDetection())[0], Problems()
    regions = parse_regions(sample["label"], (24, 32), take_notes(sample, problems))
    assert (~regions.ignored).sum() + lost(problems, "left out", "ignored") == len(shapes)


NAMES = st.text("ab \"',;#<&é狗", min_size=1, max_size=6).map(lambda text: " ".join(text.split()))
NAMES = st.lists(NAMES.filter(bool), min_size=2, max_size=4, unique=True)


def written(task, predictions, derived=None):
    """Pre-labels, read back."""
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    for at, prediction in enumerate(predictions):
        task.write_label({"image": PNG}, prediction, Path("out"), f"n{at}", derived or {})
    return opened(task, "out")


@seeded
@given(NAMES, st.integers(0, 9))
def test_every_format_that_is_written_round_trips(names, seed):
    rng = np.random.default_rng(seed)
    for task, key in (TextRecognition(), "text"), (Classification(), "label"):
        assert [s["label"] for s in written(task, [{key: name} for name in names])] == names

    boxes = np.sort(rng.uniform(0, 24, (len(names), 2, 2)), axis=1).reshape(-1, 4).round(2)
    [sample] = written(ObjectDetection(), [{"boxes": boxes, "labels": names}])
    assert (sample["label"]["names"], sample["label"]["boxes"]) == (names, boxes.tolist())

    quads = [[[1, 1], [9, 1], [9, int(bottom)], [1, 9]] for bottom in rng.integers(5, 20, 3)]
    [sample] = written(TextDetection(), [{"boxes": quads}])
    assert parse_regions(sample["label"]).polygons.tolist() == quads

    mask, classes = rng.integers(0, 3, (24, 32), np.uint8), ["sky", "side walk", "狗"]
    dataset = written(
        Segmentation(), [{"mask": mask}], {"classes": classes, "mask_values": [0, 1, 2]}
    )
    assert (read_mask(dataset[0]).pixels == mask).all() and dataset.legend.names == classes
