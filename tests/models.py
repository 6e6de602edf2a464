"""A pytest plugin that gives tests a model of each bundled config which has really learned."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import cv2
import pytest
from filelock import FileLock

import taskkit
from taskkit.config.layers import read_config
from taskkit.config.resolve import resolve
from tests import lettering

MARKUP = "</script><img src=x onerror=alert()>'\"&amp;"
FRUGAL = {
    "Global.use_visualdl": False,
    "Train.loader.num_workers": 0,
    "Eval.loader.num_workers": 0,
}
DET = {
    "Global.max_steps": 120,
    "Train.dataset.size": 96,
    "Train.dataset.font_size": [14, 20],
    "Train.dataset.transforms.RandomWindow.size": [96, 96],
    "Train.loader.batch_size_per_card": 4,
    "Eval.dataset.font_size": [14, 20],
    "Eval.dataset.count": 9,
    "Eval.dataset.size": 192,
}
SEG = {
    "Global.max_steps": 80,
    "Global.label_list": ["background", MARKUP, "b", "c", "d"],
    "Architecture.Backbone.stages": 2,
    "Train.dataset.size": 48,
    "Train.dataset.transforms.RandomWarp.size": [48, 48],
    "Train.loader.batch_size_per_card": 4,
    "Eval.dataset.size": 64,
    "Eval.dataset.count": 12,
}
ANCHOR_FREE = {
    "Global.image_size": 64,
    "Global.max_steps": 200,
    "Architecture.Backbone": {"name": "DarkNet", "width": 4, "blocks": [0, 0, 1, 0, 0]},
    "Architecture.Neck.width": 16,
    "Architecture.Head.depth": 1,
    "Architecture.Head.bins": 8,
    "Optimizer.lr.learning_rate": 0.015,
    "Train.dataset.size": 64,
    "Train.dataset.transforms.Mosaic.prob": 0.1,
    "Eval.dataset.size": 64,
    "Eval.dataset.count": 24,
}
REC = {
    "Global.max_steps": 200,
    "Global.max_text_length": 4,
    "Architecture.in_channels": 3,
    "Train.loader.batch_size_per_card": 8,
    "Train.dataset.transforms.RecResizeImg.image_shape": [3, 24, 48],
    "Eval.dataset.transforms.RecResizeImg.image_shape": [3, 24, 48],
}
# The score that must be above 0.5, and the settings with which that takes seconds.
MODELS = {
    "cls_resnet.yml": (
        "acc",
        {"Architecture.Backbone.stages": 2, "Train.dataset.size": 32, "Eval.dataset.count": 24},
    ),
    "cls_vit.yml": ("acc", {"Global.max_steps": 60, "Eval.dataset.count": 24}),
    "det_db.yml": ("hmean", DET),
    "det_east.yml": ("hmean", DET),
    "instances.yml": ("mask_map50", ANCHOR_FREE | {"Architecture.Neck.strides": [4, 8]}),
    "objdet_anchorfree.yml": ("map50", ANCHOR_FREE | {"Architecture.Neck.strides": [8, 16]}),
    "objdet_yolov3.yml": (
        "map50",
        {
            "Global.image_size": 64,
            "Global.max_steps": 200,
            "Architecture.Backbone": {"name": "DarkNet", "width": 4, "blocks": [0, 0, 1, 0, 0]},
            "Architecture.Neck": {"widths": [16, 16, 16], "depth": 0},
            "Optimizer.lr.learning_rate": 0.01,
            "Train.dataset.size": 64,
            "Eval.dataset.count": 24,
        },
    ),
    "rec_crnn.yml": ("acc", REC),
    "rec_srn.yml": ("acc", REC),
    "seg_deeplab.yml": ("miou", SEG),
    "seg_unet.yml": ("miou", SEG),
    "seg_vit.yml": ("miou", {key: SEG[key] for key in SEG if "Backbone" not in key}),
    "tags_vit.yml": ("macro_f1", {"Global.max_steps": 150, "Eval.dataset.count": 24}),
}


@dataclass
class Learned:
    """A finished run, which serves as its path. `overrides` make its config train it again."""

    folder: Path
    scores: dict
    indicator: str
    overrides: dict

    def __fspath__(self):
        return str(self.folder)


def eval_samples(run, count):
    """The first of a run's evaluation samples, untransformed."""
    job = resolve(read_config(run.folder / "config.yml")[0], None, {})
    return [job.eval.samples.get(index) for index in range(count)]


def _lettered(folder):
    """Overrides that put the toy script in place of generated text, which takes minutes."""
    crops, overrides = lettering.samples()[1], {}
    for split, part in ("Train", crops[24:]), ("Eval", crops[:24]):
        for number, crop in enumerate(part):
            cv2.imwrite(str(folder / f"{split}{number}.png"), crop["image"])
        lines = (f"{split}{number}.png\t{crop['label']}\n" for number, crop in enumerate(part))
        (listed := folder / f"{split}.txt").write_text("".join(lines))
        source = {"data_dir": str(folder), "label_file_list": [str(listed)]}
        overrides[f"{split}.dataset"] = {"name": "SimpleDataSet"} | source
    return overrides


def _train(config, folder):
    indicator, overrides = MODELS[config]
    overrides = FRUGAL | overrides | (_lettered(folder) if config.startswith("rec") else {})
    run = taskkit.train(config, overrides=overrides | {"Global.save_model_dir": folder / "run"})
    return Learned(run.folder, run.scores, indicator, overrides)


@pytest.fixture(scope="session")
def learned(request, tmp_path_factory):
    """`learned(config)` is that config's model. It is trained once, even by several workers."""
    home = tmp_path_factory.getbasetemp()
    home = home.parent if hasattr(request.config, "workerinput") else home

    def learned(config):
        folder = home / "learned" / config
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not (result := folder / "result.pickle").exists():
                result.write_bytes(pickle.dumps(_train(config, folder)))
        model = pickle.loads(result.read_bytes())
        assert model.scores[model.indicator] > 0.5, f"{config} has not learned: {model.scores}"
        return model

    return learned
