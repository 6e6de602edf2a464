"""PaddleOCR's config files: the stock ones run, and one that needs more is told so."""

import json
import pickle
import shutil
from pathlib import Path

import cv2
import lmdb
import numpy as np
import pytest

import taskkit
from tests.records import Record

WORD = json.dumps([{"transcription": "that", "points": [[8, 20], [56, 20], [56, 40], [8, 40]]}])
PAGE = {"Eval.dataset.transforms.DetResizeForTest": {"image_shape": [64, 64]}}
DB = PAGE | {"Train.dataset.transforms.EastRandomCropData.size": [64, 64]}
EAST = {
    "Train.dataset.transforms.EASTProcessTrain.image_shape": [64, 64],
    "Eval.dataset.transforms.DetResizeForTest.limit_side_len": 64,
}
SRN = {
    "Train.dataset.transforms.SRNRecResizeImg.image_shape": [1, 16, 32],
    "Eval.dataset.transforms.SRNRecResizeImg.image_shape": [1, 16, 32],
    "Averaging": None,  # its sums would add a gigabyte to the checkpoint
}
V5 = {
    "Train.sampler.first_bs": 2,
    "Train.sampler.scales": [[64, 32], [64, 48]],
    "Train.dataset.transforms.RecConAug.image_shape": [48, 64, 3],
}
# The config, a label, and the sizes that make a step quick.
STOCK = {
    "det_mv3_db": (WORD, DB),
    "det_r50_vd_db": (WORD, DB),
    "PP-OCRv5_mobile_det": (WORD, DB),
    "det_mv3_east": (WORD, EAST),
    "rec_icdar15_train": ("that", {}),
    "rec_mv3_none_bilstm_ctc": ("that", {}),
    "rec_r50_fpn_srn": ("that", SRN),
    "PP-OCRv5_mobile_rec": ("that", V5),
    "cls_mv3": ("180", {}),
}
V6 = PAGE | {"Train.dataset.transforms.RandomCrop.size": [32, 32]}
LINE = {"Eval.dataset.transforms.RecResizeImg.image_shape": [3, 32, 32]}
LINE |= {"Train.sampler.first_bs": 2, "Train.sampler.scales": [[32, 32]]}
# Those whose weights test_ppocr_records.py loads, and those that differ only in the dictionary.
LATER = {f"PP-OCRv6_{size}_det": (WORD, V6) for size in ("tiny", "small", "medium")}
LATER |= {f"PP-OCRv6_{size}_rec": ("at", LINE) for size in ("tiny", "small", "medium")}
LATER |= {f"{script}_PP-OCRv5_mobile_rec": ("at", LINE) for script in ("latin", "arabic")}
LATER |= {"PP-OCRv5_server_det": (WORD, DB), "PP-OCRv5_server_rec": ("at", LINE)}


def write_data(folder, label, as_lmdb):
    page = np.full((64, 64, 3), 255, np.uint8)
    cv2.putText(page, "that", (10, 36), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0))
    image = cv2.imencode(".png", page)[1].tobytes()
    if as_lmdb:
        with lmdb.open(str(folder / "db")) as database, database.begin(write=True) as transaction:
            transaction.put(b"num-samples", b"2")
            for number in (1, 2):
                transaction.put(b"image-%09d" % number, image)
                transaction.put(b"label-%09d" % number, label.encode())
        return {"data_dir": folder / "db"}
    for name in "ab":
        (folder / f"{name}.png").write_bytes(image)
    (folder / "list.txt").write_text(f"a.png\t{label}\nb.png\t{label}\n")
    return {"data_dir": folder, "label_file_list": [folder / "list.txt"]}


