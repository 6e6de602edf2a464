import shlex
from pathlib import Path

import numpy as np
import paddle
import pytest
from safetensors.numpy import load_file

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit.compress.prune import sensitivity
from taskkit.model import checkpoint
from taskkit.model.checkpoint import Checkpoint

OUT = "small.safetensors"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def chain(train):
    def chain(*overrides):
        return train("Architecture.name=toy_channels:Chain", *overrides)

    return chain


def prune(model, flops=0.3, out=OUT, **arguments):
    return taskkit.prune(model, flops=flops, out=out, allow_imports=True, **arguments)


def shapes(path):
    return {name.removeprefix("model/"): list(a.shape) for name, a in load_file(path).items()}


def rewritten(run, path, header=(), **arrays):
    source = Checkpoint(run.folder / "best_accuracy.safetensors")
    checkpoint.save(
        Path(path),
        source.card.model_copy(update=dict(header)),
        {"model": source.weights() | arrays},
    )
    return path


def most(model):
    with pytest.raises(UserError, match="out of reach") as refusal:
        prune(model, 0.999)
    return float(str(refusal.value).split("Ask for ")[1].split()[0])


@pytest.mark.slow
def test_channels_go_through_every_kind_of_layer_and_the_training_branch(train):
    run = train("Architecture.name=toy_channels:Tangle", "Optimizer.lr.learning_rate=0.003")
    pruned = prune(run, most(run))
    found = shapes(OUT)
    whole = shapes(run.folder / "best_accuracy.safetensors")
    assert [name for name in found if found[name] == whole[name]] == ["head.bias", "helper.bias"]
    assert all(found[f"{name}.bias"][0] % 8 == 0 for name in ("stem", "side", "grouped", "up"))
    assert pruned.after.parameters == sum(np.prod(shape) for shape in found.values())
    assert taskkit.evaluate(pruned, allow_imports=True) == pytest.approx(pruned.after.scores)
    tuned = taskkit.train(
        run.folder / "config.yml",
        overrides=[f"Global.pretrained_model={OUT}", "Global.save_model_dir=tuned"],
    )
    assert tuned.best < pruned.after.scores["mae"]
    taskkit.export(tuned, out="export", format="paddle", allow_imports=True)


def test_the_printed_command_fine_tunes_and_the_run_resumes_and_prunes_again(chain, caplog):
    run = chain()
    assert main(["prune", str(run.folder), "--flops", "0.3", "--out", OUT, "--allow-imports"]) == 0
    for figure in ("MFLOPs", "parameters", "latency", "mae"):
        assert figure in caplog.text
    assert main(shlex.split(caplog.messages[-1].split("taskkit ", 1)[1])) == 0
    tuned = Path("output/small")
    resumed = taskkit.train(tuned / "config.yml", overrides=["Global.max_steps=12"], resume=True)
    assert resumed.step == 12
    assert shapes(tuned / "best_accuracy.safetensors") == shapes(OUT)

    again = prune(resumed, 0.2, "smaller.safetensors")
    assert len(Checkpoint(again.path).card.edits) == 2
    assert again.after.flops <= 0.8 * again.before.flops <= 0.8 * 0.7 * 2 * (4 + 32 + 1) * 32
    assert taskkit.evaluate(again, allow_imports=True) == pytest.approx(again.after.scores)


def test_the_command_for_a_pdparams_file_repeats_what_described_it(chain, caplog):
    paddle.save(taskkit.load(chain(), allow_imports=True).model.state_dict(), "theirs.pdparams")
    given = ["Architecture.name=toy_channels:Chain", "Global.offset=3", "Eval.dataset.limit=4"]
    prune(None, config="toy.yml", overrides=[*given, "Global.checkpoints=theirs.pdparams"])
    assert main(shlex.split(caplog.messages[-1].split("taskkit ", 1)[1])) == 0
    config = Checkpoint(Path("output/small/latest.safetensors")).card.config
    assert config["Global"]["offset"] == 3 and "limit" not in config["Eval"]["dataset"]
    assert shapes("output/small/best_accuracy.safetensors") == shapes(OUT)


