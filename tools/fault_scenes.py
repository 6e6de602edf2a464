"""The small runs that `faults.py` kills: every task, each cache, shards and two ranks."""

import io
import tarfile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np


class Scene(NamedTuple):
    config: str
    overrides: str
    data: str = ""
    ranks: int = 1
    weight: float = 1
    """Its share of the kills, beside the others."""


_FEW = "Train.dataset.count=12 Eval.dataset.count=2"
_SIZE = "Train.dataset.size=48 Eval.dataset.size=48"
_DET = "Train.dataset.transforms.RandomWindow.size=[64,64]"
_CLS = "Architecture.Backbone.stages=2 Global.image_size=32"
_BOXES = f"{_FEW} {_SIZE} Global.image_size=64 Architecture.Neck.width=16"
_SIDE = "Train.dataset.transforms.IaaAugment.augmenter_args.0.args.limit_side_len=256"
_SIDE += " Eval.dataset.transforms.DetResizeForTest.limit_side_len=128"
SCENES = {
    "det": Scene("det_db.yml", f"{_FEW} Train.dataset.size=96 Eval.dataset.size=96 {_DET}"),
    "det on large pages": Scene("det_db.yml", f"{_DET} {_SIDE}", "pages"),
    "rec on crops": Scene("rec_crnn.yml", "", "pages"),
    "cls on shards": Scene("cls_resnet.yml", _CLS, "shards", weight=2),
    "cls on cached features": Scene("cls_vit.yml", f"{_FEW} Global.cached_views=2"),
    "tags": Scene("tags_vit.yml", _FEW),
    "seg": Scene(
        "seg_unet.yml",
        f"{_FEW} {_SIZE} Architecture.Backbone.stages=2 "
        "Train.dataset.transforms.RandomWarp.size=[48,48]",
    ),
    "objdet": Scene("objdet_anchorfree.yml", _BOXES),
    "instances": Scene("instances.yml", _BOXES),
    "two ranks on shards": Scene("cls_resnet.yml", _CLS, "shards", ranks=2, weight=0.3),
}


def write_data(home: Path) -> None:
    rng = np.random.default_rng(0)
    (home / "pages").mkdir()
    for number in range(4):
        page, lines = np.full((2000, 2050), 255, np.uint8), []
        for top in range(100, 1900, 500):
            word, left = f"{rng.integers(1000, 9999)}", int(rng.integers(50, 1200))
            cv2.putText(page, word, (left, top + 150), cv2.FONT_HERSHEY_SIMPLEX, 7, 0, 14)
            right, bottom = left + 580, top + 170
            lines.append(f"{left},{top},{right},{top},{right},{bottom},{left},{bottom},{word}\n")
        cv2.imwrite(str(home / f"pages/{number}.png"), page)
        (home / f"pages/gt_{number}.txt").write_text("".join(lines))
    for number, name in enumerate(["train-0", "train-1", "val-0"]):
        write_shard(home / f"shards/{name}.tar", range(8 * number, 8 * number + 8))


def write_shard(path: Path, numbers: range, classes: int = 3) -> None:
    """Write small pictures, whose colour tells their class."""
    path.parent.mkdir(exist_ok=True)
    colours = np.random.default_rng(0).integers(0, 256, (classes, 1, 1, 3), np.uint8)
    pictures = [cv2.imencode(".png", np.tile(one, (32, 32, 1)))[1].tobytes() for one in colours]
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        for number in numbers:
            label = number % classes
            for suffix, data in ("png", pictures[label]), ("cls", b"%d" % label):
                member = tarfile.TarInfo(f"{number:08d}.{suffix}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
