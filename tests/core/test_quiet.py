"""What the console leaves out."""

import logging
from pathlib import Path

import pytest

import taskkit
from taskkit import UserError, counted
from taskkit.cli import main
from taskkit.problems import Problems, enforce

METRIC = "from toy import Error\nclass M(Error):\n    def report(self, sums): return ['a matrix']"


@pytest.mark.parametrize(
    "settings", [[], ["Global.early_stop_patience=1", "Global.early_stop_threshold=99"]]
)
def test_a_metrics_lines_show_only_at_the_last_evaluation(capsys, settings):
    Path("wordy.py").write_text(METRIC)
    assert main(["train", "-c", "toy.yml", "-o", "Metric.name=wordy:M", *settings]) == 0
    printed, kept = capsys.readouterr().err, Path("output/toy/train.log").read_text()
    assert kept.count("a matrix") == printed.count("Evaluation at") == (2 if settings else 4)
    assert printed.count("a matrix") == 1
    assert printed.partition("a matrix")[2].count("Evaluation at") == 1
    assert main(["eval", "--allow-imports"]) == 0 and "a matrix" in capsys.readouterr().err


def test_a_far_miss_gets_a_few_names_and_the_command_for_all(train, capsys):
    with pytest.raises(UserError, match="nearest of .*`taskkit list toy` shows all") as refusal:
        train("Global.steps_at_most=1")
    assert str(refusal.value).count(",") == 2
    assert main(["list", "toy"]) == 0
    assert "max_steps=null" in capsys.readouterr().out.partition("Global [")[2]


def test_the_hubs_requests_are_not_logged(monkeypatch, caplog):
    def request(*_, **__):
        logging.getLogger("httpx2").info("HTTP Request: HEAD")
        logging.getLogger("httpx").info("HTTP Request: HEAD")
        raise OSError("no route")

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", request)
    with caplog.at_level(logging.INFO):  # as Paddle leaves the root logger
        with pytest.raises(UserError, match="no route"):
            taskkit.fetch("hf://nobody/nothing")
        assert "HTTP" not in caplog.text
        logging.getLogger("httpx").info("the user's own")
    assert "the user's own" in caplog.text


def test_one_of_a_thing_is_singular():
    words = [counted(n, noun) for n in (1, 2) for noun in ("class", "entry", "key")]
    assert words == ["1 class", "1 entry", "1 key", "2 classes", "2 entries", "2 keys"]
    problems = Problems()
    problems.reject(taskkit.BadSample("unreadable"), "a.png")
    with pytest.raises(UserError, match="1 of 1 training sample is faulty"):
        enforce(problems, "training", 1, 0.05)
