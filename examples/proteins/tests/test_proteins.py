import math
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from taskkit_proteins.data import Fasta, GeneratedProteins
from taskkit_proteins.scoring import Perplexity, Spearman
from taskkit_proteins.transforms import IGNORED, MASK, MaskResidues, Tokenize

import taskkit
from taskkit.testing import check_task


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(config, *overrides, steps=40, data=None):
    short = [f"Global.max_steps={steps}", "Global.use_visualdl=false", "Eval.dataset.limit=60"]
    return taskkit.train(config, data, [*short, *overrides])


@pytest.mark.slow
def test_it_keeps_the_contract():
    check_task("protein")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "score", "floor"),
    [("structure", "acc", 0.85), ("class", "acc", 0.6), ("value", "spearman", 0.8)],
)
def test_it_learns_and_padding_changes_nothing(config, score, floor):
    run = train(f"protein_{config}.yml")
    assert run.scores[score] > floor
    model, short = taskkit.load(run), "MAELKQVIYFWGPNDS"
    assert model.predict([short, short * 3])[0] == pytest.approx(model.predict(short)[0], abs=1e-5)


@pytest.mark.slow
def test_a_language_model_learns_and_starts_another_head():
    pretrained = train("protein_mlm.yml", steps=100)
    assert pretrained.best < 15  # guessing gives 20
    alone, padded = (taskkit.load(pretrained).predict(x)[0] for x in ("AE_LK", ["AE_LK", "G" * 20]))
    assert alone["sequence"][2] in "AELMQKR"  # what generated helices are made of
    np.testing.assert_allclose(alone["log_probs"], padded["log_probs"], atol=1e-4)

    start = [f"Global.pretrained_model={pretrained.folder}", "Global.pretrained_parts=[encoder]"]
    frozen = ["Architecture.Encoder.name=Transformer", "Optimizer.freeze=[encoder]"]
    tuned = train("protein_structure.yml", *start, *frozen)
    assert tuned.best > 0.75
    before, after = (load_file(r.folder / "best_accuracy.safetensors") for r in (pretrained, tuned))
    name = "model/encoder.embedding.weight"
    np.testing.assert_array_equal(before[name], after[name])


def test_fasta_files_give_splits_and_masked_labels():
    Path("sequences.fasta").write_text(">a\nMK\nTA\n>b\nGGS\n>c\nAAE\n")
    headers = "SET=train VALIDATION=False", "SET=train VALIDATION=True", "SET=test"
    Path("states.fasta").write_text(">a {}\nCHHE\n>b {}\nCCC\n>c {}\nHHH\n".format(*headers))
    Path("mask.fasta").write_text(">a\n0111\n>b\n110\n>c\n001\n")
    files = [Path(f"{name}.fasta") for name in ("sequences", "states", "mask")]
    assert [sample["labels"] for sample in Fasta(*files, "train")] == [".HHE"]
    run = train("protein_structure.yml", steps=1, data=".")
    assert (run.scores["residues"], run.best) == (2, 0)  # training has no C, so both are wrong
    assert taskkit.evaluate(run, split="test")["residues"] == 1
    assert [r["input"] for r in taskkit.load(run).predict("sequences.fasta")] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "sequence,target\nMK,1\nMA,high\n"}, "a.csv:3: the target 'high' is no number"),
        ({"a.csv": "seq,target\nMK,1\n"}, "a.csv:1: no column is named sequence"),
        ({"a.csv": "sequence,target\nMK\n"}, "a.csv:2: 1 cell;"),
        ({"a.csv": "sequence,label\nMK,a\nMA,b\n"}, r"a.csv:\d: the data has no `target`"),
        ({"sequences.fasta": ">a\nMKT\n", "b.fasta": ">a\nHH\n"}, "b.fasta:1: 2 letters for the 3"),
        ({"sequences.fasta": ">a\nMK\n>a\nMA\n"}, "sequences.fasta:3: 'a' repeats"),
        ({}, "expected one CSV file"),
    ],
)
def test_bad_data_is_refused_by_its_line(files, message):
    for name, text in files.items():
        Path(name).write_text(text)
    with pytest.raises(taskkit.UserError, match=message):
        train("protein_value.yml", data=".")


def test_masking_follows_berts_shares():
    ctx = taskkit.Context(np.random.default_rng(0))
    sample = Tokenize()({"sequence": GeneratedProteins()[0]["sequence"] * 500}, ctx)
    masked = MaskResidues()(sample, ctx)
    chosen = masked["truth"] != IGNORED
    assert chosen.mean() == pytest.approx(0.15, abs=0.001)
    assert (masked["tokens"][chosen] == MASK).mean() == pytest.approx(0.8, abs=0.03)
    assert (np.where(chosen, masked["truth"], masked["tokens"]) == sample["tokens"]).all()


def test_metrics_on_known_values():
    log_probs = np.log([[0.5, 0.5], [0.9, 0.1], [0.875, 0.125]])
    sums = Perplexity().measure([{"log_probs": log_probs}], {"truth": np.array([[0, IGNORED, 1]])})
    assert Perplexity().summarize(sums)["perplexity"] == pytest.approx(4)
    values = [{"value": value} for value in (1, 10, 100)]
    sums = Spearman().measure(values, {"truth": np.array([0, 0, 5])})
    assert Spearman().summarize(sums)["spearman"] == pytest.approx(math.sqrt(3) / 2)
