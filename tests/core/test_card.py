"""A stored model whose header lacks a key is refused, by every command and whichever the key."""

import json
from copy import deepcopy
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import taskkit
from taskkit.cli import main

COMMANDS = [
    "eval {}",
    "predict {} input",
    "export {} --out out --format paddle",
    "prune {} --flops 0.3 --out small.safetensors",
    "train -c toy.yml -o Global.pretrained_model={}",
    "train -c toy.yml -o Global.checkpoints={}",
]


def damaged(header, *nested):
    """Yield each key's name with the header that lacks it. `nested` are paths to further keys."""
    for *parents, key in [*([key] for key in header), *nested]:
        node = copy = deepcopy(header)
        for parent in parents:
            node = node[parent]
        del node[key]
        yield key, copy


def header_of(path):
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["taskkit"])


def assert_refused(capsys, command, key, remedy):
    capsys.readouterr()
    assert main(command.split()) == 2, (command, key)
    error = capsys.readouterr().err.splitlines()[-1]
    assert "lacks" in error and key in error and remedy in error, error


@pytest.mark.slow
@pytest.mark.parametrize("name", ["latest", "best_accuracy"])
def test_a_checkpoint_that_lacks_a_key_is_refused(train, capsys, name):
    path = train("Global.max_steps=1").folder / f"{name}.safetensors"
    header, arrays = header_of(path), load_file(path)
    nested = [["progress", key] for key in header["progress"]]
    for key, lacking in damaged(header, *nested, ["config", "Architecture", "model_type"]):
        save_file(arrays, path, {"taskkit": json.dumps(lacking)})
        resumes = ["train -c toy.yml --resume"] * (name == "latest")
        for command in COMMANDS + resumes:
            assert_refused(capsys, command.format(path), key, "copy it again")


def test_an_edit_that_lacks_a_key_and_a_wrong_value_are_refused(train, capsys):
    run = train("Architecture.name=toy_channels:Chain", "Global.max_steps=1")
    path = taskkit.prune(run, flops=0.3, out="cut.safetensors", allow_imports=True).path
    header, arrays = header_of(path), load_file(path)
    for key, lacking in damaged(header, ["edits", 0, "kind"], ["edits", 0, "tensors"]):
        save_file(arrays, path, {"taskkit": json.dumps(lacking)})
        assert_refused(capsys, f"eval {path} --allow-imports", key, "copy it again")
    save_file(arrays, path, {"taskkit": json.dumps(header | {"derived": 3})})
    with pytest.raises(taskkit.UserError, match="has faulty derived"):
        taskkit.load(path)


def test_an_export_that_lacks_a_key_is_refused(train, capsys):
    taskkit.export(train("Global.max_steps=1"), out="graph", format="paddle")
    path = Path("graph/export.json")
    header = json.loads(path.read_text())
    assert header.pop("int8") is None  # format 1 allows a float export to leave it out
    for key, lacking in damaged(header, ["inputs", 0, "shape"]):
        path.write_text(json.dumps(lacking))
        for command in COMMANDS[:2]:
            assert_refused(capsys, command.format("graph"), key, "export it again")