def test_each_criterion_removes_its_own_kind_of_filter(chain):
    rng = np.random.default_rng(0)
    filters = 5 + rng.normal(size=(4, 32))
    filters[:, :8] = 5  # the middle of the crowd
    filters[:, 8:16] = 0.1 * rng.normal(size=(4, 8))  # small, and far from it
    readers = rng.normal(size=(32, 32))
    readers[:16] = 0  # so that this layer is the harmless one to cut
    arrays = {"first.weight": filters, "first.bias": np.arange(32.0), "second.weight": readers}
    model = rewritten(chain(), "m.safetensors", **{k: a.astype("f") for k, a in arrays.items()})
    for criterion, gone in [("l1", range(8, 16)), ("fpgm", range(8))]:
        pruned = prune(model, 0.2, f"{criterion}.safetensors", criterion=criterion)
        assert set(range(32)) - set(load_file(pruned.path)["model/first.bias"]) == set(gone)
        assert pruned.after.scores == pytest.approx(pruned.before.scores, rel=1e-4)
        assert pruned.before.flops == 2 * (4 * 32 + 32 * 32 + 32)
        assert pruned.after.flops == 2 * (4 * 24 + 24 * 32 + 32)


@pytest.mark.slow
@pytest.mark.parametrize("between", ["softmax", "layer_norm", "reshape", "mean", "output"])
def test_channels_that_reach_an_unknown_operation_or_an_output_stay(chain, caplog, between):
    prune(chain(f"Architecture.between={between}", "Global.max_steps=1"), 0.6)
    assert shapes(OUT)["second.weight"] == [32, 8]
    assert between in next(line for line in caplog.messages if line.startswith("Up to 66%"))


def test_a_result_that_differs_from_the_silenced_original_is_not_kept(chain):
    run = chain("Architecture.between=width")
    with pytest.raises(UserError, match="gives other outputs"):
        prune(run, most(run))
    assert not Path(OUT).exists()


@pytest.mark.slow
def test_the_analysis_continues_and_is_redone_for_other_weights_data_or_criterion(
    chain, monkeypatch
):
    run, change, made = chain(), sensitivity._change, []

    def noted(*arguments):
        made.append(change(*arguments))
        if len(made) == 3 and not list(Path().glob("*.safetensors")):
            raise KeyboardInterrupt
        return made[-1]

    def measurements(model, out, **arguments):
        before = len(made)
        prune(model, out=f"{out}.safetensors", **arguments)
        return len(made) - before

    monkeypatch.setattr(sensitivity, "_change", noted)
    with pytest.raises(KeyboardInterrupt):
        prune(run)
    assert measurements(run, "continued") == 6 - 2
    assert measurements(run, "other target", flops=0.5) == 0
    assert measurements(run, "criterion", criterion="fpgm") == 6
    assert measurements(run, "data", overrides=["Eval.dataset.seed=2"]) == 6
    other = rewritten(run, "other.safetensors", **{"head.bias": np.ones(1, "f")})
    assert measurements(other, "weights") == 6
    for file in Path("cache/taskkit/arrays").iterdir():
        file.write_text("[1")
    assert measurements(run, "damaged") == 6
    monkeypatch.setenv("XDG_CACHE_HOME", other)  # no folder can be made there
    assert measurements(run, "uncached") == 6


@pytest.mark.slow
def test_a_pruned_file_starts_only_its_own_architecture(chain, train):
    run = chain()
    prune(run, most(run))
    start = f"Global.pretrained_model={OUT}"
    with pytest.raises(UserError, match=r"first.weight was pruned from \[4, 32\].* is \[4, 40\]"):
        chain(start, "Architecture.width=40")
    with pytest.raises(UserError, match="lacks this network's extra.weight"):
        chain(start, "Architecture.extra=true")
    with pytest.raises(UserError, match="first.weight, which this network lacks"):
        train(start)


