import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit.inference.result import Result


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_json_is_alone_on_stdout(capsys):
    assert main(["train", "-c", "toy.yml", "-o", "Global.use_visualdl=true"]) == 0
    assert main(["eval", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out).keys() == {"mae", "mae_low", "mae_high", "samples"}
    last = printed.err.partition("the most recent run")[2]
    assert last.count("output/toy") == 1 and "Using the weights in output/toy/best" in last


def test_a_users_mistake_is_one_message_and_exit_2(capsys):
    assert main(["train", "-c", "toi.yml"]) == 2
    assert capsys.readouterr().err.endswith("bundled config; did you mean toy.yml?\n")
    assert main(["eval"]) == 2
    assert "No run with saved weights" in capsys.readouterr().err


@pytest.mark.slow
def test_a_crash_exits_1(command):
    crashed = command("train", "-c", "toy.yml", "-o", "Train.dataset.crash=7")
    assert crashed.returncode == 1 and "a bug in a transform" in crashed.stderr


@pytest.mark.slow
def test_help_and_list_import_no_paddle():
    result = python(
        "import sys; from taskkit.cli import main\n"
        "try: main(['--help'])\n"
        "except SystemExit: print('numpy' in sys.modules)\n"
        "main(['list']); print('paddle' in sys.modules)"
    )
    assert result.stdout.count("False\n") == 2 and "det_db.yml" in result.stdout


def test_without_paddle_train_names_the_command():
    result = python(
        "import sys; sys.modules['paddle'] = None; from taskkit.cli import main\n"
        "sys.exit(main(['train', '-c', 'det_db.yml']))"
    )
    assert result.returncode == 2 and 'pip install "paddlepaddle>=' in result.stderr


def test_list_shows_packages_and_defaults(capsys):
    assert main(["list", "toy", "--json"]) == 0
    jitter = json.loads(capsys.readouterr().out)["transform"]["Jitter"]
    assert jitter["package"] == "toy-plugin"
    assert jitter["parameters"]["amount"]["default"] == 0.01


def test_a_package_adds_a_component_to_anothers_task(install, train, records):
    source = "def Zero():\n    return lambda outputs, batch: {'loss': outputs['value'].sum() * 0}\n"
    install("extra", "[taskkit.components]\ntoy.loss.Zero = extra:Zero\n", extra=source)
    assert records(train("Loss.name=Zero"), "train")[-1]["loss"] == 0
    install("rival", "[taskkit.components]\ntoy.loss.Zero = extra:Zero\n")
    with pytest.raises(UserError, match="claimed by both (extra and rival|rival and extra)"):
        train("Loss.name=Zero")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "source", "message"),
    [
        ("raises", "1 / 0", "from faulty, failed to load.*ZeroDivisionError"),
        ("newer", "import taskkit\nclass T(taskkit.Task): contract = 9", "faulty.*contract 9"),
    ],
)
def test_a_broken_plugin_fails_only_its_own_runs(install, train, capsys, module, source, message):
    install("faulty", f"[taskkit.tasks]\nfaulty = {module}:T\n", **{module: source})
    assert train("Global.max_steps=1").step == 1
    assert main(["list"]) == 0 and "toy.yml" in capsys.readouterr().out
    with pytest.raises(UserError, match=message):
        taskkit.train({"Architecture": {"model_type": "faulty"}})


@pytest.mark.parametrize(
    "words",
    [
        "m -c c.yml a.png -o A.b=1 C.d=2 b.png",
        "-c c.yml -o A.b=1 C.d=2 m a.png --json b.png",
        "m a.png b.png -o A.b=1 -o C.d=2",
    ],
)
def test_model_and_inputs_may_stand_among_the_options(monkeypatch, words):
    seen = []
    monkeypatch.setattr("taskkit.cli.predict.run", seen.append)
    assert main(["predict", *words.split()]) == 0
    assert (seen[0].model, seen[0].inputs) == ("m", ["a.png", "b.png"])
    assert seen[0].overrides == ["A.b=1", "C.d=2"]


@pytest.mark.parametrize("later", ["pictures/a.png", "pictures", "."])
def test_a_drawing_never_replaces_a_later_input(later):
    from taskkit.cli.drawing import Drawings

    Path("pictures").mkdir()
    Path("pictures/a.png").touch()
    for folder, name in [("pictures", "a-prediction"), ("fresh", "a")]:
        assert Drawings(Path(folder), ["x/a.png", later])._stem("x/a.png", "a").name == name


def test_a_prediction_may_hold_nan_and_the_keys_of_a_video(monkeypatch, capsys):
    result = Result({"input": "a", "time": "noon", "score": float("nan")})
    predictor = SimpleNamespace(
        task=taskkit.Task(), stream=lambda inputs, every: [({"meta": {}}, result)]
    )
    monkeypatch.setattr("taskkit.cli.predict.call", lambda *_: predictor)
    assert main(["predict", "model", "a"]) == 0
    assert capsys.readouterr().out.startswith("a\t")
    assert main(["predict", "model", "a", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == [{"input": "a", "time": "noon", "score": None}]


def test_what_stdout_cannot_encode_is_escaped(install, command):
    entry = "[taskkit.commands]\ngreet = greeter:greet\n"
    install("greeter", entry, greeter="def greet(argv):\n    print(chr(0x4F60))\n")
    assert command("greet", PYTHONIOENCODING="ascii").stdout == "\\u4f60\n"


def test_a_task_that_reads_no_files_is_not_served(train, capsys):
    assert main(["serve", str(train("Global.max_steps=1").folder), "--port", "0"]) == 2
    assert "Toy reads no files, so it cannot be served" in capsys.readouterr().err
