import json
from functools import partial

import lmdb
import numpy as np
import paddle
import pytest

import taskkit
from taskkit_plugins.rec.crnn.network import CTCHead, SequenceEncoder
from taskkit_plugins.rec.network import Recogniser
from taskkit_plugins.rec.srn.backbone import ResNetFPN
from taskkit_plugins.rec.srn.head import SRNHead
from taskkit_plugins.vision.backbones.mobilenet import RecMobileNetV3


class AsRecorded(Recogniser):
    """PaddleOCR's heads end in a softmax, and SRN's joins the batch and position axes."""

    def forward(self, image):
        outputs = super().forward(image)
        outputs["out"] = paddle.nn.functional.softmax(outputs["logits"])
        if "visual" in outputs:
            return {key: value.flatten(0, 1) for key, value in outputs.items()}
        return outputs


def test_crnn_matches_its_record(matches_record):
    model = AsRecorded(
        partial(RecMobileNetV3, model_name="large"),
        partial(CTCHead, characters=["x"] * 95),
        partial(SequenceEncoder, hidden_size=96),
    )
    matches_record(model, "rec_icdar15_train")


def test_srn_matches_its_record(matches_record):
    model = AsRecorded(ResNetFPN, partial(SRNHead, characters=["x"] * 36), in_channels=1)
    keys = {"predict": "out", "word_out": "visual", "gsrm_out": "semantic"}
    matches_record(model, "rec_r50_fpn_srn", keys)


def test_srn_infers_a_character_from_all_the_others_and_is_deterministic():
    head = SRNHead(8, ["x"] * 5, 4, num_heads=2, num_decoder_TUs=2, hidden_dims=8)
    head.eval()
    ids = ([1, 2, 3, 4], [1, 2, 3, 4], [1, 5, 3, 4])
    first, again, changed = (head.gsrm(paddle.to_tensor([row])).numpy()[0] for row in ids)
    assert np.array_equal(first, again)
    assert (np.abs(first - changed).max(axis=1) > 1e-5).tolist() == [True, False, True, True]


def test_trained_weights_read_the_crops_as_paddleocr_did(shared, monkeypatch):
    monkeypatch.chdir(shared / "paddleocr")
    expected = json.loads((shared / "paddleocr/trained/expected.json").read_text("utf-8"))
    texts = expected["funsd_crnn"]["texts"]
    predictor = taskkit.load(
        config="trained/funsd_crnn.yml",
        overrides={"Global.pretrained_model": "trained/funsd_crnn"},
    )
    results = predictor.predict([f"trained/{name}" for name in texts])
    assert [result["text"] for result in results] == list(texts.values())


@pytest.mark.parametrize(
    "name", ["rec_icdar15_train", "rec_mv3_none_bilstm_ctc", "rec_r50_fpn_srn"]
)
def test_the_stock_configs_train(shared, tmp_path, monkeypatch, name):
    monkeypatch.chdir(shared / "paddleocr")
    image = (shared / "paddleocr/trained/crops/01.png").read_bytes()
    overrides = {"Global.max_steps": 1, "Global.save_model_dir": tmp_path / "run"}
    if name == "rec_icdar15_train":
        (tmp_path / "a.png").write_bytes(image)
        (tmp_path / "list.txt").write_text("a.png\tthat\n")
        source = {"data_dir": tmp_path, "label_file_list": [tmp_path / "list.txt"]}
    else:
        with lmdb.open(str(tmp_path / "db")) as database, database.begin(write=True) as transaction:
            transaction.put(b"num-samples", b"1")
            transaction.put(b"image-000000001", image)
            transaction.put(b"label-000000001", b"that")
        source = {"data_dir": tmp_path / "db"}
    if name == "rec_r50_fpn_srn":
        overrides["Averaging"] = None  # its sums would add a gigabyte to the checkpoint
        overrides["Train.dataset.transforms.SRNRecResizeImg.image_shape"] = [1, 16, 32]
        overrides["Eval.dataset.transforms.SRNRecResizeImg.image_shape"] = [1, 16, 32]
    for split in ("Train", "Eval"):
        overrides[f"{split}.dataset"] = source
        overrides[f"{split}.loader"] = {"batch_size_per_card": 1, "num_workers": 0}
    run = taskkit.train(f"configs/{name}.yml", overrides=overrides)
    first = json.loads((run.folder / "metrics.jsonl").read_text().splitlines()[0])
    assert first["loss"] > 1
    assert run.scores["samples"] == 1
