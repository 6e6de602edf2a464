import pickle
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import taskkit
from taskkit_plugins.cls.network import ClsHead
from taskkit_plugins.vision.nets import ClsMobileNetV3, Network


def test_cls_mv3_matches_its_record_and_loads_from_the_stock_config(shared, matches_record):
    model = Network(partial(ClsMobileNetV3, scale=0.35), partial(ClsHead, classes=["0", "180"]))
    record = matches_record(model, "cls_mv3", {"out": "probs"})
    Path("mv3.pdparams").write_bytes(pickle.dumps(record.weights, protocol=4))
    predictor = taskkit.load("mv3.pdparams", shared / "paddleocr/configs/cls_mv3.yml")
    (prediction,) = predictor.predict([np.zeros((20, 900, 3), np.uint8)])
    assert sorted(entry["label"] for entry in prediction["top"]) == ["0", "180"]


def test_the_stock_config_learns_direction_from_recognition_data(shared):
    rng = np.random.default_rng(0)
    Path("data").mkdir()
    for index in range(60):
        image = np.full((32, 64, 3), 255, np.uint8)
        for left in rng.integers(0, 52, 4):  # a script of Ts
            image[4:10, left : left + 12] = image[4:28, left + 5 : left + 7] = 0
        cv2.imwrite(f"data/{index}.png", image)
    Path("data/gt.txt").write_text("".join(f"{index}.png\tword{index}\n" for index in range(60)))
    overrides = {"Global.max_steps": 120}
    for split in ("Train", "Eval"):
        overrides[f"{split}.loader"] = {"batch_size_per_card": 16, "num_workers": 0}
        overrides[f"{split}.dataset.transforms.ClsResizeImg.image_shape"] = [3, 48, 32]
    run = taskkit.train(shared / "paddleocr/configs/cls_mv3.yml", "data", overrides)
    assert run.scores["samples"] == 12 and run.best >= 0.9
    upright, turned = taskkit.load(run).predict([image, image[::-1, ::-1].copy()])
    assert (upright["label"], turned["label"]) == ("0", "180")