@pytest.mark.slow
def test_frozen_weights_stay_frozen_and_are_named(chain, caplog, tensors):
    run = chain("Optimizer.freeze=[first]")
    prune(run, most(run))
    assert "freezes weights that were cut (first.weight)" in caplog.text
    tuned = chain("Optimizer.freeze=[first]", f"Global.pretrained_model={OUT}")
    before, after = load_file(OUT), tensors(tuned)
    assert np.array_equal(before["model/first.weight"], after["model/first.weight"])
    assert not np.array_equal(before["model/second.weight"], after["model/second.weight"])


@pytest.mark.slow
def test_what_cannot_be_done_is_refused_by_name(chain, train, capsys):
    run = chain()
    export = taskkit.export(run, out="export", format="paddle", allow_imports=True).folder
    edit = {"kind": "quantize", "ranges": "pact", "points": [], "layers": {}, "float": []}
    quantised = rewritten(run, "int8.safetensors", {"edits": [edit]})
    narrow = train("Architecture.hidden=8").folder
    Path("taken.safetensors").write_text("mine")
    for model, flops, out, message in [
        (run.folder, 0.95, OUT, "Up to 91% of the FLOPs"),
        (run.folder, 30, OUT, "as in 0.3 for 30%"),
        (run.folder, 0.3, "taken.safetensors", "nothing is overwritten"),
        (run.folder, 0.3, "taken.safetensors/x.safetensors", "Choose another place"),
        (run.folder, 0.3, "small.pdparams", "ends in .safetensors"),
        (export, 0.3, OUT, "is an export"),
        (quantised, 0.3, OUT, "is quantised"),
        (narrow, 0.3, OUT, "cannot be pruned"),
    ]:
        assert main(["prune", str(model), f"--flops={flops}", "--out", out, "--allow-imports"]) == 2
        assert message in capsys.readouterr().err
    assert Path("taken.safetensors").read_text() == "mine"
    assert not Path(OUT).exists()
    with pytest.raises(UserError, match="did you mean fpgm"):
        prune(run, criterion="fpgn")


@pytest.mark.slow
def test_a_channel_takes_over_from_its_copy_if_there_is_training_data(chain, caplog):
    filters = np.random.default_rng(0).normal(size=(4, 32))
    filters[:, :8] = 0.3 * filters[:, 8:16] / np.abs(filters[:, 8:16]).sum(0)
    readers = np.full((32, 32), 0.1)
    readers[:8] = 3
    head = np.full((32, 1), 1 / 32)
    arrays = {"first.weight": filters, "first.bias": np.zeros(32), "second.weight": readers}
    arrays = {name: a.astype("f") for name, a in (arrays | {"head.weight": head}).items()}
    model = rewritten(chain(), "m.safetensors", **arrays)

    def error(pruned):
        inputs = [{"x": x} for x in np.random.default_rng(1).normal(size=(20, 4)).astype("f")]
        ours, theirs = (
            taskkit.load(m, allow_imports=True).predict(inputs) for m in (pruned, model)
        )
        return np.mean(
            [abs(a["value"] / b["value"] - 1) for a, b in zip(ours, theirs, strict=True)]
        )

    assert error(prune(model, 0.4)) < 0.03
    assert "not refitted" not in caplog.text and "flatter" not in caplog.text
    same = ["Eval.dataset.seed=0", "Eval.dataset.count=40", "Eval.dataset.limit=5"]
    prune(model, 0.4, "flattered.safetensors", overrides=same)
    assert "holds 5 of the scored samples" in caplog.text
    gone = {"Train.dataset": {"name": "FromPython", "split": "train"}}
    assert error(prune(model, 0.4, "plain.safetensors", overrides=gone)) > 0.2
    assert "not refitted" in caplog.text
