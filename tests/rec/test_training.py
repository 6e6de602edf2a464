import json
import logging
import shutil
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit_plugins.vision.formats.lists import SimpleDataSet

WORDS = ["".join(word) for size in (1, 2, 3) for word in product("abc", repeat=size)]


@pytest.fixture(autouse=True)
def logged(caplog):
    caplog.set_level(logging.INFO, "taskkit")


def stored(path, group="model"):
    tensors = load_file(path)
    return {n.partition("/")[2]: t for n, t in tensors.items() if n.startswith(f"{group}/")}


def evaluations(run):
    records = map(json.loads, (run.folder / "metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["split"] == "eval"]


@pytest.mark.slow
def test_crnn_learns_and_reads_lines_of_any_width(tiny, write_data, striped):
    run = taskkit.train(tiny(max_steps=150), write_data(WORDS, ["abca", "cbbc"]))
    assert run.best == 1

    lines = ["ab", "abcabcaabbcc", "cab" * 30, "abcabcaabbca"]
    together = taskkit.load(run).predict([striped(line) for line in lines])
    assert [result["text"] for result in together] == lines
    assert 0.5 < together[2]["confidence"] <= 1
    scores = taskkit.evaluate(run, data=write_data(["a"], lines, "wide"))
    assert (scores["acc"], scores["samples"]) == (1, 4)

    assert main(["predict", str(run.folder), "wide/val1.png", "--draw", "drawn"]) == 0
    assert cv2.imread(str(next(Path("drawn").iterdir()))).shape[0] > 48


@pytest.mark.slow
def test_srn_learns(tiny, write_data, striped):
    config = tiny("SRN", max_steps=100)
    config["Optimizer"]["lr"]["learning_rate"] = 0.01
    run = taskkit.train(config, write_data(WORDS, WORDS))
    assert run.best >= 0.9
    with pytest.raises(UserError, match="max_positions"):
        taskkit.load(run).predict(striped("abc" * 9))


@pytest.mark.slow
def test_srn_scores_and_keeps_the_average_but_trains_on_from_raw_weights(tiny, write_data, caplog):
    data = write_data(WORDS[:8], WORDS)  # an epoch, and so a snapshot, per step
    config = tiny("SRN", max_steps=30, save_epoch_step=1)
    run = taskkit.train(config, data)
    assert "windows of 3 to 5 steps (the defaults, scaled to this run of 30)" in caplog.text
    raw = {step: stored(run.folder / f"iter_epoch_{step}.safetensors") for step in range(1, 31)}

    # Windows close at 3 steps while 0.15 x step is under 4: after steps 3, 6, ..., 24, and then
    # after 28. At the end, the average covers that last window and the one in progress.
    by_hand = {name: np.mean([raw[s][name] for s in range(25, 31)], axis=0) for name in raw[30]}
    best = stored(run.folder / "best_accuracy.safetensors")
    assert any("_variance" in name for name in by_hand)
    for name, mean in by_hand.items():
        np.testing.assert_allclose(best[name], mean, rtol=1e-5, atol=1e-6)
    assert not np.allclose(best["head.vsfd.fc1.weight"], raw[30]["head.vsfd.fc1.weight"])

    plain = taskkit.train(config | {"Averaging": None}, data)
    [record] = evaluations(run)
    assert record["cer"] == taskkit.evaluate(run)["cer"]
    assert record["raw_cer"] == plain.scores["cer"] != record["cer"]

    # Evaluating midway must leave the raw weights as they were.
    midway = taskkit.train(config, data, {"Global.eval_batch_step": 7})
    snapshot = str(run.folder / "iter_epoch_26.safetensors")
    resumed = taskkit.train(
        config, data, {"Global.checkpoints": snapshot, "Global.save_model_dir": "on"}
    )
    for other in (plain, midway, resumed):
        np.testing.assert_equal(stored(other.folder / "latest.safetensors"), raw[30])
    np.testing.assert_equal(stored(resumed.folder / "best_accuracy.safetensors"), best)


def test_labels_that_cannot_be_learned_are_reported_first_and_still_scored(
    tiny, write_data, caplog
):
    Path("d.txt").write_text("a\nb\nc\n")
    labels = ["ab", "a-b", "aabb", "abcabca", "a-b-"]
    config = tiny(width=16, character_dict_path="d.txt")
    config["Train"]["dataset"]["transforms"][2]["RecResizeImg"]["max_squeeze"] = None
    run = taskkit.train(config, write_data(labels, labels))
    before = caplog.text.partition("Training in")[0]
    assert "2 x a label has characters that the dictionary lacks ('-' x3)" in before
    assert "4 time steps; it is not trained on. A width of 24 in image_shape would fit" in before
    assert "First: train.txt:3" in before
    assert "max_text_length (4); it is not trained on. 7 would fit" in before
    assert taskkit.evaluate(run)["samples"] == 5


def test_a_label_that_ctc_cannot_fit_does_not_lower_the_loss(caplog):
    import paddle

    from taskkit_plugins.rec.crnn.network import CTCLoss

    def loss(labels):
        batch = {
            "label": paddle.to_tensor(labels),
            "length": paddle.to_tensor([4] * len(labels)),
            "meta": [{"source": f"list:{n + 1}"} for n in range(len(labels))],
        }
        return CTCLoss()({"logits": paddle.zeros([len(labels), 4, 3])}, batch)["loss"].item()

    assert loss([[1, 2, 1, 2], [1, 1, 2, 2]]) == pytest.approx(4 * np.log(3))
    assert "list:2: the label needs more than 4 time steps" in caplog.text


@pytest.mark.parametrize(
    ("labels", "overrides", "message"),
    [
        (["aabb"], {}, "No training label can be learned, of 1 read"),
        (["a"], {"Architecture.in_channels": 3}, "in_channels is 3"),
        (["a"], {"Architecture.Backbone.height": 32}, "height is 32"),
        (["a"], {"Global.character_dict_path": "absent.txt"}, "absent.txt"),
    ],
)
def test_a_run_that_cannot_learn_is_refused(tiny, write_data, labels, overrides, message):
    with pytest.raises(UserError, match=message):
        taskkit.train(tiny(width=16), write_data(labels), overrides)


def test_an_arabic_dictionary_reads_right_to_left(tiny, write_data, caplog):
    Path("arabic.txt").write_text("a\nب\nة\n", encoding="utf-8")
    data, logits = write_data(["بة", "ةب"]), 9 * np.eye(4, dtype=np.float32)[None, [3, 2]]
    for keys, text in ({}, "بة"), ({"text_direction": "ltr"}, "ةب"):
        model = taskkit.load(taskkit.train(tiny(character_dict_path="arabic.txt", **keys), data))
        assert model._postprocess({"logits": logits}, {})[0]["text"] == text
    assert "write it in reading order. First: train.txt:2" in caplog.text


def test_a_run_of_the_first_release_resumes_with_its_own_classes(tiny, write_data):
    """That release passed over empty lines, and took no direction from the path."""
    Path("d.txt").write_text("a\nب\n", encoding="utf-8")
    Path("arabic.txt").write_text("a\n\nب\n", encoding="utf-8")
    config, data = tiny(character_dict_path="d.txt"), write_data(["a", "ب"])
    before = taskkit.load(taskkit.train(config, data)).derived
    later = {"Global.character_dict_path": "arabic.txt", "Global.max_steps": 3}
    run = taskkit.train(config, data, later, resume=True)
    assert run.step == 3 and taskkit.load(run.folder / "latest").derived == before
    Path("arabic.txt").write_text("ب\n\na\n", encoding="utf-8")
    with pytest.raises(UserError, match="characters: not the same as then"):
        taskkit.train(config, data, later | {"Global.max_steps": 4}, resume=True)


def test_a_line_that_lists_several_files_gives_the_first(write_data, caplog):
    folder = Path(write_data(["a", "b"])).resolve()
    first, second = (
        line.split("\t")[0] for line in (folder / "train.txt").read_text().splitlines()
    )
    Path("several.txt").write_text(f"{json.dumps([first, second])}\ta\n" * 2)
    dataset = SimpleDataSet(str(folder), "several.txt")
    assert [dataset[at]["image"] for at in (0, 1)] == [folder / first] * 2
    assert caplog.text.count("only the first is used") == 1


def test_a_warm_up_that_outlasts_the_run_is_pointed_out(tiny, write_data, caplog):
    config, data = tiny(epoch_num=2), write_data(["a"])
    taskkit.train(config, data, {"Optimizer.lr.warmup_epoch": 1})
    assert "warmup_epoch" not in caplog.text
    taskkit.train(config, data, {"Optimizer.lr.warmup_epoch": 5})
    assert "warmup_epoch is 5 and the run has 2" in caplog.text


def test_spaces_and_direction_are_pointed_out(tiny, write_data, caplog):
    Path("d.txt").write_text("a\nb\nא\n", encoding="utf-8")
    taskkit.train(tiny(character_dict_path="d.txt"), write_data(["a b", "א", "ab "]))
    assert "Set Global.use_space_char: true" in caplog.text
    assert "set Global.text_direction: rtl. First: train.txt:2" in caplog.text
    assert "spaces at an end; they are removed. First: train.txt:3" in caplog.text


@pytest.mark.parametrize(
    ("algorithm", "name", "columns"),
    [
        ("CRNN", "head.fc.weight", {0: 0, 1: 3, 2: 2, 4: 1}),
        ("SRN", "head.vsfd.fc1.weight", {0: 2, 1: 1, 3: 0, 4: 3, 5: 4}),
    ],
)
def test_fine_tuning_carries_rows_by_character(tiny, write_data, algorithm, name, columns, caplog):
    data = write_data(["abc"])
    first = taskkit.train(tiny(algorithm), data)
    Path("d.txt").write_text("c\nb\nd\na\n")
    config = tiny(algorithm, character_dict_path="d.txt", pretrained_model=str(first.folder))
    second = taskkit.train(config, data, {"Optimizer.lr.learning_rate": 1e-12})
    old, new = (stored(run.folder / "best_accuracy.safetensors")[name] for run in (first, second))
    np.testing.assert_allclose(new[:, list(columns)], old[:, list(columns.values())], atol=1e-8)
    assert "head 100%" in caplog.text


def test_a_stored_model_keeps_its_own_dictionary(tiny, write_data, striped):
    Path("d.txt").write_text("a\nb\nc\n")
    run = taskkit.train(tiny(character_dict_path="d.txt"), write_data(["abc"]))
    Path("d.txt").write_text("c\nb\na\nd\n")
    assert taskkit.evaluate(run)["cer"] == run.scores["cer"]
    Path("d.txt").unlink()
    shutil.rmtree("data")
    predictor = taskkit.load(run)
    assert predictor.derived["characters"] == ["a", "b", "c"]
    assert set(predictor.predict(striped("ab"))[0]["text"]) <= set("abc")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rec_crnn.yml", "rec_srn.yml"])
def test_the_bundled_configs_train_on_generated_text(name):
    overrides = {"Global.max_steps": 2, "Eval.dataset.count": 5, "Train.loader.num_workers": 0}
    run = taskkit.train(name, overrides=overrides)
    assert len(taskkit.load(run).derived["characters"]) >= 74
    assert taskkit.evaluate(run)["samples"] == 5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rec_crnn.yml", "rec_srn.yml", "recipes/rec_funsd.yml"])
def test_the_bundled_configs_train_on_the_words_of_pages(name):
    assert main(["synth", "pages", "--out", "pages", "--count", "3", "--size", "200"]) == 0
    run = taskkit.train(name, "pages", {"Global.max_steps": 2, "Train.loader.num_workers": 0})
    regions = json.loads(Path("pages/val.txt").read_text("utf-8").partition("\t")[2])
    assert taskkit.evaluate(run)["samples"] == len(regions)


def test_another_dictionary_for_a_stored_model_is_not_ignored_in_silence(caplog):
    small = {"Global.max_steps": 1, "Eval.dataset.count": 2, "Train.loader.num_workers": 0}
    run = taskkit.train("rec_crnn.yml", overrides=small | {"Global.use_visualdl": False})
    predictor = taskkit.load(run, overrides={"Global.character_dict_path": "absent.txt"})
    assert predictor.derived == taskkit.load(run).derived
    assert "whatever Global.character_dict_path says" in caplog.text


def test_a_fine_tune_states_the_size_of_only_one_dictionary(tiny, write_data, caplog):
    first = taskkit.train(tiny(), write_data(["abc"]))
    caplog.clear()
    taskkit.train(tiny(pretrained_model=str(first.folder)), write_data(["ad"], ["a"], "other"))
    [line] = [line for line in caplog.messages if "dictionary " in line.lower().replace(":", " ")]
    assert "keeps the 3 characters of the pretrained weights, and adds 'd'" in line
    assert "labels use 2 different characters" in caplog.text
    assert "learned for 3 characters, and starts anew on 1" in caplog.text


def test_fit_width_suits_nine_in_ten_images_and_stays_with_the_model(tiny, write_data, striped):
    data = write_data(["abca"] * 19 + ["abc" * 10])  # 48 and 360 pixels wide, and 16 high
    with pytest.raises(UserError, match=r"needs a width, or else Global\.fit_width"):
        taskkit.train(tiny(width=None), data)
    model = taskkit.load(taskkit.train(tiny(width=None, fit_width=True), data))
    assert model.derived["aspect_ratio"] == 3
    shutil.rmtree(data)
    assert "text" in model.predict([striped("ab")])[0]
