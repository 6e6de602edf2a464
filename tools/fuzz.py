"""Feed damaged files to taskkit's own parsers. Anything but a result or a `UserError` is a fault.

    python tools/fuzz.py --minutes 10 --seed 0

Each case takes the sound files of one format from the tests, damages one, and reads the folder as
`train` or `predict` would. It has 4 GB of address space and 20 seconds. A fault is printed with the
number that `--case` repeats it by. Linux only, and it needs the `dev` extra.
"""

import argparse
import logging
import os
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import taskkit
from taskkit.config.layers import read_config
from taskkit.config.resolve import resolve
from taskkit.model.checkpoint import GROUPS, Checkpoint
from taskkit.model.manifest import read_manifest
from taskkit_plugins.vision.paddleocr.graph_layers import read_layers

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests import test_formats as stored  # noqa: E402
from tests.inputs import conftest as inputs  # noqa: E402
from tests.inputs import test_formats_by_tasks as shapes  # noqa: E402
from tests.inputs import test_shards as shards  # noqa: E402
from tests.ocr import folders  # noqa: E402

TOKEN = re.compile(rb'"[^"\n]*"|-?\d[\d.]*|\w+|\[[^][]*\]|\{[^{}]*\}')
ODD = [
    *b'0 -1 1e999 nan NaN 1e-30 0.5 99999999999 4000000 null true [] {} "" [[]] [0] "x"'.split(),
    *(b"", b"9" * 5000, b"[" * 3000, b"\0", b"\xff", b"../x", b"\n", b"\t", b"x" * 5000),
    *(b'"\\ud800"', b'"\\u0000"', b'{"a":1}', b"[1,2,3]", "²".encode(), b"&a [*a]"),
]
Read = Callable[[], object]


class TooSlow(BaseException):
    pass


def damaged(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, kind, tokens = rng.randint(0, len(data)), rng.random(), list(TOKEN.finditer(data))
        if kind < 0.6 and tokens:
            start, stop = rng.choice(tokens).span()
            data = data[:start] + rng.choice([*ODD, *[rng.choice(tokens)[0]] * 5]) + data[stop:]
        elif kind < 0.8:
            data = data[:at] + rng.randbytes(1) + data[at + 1 :]
        elif kind < 0.95:
            data = data[:at] + data[max(0, at + rng.randint(-40, 40)) :]
        else:
            data = data[:at]
    return data


def reader(config: str) -> Read:
    data = object.__new__(inputs.Data)
    data.config = config
    return data.read


def predict() -> object:
    return taskkit.load("data", engine="onnxruntime").predict(shapes.PIXELS)


def subjects() -> Iterator[tuple[str, Read]]:
    """Write each format's files into `data`, and give its name and what reads it."""
    for layout in inputs.LAYOUTS:
        yield layout, inputs.Data(layout).read
    for name, files in shapes.FILES.items():
        for config in "det_db.yml", "objdet_anchorfree.yml", "seg_unet.yml", "instances.yml":
            shapes.write(files)
            yield f"{name} for {config}", reader(config)
    for layout, (suffix, label) in shards.LABELS.items():
        files = {f"{n}.png": inputs.encoded(shapes.PIXELS) for n in range(4)}
        files |= {f"{n}.{suffix}": label(name) for n, name in enumerate(inputs.NAMES)}
        shards.write_shard("data/a.tar", dict(sorted(files.items())))
        yield f"shards of {layout}", reader(inputs.CONFIGS[layout.split()[0]])
    for name, text in {
        "a.csv": "filename,cat,dog\na.png,1,0\n",
        "b.csv": "image,label\na.png,cat\n",
        "a.gt.txt": "cat\n",
    }.items():
        shapes.write({name: text})
        yield name, reader("rec_crnn.yml" if "gt" in name else "tags_vit.yml")
    sides = partial(
        folders.classifier, name="toy", labels=["0", "180"], resize=[{"ResizeImage": {"size": 8}}]
    )
    for write in [folders.detector, folders.recogniser, sides] * 4:
        write("data")
        yield "an inference folder", predict
    folders.recogniser("data")
    yield "a graph's weights", partial(read_layers, [Path("data/inference.onnx")])
    stored.write_export("onnx")
    Path("export").rename("data")
    yield "an export", partial(read_manifest, Path("data"))
    Path("data").mkdir()
    stored.write_checkpoint("data/a.safetensors", stored.HEADER, model={"bias": [1]})
    yield "a checkpoint", partial(Checkpoint, Path("data/a.safetensors"), GROUPS)
    for config in "det_db.yml", "rec_crnn.yml", "seg_unet.yml", "instances.yml":
        Path("data").mkdir()
        shutil.copy(Path(__file__).parents[1] / "configs" / config, "data/a.yml")
        yield "a config", lambda: resolve(read_config("data/a.yml")[0], None, {}).validate()


def run_case(files: dict[Path, bytes], read: Read, rng: random.Random) -> str:
    labels = [file for file in files if "img" not in file.parts or file.suffix == ".json"]
    victim = rng.choice([file for file in labels if file.name != "a.png"] * 9 + [*files])
    shutil.rmtree("data", ignore_errors=True)
    for file, data in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(damaged(data, rng) if file == victim else data)
    signal.alarm(20)
    try:
        read()
    except taskkit.UserError:
        return "refused"
    finally:
        signal.alarm(0)
    return "read"


def too_slow(*_: object) -> None:
    raise TooSlow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", type=int, nargs="+", help="repeat only these")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    signal.signal(signal.SIGALRM, too_slow)
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    outcomes, places, sound = Counter[str](), set(), []
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["XDG_CACHE_HOME"] = scratch
        for name, read in subjects():
            paths = sorted(filter(Path.is_file, Path("data").rglob("*")))
            sound.append((name, {path: path.read_bytes() for path in paths}, read))
            shutil.rmtree("data")
        end = time.monotonic() + 60 * arguments.minutes
        for case in arguments.case or count():
            if time.monotonic() > end:
                break
            name, files, read = sound[case % len(sound)]
            try:
                outcomes[run_case(files, read, random.Random(f"{arguments.seed} {case}"))] += 1
            except (Exception, TooSlow) as error:
                outcomes["faults"] += 1
                cause = error.__cause__ or error
                lines = traceback.format_tb(cause.__traceback__)
                ours = [line for line in lines if re.search(r"/taskkit(_plugins)?/", line)] or lines
                if ours[-1] not in places:
                    places.add(ours[-1])
                    print(f"Case {case}, {name}: {cause!r:.200}\n{''.join(ours[-2:])}", flush=True)
    print(f"{outcomes.total()} cases of {len(sound)} subjects: {dict(outcomes)}")
    sys.exit(bool(outcomes["faults"]))


if __name__ == "__main__":
    main()
