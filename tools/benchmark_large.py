"""Measure a detector on large inputs, as in docs/large-images.md. Linux only.

    python tools/benchmark_large.py MODEL DATA [mosaic] [tiff] [video]

DATA has a test split of images of one size, such as BCCD's.

mosaic   the score of those images one by one, and of one mosaic of them, whole and in tiles
tiff     the peak memory of `predict --tile` on tiled TIFFs of 2,000 and 20,000 pixels a side
video    the peak memory of `predict --json --draw` on half a minute of video, and on five
"""

import argparse
import json
import math
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

CASES = "mosaic", "tiff", "video"


def read_test_split(data: Path) -> list[dict]:
    from taskkit_plugins.objdet import ObjectDetection
    from taskkit_plugins.vision.images import decode

    node = dict(ObjectDetection().find_data(data).splits["test"])
    dataset = ObjectDetection.components["dataset"][node.pop("name")](**node)
    return [dataset[at] | {"image": decode(dataset[at]["image"])} for at in range(len(dataset))]


def score_mosaic(model: str, data: Path) -> None:
    import numpy as np

    import taskkit

    samples = read_test_split(data)
    (height, width, _), columns = samples[0]["image"].shape, math.ceil(len(samples) ** 0.5)
    image = np.zeros((math.ceil(len(samples) / columns) * height, columns * width, 3), np.uint8)
    label: dict[str, list] = {"boxes": [], "names": [], "difficult": []}
    for at, sample in enumerate(samples):
        top, left = at // columns * height, at % columns * width
        image[top : top + height, left : left + width] = sample["image"]
        own = sample["label"] | {"boxes": np.add(sample["label"]["boxes"], [left, top] * 2)}
        label = {key: [*values, *own[key]] for key, values in label.items()}
    mosaic, size = [{"image": image, "label": label}], f"{image.shape[1]}x{len(image)}"
    ways = {
        "one by one": (samples, None),
        f"{size}, whole": (mosaic, None),
        f"{size}, in tiles": (mosaic, [f"Global.tile={max(height, width)}"]),
    }
    for name, (scored, overrides) in ways.items():
        scores = taskkit.evaluate(model, data=scored, overrides=overrides)
        print(f"{name}: map {scores['map']:.3f}, map50 {scores['map50']:.3f}", flush=True)


def write_tiff(path: Path, data: Path, side: int) -> int:
    """Fill it with pieces of the images, and give their long side."""
    import tifffile

    images = [sample["image"] for sample in read_test_split(data)]
    piece = min(images[0].shape[:2]) // 16 * 16
    pieces = (images[at % len(images)][:piece, :piece, ::-1] for at in count())
    pieces = islice(pieces, math.ceil(side / piece) ** 2)
    options = {"shape": (side, side, 3), "dtype": "uint8", "tile": (piece, piece)}
    tifffile.imwrite(path, pieces, photometric="rgb", **options)
    return max(images[0].shape)


def write_video(path: Path, data: Path, seconds: int) -> None:
    """Show each image for a second, at 25 frames."""
    import av

    images = [sample["image"] for sample in read_test_split(data)]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "ultrafast"})
        stream.height, stream.width = images[0].shape[:2]
        for at in range(25 * seconds):
            frame = av.VideoFrame.from_ndarray(images[at // 25 % len(images)], "bgr24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def predict(name: str, folder: Path, *arguments: object) -> None:
    command = [sys.executable, "-m", "taskkit", "predict", "--json", *map(str, arguments)]
    with (folder / "out.json").open("w+") as out:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=out).pid, 0)
        if status:
            sys.exit("taskkit predict failed")
        out.seek(0)
        objects = sum(len(json.loads(line.strip("[]\n"))["boxes"]) for line in out)
    seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"{name}: peak {peak:.0f} MiB, {seconds:.0f} s of CPU, {objects} objects", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=CASES)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(CASES)}")
    # A child's peak starts at its parent's, so the heavy work is done in another process.
    with TemporaryDirectory() as name, ProcessPoolExecutor(1) as pool:
        folder = Path(name)
        if "mosaic" in args.cases:
            pool.submit(score_mosaic, args.model, args.data).result()
        for side in (2000, 20_000) if "tiff" in args.cases else ():
            tile = pool.submit(write_tiff, folder / "a.tif", args.data, side).result()
            predict(f"{side}x{side}", folder, args.model, folder / "a.tif", "--tile", tile)
        for seconds in (30, 300) if "video" in args.cases else ():
            pool.submit(write_video, folder / "a.mp4", args.data, seconds).result()
            options = "--every", 10, "--draw", folder / "drawn"
            predict(f"{seconds} s of video", folder, args.model, folder / "a.mp4", *options)


if __name__ == "__main__":
    main()
