"""The networks of PP-OCRv6 and of PP-OCRv5 server match PaddleOCR's, merged and not."""

import paddle
import pytest

from taskkit.config.job import Job
from taskkit.config.layers import override, read_config
from taskkit_plugins.vision.nets.merging import merge
from tests.records import Record

# In standard deviations. Seeded weights make the server's depth magnify the record's own rounding:
# float64 misses it by 2e-3 too.
WITHIN = {"v6_tiny": 1e-3, "v6_small": 1e-3, "v6_medium": 1e-3, "v5_server": 1e-2}
IMAGENET_HEAD = "backbone.last_conv.", "backbone.fc."  # which PaddleOCR stores and never runs


def recorded(shared, name, **changes):
    config = read_config(shared / f"paddleocr/configs/{name}.yml")[0]
    model = Job(override(config, changes)).with_derived().build("Architecture")
    record = Record(shared, name)
    record.load_into(model, IMAGENET_HEAD)
    return model, record, paddle.to_tensor(record.image)


def merged(model):
    merge(model)
    assert not [name for name in model.state_dict() if name.endswith("_variance")]
    return model


@pytest.mark.parametrize(("size", "within"), WITHIN.items())
@paddle.no_grad()
def test_a_detector_matches_its_record(shared, size, within):
    model, record, image = recorded(shared, f"PP-OCR{size}_det")
    record.assert_matches("output/maps", model(image)["maps"], within)
    model.training = model.head.training = True
    found = model(image)
    for level in ("", "_p2", "_p3", "_p4") if "v6" in size else ("",):
        expected = record.arrays[f"training/aux_maps{level}" if level else "training/maps"]
        for index, (key, slope) in enumerate({"maps": 1, "threshold": 1, "binary": 50 / 4}.items()):
            error = abs(found[key + level].numpy()[:, 0] - expected[:, index]).max()
            assert error < slope * within * expected.std()
    merged(model).eval()
    record.assert_matches("output/maps", model(image)["maps"], within)


@pytest.mark.parametrize(("size", "within"), WITHIN.items())
@paddle.no_grad()
def test_a_recogniser_matches_its_record(shared, size, within):
    dictionary = {"Global.character_dict_path": str(shared / "paddleocr/ppocr/utils/en_dict.txt")}
    model, record, image = recorded(shared, f"PP-OCR{size}_rec", **dictionary)
    labels = (paddle.to_tensor(record.arrays[f"input/{name}"]) for name in model.train_inputs)
    found = model(image, *labels)
    record.assert_matches("training/gtc", found["gtc"], within)
    for logits in found["logits"], merged(model)(image)["logits"]:
        record.assert_matches("output/out", paddle.nn.functional.softmax(logits), within)
