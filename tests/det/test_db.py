"""DB's network and loss."""

from functools import partial

import numpy as np
import paddle
import pytest

from taskkit import UserError, runtime
from taskkit_plugins.det.db.network import DBHead, DBLoss
from taskkit_plugins.vision.nets import DBFPN, RSEFPN, DetMobileNetV3, Network, PPLCNetV3, ResNetVd


@pytest.mark.parametrize(
    ("name", "backbone", "neck", "tuned_error"),
    [
        ("det_mv3_db", partial(DetMobileNetV3, model_name="large", scale=0.5), DBFPN, 1e-3),
        ("PP-OCRv5_mobile_det", partial(PPLCNetV3, scale=0.75, det=True), RSEFPN, 1e-3),
        ("det_r50_vd_db", ResNetVd, DBFPN, 2e-3),
    ],
)
def test_the_stock_networks_match_their_records(matches_record, name, backbone, neck, tuned_error):
    """Random weights magnify rounding, so the whole record is compared on the operators that made
    it. `binary`, whose slope is 50 / 4, magnifies again what another processor's BLAS rounds."""
    model = Network(backbone, DBHead, neck)
    with runtime.plain_layers():
        record = matches_record(model, name)
        model.head.training = True
        outputs = model(paddle.to_tensor(record.image))
    maps = [outputs[key].numpy() for key in ("maps", "threshold", "binary")]
    recorded = record.arrays["training/maps"]
    errors = np.abs(np.concatenate(maps, axis=1) - recorded).max(axis=(0, 2, 3))
    assert (errors <= np.array([1, 1, 50 / 4]) * 1e-3 * recorded.std()).all(), errors
    tuned = model(paddle.to_tensor(record.image))["maps"].numpy()
    assert np.abs(tuned - record.arrays["output/maps"]).max() <= tuned_error * tuned.std()


def test_fix_nan_zeroes_nans_in_training():
    x = paddle.full([2, 8, 4, 4], float("nan"))
    assert np.isfinite(DBHead(8, fix_nan=True)(x)["binary"].numpy()).all()


def case(text_share=0.1, cared_share=0.9):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(2, 1, 16, 16))
    outputs = {"logits": logits, "maps": 1 / (1 + np.exp(-logits))}
    outputs |= {key: rng.random(logits.shape) for key in ("threshold", "binary")}
    shares = {"shrink_map": text_share, "shrink_mask": cared_share, "threshold_mask": text_share}
    batch = {key: rng.random((2, 16, 16)) < share for key, share in shares.items()}
    return outputs, batch | {"threshold_map": rng.random((2, 16, 16))}


def run(loss, outputs, batch):
    def tensors(arrays):
        return {key: paddle.to_tensor(value.astype("float32")) for key, value in arrays.items()}

    return {key: value.item() for key, value in loss(tensors(outputs), tensors(batch)).items()}


@pytest.mark.parametrize(
    ("kind", "balance"), [("DiceLoss", True), ("BCELoss", True), ("BCELoss", False)]
)
def test_the_loss_follows_the_paper(kind, balance):
    outputs, batch = case()
    cared, near = batch["shrink_mask"], batch["threshold_mask"]
    text, maps = batch["shrink_map"][cared], outputs["maps"][:, 0][cared]

    def dice(values):
        return 1 - 2 * values[text].sum() / (values.sum() + text.sum())

    background = np.sort(-np.log(1 - maps[~text]))[-3 * text.sum() if balance else 0 :]
    bce = np.concatenate([-np.log(maps[text]), background]).mean()
    border = np.abs(outputs["threshold"][:, 0] - batch["threshold_map"])[near].mean()
    expected = {
        "loss_shrink_maps": 5 * (dice(maps) if kind == "DiceLoss" else bce),
        "loss_threshold_maps": 10 * border,
        "loss_binary_maps": dice(outputs["binary"][:, 0][cared]),
    }
    expected["loss"] = sum(expected.values())
    assert run(DBLoss(balance, kind), outputs, batch) == pytest.approx(expected, rel=1e-4)


def test_the_focal_term_and_the_auxiliary_heads_add_to_the_loss():
    outputs, batch = case()
    cared = batch["shrink_mask"]
    text, maps = batch["shrink_map"][cared], outputs["maps"][:, 0][cared]
    right = np.where(text, maps, 1 - maps)
    focal = (np.where(text, 0.25, 0.75) * (1 - right) ** 2.5 * -np.log(right)).mean()
    plain = run(DBLoss(), outputs, batch)
    outputs |= {f"{key}_p3": value for key, value in outputs.items()}
    loss = DBLoss(main_loss_type="DiceFocalLoss", focal_gamma=2.5, aux_weight_p3=0.5)
    found = run(loss, outputs, batch)
    assert found["loss_shrink_maps"] == pytest.approx(plain["loss_shrink_maps"] + 5 * focal, 1e-4)
    assert found["loss"] == pytest.approx(1.5 * found["loss_aux_maps_p3"])
    with pytest.raises(UserError, match=r"aux_weight_p2 needs Architecture\.Head\.aux_in_channels"):
        run(DBLoss(aux_weight_p2=1), outputs, batch)


@pytest.mark.parametrize("kind", ["DiceLoss", "BCELoss", "DiceFocalLoss"])
@pytest.mark.parametrize(("text_share", "cared_share"), [(0, 1), (0, 0), (1, 1)])
def test_the_loss_is_finite_without_text_or_background(kind, text_share, cared_share):
    assert np.isfinite(run(DBLoss(main_loss_type=kind), *case(text_share, cared_share))["loss"])
