from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
from taskkit_tagging import crf
from taskkit_tagging.chunks import ChunkF1, chunks_of
from taskkit_tagging.data import Conll

import taskkit
from taskkit.testing import check_task


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(steps, data=None):
    short = {"Global.max_steps": steps, "Global.use_visualdl": False}
    return taskkit.train("tagging.yml", data, short)


@pytest.mark.slow
def test_it_keeps_the_contract():
    check_task("tagging")


@pytest.mark.slow
def test_it_learns_and_tags_plain_text():
    run = train(80)
    assert run.best > 0.95
    Path("new.txt").write_text("Kara Lovin left for Suto\n\nit rained in Kara\n")
    model = taskkit.load(run)
    lines = [model.task.describe(result) for result in model.predict("new.txt")]
    assert lines == ["Kara Lovin (PER), Suto (LOC)", "Kara (LOC)"]


def test_the_crf_agrees_with_trying_every_path():
    rng = np.random.default_rng(0)
    emissions, transitions = rng.normal(0, 2, (3, 4, 3)), rng.normal(0, 2, (4, 4))
    tags, lengths = rng.integers(3, size=(3, 4)), np.array([4, 1, 3])
    paths = [list(product(range(3), repeat=length)) for length in lengths]

    def score(row, path):
        moves = sum(transitions[move] for move in pairwise([-1, *path, -1]))
        return moves + sum(emissions[row, step, tag] for step, tag in enumerate(path))

    def loss():
        totals = [np.logaddexp.reduce([score(row, p) for p in paths[row]]) for row in range(3)]
        return sum(totals[row] - score(row, tags[row, : lengths[row]]) for row in range(3))

    value, *gradients = crf.negative_log_likelihood(emissions, transitions, tags, lengths)
    assert value == pytest.approx(loss())
    for scores, gradient in zip((emissions, transitions), gradients, strict=True):
        for place in np.ndindex(scores.shape):
            scores[place] += 1e-6
            assert (loss() - value) / 1e-6 == pytest.approx(gradient[place], abs=1e-4)
            scores[place] -= 1e-6
    best = [list(max(paths[row], key=lambda path: score(row, path))) for row in range(3)]
    assert crf.viterbi(emissions, transitions, lengths) == best


@pytest.mark.parametrize(
    ("tags", "chunks"),
    [
        ("B-a I-a B-a O", [("a", 0, 2), ("a", 2, 3)]),
        ("O I-a I-b I-b", [("a", 1, 2), ("b", 2, 4)]),
        ("S-a B-a E-a I-a", [("a", 0, 1), ("a", 1, 3), ("a", 3, 4)]),
    ],
)
def test_chunks(tags, chunks):
    assert chunks_of(tags.split()) == chunks


def test_a_chunk_needs_its_type_and_both_ends():
    found, true = ["B-a", "O", "B-b", "B-a", "O"], ["B-a", "I-a", "B-a", "B-a", "B-c"]
    scores = ChunkF1().summarize(ChunkF1().measure([{"tags": found}], {"tags": [true]}))
    assert (scores["precision"], scores["recall"], scores["f1"]) == (1 / 3, 1 / 4, 2 / 7)
    assert (scores["f1/a"], scores["f1/c"]) == (2 / 5, 0)


def test_conll_files_in_either_style():
    Path("train.txt").write_text("北\tB-LOC\n京\tI-LOC\n \tO\n\n\n好\tO", "utf-8")
    Path("dev.txt").write_text("-DOCSTART- -X- O\n\nEU NNP B-ORG\nsays VBZ O\n")
    assert [sample["tokens"] for sample in Conll(Path("train.txt"))] == [["北", "京", " "], ["好"]]
    run = train(20, ".")
    assert run.scores["f1/ORG"] == 0  # a type that training lacks still counts
    assert taskkit.load(run).predict("北京 ")[0]["chunks"][0]["text"] == "北京"
    Path("dev.txt").write_text("EU B-ORG\nsays VBZ\n")
    with pytest.raises(taskkit.UserError, match="dev.txt:2: expected a token and then a tag"):
        train(1, ".")
