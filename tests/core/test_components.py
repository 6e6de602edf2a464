"""Optional attributes: their defaults, their base classes, and near misses of their names."""

import sys
from pathlib import Path

import pytest

import taskkit
from taskkit.cli import main

BASED = """
import paddle, taskkit, toy

class Net(taskkit.Architecture):
    inputs = ("x",)
    def __init__(self):
        super().__init__()
        self.head = paddle.nn.Linear(4, 1)
    def forward(self, x):
        return {"value": self.head(x)[:, 0]}

class Target(taskkit.Transform):
    __call__ = toy.Target.__call__
    skip_in_prediction = True

class Value(taskkit.PostProcess):
    def __call__(self, outputs, batch):
        return [{"value": float(value)} for value in outputs["value"]]

class Error(taskkit.Metric):
    main_indicator, higher_is_better = "mae", False
    measure, summarize = toy.Error.measure, toy.Error.summarize
"""
NAMED_BY = {
    "toy.Error": "Metric.name=mine:Mine",
    "taskkit.Metric": "Metric.name=mine:Mine",
    "toy.Value": "PostProcess.name=mine:Mine",
    "toy.Points": "Eval.dataset={name: 'mine:Mine', count: 5}",
    "toy.Jitter": "Train.dataset.transforms.0=mine:Mine",
    "toy_net.Net": "Architecture.name=mine:Mine",
    "toy.Kill": "Callbacks=[mine:Mine]",
}


@pytest.fixture
def write(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    yield Path("mine.py").write_text
    sys.modules.pop("mine", None)


def train_with(write, base, *lines):
    body = "".join(f"    {line}\n" for line in lines)
    write(f"import taskkit, toy, toy_net\nclass Mine({base}):\n{body}")
    return main(["train", "-c", "toy.yml", "-o", NAMED_BY[base], "Global.max_steps=1"])


def test_components_on_the_base_classes_train_and_export(write, train, records):
    write(BASED)
    names = ["Architecture.name=mine:Net", "PostProcess.name=mine:Value", "Metric.name=mine:Error"]
    run = train(*names, "Eval.dataset.transforms=[mine:Target]")
    scores = [record["mae"] for record in records(run, "eval")]
    assert run.best == min(scores) < scores[0]
    exported = taskkit.export(run, out="out", format="paddle", allow_imports=True)
    assert exported.scores["mae"] == pytest.approx(run.best, abs=1e-5)


@pytest.mark.parametrize(
    ("base", "wrong", "right"),
    [
        ("taskkit.Metric", "higher_is_beter", "higher_is_better"),
        ("taskkit.Metric", "lower_is_better", "higher_is_better"),
        ("taskkit.Metric", "higherIsBetter", "higher_is_better"),
        ("toy.Error", "higher_is_beter", "higher_is_better"),
        ("toy.Error", "reprot", "report"),
        ("toy.Jitter", "deocdes", "decodes"),
        ("toy.Value", "inefr", "infer"),
        ("toy.Points", "genrated", "generated"),
        ("toy.Points", "partsizes", "part_sizes"),
        ("toy_net.Net", "load_pretained", "load_pretrained"),
        ("toy.Kill", "on_evla", "on_eval"),
    ],
)
def test_a_near_miss_is_refused(write, capsys, base, wrong, right):
    assert train_with(write, base, f"{wrong} = False") == 2
    said = capsys.readouterr().err
    assert f"Mine has the attribute {wrong}" in said and f"did you mean {right}?" in said


def test_a_near_miss_is_found_on_an_instance_and_on_a_layer(write, train):
    write(
        "import paddle, toy_net\n"
        "class Step:\n    def __init__(self): self.skip_in_predicton = True\n"
        "class Block(paddle.nn.Layer):\n    def simplfy(self): ...\n"
        "def Net():\n    net = toy_net.Net(4)\n    net.block = Block()\n    return net\n"
    )
    with pytest.raises(taskkit.UserError, match="transforms.0.*did you mean skip_in_prediction"):
        train("Train.dataset.transforms.0=mine:Step")
    with pytest.raises(taskkit.UserError, match="Block has the attribute simplfy"):
        train("Architecture.name=mine:Net")


@pytest.mark.parametrize(
    ("base", "names"),
    [
        ("toy.Points", "generate generator group raw draws drawn digests part_size grouped"),
        ("toy.Jitter", "decode decoder decoded encodes fused use _decodes"),
        ("toy.Error", "reports export resort lower_is_better higher_is_better"),
        ("toy.Value", "inner infers inter"),
        ("toy_net.Net", "simplified pretrained _load_pretrained train_input"),
    ],
)
def test_honest_neighbours_and_names_beside_the_right_one_pass(write, base, names):
    assert train_with(write, base, *(f"{name} = None" for name in names.split())) == 0
