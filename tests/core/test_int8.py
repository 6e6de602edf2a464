import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit.compress import summary
from taskkit.compress.int8.plan import grid
from taskkit.compress.int8.simulate import Simulation
from taskkit.training.launch import launch

pytestmark = pytest.mark.slow
CONVS = "Architecture.name=toy_int8:Convs"
PLENTY = ["Train.dataset.count=256", "Eval.dataset.count=100", "Global.epoch_num=2"]
AVERAGED = "Averaging={name: EMA}"


def points(count, seed=5):
    rows = np.random.default_rng(seed).normal(size=(count, 4)).astype("float32")
    return [{"x": x, "y": x @ [1, -2, 0.5, 0] + 1, "meta": {"crash": False}} for x in rows]


def values(model):
    results = taskkit.load(model, allow_imports=True).predict(points(40))
    return np.array([result["value"] for result in results])


def export(run, **arguments):
    return taskkit.export(run, out="out", allow_imports=True, **arguments)


def kernels():
    """What onnxruntime really runs, with its default settings."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = "run.onnx", 3
    onnxruntime.InferenceSession("out/model.onnx", options, providers=["CPUExecutionProvider"])
    return Counter(node.op_type for node in onnx.load("run.onnx").graph.node)


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e4, 1e4), st.floats(0, 1e4))
def test_a_grid_holds_zero_and_covers_its_range(low, width):
    step, zero = grid(low, low + width)
    assert 0 <= zero <= 255
    assert -zero * step <= low + 0.51 * step
    assert (255 - zero) * step >= low + width - 0.51 * step


def test_calibration_gives_integer_kernels_and_reports_the_gain(train, caplog):
    run = train(CONVS, *PLENTY)
    arguments = ["export", str(run.folder), "--out", "out", "--int8", "--allow-imports"]
    assert main(arguments) == 0
    manifest = json.loads(Path("out/export.json").read_text())
    record, verified = manifest["int8"], manifest["verified"]
    assert record["layers"] == ["stem.conv", "block.conv.conv", "last", "head"]
    assert record["bytes"]["int8"] == Path("out/model.onnx").stat().st_size
    assert verified["scores"] == taskkit.evaluate("out", allow_imports=True)
    assert 0 < abs(verified["scores"]["mae"] - run.scores["mae"]) < 0.02
    found = kernels()
    assert (found["QLinearConv"], found["MatMulIntegerToFloat"], found["Conv"]) == (3, 1, 0)
    assert f"{verified['scores']['mae']:.4f}" in caplog.text
    assert "no gain in size" in caplog.text  # its weights are smaller than its graph


@pytest.mark.parametrize(
    "after, words", [(5, "2.00x faster"), (9.5, "1.05x faster"), (20, "2.00x slower")]
)
def test_the_table_says_which_way_each_figure_went(caplog, after, words):
    caplog.set_level("INFO", "taskkit")
    costs = {"size, MB": [4, 1], summary.LATENCY: [10, after]}
    summary.compare(("float", "int8"), costs, {"x": np.ones((2, 4))}, ("acc", 0.9, 0.8), "val")
    _, size, latency, score, *warned = (" ".join(line.split()) for line in caplog.messages)
    assert (size, score) == (
        "size, MB 4.00 1.00 -75.0% 4.00x smaller",
        "acc 0.9000 0.8000 -0.1000 on val",
    )
    assert f"{words} on x [2, 4]" in latency
    assert bool(warned) == (after > 5)


def test_the_sensitive_layer_stays_in_float(train):
    run = train("Architecture={name: 'toy_int8:Outlier', spoilt: [2]}", *PLENTY)
    made = export(run, int8=True)
    assert made.int8["float_layers"] == ["ways.2"]
    assert made.scores["mae"] == pytest.approx(run.scores["mae"], abs=0.02)


def test_a_model_that_loses_too_much_is_refused(train):
    run = train("Architecture={name: 'toy_int8:Outlier', spoilt: [0, 1, 2, 3]}")
    with pytest.raises(UserError, match=r"(?s)loses too much: mae.*Quantization"):
        export(run, int8=True)
    assert not Path("out").exists()


@pytest.mark.parametrize("case", ["own", "held out", "given", "all scored", "overlapping"])
def test_calibration_never_reads_what_is_scored(train, monkeypatch, case):
    def stop(self, job, model, batches):
        raise StopIteration({row.tobytes() for batch in batches for row in batch["x"]})

    monkeypatch.setattr("taskkit.compress.int8.calibrate.Quantization.calibrate", stop)
    own, other = points(40, seed=0), points(30)
    run = train(data=other) if case == "held out" else train("Eval.dataset.count=40")
    arguments, expected, count = {
        "own": ({}, own, 40),
        "held out": ({"data": other}, other, 27),
        "given": ({"data": {"train": other, "val": points(30, 6)}}, other, 30),
        "all scored": ({"data": other}, own, 40),
        "overlapping": ({"overrides": ["Eval.dataset.seed=0", "Eval.dataset.limit=5"]}, own, 35),
    }[case]
    with pytest.raises(StopIteration) as caught:
        export(run, int8=True, **arguments)
    assert len(caught.value.value) == count
    assert caught.value.value <= {sample["x"].tobytes() for sample in expected}


def test_what_cannot_be_done_is_refused(train):
    run = train()
    start = f"Global.pretrained_model={run.folder}"
    with pytest.raises(UserError, match="only as ONNX"):
        export(run, int8=True, format="paddle")
    with pytest.raises(UserError, match="only as ONNX"):
        export(train(start, "Quantization={}"), format="paddle")
    with pytest.raises(UserError, match="Add --int8"):
        export(run, overrides=["Quantization.keep_float=[head]"])
    with pytest.raises(UserError, match="is for `taskkit train`"):
        export(run, int8=True, overrides=["Quantization.ranges=pact"])
    with pytest.raises(UserError, match="judged by the metric"):
        export(train("Eval=null"), int8=True)
    with pytest.raises(UserError, match="none to calibrate"):
        export(run, int8=True, overrides=["Eval.dataset.seed=0", "Eval.dataset.count=40"])
    for overrides, message in [
        (["Quantization={}"], "Global.pretrained_model"),
        ([start, "Quantization.range=pact"], "Quantization.range: unknown key"),
        ([start, "Quantization.ranges=max"], "Quantization.ranges"),
        ([start, "Quantization.keep_float=[haed]"], "no part named haed"),
        ([start, "Quantization.keep_float=[head, backbone]"], "leaves nothing"),
        ([start, "Quantization={}", "Global.to_static=true"], "to_static"),
    ]:
        with pytest.raises(UserError, match=message):
            train(*overrides)


def test_a_pact_range_gets_the_gradient_of_what_it_clips():
    edit = {"points": [["layer", "input"]], "layers": {"layer": [0]}, "float": [], "ranges": "pact"}
    point = Simulation(edit).points[0]
    point.range.set_value(np.array([-1, 4.1], "float32"))
    x = paddle.to_tensor([-3, 0.013, 5, 6], "float32", stop_gradient=False)
    y = point(x)
    assert y.tolist() == pytest.approx([-1, 0.02, 4.1, 4.1])
    (y * paddle.to_tensor([1.0, 2, 4, 8])).sum().backward()
    assert (x.grad.tolist(), point.range.grad.tolist()) == ([0, 2, 0, 0], [1, 12])


class Crash:
    def on_log(self, record):
        if record["step"] == 8:
            raise ConnectionError


@pytest.mark.parametrize("ranges, kept", [("moving_average", []), ("pact", ["last"])])
def test_tuning_learns_resumes_exactly_and_exports_what_it_simulated(train, tensors, ranges, kept):
    weak = train(CONVS, "Global.max_steps=3", "Global.save_model_dir=weak")
    tuning = [CONVS, AVERAGED, "Global.pretrained_model=weak", "Global.save_batch_step=3"]
    tuning += [f"Quantization={{ranges: {ranges}, keep_float: {kept}}}", "Global.epoch_num=8"]
    with pytest.raises(ConnectionError):
        train(*tuning, callbacks=[Crash()])
    early = tensors("output/toy", group="model/")
    resumed, run = train(*tuning, resume=True), train(*tuning)
    np.testing.assert_equal(tensors(resumed), tensors(run))
    assert run.best < 0.6 * weak.best
    assert taskkit.evaluate(run, allow_imports=True)["mae"] == run.best
    late = tensors(run, group="model/")
    assert any((early[name] != late[name]).any() for name in late if name.endswith(".range"))

    made = export(run)
    assert (made.int8["ranges"], made.int8["float_layers"]) == (ranges, kept)
    assert kernels()["QLinearConv"] == 3 - len(kept)
    learned = tensors(run, "best_accuracy")["model/quantization.points.1.range"]
    stored = {each.name: each for each in onnx.load("out/model.onnx").graph.initializer}
    assert onnx.numpy_helper.to_array(stored["step.1"]) == grid(*learned.tolist())[0]
    # Biases are rounded only in the export, which now and then tips a value over a step.
    simulated, plain = values(run), taskkit.load(run, allow_imports=True)
    plain.model.quantization.use([])
    unrounded = np.array([result["value"] for result in plain.predict(points(40))])
    assert np.median(abs(values("out") - simulated)) < 0.3 * np.median(abs(unrounded - simulated))


def test_a_quantised_checkpoint_starts_another_run(train, tensors):
    first = train(f"Global.pretrained_model={train().folder}", "Quantization={}")
    start = [f"Global.pretrained_model={first.folder}", "Global.max_steps=1"]
    again = train(*start, "Quantization.ranges=pact", "Optimizer.lr.learning_rate=1e-9")
    name = "model/quantization.points.0.range"
    assert tensors(again)[name] == pytest.approx(tensors(first, "best_accuracy")[name])
    assert name not in tensors(train(*start))


def test_tiling_transposed_convolutions_become_ordinary_ones(train):
    run = train("Architecture.name=toy_int8:Tiles", "Global.max_steps=1")
    assert export(run).difference < 1e-5
    found = Counter(node.op_type for node in onnx.load("out/model.onnx").graph.node)
    assert (found["Conv"], found["DepthToSpace"], found["ConvTranspose"]) == (3, 2, 1)


def test_ranks_share_their_ranges_and_so_resume_exactly(train, tensors):
    tuning = [f"Global.pretrained_model={train().folder}", "Quantization={}"]
    tuning += ["Optimizer.lr.name=Const", "Architecture.norm=false", "Global.epoch_num=2"]

    def runs():
        taskkit.train("toy.yml", overrides=[*tuning, "Global.epoch_num=1"])
        return [taskkit.train("toy.yml", overrides=tuning, resume=on) for on in (True, False)]

    resumed, unbroken = launch(runs, 2)
    assert resumed.folder != unbroken.folder
    np.testing.assert_equal(tensors(resumed), tensors(unbroken))
