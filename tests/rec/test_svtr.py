import json
import logging
import pickle
from itertools import product
from pathlib import Path

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

import taskkit
from taskkit import Context, UserError
from taskkit.cli import main
from taskkit.config.job import Job
from taskkit.config.layers import override, read_config
from taskkit_plugins.rec.crnn.codec import steps_needed
from taskkit_plugins.rec.join import RecConAug
from taskkit_plugins.rec.svtr.head import NRTRLoss
from taskkit_plugins.rec.svtr.inputs import MultiLabelEncode, MultiScaleSampler

STOCK = "configs/PP-OCRv5_mobile_rec.yml"
WORDS = ["".join(word) for size in (1, 2, 3) for word in product("abc", repeat=size)]
JOIN = "Train.dataset.transforms.RecConAug"


@pytest.fixture
def guided(tiny, caplog):
    """The stock config's parts, on a small backbone."""
    caplog.set_level(logging.INFO, "taskkit")

    def config(**settings):
        neck = {"name": "svtr", "dims": 32, "depth": 1, "hidden_dims": 16, "kernel_size": [1, 3]}
        branches = [
            {"CTCHead": {"Neck": neck | {"use_guide": True}}},
            {"NRTRHead": {"nrtr_dim": 32}},
        ]
        first, last = "DecodeImage", {"KeepKeys": {"keep_keys": ["image", "length"]}}
        last["KeepKeys"]["keep_keys"] += ["label_ctc", "label_gtc", "valid_ratio"]
        join = {"RecConAug": {"image_shape": [16, 48, 3]}}
        resize = {"RecResizeImg": {"image_shape": [3, 16, 48], "max_squeeze": 1.5}}
        changes = {
            "Architecture.in_channels": 3,
            "Architecture.Backbone.layers": [[8, 2, 2], [16, 2, 2]],
            "Architecture.Neck": None,
            "Architecture.Head": {"name": "MultiHead", "head_list": branches},
            "Loss": {"name": "MultiLoss", "loss_config_list": ["CTCLoss", "NRTRLoss"]},
            "Optimizer.lr.learning_rate": 0.005,
            "Train.sampler": {"name": "MultiScaleSampler", "scales": [[48, 16], [64, 16]]},
            "Train.sampler.fix_bs": False,
            "Train.dataset.transforms": [first, join, "MultiLabelEncode", last],
            "Eval.dataset.transforms": [first, "MultiLabelEncode", resize, last],
        }
        return override(json.loads(json.dumps(tiny(**settings))), changes)

    return config


def test_the_stock_network_matches_its_record(shared, monkeypatch, matches_record):
    monkeypatch.chdir(shared / "paddleocr")
    changes = {"Global.character_dict_path": "ppocr/utils/en_dict.txt"}
    job = Job(override(read_config(STOCK)[0], changes))
    job = job.with_derived()
    model = job.build("Architecture")
    model.register_forward_post_hook(
        lambda _, inputs, found: found | {"out": paddle.nn.functional.softmax(found["logits"])}
    )
    record = matches_record(model, "PP-OCRv5_mobile_rec")
    inputs = record.image, *(record.arrays[f"input/{name}"] for name in model.train_inputs)
    with paddle.no_grad():
        record.assert_matches("training/gtc", model(*map(paddle.to_tensor, inputs))["gtc"].numpy())


@pytest.mark.slow
def test_it_learns_reads_long_lines_and_exports_without_the_guide(guided, write_data, striped):
    run = taskkit.train(guided(max_steps=200), write_data(WORDS, ["abca", "cbbc", "b"]))
    assert run.best == 1
    lines = ["ab", "abcabcaabbcc", "cab" * 10]
    exported = taskkit.export(run, out="exported")
    for model in (run, exported):
        results = taskkit.load(model).predict([striped(line) for line in lines])
        assert [result["text"] for result in results] == lines
    weights = load_file(run.folder / "best_accuracy.safetensors")
    guide = sum(array.nbytes for name, array in weights.items() if ".decoder." in name)
    assert sum(file.stat().st_size for file in Path("exported").iterdir()) < guide
    assert main(["eval", str(run.folder), "--report", "report.html"]) == 0


def test_only_the_guide_trains_the_backbone(guided):
    job = Job(guided(), derived={"characters": ["a"]})
    model = job.build("Architecture")
    inputs = paddle.randn([2, 3, 16, 48]), paddle.to_tensor([[2, 4, 3]] * 2), paddle.ones([2], int)
    for output, reaches in ("logits", False), ("gtc", True):
        model(*inputs)[output].square().sum().backward()
        assert (model.backbone.parameters()[0].grad is not None) == reaches


