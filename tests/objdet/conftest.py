"""Small data sets on disk, in each label format."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

HEIGHT, WIDTH = 40, 80
IDS = {"cat": 1, "dog": 5, "no": 90}


class Files:
    """Writes under `data/`. An object is (name, left, top, right, bottom)."""

    root = Path("data")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def image(self, *names):
        noise = np.random.default_rng(0).integers(0, 255, (HEIGHT, WIDTH, 3), np.uint8)
        for name in names:
            self.write(name, cv2.imencode(Path(name).suffix, noise)[1].tobytes())

    def voc(self, name, *objects, extra=""):
        entries = "".join(
            f"<object><name>{kind}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
            f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
            for kind, x1, y1, x2, y2 in objects
        )
        self.write(name, f"<annotation>\n{extra}{entries}</annotation>\n")

    def yolo(self, name, *objects):
        lines = [
            f"{list(IDS).index(kind)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
            f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
            for kind, x1, y1, x2, y2 in objects
        ]
        self.write(name, "".join(lines))

    def coco(self, name, images, ids=IDS):
        document = {
            "images": [{"id": at, "file_name": file} for at, file in enumerate(images)],
            "annotations": [
                {"image_id": at, "category_id": ids[kind], "bbox": [x1, y1, x2 - x1, y2 - y1]}
                for at, objects in enumerate(images.values())
                for kind, x1, y1, x2, y2 in objects
            ],
            "categories": [{"id": number, "name": kind} for kind, number in ids.items()],
        }
        self.write(name, json.dumps(document, indent=1))


@pytest.fixture
def files():
    return Files()