@pytest.mark.parametrize("name", STOCK)
def test_every_stock_config_trains_from_paddleocrs_weights_and_evaluates(
    name, shared, tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(shared / "paddleocr")
    config, (label, sizes) = Path(f"configs/{name}.yml"), STOCK[name]
    weights = Record(shared, name.replace("mv3_none_bilstm_ctc", "icdar15_train")).weights
    (tmp_path / "start.pdparams").write_bytes(pickle.dumps(weights, protocol=4))
    overrides = sizes | {
        "Global.max_steps": 1,
        "Global.pretrained_model": tmp_path / "start",
        "Global.save_model_dir": tmp_path / "run",
    }
    source = write_data(tmp_path, label, "LMDBDataSet" in config.read_text("utf-8"))
    for split in ("Train", "Eval"):
        overrides[f"{split}.dataset"] = source
        overrides[f"{split}.loader"] = {"batch_size_per_card": 2, "num_workers": 0}
    run = taskkit.train(config, overrides=overrides)
    assert "backbone 100%" in caplog.text
    records = map(json.loads, (run.folder / "metrics.jsonl").read_text().splitlines())
    assert next(record for record in records if record["split"] == "train")["loss"] > 0
    assert run.scores["samples"] == 2
    assert taskkit.evaluate(run) == pytest.approx(run.scores, nan_ok=True)


def test_no_stock_config_is_left_out(shared):
    assert {file.stem for file in (shared / "paddleocr/configs").iterdir()} == {*STOCK, *LATER}


@pytest.mark.parametrize("name", LATER)
def test_every_later_stock_config_takes_a_step(name, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(shared / "paddleocr")
    (config,), (label, sizes) = Path("configs").glob(f"{name}.*"), LATER[name]
    overrides = sizes | {
        "Global.max_steps": 1,
        "Global.pretrained_model": None,
        "Global.save_model_dir": tmp_path / "run",
    }
    if "RecConAug" in config.read_text("utf-8"):
        overrides["Train.dataset.transforms.RecConAug.image_shape"] = [32, 32, 3]
    source = write_data(tmp_path, label, False) | {"ratio_list": None}
    for split in ("Train", "Eval"):
        overrides[f"{split}.dataset"] = source
        overrides[f"{split}.loader"] = {"batch_size_per_card": 2, "num_workers": 0}
    run = taskkit.train(config, overrides=overrides)
    assert json.loads((run.folder / "metrics.jsonl").read_text().splitlines()[0])["loss"] > 0
    assert run.scores["samples"] == 2
    assert ("name: EMA" in (run.folder / "config.yml").read_text()) == (sizes is V6)
    shutil.rmtree(run.folder)  # up to 400 MB


@pytest.mark.parametrize(
    ("config", "key", "name", "remedy"),
    [
        ("det_db.yml", "Architecture.Backbone", "ResNet_SAST", "Use one of CompactNet, "),
        ("det_db.yml", "Architecture", "DistillationModel", "Use one of Network,"),
        ("det_db.yml", "Optimizer.lr", "TwoStepCosine", "Use one of Const, Cosine, "),
        ("rec_crnn.yml", "Loss", "SARLoss", "Use one of CTCLoss, "),
        ("rec_crnn.yml", "Architecture.Transform", "TPS", "It has no rectifier: remove this"),
    ],
)
def test_a_component_that_we_lack_is_named_with_those_we_have(config, key, name, remedy):
    with pytest.raises(taskkit.UserError) as refusal:
        taskkit.train(config, overrides={f"{key}.name": name})
    message = str(refusal.value)
    assert message.startswith(f"{key}: {name} is a PaddleOCR component that taskkit's")
    assert remedy in message and "did you mean" not in message


def test_a_misspelling_is_not_blamed_on_paddleocr():
    with pytest.raises(taskkit.UserError, match=r"named DBFNP; did you mean DBFPN\? \(known: "):
        taskkit.train("det_db.yml", overrides={"Architecture.Neck.name": "DBFNP"})


@pytest.mark.slow
def test_a_rectifier_of_ones_own_runs_before_the_backbone():
    Path("blank.py").write_text("def Blank(channels, /):\n    return lambda image: image * 0\n")
    short = {"Global.max_steps": 1, "Train.dataset.count": 8, "Eval.dataset.count": 2}
    run = taskkit.train("cls_resnet.yml", overrides=short)
    images = [np.full((32, 32, 3), value, "uint8") for value in (0, 255)]
    for overrides, count in [({}, 2), ({"Architecture.Transform.name": "blank:Blank"}, 1)]:
        results = taskkit.load(run, overrides=overrides).predict(images)
        assert len({result["confidence"] for result in results}) == count