def test_the_guides_loss_passes_over_padding():
    logits = np.random.default_rng(0).normal(size=(2, 3, 6)).astype("float32")
    labels = paddle.to_tensor([[2, 4, 5, 3, 0], [2, 4, 3, 0, 0]])
    loss = NRTRLoss()({"gtc": paddle.to_tensor(logits)}, {"label_gtc": labels})["loss"]
    expected = paddle.nn.functional.cross_entropy(
        paddle.to_tensor(logits.reshape(6, 6)[:5]),
        paddle.to_tensor([4, 5, 3, 4, 3]),
        label_smoothing=0.1,
    )
    assert loss.item() == pytest.approx(expected.item(), 1e-5)


def test_a_label_of_the_greatest_length_reaches_both_branches_whole():
    encode = MultiLabelEncode(["a", "b"], max_text_length=3)
    sample = encode({"label": "bab"}, Context(np.random.default_rng(0)))
    assert sample["label_ctc"].tolist() == [2, 1, 2]
    assert sample["label_gtc"].tolist() == [2, 5, 4, 5, 3]


def test_batches_hold_equal_numbers_of_pixels(caplog):
    sampler = MultiScaleSampler([(320, 32), (327, 50), (320, 64)], first_bs=128, fix_bs=False)
    assert sampler.batch_sizes(128) == [128, 85, 64] and not caplog.text
    assert sampler.batch_sizes(1) == [1, 1, 1] and "using the smaller" in caplog.text
    assert MultiScaleSampler([(320, 32), (320, 64)], 8).batch_sizes(128) == [8, 8]
    ctx = Context(np.random.default_rng(0), variant=1)
    assert sampler({"image": np.zeros((9, 30, 3), np.uint8)}, ctx)["image"].shape == (3, 48, 320)


def joined(labels, glyphs=str, **keys):
    """The label and the image's text, where a character is 6 columns that hold its code."""
    alphabet = "ab12אב?"

    def sample(label):
        row = np.uint8([alphabet.index(char) for char in glyphs(label.strip())] or [9]).repeat(6)
        return {"image": np.tile(row[None, :, None], (8, 1, 3)), "label": label}

    first, *others = map(sample, labels)
    ctx = Context(np.random.default_rng(0), other=iter(others).__next__)
    result = RecConAug(list(alphabet[:-1]), 1, len(others), **keys)(first, ctx)
    return result["label"], "".join(alphabet[i : i + 1] for i in result["image"][0, ::6, 0])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.lists(st.text("aab?", max_size=4), min_size=2, max_size=4),
    st.integers(8, 90),
    st.integers(1, 9),
)
def test_a_joined_label_is_what_the_image_shows_and_fits(labels, width, longest):
    label, shown = joined(labels, image_shape=(8, width, 3), max_text_length=longest)
    assert label == shown and "".join(labels).startswith(label)
    if label != labels[0]:
        assert "?" not in label and labels[0] and len(label) <= longest
        assert steps_needed(label) <= width // 8


def test_joining_follows_the_direction_of_the_text():
    assert joined(["ab ", "b", "a"], image_shape=(8, 80, 3)) == ("abba", "abba")
    keys = {"image_shape": (8, 80, 3), "text_direction": "rtl"}
    assert joined(["אב", "ב"], lambda text: text[::-1], **keys) == ("אבב", "בבא")
    assert joined(["1", "2"], **keys) == ("1", "1")


