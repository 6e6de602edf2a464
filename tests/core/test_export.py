import json
import shutil
import signal
from pathlib import Path

import numpy as np
import onnx
import paddle
import pytest
from safetensors.numpy import load_file

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit.exporting import convert
from taskkit.inference import engines
from taskkit.inference.graphs import on_onnxruntime


def points(count, width=4):
    rows = np.random.default_rng(5).normal(size=(count, width)).astype("float32")
    return [{"x": x, "y": x.sum(), "meta": {"crash": False}} for x in rows]


def values(model, inputs):
    results = taskkit.load(model, allow_imports=True).predict(inputs)
    return [result["value"] for result in results]


def export(run, **arguments):
    arguments = {"out": "out", "format": "paddle", "allow_imports": True} | arguments
    return taskkit.export(run, **arguments)


def manifest():
    return json.loads(Path("out/export.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("graph", ["onnx", "paddle"])
def test_an_export_stands_alone_and_predicts_the_same(train, graph, capfd):
    run = train("Global.offset=3")
    expected, scores = values(run, points(5)), taskkit.evaluate(run)
    assert main(["export", str(run.folder), "--out", "out", "--format", graph]) == 0
    assert manifest()["inputs"] == [{"name": "x", "dtype": "float32", "shape": [None, 4]}]
    assert manifest()["verified"]["scores"] == pytest.approx(scores, abs=1e-5)

    shutil.rmtree(run.folder)
    Path("out").rename("moved")
    assert values("moved", points(5)) == pytest.approx(expected, abs=1e-5)
    capfd.readouterr()
    assert main(["eval", "moved", "--json", "--report", "report.html"]) == 0
    assert json.loads(capfd.readouterr().out) == pytest.approx(scores, abs=1e-5)
    assert "<code>moved</code>" in Path("report.html").read_text()


@pytest.mark.slow
def test_a_wrong_conversion_is_refused(train, monkeypatch, capsys):
    translate = convert._translate

    def mistranslate(folder):
        translate(folder)
        model = onnx.load(folder / "model.onnx")
        next(node for node in model.graph.node if node.op_type == "Add").op_type = "Sub"
        onnx.save(model, folder / "model.onnx")

    monkeypatch.setattr(convert, "_translate", mistranslate)
    assert main(["export", str(train().folder), "--out", "out"]) == 2
    assert "'value' differs from the checkpoint's" in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("built-in size", r"\(x \[1, 8\]\), the export's 'value' differs"),
        ("clips", "The export's mae is"),
        ("numpy", "Paddle cannot trace"),
    ],
)
def test_faults_that_the_first_inputs_do_not_show_are_refused(train, fault, message):
    run = train("Architecture.name=toy_graphs:Mean", f"Architecture.fault={fault}")
    outlier = points(1)[0] | {"x": np.full(4, 1000, "float32")}
    with pytest.raises(UserError, match=message):
        export(run, data={"val": [*points(20), outlier]})
    assert not Path("out").exists()


@pytest.mark.parametrize("stage", ["trying sizes", "tracing"])
def test_a_ctrl_c_that_paddle_turns_into_an_error_still_stops_it(train, monkeypatch, stage):
    run = train("Architecture.name=toy_graphs:Mean")
    owner, name = (paddle.jit, "save") if stage == "tracing" else (engines.Layers, "__call__")
    real = getattr(owner, name)

    def pressed(first, second):
        if stage != "tracing" and second["x"].shape[1] == 4:
            return real(first, second)
        monkeypatch.setattr(owner, name, real)
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise SystemError("returned a result with an exception set") from None

    monkeypatch.setattr(owner, name, pressed)
    with pytest.raises(KeyboardInterrupt):
        export(run, out="out/and/below")
    assert not Path("out").exists()


def test_each_thing_is_said_once_and_the_scores_are_labelled(train, caplog):
    run = train()
    caplog.clear()
    made = export(run, data={"train": points(40), "test": points(3)})
    assert caplog.text.count("has no val split") == caplog.text.count("Scoring") == 1
    assert f"The export's mae is {made.scores['mae']:.4f}, and the checkpoint's" in caplog.text
    export(run, out="again")
    assert caplog.text.count("Verifying") == 2


