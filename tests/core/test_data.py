import codecs
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import taskkit
from taskkit import UserError
from taskkit.data.plan import Plan
from taskkit.data.samples import Samples
from taskkit.data.workers import Workers

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@quick
@given(
    parts=st.lists(st.tuples(st.integers(1, 30), st.sampled_from([0.3, 1, 2.5])), min_size=1),
    batch=st.integers(1, 9),
    shuffle=st.booleans(),
    drop_last=st.booleans(),
    epoch=st.integers(0, 5),
)
def test_an_epoch_draws_each_part_by_its_ratio(parts, batch, shuffle, drop_last, epoch):
    sizes, ratios = zip(*parts, strict=True)
    indices = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    wanted = [max(1, round(size * ratio)) for size, ratio in parts]
    assume(sum(wanted) >= batch)
    plan, twin = (Plan(indices, ratios, [batch], shuffle, drop_last, seed=3) for _ in range(2))
    steps = range(epoch * plan.steps_per_epoch, (epoch + 1) * plan.steps_per_epoch)
    batches = [plan.batch(step)[2].tolist() for step in steps]
    twin.batch(999)
    assert [twin.batch(step)[2].tolist() for step in reversed(steps)] == batches[::-1]

    drawn = Counter(index for members in batches for index in members)
    if drop_last:
        assert {len(members) for members in batches} == {batch}
        assert drawn.total() == sum(wanted) - sum(wanted) % batch
    else:
        for part, count in zip(indices, wanted, strict=True):
            counts = [drawn[index] for index in part]
            assert sum(counts) == count and max(counts) - min(counts) <= 1


class Pages(list):
    def groups(self):
        return self


@quick
@given(st.lists(st.integers(0, 40).map(str), min_size=2).filter(lambda x: len(set(x)) > 1))
def test_a_held_out_tenth_keeps_groups_together_in_any_order(groups):
    def side(names, part):
        return [names[i] for i in Samples("Train", [Pages(names)], holdout=part).indices()]

    train, val = side(groups, "train"), side(groups, "val")
    assert sorted(train + val) == sorted(groups) and not set(train) & set(val)
    assert len(set(val)) == max(1, round(len(set(groups)) / 10))
    assert set(side(groups[::-1], "val")) == set(val)


def test_a_limit_takes_evenly_spaced_samples(train):
    assert Samples("Train", [range(8), range(4)], limit=4).indices().tolist() == [0, 3, 6, 9]
    run = train("Train.dataset.limit=16", "Eval.dataset.limit=3")
    assert (run.step, run.scores["samples"]) == (8, 3)


def test_mixed_data_sets_the_epoch(train):
    mix = ["Train.dataset.mix=[{name: Points, count: 16}]", "Train.dataset.ratio_list=[0.4, 2]"]
    assert train(*mix).step == 4 * (16 + 32) // 8
    with pytest.raises(UserError, match="ratio_list has 2 values for 1"):
        train(mix[1])


def test_a_rejected_evaluation_sample_is_counted_not_replaced(train, capsys):
    import toy

    run = train("Eval.dataset.bad=[2]")
    assert "1 x the point is unreadable. First: points.txt:3" in capsys.readouterr().err
    points = [sample for i, sample in enumerate(toy.Points(11, seed=1)) if i != 2]
    predictions = taskkit.load(run).predict(points)
    errors = [abs(p["value"] - s["y"]) for p, s in zip(predictions, points, strict=True)]
    assert run.scores["mae"] == pytest.approx(np.mean(errors), 1e-5)
    assert (run.scores["samples"], run.scores["skipped"]) == (10, 1)


def test_bad_samples_are_named_and_counted_once(train, capsys):
    assert train("Train.dataset.bad=[4, 9]").step == 20
    assert "that was read: 2 x the point is unreadable" in capsys.readouterr().err


def test_too_many_bad_samples_are_refused(train):
    with pytest.raises(UserError, match=r"(?s)3 of 40 training.*points.txt:\d.*max_bad_ratio"):
        train("Train.dataset.bad=[4, 9, 11]")


def test_data_that_gives_no_batch_ends_with_a_message(train):
    with pytest.raises(UserError, match="no batch of 8 from 5 samples"):
        train("Train.dataset.count=5", "Train.loader.drop_last=true")
    with pytest.raises(UserError, match="(?s)in a row were unusable.*the point is unwanted"):
        train("Train.dataset.transforms.Jitter.reject=true")


def test_a_workers_error_names_the_line(train):
    with pytest.raises(RuntimeError, match="(?s)a bug in a transform.*points.txt:8: Jitter"):
        train("Train.dataset.crash=7", "Train.loader.num_workers=1")


def test_workers_map_large_arrays_instead_of_copying_them():
    table = np.arange(1 << 20)

    def look(index):
        base = table
        while isinstance(base, np.ndarray):
            base = base.base
        return int(table[index]), type(base.obj).__name__

    with Workers({"look": look}, 1) as workers:
        assert list(workers.map("look", [77777])) == [(77777, "mmap")]


@pytest.mark.slow
def test_workers_keep_order_report_a_death_and_leave_nothing():
    functions = {"pid": lambda n: print("noise") or (n, os.getpid()), "die": os._exit}
    with Workers(functions, 2) as workers:
        numbers, pids = zip(*workers.map("pid", range(9)), strict=True)
        with pytest.raises(UserError, match="died with exit code 7. That makes 5 times"):
            list(workers.map("die", [7]))
    assert numbers == tuple(range(9)) and len(set(pids)) == 2
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@quick
@given(
    lines=st.lists(st.text("ab é字\t\u2028\x0c", max_size=4), max_size=8),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    final=st.booleans(),
)
def test_lines_read_the_same_however_they_were_saved(lines, end, codec, final):
    assume(all(line.strip() or not line.strip(" \t") for line in lines))
    Path("list.txt").write_bytes((end.join(lines) + end * final).encode(codec))
    expected = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    assert list(taskkit.Lines("list.txt")) == expected


def test_another_encoding_is_refused_until_named():
    Path("list.txt").write_bytes("a\n中文\n".encode("gbk"))
    with pytest.raises(UserError, match="list.txt:2: not UTF-8.*Global.encoding=gbk"):
        taskkit.Lines("list.txt")
    assert taskkit.Lines("list.txt", "gbk")[1] == (2, "中文")
    Path("list.txt").write_bytes(codecs.BOM_UTF8 + "中文".encode())
    assert taskkit.read_text("list.txt", "gbk") == "中文"
