"""A pytest plugin that compares networks with the ones recorded from PaddleOCR."""

import json
import runpy

import numpy as np
import pytest


class Record:
    """The seeded weights and input of `networks/NAME`, and the outputs that they gave."""

    def __init__(self, shared, name):
        folder = shared / "paddleocr"
        seeded = runpy.run_path(str(folder / "seeded.py"))
        self.facts = json.loads((folder / "networks" / f"{name}.json").read_text("utf-8"))
        self.arrays = dict(np.load(folder / "networks" / f"{name}.npz"))
        self.weights = seeded["weights"](name)
        self.image = seeded["image"](self.facts["input"])

    def load_into(self, model, unused=()):
        """Set every weight, insisting on the same names and shapes, and enter evaluation mode.

        We lack the tensors whose names start with one of `unused`.
        """
        ours = {name: list(value.shape) for name, value in model.state_dict().items()}
        theirs = self.facts["parameters"]
        assert ours == {name: theirs[name] for name in theirs if not name.startswith(unused)}
        model.set_state_dict({name: self.weights[name] for name in ours})
        model.eval()

    def assert_matches(self, key, actual, within=1e-3):
        """`actual` is `within` standard deviations of the array `key`, as in `output/maps`."""
        expected, actual = self.arrays[key], np.asarray(actual)
        assert actual.shape == expected.shape
        assert np.abs(actual - expected).max() <= within * expected.std()


@pytest.fixture
def matches_record(shared):
    """`matches_record(model, name, {recorded output: our key})` checks evaluation mode's outputs.

    It returns the `Record`, for checking a training branch with the weights still loaded.
    """

    def check(model, name, keys=None):
        import paddle

        record = Record(shared, name)
        record.load_into(model)
        with paddle.no_grad():
            outputs = model(paddle.to_tensor(record.image))
        recorded = [key[len("output/") :] for key in record.arrays if key.startswith("output/")]
        assert recorded
        for key in recorded:
            record.assert_matches(f"output/{key}", outputs[(keys or {}).get(key, key)].numpy())
        return record

    return check
