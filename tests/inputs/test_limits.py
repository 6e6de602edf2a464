"""Input past each limit in docs/data.md is refused, in a process with little memory and time."""

import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from PIL import Image

from taskkit_plugins.vision.formats.catalogue import ANNOTATED
from taskkit_plugins.vision.images import decode

SCRIPT = """
import json, os, resource, sys
from types import SimpleNamespace
from taskkit import UserError
from taskkit.config.layers import read_config
from taskkit.config.resolve import resolve
from taskkit.training.sample_checks import check_samples
import taskkit_plugins.det, taskkit_plugins.objdet, taskkit_plugins.rec, taskkit_plugins.seg

mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + (700 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for folder, config, overrides in json.loads(sys.argv[1]):
    os.chdir(folder)
    try:
        job = resolve(read_config(config)[0], "data", overrides | {"Eval": None})
        job = job.with_derived()
        model = SimpleNamespace(eval=lambda: None)
        check_samples(job, job.train.samples, job.train.pipeline("train"), model)
        print("accepted")
    except UserError as error:
        print(repr(str(error)))
"""


def png_header(width, height):
    fields = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + fields + struct.pack(">I", zlib.crc32(fields))
    return b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\0IDAT" + b"\0" * 8 + b"IEND\xaeB`\x82"


def region_list(regions, points):
    entry = {"transcription": "", "points": [[1, 1]] * points}
    return "img/a.png\t" + json.dumps([entry] * regions)


def labelme(shapes, points=3, **fields):
    return json.dumps({"shapes": [{"label": "a", "points": [[1, 1]] * points}] * shapes} | fields)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
# The layout, the file, its content or the size to pad it to, and the limit that is named.
CASES = [
    ("det list", "img/a.png", png_header(40_000, 40_000), "150 million pixels"),
    ("seg folders", "masks/a.png", png_header(40_000, 40_000), "150 million pixels"),
    ("seg labelme", "img/a.json", labelme(1, imageHeight=10**5, imageWidth=10**5), "150 million"),
    ("rec list", "gt.txt", 1 << 30, "16 MB"),
    ("rec list", "gt.txt", 3 << 30, "2,048 MB"),
    ("objdet coco", "gt.json", 3 << 30, "2,048 MB"),
    ("det icdar", "gt/gt_a.txt", 1 << 30, "16 MB"),
    ("det labelme", "img/a.json", 1 << 30, "256 MB"),
    ("det list", "gt.txt", region_list(20_001, 4), "20000 polygons"),
    ("det list", "gt.txt", region_list(1, 501), "500 points"),
    ("det icdar", "gt/gt_a.txt", "1,2,9,2,9,7,1,7,a\n" * 500_000, "20000 polygons"),
    ("det labelme", "img/a.json", labelme(20_001), "20000 polygons"),
    ("seg labelme", "img/a.json", labelme(1, 100_001), "100000 points"),
    ("objdet yolo", "labels/a.txt", "0 .5 .5 .1 .1\n" * 1_000_000, "10000 boxes"),
    ("seg folders", "labels.txt", "".join(f"class{n}\n" for n in range(1001)), "1000 lines"),
    ("rec list", "dictionary", 1 << 30, "4 MB"),
    ("rec list", "config.yml", 1 << 30, "1 MB"),
    ("rec list", "config.yml", ALIASES, "1,000,000 values"),
]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_input_past_a_limit_is_refused_before_memory_is_spent(make_data, tmp_path, monkeypatch):
    runs = []
    for number, (layout, name, content, _) in enumerate(CASES):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        data, path = make_data(layout), f"data/{name}"
        if isinstance(content, int):
            with Path(path).open("ab") as file:
                file.truncate(content)  # sparse, so it takes no room
        else:
            data.write({name: content})
        overrides = {"Global.character_dict_path": path} if name == "dictionary" else {}
        runs.append([str(folder), path if name == "config.yml" else data.config, overrides])
    command = [sys.executable, "-c", SCRIPT, json.dumps(runs)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for (_, name, _, limit), said in zip(CASES, result.stdout.splitlines(), strict=True):
        assert limit in said and Path(name).name in said


def test_a_large_scan_is_within_the_limits():
    Image.new("1", (7000, 5000)).save("scan.png")
    assert decode("scan.png").shape == (5000, 7000, 3)


@pytest.mark.parametrize("text", ["9" * 9000 + " " + "9" * 9000 + " 9 x", "\n" * 60_000])
def test_no_format_claims_a_file_that_would_make_a_loose_pattern_backtrack(text):
    assert not [name for name in ("dota", "kitti", "yolo") if ANNOTATED[name].recognises(text)]