def test_sizes_are_free_unless_fixed(train):
    run = train("Architecture.name=toy_graphs:Mean")
    mixed = [*points(2), *points(1, width=7)]
    expected = values(run, mixed)
    assert values(export(run), mixed) == pytest.approx(expected, abs=1e-5)

    fixed = export(run, out="fixed", fixed_shape=True)
    assert fixed.inputs[0].shape == [1, 4]
    *fitting, unfit = taskkit.load(fixed, allow_imports=True).predict(mixed)
    assert [result["value"] for result in fitting] == pytest.approx(expected[:2], abs=1e-5)
    assert "takes x float32 [1, 4], and the transforms give float32 [1, 7]" in unfit["error"]
    with pytest.raises(UserError, match=r"several shapes: \[4\], \[7\]"):
        export(run, out="other", fixed_shape=True, data={"val": mixed})


@pytest.mark.slow
@pytest.mark.parametrize("shortcut", [False, True])
def test_batch_norm_is_folded_where_it_can_be_and_training_branches_go(train, shortcut):
    run = train("Architecture.name=toy_graphs:Normed", f"Architecture.shortcut={shortcut}")
    assert values(export(run), points(3)) == pytest.approx(values(run, points(3)), abs=1e-4)
    assert (".batch_norm" in Path("out/model.json").read_text()) == shortcut
    helper = load_file(run.folder / "best_accuracy.safetensors")["model/helper.weight"]
    assert Path("out/model.pdiparams").stat().st_size < helper.nbytes / 10


def test_the_held_out_split_is_remembered(train):
    data = points(40)
    run = train(data=data)
    exported = export(run, data=data, overrides=["Eval.dataset.limit=2"])
    assert exported.scores["samples"] == 2
    assert "limit" not in manifest()["config"]["Eval"]["dataset"]
    scores = taskkit.evaluate(exported, data=data)
    assert scores["samples"] == 4
    assert scores == pytest.approx(taskkit.evaluate(run, data=data), abs=1e-5)


@pytest.mark.slow
def test_without_its_data_it_says_what_it_used(train, caplog):
    exported = export(train(data=points(40)))
    assert "Checking the export on 11 inputs of toy.yml's data instead" in caplog.text
    assert exported.scores is None
    assert manifest()["verified"]["on"] == "11 inputs of toy.yml's data"


def test_a_model_without_evaluation_and_a_pdparams_file_export(train):
    run = train("Eval=null")
    expected = values(run, points(3))
    exported = export(run)
    assert exported.verified_on == "16 inputs of the training data"
    assert values(exported, points(3)) == pytest.approx(expected, abs=1e-5)

    paddle.save(taskkit.load(run).model.state_dict(), "theirs.pdparams")
    exported = export("theirs.pdparams", config="toy.yml", out="theirs")
    assert values(exported, points(3)) == pytest.approx(expected, abs=1e-5)
    assert taskkit.evaluate(exported, data=points(10))["samples"] == 10


def test_nothing_is_overwritten_and_a_damaged_or_newer_export_is_refused(train):
    run = train()
    export(run)
    before = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    assert before.keys() == {"export.json", "model.json", "model.pdiparams"}
    for out, message in [("out", "already holds"), ("out/export.json", "File exists")]:
        with pytest.raises(UserError, match=message):
            export(run, out=out)
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == before

    with pytest.raises(UserError, match="is an export already"):
        export("out", out="again")
    with pytest.raises(UserError, match="network cannot change"):
        taskkit.load("out", overrides=["Architecture.hidden=3"])
    Path("out/model.pdiparams").write_bytes(before["model.pdiparams"][:-9])
    with pytest.raises(UserError, match="model.pdiparams is missing, or is not the file exported"):
        taskkit.load("out")
    for text, message in [('{"format": 3}', "export format 3"), ("{", "not a readable manifest")]:
        Path("out/export.json").write_text(text)
        with pytest.raises(UserError, match=message):
            taskkit.load("out")


@pytest.mark.slow
def test_the_usual_size_gets_a_session_of_its_own_and_others_still_run(train, monkeypatch):
    run = train("Architecture.name=toy_graphs:Mean")
    export(run, format="onnx")
    predictor = taskkit.load("out", engine="onnxruntime")
    opened, session = [], on_onnxruntime._session
    shutil.rmtree("out")

    def watched(graph, providers, sizes):
        opened.append([length for _, length in sizes])
        return session(graph, providers, sizes)

    monkeypatch.setattr(on_onnxruntime, "_session", watched)
    reference = taskkit.load(run, allow_imports=True)
    for width in [4, 4, 4, 6, 4, *[6] * 7, 4]:
        found, expected = (model.predict(points(2, width)) for model in (predictor, reference))
        assert [r["value"] for r in found] == pytest.approx([r["value"] for r in expected], 1e-4)
    assert opened == [[2, 4], [2, 6]]
