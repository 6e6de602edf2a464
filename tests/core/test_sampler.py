from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from taskkit import UserError
from taskkit.data.batches import TrainBatches
from taskkit.data.pipeline import Pipeline
from taskkit.data.plan import Plan
from taskkit.data.samples import Samples

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
SIZES = st.lists(st.integers(1, 12), min_size=1, max_size=4)


@quick
@given(st.integers(1, 150), SIZES, st.booleans(), st.booleans(), st.integers(0, 5))
def test_an_epoch_of_several_sizes_sees_each_sample_once(count, sizes, shuffle, drop_last, epoch):
    assume(count >= min(sizes) or not drop_last)
    plan, twin = (Plan([np.arange(count)], [1], sizes, shuffle, drop_last, 3) for _ in range(2))
    steps = range(epoch * plan.steps_per_epoch, (epoch + 1) * plan.steps_per_epoch)
    batches = [plan.batch(step) for step in steps]
    twin.batch(999)
    np.testing.assert_equal([twin.batch(step) for step in reversed(steps)], batches[::-1])

    seen = []
    for number, (its_epoch, start, indices, variant) in enumerate(batches, 1):
        assert (its_epoch, start) == (epoch, len(seen))
        may_be_short = number == len(batches) and not drop_last
        assert (1 if may_be_short else sizes[variant]) <= len(indices) <= sizes[variant]
        seen += indices.tolist()
    assert len(set(seen)) == len(seen)
    assert count - len(seen) < (max(sizes) if drop_last else 1)
    turns = Counter(batch[3] for batch in batches)
    assert set(turns) == plan.variants
    assert np.ptp([turns[variant] for variant in range(len(sizes))]) <= 1


def test_the_order_of_variants_changes_with_the_epoch():
    plan = Plan([np.arange(90)], [1], [4, 3, 2], True, True, 0)
    turns = [plan.batch(step)[3] for step in range(60)]
    assert turns[:30] != turns[30:] and sorted(turns[:30]) == sorted(turns[30:])


@quick
@given(st.integers(1, 60), SIZES, st.integers(1, 3), st.integers(1, 3), st.integers(0, 30))
def test_ranks_and_accumulation_share_out_one_batch(count, sizes, ranks, accumulated, step):
    def mark(sample, ctx):
        return sample | {"variant": ctx.variant, "noise": ctx.rng.random()}

    samples = Samples("Train", [[{"index": index} for index in range(count)]])
    plan = Plan(samples.parts, [1], [size * ranks * accumulated for size in sizes], True, False, 0)

    def parts(*shard):
        batches = TrainBatches(samples, Pipeline("train", [mark], []), plan, step + 1, 1, shard)
        return batches(next(batches.requests(step)))[0]

    [(whole, _)] = parts(0, 1, 1)
    shared = [part for rank in range(ranks) for part in parts(rank, ranks, accumulated)]
    assert {variant for batch, _ in shared for variant in batch["variant"]} == {plan.batch(step)[3]}
    for key in ("index", "noise"):
        assert [x for batch, share in shared if share for x in batch[key]] == list(whole[key])
    assert sum(share for _, share in shared) == pytest.approx(1)


SAMPLER = """
class Halves:
    def batch_sizes(self, size):
        return [size, size // 2]

    def __call__(self, sample, ctx):
        return sample | {"x": sample["x"] * (1 + ctx.variant)}
"""


@pytest.fixture
def halves(install):
    install("halves", "[taskkit.components]\ntoy.sampler.Halves = halves:Halves\n", halves=SAMPLER)
    return "Train.sampler={name: Halves}"


@pytest.mark.slow
def test_a_run_with_a_sampler_resumes_exactly(train, halves, tensors, capsys):
    unbroken = train(halves, "Global.save_batch_step=3")
    assert "40 samples, batches of 8/4, 28 steps" in capsys.readouterr().err

    class Crash:
        def on_log(self, record):
            if record["step"] == 11:
                raise ConnectionError

    with pytest.raises(ConnectionError):
        train(halves, "Global.save_batch_step=3", callbacks=[Crash()])
    with pytest.raises(UserError, match=r"was \[8, 4\] with --nproc 1, is \[6, 3\]"):
        train(halves, "Train.loader.batch_size_per_card=6", resume=True)
    with pytest.raises(UserError, match="Train.sampler.name: was 'Halves'"):
        train(resume=True)
    resumed = train(halves, "Global.save_batch_step=3", "Train.loader.num_workers=2", resume=True)
    assert "at step 9" in (resumed.folder / "train.log").read_text()
    np.testing.assert_equal(tensors(resumed), tensors(unbroken))


def test_a_variant_that_never_gets_a_batch_is_pointed_out(train, halves, capsys):
    train(halves, "Train.dataset.count=9", "Train.loader.drop_last=true")
    assert "it never makes those of 4" in capsys.readouterr().err


def test_only_training_has_a_sampler(train, halves):
    with pytest.raises(UserError, match="Eval.sampler: unknown key"):
        train(halves.replace("Train", "Eval"))
