"""`--format paddleocr`. The two toolkits themselves run in tools/check_paddleocr_export.py."""

import ast
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import yaml

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit_plugins.vision import decode
from taskkit_plugins.vision.paddleocr import DetectorExport
from tests.models import eval_samples
from tests.test_export import assert_close

STEPS = "Eval.dataset.transforms"


def pictures(run):
    """Tinted, so that the order of the channels matters."""
    images = [decode(sample["image"]) for sample in eval_samples(run, 4)]
    images = [cv2.resize(image, None, fx=1 + at / 3, fy=1) for at, image in enumerate(images)]
    return [(image * [1, 0.9, 0.75]).astype(np.uint8) for image in images]


def printed_settings(text):
    """PaddleOCR's, and then RapidOCR's."""
    values = [line.value for line in ast.parse(text).body if isinstance(line, ast.Assign)]
    return [ast.literal_eval(value) for value in values if isinstance(value, ast.Dict)]


def assert_both_halves_predict(folder, images, expected):
    """First as taskkit's export, and then from nothing but the two files that PaddleOCR reads."""
    assert_close(taskkit.load(folder).predict(images), expected)
    for name in ("export.json", "model.onnx"):
        Path(folder, name).unlink()
    assert_close(taskkit.load(folder).predict(images), expected)


def test_a_detector_goes_out_with_its_settings(learned, capsys):
    run = learned("det_db.yml")
    changes = [f"{STEPS}.DecodeImage.img_mode=RGB", "Eval.dataset.limit=2"]
    changes += [f"{STEPS}.DetResizeForTest={{limit_side_len: 224, limit_type: resize_long}}"]
    changes += ["Global.input_range=[0,65535]"]  # as one 16-bit page among its data gives it
    capsys.readouterr()
    assert main(["export", str(run.folder), "--format=paddleocr", "--out=det", "-o", *changes]) == 0
    usage = capsys.readouterr().out
    assert usage == Path("det/usage.txt").read_text()
    paddleocr, rapidocr = printed_settings(usage)
    assert paddleocr["text_detection_model_dir"] == str(Path("det").resolve())
    assert (paddleocr["text_det_thresh"], paddleocr["text_det_limit_side_len"]) == (0.6, 224)
    assert paddleocr["text_det_limit_type"] == "resize_long" and "ocr = LongSideOCR(" in usage
    assert rapidocr["Det.mean"] == [0.406, 0.456, 0.485] and not rapidocr["Det.use_dilation"]
    assert Path(rapidocr["Det.model_path"]).is_file() and "images of 8 bits" in usage

    expected = taskkit.load(run, overrides=changes).predict(images := pictures(run))
    assert expected[0]["boxes"]
    assert_both_halves_predict("det", images, expected)


def test_a_recogniser_pads_its_own_lines_however_they_come(learned):
    run = learned("rec_crnn.yml")
    changes = {f"{STEPS}.RecResizeImg.margin": 40, "Eval.dataset.limit": 8}
    made = taskkit.export(run, out="rec", format="paddleocr", overrides=changes)
    assert printed_settings(made.usage)[1]["Rec.rec_img_shape"] == [3, 24, 320]

    session, line = onnxruntime.InferenceSession("rec/inference.onnx"), np.ones((1, 3, 24, 37), "f")
    [name] = [spec.name for spec in session.get_inputs()]
    bare, padded = (
        session.run(None, {name: np.pad(line, [(0, 0)] * 3 + [(0, more)])})[0] for more in (0, 283)
    )
    assert (bare.shape[1], padded.shape[1]) == (20, 80)  # a step for 4 of 80 and of 320 pixels
    np.testing.assert_allclose(padded[:, :20], bare, atol=1e-6)
    np.testing.assert_allclose(padded.sum(axis=2), 1, atol=1e-5)
    assert not padded[:, 20:].argmax(axis=2).any()

    expected = taskkit.load(run, overrides=changes).predict(images := pictures(run))
    assert any(each["text"] for each in expected)
    assert_both_halves_predict("rec", images, expected)


@pytest.mark.slow
def test_a_grey_right_to_left_recogniser_without_a_space_goes_out():
    Path("d.txt").write_text("a\n1\n\nב\n", encoding="utf-8")
    settings = {"max_steps": 1, "character_dict_path": "d.txt", "text_direction": "rtl"}
    changes = {f"Global.{key}": value for key, value in settings.items()}
    changes |= {"Eval.dataset.count": 4, "Train.dataset.count": 24, "Train.loader.num_workers": 0}
    changes |= {f"{split}.dataset.characters": ["a", "1"] for split in ("Train", "Eval")}
    run = taskkit.train("rec_crnn.yml", overrides=changes | {"Global.use_visualdl": False})
    made = taskkit.export(run, out="rec", format="paddleocr")
    paddleocr, rapidocr = printed_settings(made.usage)
    assert paddleocr["text_recognition_model_name"] == "arabic_PP-OCRv5_mobile_rec"
    assert rapidocr["Rec.lang_type"] == "arabic" and "squeezes a line" in made.usage

    [listed] = onnx.load("rec/inference.onnx").metadata_props
    written = yaml.safe_load(Path("rec/inference.yml").read_text("utf-8"))["PostProcess"]
    assert listed.value.splitlines() == written["character_dict"] == ["a", "1", "", "ב"]
    images = [cv2.resize(image, (112, 24)) for image in pictures(run)]
    ours = taskkit.load(run, overrides={f"{STEPS}.RecResizeImg.margin": 16}).predict(images)
    for name in ("export.json", "model.onnx"):
        Path("rec", name).unlink()
    assert_close(taskkit.load("rec").predict(images), ours)  # with the margin of any such folder


@pytest.mark.parametrize(
    ("config", "keys", "message"),
    [
        ("det_east.yml", {}, "only with DBPostProcess, and this model needs EASTPostProcess"),
        ("rec_srn.yml", {}, "only with CTCLabelDecode"),
        ("cls_resnet.yml", {}, "no such format for cls; known: onnx, paddle"),
        ("det_db.yml", {"fixed_shape": True}, "Leave out --fixed-shape"),
        ("det_db.yml", {"int8": True}, "int8 is written only as ONNX"),
        ("det_db.yml", {"overrides": ["PostProcess.box_type=poly"]}, "only from rectangles"),
        ("det_db.yml", {"overrides": ["Global.input_range=[0,4095]"]}, "scales its pixels"),
        ("det_db.yml", {"overrides": [f"{STEPS}=[DecodeImage: null]"]}, "does by DecodeImage\\."),
        ("rec_crnn.yml", {"overrides": [f"{STEPS}.RecResizeImg.padding=false"]}, "stretches"),
    ],
)
def test_what_they_cannot_run_is_refused_before_the_work(config, keys, message, learned, caplog):
    run = learned(config)
    caplog.clear()
    caplog.set_level("INFO", "taskkit")
    with pytest.raises(UserError, match=message):
        taskkit.export(run, out="out", format="paddleocr", **keys)
    assert not Path("out").exists() and "Scoring" not in caplog.text


def test_a_wrong_graph_is_not_kept(learned, monkeypatch):
    def inverted(self, wrapper, path):
        wrapper.save(path, wrapper.network(wrapper.add("Neg", wrapper.x)), 4, {})

    monkeypatch.setattr(DetectorExport, "_wrap", inverted)
    with pytest.raises(UserError, match="'maps' differs"):
        taskkit.export(
            learned("det_db.yml"), out="out", format="paddleocr", overrides=["Eval.dataset.limit=1"]
        )
    assert not Path("out").exists()
