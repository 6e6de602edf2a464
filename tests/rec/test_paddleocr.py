import json
from functools import partial

import numpy as np
import paddle

import taskkit
from taskkit_plugins.rec.crnn.network import CTCHead, SequenceEncoder
from taskkit_plugins.rec.network import Recogniser
from taskkit_plugins.rec.srn.head import SRNHead
from taskkit_plugins.vision.nets import RecMobileNetV3, ResNetFPN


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
        overrides={
            "Global.pretrained_model": "trained/funsd_crnn",
            "Eval.dataset.transforms.RecResizeImg.max_squeeze": None,  # as PaddleOCR evaluates
        },
    )
    results = predictor.predict([f"trained/{name}" for name in texts])
    assert [result["text"] for result in results] == list(texts.values())
