from pathlib import Path

import cv2
import numpy as np
import pytest


@pytest.fixture
def write_images():
    """Writes noisy images, each mostly red, green or blue as its path says, else grey."""
    rng = np.random.default_rng(0)

    def write(*paths, root="data"):
        for path in paths:
            image = rng.integers(0, 100, (20, 30, 3), np.uint8)
            image[..., [colour in path for colour in ("blue", "green", "red")]] += 150
            file = Path(root, path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(cv2.imencode(".png", image)[1].tobytes())
        return Path(root)

    return write


@pytest.fixture
def lenet():
    """The bundled config with a network that learns in a second."""

    def config(steps=2, **sections):
        return {
            "_base_": "cls_resnet.yml",
            "Global": {"max_steps": steps, "image_size": 28, "use_visualdl": False},
            "Architecture": {"Backbone": {"name": "LeNet"}},
            "Optimizer": {"lr": {"learning_rate": 0.003}},
            "Train": {"loader": {"batch_size_per_card": 16, "num_workers": 0}},
            "Eval": {"loader": {"num_workers": 0}},
            "WithData": None,
        } | sections

    return config
