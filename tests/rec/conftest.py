from pathlib import Path

import cv2
import numpy as np
import pytest

STRIPES = {"a": slice(1, 5), "b": slice(6, 10), "c": slice(11, 15), "d": slice(1, 15)}


def striped(text):
    """A toy script that takes seconds to learn: each letter is a bar at its own height."""
    image = np.full((16, 12 * max(len(text), 1), 3), 255, np.uint8)
    for index, char in enumerate(text):
        image[STRIPES.get(char, slice(0)), 12 * index + 2 : 12 * index + 9] = 0
    return image


@pytest.fixture(name="striped")
def striped_fixture():
    return striped


@pytest.fixture
def write_data():
    def write(train, val=("ab",), folder="data"):
        folder = Path(folder)
        folder.mkdir()
        for split, labels in (("train", train), ("val", val)):
            for index, label in enumerate(labels):
                cv2.imwrite(str(folder / f"{split}{index}.png"), striped(label))
            lines = [f"{split}{index}.png\t{label}\n" for index, label in enumerate(labels)]
            (folder / f"{split}.txt").write_text("".join(lines), encoding="utf-8")
        return folder

    return write


@pytest.fixture
def tiny():
    """A small config for the toy script, which takes its data from --data."""

    def config(algorithm="CRNN", width=48, **settings):
        kind = "CTC" if algorithm == "CRNN" else "SRN"
        head = {"name": f"{kind}Head"}
        if algorithm == "SRN":
            head |= {"hidden_dims": 16, "num_heads": 2, "dropout": 0, "scale_features": False}
            head |= {"num_encoder_TUs": 1, "num_decoder_TUs": 1, "max_positions": 12, "pitch": 3}
        transforms = [
            {"DecodeImage": {"img_mode": "BGR"}},
            {f"{kind}LabelEncode": None},
            {"RecResizeImg": {"image_shape": [1, 16, width], "max_squeeze": 1.5}},
            {"KeepKeys": {"keep_keys": ["image", "label", "length"]}},
        ]
        split = {
            "dataset": {"transforms": transforms},
            "loader": {"batch_size_per_card": 8, "num_workers": 0},
        }
        defaults = {"max_steps": 1, "character_dict_path": "auto", "max_text_length": 4}
        return {
            "Global": defaults | {"use_visualdl": False, "eval_batch_step": 1000} | settings,
            "Architecture": {
                "model_type": "rec",
                "algorithm": algorithm,
                "in_channels": 1,
                "Backbone": {"name": "PlainNet", "height": 16, "layers": [[4, 2, 2], [8, 2, 2]]},
                "Neck": {"name": "SequenceEncoder", "encoder_type": "fc", "hidden_size": 16},
                "Head": head,
            },
            "Loss": {"name": f"{kind}Loss"},
            "Optimizer": {"name": "Adam", "lr": {"name": "Cosine", "learning_rate": 0.02}},
            "PostProcess": {"name": f"{kind}LabelDecode"},
            "Metric": {"name": "RecMetric"},
            "Train": split,
            "Eval": split,
        }

    return config
