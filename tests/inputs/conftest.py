"""One small data set in every layout of every task, and a way to read it without a network."""

import io
import json
import logging
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from taskkit import Context, SkipSample
from taskkit.config.layers import read_config
from taskkit.config.resolve import resolve, with_source
from taskkit.training.sample_checks import check_samples
from taskkit_plugins.vision.images import decode

CONFIGS = {
    "det": "det_db.yml",
    "rec": "rec_crnn.yml",
    "cls": "cls_resnet.yml",
    "seg": "seg_unet.yml",
    "objdet": "objdet_yolov3.yml",
}
QUAD = [[4, 4], [28, 4], [28, 20], [4, 20]]
NAMES = ("狗", "cat", "bird", "cow")


def encoded(array, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(array).save(file, kind)
    return file.getvalue()


def regions(paths):
    labels = [
        json.dumps([{"transcription": name, "points": QUAD}], ensure_ascii=False) for name in NAMES
    ]
    return {"gt.txt": rows("{}\t{}", paths, labels)}


def rows(form, *columns):
    return "".join(form.format(*cells) + "\n" for cells in zip(*columns, strict=True))


def per_image(pattern, text):
    return lambda paths: {
        pattern.format(Path(path).stem): text(name, path)
        for name, path in zip(NAMES, paths, strict=True)
    }


def labelme(name, path):
    shape = {"label": name, "points": QUAD[::2], "shape_type": "rectangle"}
    document = {"shapes": [shape], "imagePath": Path(path).name, "imageData": None}
    return json.dumps(document, ensure_ascii=False, indent=1) + "\n"


def voc(name, path):
    box = "<xmin>4</xmin><ymin>4</ymin><xmax>28</xmax><ymax>20</ymax>"
    return (
        f"<annotation>\n<object><name>{name}</name><bndbox>{box}</bndbox></object></annotation>\n"
    )


def coco(paths):
    document = {
        "images": [{"id": at, "file_name": path} for at, path in enumerate(paths)],
        "categories": [{"id": at, "name": name} for at, name in enumerate(NAMES)],
        "annotations": [
            {"image_id": at, "category_id": at, "bbox": [4, 4, 24, 16]} for at in range(4)
        ],
    }
    return {"gt.json": json.dumps(document, ensure_ascii=False, indent=1) + "\n"}


def yolo(paths):
    boxes = per_image("labels/{}.txt", lambda name, _: f"{NAMES.index(name)} .5 .5 .75 .5\n")
    return {"classes.txt": rows("{}", NAMES)} | boxes(paths)


def masks(paths):
    stripes = np.tile(np.arange(32, dtype=np.uint8) // 8, (24, 1))
    files = {f"masks/{Path(path).stem}.png": encoded(stripes) for path in paths}
    return {"labels.txt": rows("{}", NAMES)} | files


def mask_list(paths):
    files = {f"m/{at}.png": mask for at, mask in enumerate(list(masks("abcd").values())[1:])}
    return {"gt.txt": rows("{} {}", paths, files), "labels.txt": rows("{}", NAMES)} | files


ICDAR = per_image("gt/gt_{}.txt", lambda name, _: f"4,4,28,4,28,20,4,20,{name}\n")
LAYOUTS = {
    "det list": regions,
    "det icdar": ICDAR,
    "det labelme": per_image("img/{}.json", labelme),
    "rec list": lambda paths: {"gt.txt": rows("{}\t{}", paths, NAMES)},
    "rec words": lambda paths: {"gt.txt": rows('{}, "{}"', paths, NAMES)},
    "rec regions": regions,
    "rec icdar": ICDAR,
    "rec labelme": per_image("json/{}.json", labelme),
    "cls list": lambda paths: {"gt.txt": rows("{} {}", paths, NAMES)},
    "seg list": mask_list,
    "seg folders": masks,
    "seg labelme": per_image("img/{}.json", labelme),
    "objdet voc": per_image("xml/{}.xml", voc),
    "objdet coco": coco,
    "objdet yolo": yolo,
    "objdet labelme": per_image("img/{}.json", labelme),
    "objdet regions": regions,
    "det coco": coco,
    "det yolo": yolo,
}
LISTED = [name for name in LAYOUTS if name.split()[1] in ("list", "words", "regions", "coco")]


@cache
def _job(config, settings):
    """Resolving a config takes longer than reading four images."""
    overrides = {f"Global.{key}": value for key, value in settings} | {"Eval": None}
    return resolve(read_config(config)[0], None, overrides)


class Data:
    """Four images under `data/img`, labelled in one layout."""

    def __init__(self, layout):
        self.config, self.label = CONFIGS[layout.split()[0]], LAYOUTS[layout]
        self.paths = ["img/a.png", "img/b.png", "img/图 (2).JPG", "img/d.png"]
        rng = np.random.default_rng(0)
        self.pixels = [rng.integers(0, 256, (24, 32, 3), np.uint8) for _ in self.paths]
        self.write(dict(zip(self.paths, map(encoded, self.pixels), strict=True)))
        self.files = self.label(self.paths)
        self.texts = {name: text for name, text in self.files.items() if isinstance(text, str)}
        self.write(self.files)

    @staticmethod
    def write(files):
        for name, content in files.items():
            path = Path("data", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, **settings):
        """What `train` does before step 1. Gives each usable sample's pixels and transformed
        arrays, the derived values, and the problems."""
        job = _job(self.config, tuple(settings.items()))
        source = job.task.find_data(Path("data").resolve())
        for phrase in source.unused:
            logging.getLogger("taskkit").warning("Not used: %s", phrase)
        config = with_source(job.config, "Train", source.splits["train"])
        opened = {"registry": job.registry}  # and no dataset, as the files change between reads
        job = replace(job, config=config, _opened=opened).with_derived()
        samples, pipeline = job.train.samples, job.train.pipeline("train")
        problems = check_samples(job, samples, pipeline, SimpleNamespace(eval=lambda: None))
        found = SimpleNamespace(images=[], arrays=[], derived=dict(job.derived), problems=problems)
        for index in samples.indices():
            try:
                sample = samples.get(index)
                image, ctx = decode(sample["image"]), Context(np.random.default_rng(1))
                result = pipeline.run(sample, ctx, sample.copy)
            except SkipSample:
                continue
            found.images.append(image)
            found.arrays.append({key: value for key, value in result.items() if key != "meta"})
        return found


def pytest_generate_tests(metafunc):
    for name, layouts in ("data", LAYOUTS), ("listed", LISTED):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, layouts, indirect=True)


@pytest.fixture
def data(request):
    return Data(request.param)


@pytest.fixture
def listed(request):
    """The layouts whose labels name their images by path."""
    return Data(request.param)


@pytest.fixture
def make_data():
    return Data
