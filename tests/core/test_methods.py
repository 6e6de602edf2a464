"""A plugin's method edits the network, freezes a part and adds to the loss."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import taskkit
from taskkit import UserError

ADAPTED = "Methods=[Adapter]"


@pytest.fixture(autouse=True)
def package(install):
    points = "".join(f"toy.method.{name} = toy_methods:{name}\n" for name in ("Adapter", "Clip"))
    return install("toy-methods", f"[taskkit.components]\n{points}")


def test_it_freezes_a_part_and_its_loss_is_added_and_logged(train, tensors, records):
    base = train()
    start = f"Global.pretrained_model={base.folder}"
    free, held = (train(start, f"Methods=[Adapter: {{penalty: {p}}}]") for p in (0, 1))
    before, after = tensors(base, "best_accuracy", "model/"), tensors(held, group="model/")
    np.testing.assert_array_equal(after["backbone.0.weight"], before["backbone.0.weight"])
    assert (after["head.weight"] != before["head.weight"]).any()
    sizes = [np.square(tensors(r)["model/backbone.adapter.weight"]).sum() for r in (free, held)]
    assert sizes[1] < sizes[0] / 2
    plain, added = (records(run, "train")[0] for run in (free, held))
    assert added["size"] > 1 and added["loss"] == pytest.approx(plain["loss"] + added["size"])


@pytest.mark.slow
def test_its_edit_is_replayed_to_resume_score_and_export(train, tensors):
    whole = train(ADAPTED, "Global.save_epoch_step=2")
    resumed = train(ADAPTED, f"Global.checkpoints={whole.folder / 'iter_epoch_2'}")
    np.testing.assert_equal(tensors(resumed), tensors(whole))
    assert taskkit.evaluate(whole) == whole.scores
    assert taskkit.export(whole, out="out").scores == pytest.approx(whole.scores, abs=1e-5)
    with pytest.raises(UserError, match="Methods: was"):
        train(f"Global.checkpoints={whole.folder}")


def test_only_a_method_that_edited_is_needed_to_load(train, tensors, package):
    clipped, adapted = train("Methods=[Clip]"), train(ADAPTED)
    assert np.abs(tensors(clipped)["model/head.weight"]).max() == pytest.approx(0.01)
    shutil.rmtree(package)
    assert taskkit.evaluate(clipped) == clipped.scores
    with pytest.raises(UserError, match="Adapter.*Install the package toy-methods"):
        taskkit.load(adapted)


def test_a_checkpoint_imports_no_method_unasked(train):
    run = train("Methods=[toy_methods:Adapter]", "Global.max_steps=1")
    with pytest.raises(UserError, match="toy_methods:Adapter.*--allow-imports"):
        taskkit.load(run)
    assert taskkit.evaluate(run, allow_imports=True) == run.scores


def test_a_resume_imports_no_method_that_only_the_header_names(train):
    Path("stray.py").write_text("open('imported', 'w')")
    latest = train(ADAPTED, "Global.max_steps=1").folder / "latest.safetensors"
    edited = latest.read_bytes().replace(rb"method\": \"Adapter", rb"method\": \"stray:A")
    latest.write_bytes(edited)
    with pytest.raises(UserError, match="changed by 'stray:A'"):
        train(ADAPTED, resume=True)
    assert not Path("imported").exists()


def test_quantization_is_a_method_under_either_spelling(train, tensors):
    start = f"Global.pretrained_model={train().folder}", "Global.epoch_num=1"
    listed = "Methods=[Quantization: {ranges: pact}]"
    section = train(*start, "Quantization.ranges=pact")
    np.testing.assert_equal(tensors(train(*start, listed)), tensors(section))
    with pytest.raises(UserError, match="named twice"):
        train(*start, listed, "Quantization={}")


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("Adaptor", "no method named Adaptor; did you mean Adapter"),
        ("Adapter: {penalti: 1}", "Methods.0.Adapter.penalti: unknown key"),
        ("Adapter: {frozen: [haed]}", "Methods.0.Adapter: frozen: .*no part named haed"),
    ],
)
def test_a_wrong_method_is_explained(train, method, message):
    with pytest.raises(UserError, match=message):
        train(f"Methods=[{method}]")
