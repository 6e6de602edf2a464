from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from taskkit import Context
from taskkit.config.layers import read_config
from taskkit.config.resolve import resolve
from taskkit.training.sample_checks import check_samples


@pytest.fixture
def save():
    """Writes an array, a Pillow image or text under `data/`; by default, a noisy image."""

    def save(name, content=None, **options):
        path = Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            content = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
        if isinstance(content, np.ndarray):
            content = Image.fromarray(content)
        if isinstance(content, str):
            path.write_text(content, "utf-8")
        else:
            content.save(path, **options)

    return save


@pytest.fixture
def stripes():
    """A 12x16 mask with an upright stripe of each value."""

    def stripes(*values, dtype=np.uint8):
        row = np.array(values, dtype)[np.arange(16) * len(values) // 16]
        return np.stack([row] * 12)

    return stripes


@pytest.fixture
def read(caplog):
    """Does with `data/` all that `train` does before step 1, without a network.

    Returns the job, and the first training sample's mask as class indices.
    """
    caplog.set_level("INFO", "taskkit")

    class NoNetwork:
        def eval(self):
            pass

    def read(**settings):
        overrides = {f"Global.{key}": value for key, value in settings.items()}
        job = resolve(read_config("seg_unet.yml")[0], "data", overrides)
        job = job.with_derived()
        for split, mode in (job.eval, "eval"), (job.train, "train"):
            check_samples(job, split.samples, split.pipeline(mode), NoNetwork())
        ctx = Context(np.random.default_rng(0), "eval")
        return job, job.eval.pipeline("eval").run(job.train.samples.get(0), ctx)["mask"]

    return read
