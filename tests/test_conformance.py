"""The built-in tasks keep the contract, and the check finds plugins that do not.

The tasks in examples/ run the check in their own tests, as anyone's plugin would.
"""

import sys
from pathlib import Path

import pytest

from taskkit.cli import main
from taskkit.config.layers import configs_of
from taskkit.config.registry import Registry, installed
from taskkit.testing import ConformanceError, check_task

pytestmark = pytest.mark.slow
BUILT_IN = [name for name, claims in installed("tasks").items() if claims[0].package == "taskkit"]
TASK, CONFIG = "taskkit_mole/__init__.py", "taskkit_mole/configs/mole.yml"


@pytest.mark.parametrize("task", BUILT_IN)
def test_a_built_in_task_conforms(task):
    # det_ppocr.yml would take 20 seconds, and is det_db.yml with a network that has its own tests.
    check_task(task, [path for path in configs_of(Registry(task)) if path.stem != "det_ppocr"])


@pytest.fixture
def mole(monkeypatch):
    """Installs the generated plugin, with these (file, old, new) edits."""

    def install(*edits):
        main(["new-plugin", "mole"])
        site = Path("mole").resolve()
        for name, old, new in edits:
            text = (site / name).read_text()
            assert text.count(old) == 1
            (site / name).write_text(text.replace(old, new))
        info = site / "taskkit_mole-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: taskkit-mole\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[taskkit.tasks]\nmole = taskkit_mole:MoleTask\n")
        monkeypatch.syspath_prepend(site)

    yield install
    sys.modules.pop("taskkit_mole", None)


def code(old, new):
    return [(TASK, old, new)]


def transform(body, split="count: 2000"):
    source = f"class Odd:\n    calls = 0\n\n    def __call__(self, sample, ctx):\n        {body}\n"
    return [
        (TASK, "class Spiral:", f"{source}\n\nclass Spiral:"),
        (TASK, "components = {", 'components = {"transform": {"Odd": Odd},'),
        (CONFIG, split, f"{split}, transforms: [Odd]"),
    ]


MOVED = 'return sample | {"point": sample["point"] + np.float32(%s)}'
HEAD, FORWARD = "self.head = nn.Linear(hidden, num_classes)", "self.head(self.body(point))"
BROKEN = {
    "a misspelt target": (
        "names",
        "taskkit_mole:Gone",
        code(": Spiral}", ': "taskkit_mole:Gone"}'),
    ),
    "kwargs": ("names", "**rest", code("seed: int = 0", "seed: int = 0, **rest")),
    "paddle at the top": ("imports", "paddle", code("import numpy", "import paddle, numpy")),
    "an unknown key": ("configs", "did you mean hidden", [(CONFIG, "hidden", "hiden")]),
    "an unknown key for --data": (
        "configs",
        "with --data: Global.max_step",
        [(CONFIG, "Optimizer:", "WithData: {Global: {max_step: 9}}\nOptimizer:")],
    ),
    "configs left out": ("configs", "No bundled config", code('/ "configs"', '/ "gone"')),
    "no gradient": ("overfit", "In 300 steps", code('["logits"], batch', '["logits"] * 0, batch')),
    "a mean for a sum": (
        "sharding",
        "one by one",
        code('hits.sum(), "count": len(hits)', 'hits.mean(), "count": 1'),
    ),
    "a metric that depends on order": (
        "sharding",
        "in reverse order",
        code('"count": len(hits)', '"count": len(hits), "x": list(batch["point"][:, 0])')
        + code('return {"acc"', 'return {"first": sums["x"][0], "acc"'),
    ),
    "samples that affect each other": (
        "sharding",
        "depend on the batch size",
        code(FORWARD, "self.head(self.body(point - point.mean(0)))"),
    ),
    "global randomness": ("resume", "ends unlike", transform(MOVED % "np.random.rand()")),
    "a counter": ("resume", "ends unlike", transform(f"self.calls += 1; {MOVED % 'self.calls'}")),
    "a tensor that is not saved": (
        "checkpoint",
        "predicts unlike",
        code(HEAD, f"{HEAD}; self.shift = sys.modules['paddle'].rand([2])")
        + code(FORWARD, "self.head(self.body(point + self.shift))")
        + code("import numpy", "import sys, numpy"),
    ),
    "a file read at load time": (
        "checkpoint",
        "README.md",
        code("    from paddle import nn", "    from paddle import nn; taskkit.read_text(notes)")
        + code("hidden: int = 64", "notes: str, hidden: int = 64")
        + [(CONFIG, "hidden: 64", "notes: mole/README.md")],
    ),
    "prediction that needs labels": (
        "checkpoint",
        "without its labels (label)",
        transform('return sample | {"label": sample["label"] + 0}', split="seed: 1"),
    ),
}


@pytest.mark.parametrize(("broken", "clue", "edits"), BROKEN.values(), ids=BROKEN)
def test_a_broken_plugin_fails_that_property_alone(mole, broken, clue, edits):
    mole(*edits)
    with pytest.raises(ConformanceError) as caught:
        check_task("mole")
    assert list(caught.value.failures) == [broken]
    assert clue in str(caught.value)


def test_configs_and_overrides_choose_what_runs(mole):
    mole(*BROKEN["a file read at load time"][2])
    absolute = {"Architecture.notes": Path("mole/README.md").resolve()}
    with pytest.raises(ConformanceError, match=r"\[checkpoint\].*missing.README.md"):
        check_task("mole", ["mole.yml"], absolute)
    with pytest.raises(ConformanceError, match="model_type is det, not mole"):
        check_task("mole", ["det_db.yml"])
