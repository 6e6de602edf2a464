from pathlib import Path

import cv2
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.models import FRUGAL

COLOURS = ("blue", "green", "red")


@pytest.fixture(autouse=True)
def features(tmp_path, monkeypatch):
    """The folder of the feature cache, which starts empty."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/taskkit/arrays"


@pytest.fixture
def photos():
    """Writes noisy images into `root`, each with the colours that its path names."""
    rng = np.random.default_rng(0)

    def write(root, **counts):
        for name, count in counts.items():
            Path(root, name).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                image = rng.integers(0, 100, (28, 28, 3), np.uint8)
                image[..., [colour in name for colour in COLOURS]] += 150
                cv2.imwrite(f"{root}/{name}/{number}.png", image)
        return Path(root)

    return write


@pytest.fixture
def vit_file():
    """Writes random weights for the tiny ViT, as `transformers` stores DINOv2's."""

    def write(seed=0):
        rng, width = np.random.default_rng(seed), 48
        layers = {
            "layernorm": [width],
            "embeddings.patch_embeddings.projection": [width, 3, 14, 14],
        }
        for at in ("encoder.layer.0", "encoder.layer.1"):
            for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
                layers[f"{at}.attention.{name}"] = [width, width]
            layers |= {f"{at}.norm1": [width], f"{at}.norm2": [width]}
            layers |= {f"{at}.mlp.fc1": [4 * width, width], f"{at}.mlp.fc2": [width, 4 * width]}
        shapes = {"embeddings.cls_token": [1, 1, width]}
        shapes["embeddings.position_embeddings"] = [1, 17, width]
        for name, shape in layers.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        arrays = {name: rng.normal(0, 0.05, shape) for name, shape in shapes.items()}
        arrays |= {name: np.ones(width) for name in arrays if "norm" in name and "weight" in name}
        save_file({name: array.astype("float32") for name, array in arrays.items()}, "vit.file")
        return str(Path("vit.file").resolve())

    return write


@pytest.fixture
def small(vit_file):
    """Overrides that give a ViT config the tiny network, frozen, and a run of a second."""
    backbone = {"model": "tiny", "pretrained": vit_file()}
    return FRUGAL | {
        "Architecture.Backbone": backbone,
        "Global.image_size": 28,
        "Global.max_steps": 30,
        "Optimizer.lr.learning_rate": 0.01,
        "Train.loader.batch_size_per_card": 16,
    }