def test_labels_are_checked_against_the_narrowest_scale(guided, write_data, caplog):
    changes = {"Train.sampler.scales": [[48, 16], [16, 16]], f"{JOIN}.image_shape": [16, 32, 3]}
    taskkit.train(guided(), write_data(["ab", "aabb"]), changes)
    assert "4 time steps; it is not trained on. A width of 24 in Train.sampler" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({f"{JOIN}.max_text_length": 25}, r"RecConAug.max_text_length=4"),
        ({f"{JOIN}.image_shape": [16, 320, 3]}, r"RecConAug.image_shape=\[16,96,3\]"),
        ({"Architecture.Head.head_list": ["NRTRHead"]}, "needs one CTCHead"),
        ({"Loss.loss_config_list": ["CTCLoss"]}, "a CTCLoss and then an NRTRLoss"),
        ({"Loss": {"name": "CTCLoss"}}, "with MultiLabelEncode, use MultiLoss"),
        ({"Loss": {"name": "SRNLoss"}}, "to be an SRNHead"),
        ({"PostProcess.name": "SRNLabelDecode"}, "CTCLabelDecode for CTCHead or MultiHead"),
        ({"Architecture.Head": {"name": "CTCHead"}}, "add a Neck"),
        ({"Architecture.Neck.name": "svtr"}, "set Architecture.Neck to null"),
        ({"Architecture.Backbone": {"name": "PPLCNetV3", "det": True}}, "Backbone.det: got True"),
        ({"Architecture.Backbone": {"name": "ResNet"}}, "ResNet is a PaddleOCR component"),
        ({"Architecture.Head.head_list.1": {"SARHead": None}}, "SARHead is a PaddleOCR component"),
    ],
)
def test_settings_that_cannot_work_are_refused(guided, write_data, changes, message):
    with pytest.raises(UserError, match=message):
        taskkit.train(guided(), write_data(WORDS), changes)


@pytest.mark.parametrize("order", [(1, 0, 2, 3), (0, 2, 1, 3)])
def test_joining_needs_pixels_and_a_label_that_is_still_text(guided, write_data, order):
    config = guided()
    steps = config["Train"]["dataset"]["transforms"]
    steps[:] = [steps[index] for index in order]
    with pytest.raises(UserError, match="list RecConAug after DecodeImage, and before"):
        taskkit.train(config, write_data(WORDS))


def test_a_simple_data_set_takes_the_multi_scale_ones_keys(guided, write_data):
    keys = {"name": "SimpleDataSet", "ds_width": False, "ext_op_transform_idx": 1}
    assert taskkit.train(guided(), write_data(WORDS), {"Train.dataset": keys}).scores["samples"]


def test_pdparams_for_another_dictionary_say_how_it_differs(guided, write_data, caplog):
    data = write_data(WORDS)
    stored = load_file(taskkit.train(guided(), data).folder / "best_accuracy.safetensors")
    weights = {name.removeprefix("model/"): array for name, array in stored.items()}
    Path("w.pdparams").write_bytes(pickle.dumps(weights, protocol=4))
    for space in False, True:
        caplog.clear()
        taskkit.train(guided(pretrained_model="w", use_space_char=space), data)
        assert ("shorter than this one by 1" in caplog.text) == space
        assert ("must have been trained with this one" in caplog.text) != space


def test_a_sampler_is_not_put_after_another_resize(tiny, write_data):
    sampler = {"name": "MultiScaleSampler", "scales": [[48, 16]]}
    with pytest.raises(UserError, match="Remove that transform"):
        taskkit.train(json.loads(json.dumps(tiny())), write_data(WORDS), {"Train.sampler": sampler})


def test_fine_tuning_carries_rows_in_both_branches(guided, write_data, caplog):
    data = write_data(WORDS)
    first = taskkit.train(guided(), data)
    Path("d.txt").write_text("c\nb\nd\na\n")
    config = guided(character_dict_path="d.txt", pretrained_model=str(first.folder))
    second = taskkit.train(config, data, {"Optimizer.lr.learning_rate": 1e-12})
    assert "head 100%" in caplog.text
    old, new = (load_file(run.folder / "best_accuracy.safetensors") for run in (first, second))
    for name, axis, now, then in [
        ("ctc_head.fc.weight", 1, [0, 1, 2, 4], [0, 3, 2, 1]),
        ("gtc_head.tgt_word_prj.weight", 1, [2, 3, 4, 5, 7], [2, 3, 6, 5, 4]),
        ("gtc_head.embedding.embedding.weight", 0, [2, 3, 4, 5, 7], [2, 3, 6, 5, 4]),
    ]:
        name = f"model/head.{name}"
        np.testing.assert_allclose(new[name].take(now, axis), old[name].take(then, axis), atol=1e-8)


def test_check_and_prediction_need_no_eval_section(guided, write_data, striped):
    data, config = write_data(WORDS), guided() | {"Eval": None}
    Path("c.yml").write_text(json.dumps(config))
    assert main(["check", "-c", "c.yml", "--data", str(data)]) == 0
    [result] = taskkit.load(taskkit.train(config, data)).predict(striped("ab"))
    assert set(result["text"]) <= set("abc")
