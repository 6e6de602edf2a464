"""Make the data sets behind the figures in docs/few-labels.md, as links to the original images.

    python tools/few_labels.py DATA OUT

DATA holds the folders clothing and camvid. OUT gets:

ten0, ten1, ten2   ten training photos a class, in three draws
rest0              the training photos that ten0 leaves, without their labels
unbalanced         five of the classes cut to ten photos
swapped            a twentieth of the training labels swapped; swapped.txt names those photos
tags               CamVid's scenes, each tagged with the classes that cover 0.5% of it
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image


def link(files: Iterable[Path], folder: Path, name: str | None = None) -> None:
    for file in files:
        place = folder / (file.parent.name if name is None else name)
        place.mkdir(parents=True, exist_ok=True)
        (place / file.name).symlink_to(file)


def clothing(root: Path, out: Path) -> None:
    classes = {at.name: sorted(at.iterdir()) for at in sorted((root / "train").iterdir())}
    everything = [file for files in classes.values() for file in files]

    def write(name: str, train: list[Path]) -> None:
        link(train, out / name / "train")
        for split in {at.name for at in root.iterdir() if at.is_dir()} - {"train"}:
            link(root.glob(f"{split}/*/*"), out / name / split)

    def draw(seed: int, cut: Iterable[str]) -> list[Path]:
        rng = np.random.default_rng(seed)
        drawn = {name: rng.choice(np.array(classes[name]), 10, replace=False) for name in cut}
        return [file for name, files in classes.items() for file in drawn.get(name, files)]

    for seed in range(3):
        write(f"ten{seed}", draw(seed, classes))
    link(set(everything) - set(draw(0, classes)), out / "rest0", "")
    write("unbalanced", draw(0, list(classes)[::2]))

    rng = np.random.default_rng(0)
    swapped = sorted(rng.choice(np.array(everything), len(everything) // 20, replace=False))
    link(set(everything) - set(swapped), out / "swapped")
    for file in swapped:
        others = [name for name in classes if name != file.parent.name]
        link([file], out / "swapped", str(rng.choice(others)))
    (out / "swapped.txt").write_text("".join(f"{file.name}\n" for file in swapped))


def tags(root: Path, out: Path) -> None:
    out.mkdir(parents=True)
    classes = (root / "labels.txt").read_text().split()
    for split in ("train", "val", "test"):
        lines = []
        for line in (root / f"{split}.txt").read_text().splitlines():
            image, mask = (root / name for name in line.split())
            pixels = np.asarray(Image.open(mask))
            names = [n for at, n in enumerate(classes) if np.mean(pixels == at) >= 0.005]
            link([image], out, split)
            lines.append(f"{split}/{image.name}\t{', '.join(names)}\n")
        (out / f"{split}.txt").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("out", type=Path, metavar="OUT")
    args = parser.parse_args()
    clothing(args.data.resolve() / "clothing", args.out)
    tags(args.data.resolve() / "camvid", args.out / "tags")


if __name__ == "__main__":
    main()
