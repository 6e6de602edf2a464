"""`taskkit prune`: analyse, cut, verify, compare and save."""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import paddle

from taskkit.components import Arrays, Batch, Node, optional
from taskkit.compress import summary
from taskkit.compress.prune import refit, sensitivity, surgery
from taskkit.compress.prune.choice import LEAST_KEPT, MULTIPLE, Choices
from taskkit.compress.prune.graph import Flow
from taskkit.compress.sampling import also_scored, training_split
from taskkit.config.job import Job, Split
from taskkit.config.layers import Changes, ConfigLike, of_sections, section
from taskkit.config.resolve import Data
from taskkit.data.batches import first_batch
from taskkit.errors import UserError, gist, listing
from taskkit.exporting import verify
from taskkit.exporting.calls import Call
from taskkit.files import require_writable
from taskkit.inference import device
from taskkit.inference.engines import Network
from taskkit.inference.scoring import Scores, scores_of
from taskkit.inference.splits import choose_split
from taskkit.inference.stored import Stored
from taskkit.logs import command_line, log, without_repeats
from taskkit.model import checkpoint, runs, weights
from taskkit.model.card import CheckpointCard

_ANALYSED, _REFITTED = 64, 256


@dataclass(frozen=True)
class Figures:
    flops: int
    parameters: int
    latency: float
    """Milliseconds. Like `flops`, for the network alone on one sample."""
    scores: Scores


@dataclass(frozen=True)
class Pruned:
    """What `taskkit.prune` made. It can be passed wherever a model's path can."""

    path: Path
    before: Figures
    after: Figures

    def __fspath__(self) -> str:
        return str(self.path)


@without_repeats()
def prune_stored(
    stored: Stored,
    share: float,
    out: Path,
    criterion: str,
    data: Data | None,
    config: ConfigLike | None,
    overrides: Changes,
) -> Pruned:
    job = stored.job
    _require_new(out)
    original = stored.network()
    split, name = choose_split(stored, data, None, overrides)
    calls = list(sensitivity.calls_on(job, split, split.samples, original, _ANALYSED))
    if not calls:
        raise UserError(f"Hardly any of {name} is usable. Run `taskkit check` on it.")
    sample = {key: value[:1] for key, value in calls[0].batch.items()}
    training = sample
    if optional(original.model, "train_inputs"):  # the training data may not be at hand
        training = first_batch(split.samples, job.train.pipeline("train"), [1], None)

    choices = _choices(stored, sample, training, criterion, share)
    scores = [scores_of(original, split, job)]
    moments = _moments(job, data, split, original, choices)
    curves = sensitivity.measure(job, original, calls, choices, moments)
    plan = choices.plan(curves, (1 - share) * choices.flops())
    pruned, silenced = stored.network(), choices.silenced(plan, moments)
    weights.write(pruned.model, weights.read(pruned.model) | silenced)
    edit = surgery.cut(pruned.model, choices.slices(plan))
    _verify(original, silenced, pruned, calls[0].batch, training)
    scores.append(scores_of(pruned, split, job))
    _require_new(out)
    checkpoint.save(out, _card(stored, edit), {"model": weights.read(pruned.model)})

    flops, networks = (choices.flops(), choices.flops(plan)), (original, pruned)
    sizes = [sum(math.prod(p.shape) for p in network.model.parameters()) for network in networks]
    times = summary.latencies(networks, sample)
    for group, count in zip(choices.groups, plan, strict=True):
        if count:
            left = group.width - count * group.span
            log.info("Cut %s from %d to %d channels", group.name, group.width, left)
    log.info("Wrote %s, verified against the original with those channels silenced", out)
    costs = {
        "MFLOPs": [count / 1e6 for count in flops],
        "k parameters": [count / 1e3 for count in sizes],
        summary.LATENCY: times,
    }
    indicator = job.build("Metric").main_indicator
    score = indicator, scores[0][indicator], scores[1][indicator]
    summary.compare(("original", "pruned"), costs, sample, score, name)
    _warn_of_frozen(job, pruned.model, edit)
    log.info("Fine-tune it with: %s", _command(stored, out, data, config, overrides))
    return Pruned(out, *map(Figures, flops, sizes, times, scores))


def _require_new(out: Path) -> None:
    if os.path.lexists(out):
        raise UserError(f"--out {out} exists, and nothing is overwritten. Name a new file.")
    if out.suffix != checkpoint.SUFFIX:
        raise UserError(f"--out {out}: a checkpoint's name ends in {checkpoint.SUFFIX}.")
    require_writable(out, "--out")


def _choices(
    stored: Stored, sample: Batch, training: Batch, criterion: str, share: float
) -> Choices:
    """Find what can be cut. Trace both modes, as a branch for training must be cut to match."""
    log.info("Tracing the network")
    model = stored.network().model
    flow, values = Flow(model), weights.read(model)
    flow.follow(device.inputs_of(model, device.to_tensors(sample)))
    model.train()
    flow.follow(device.inputs_of(model, device.to_tensors(training)))
    choices = Choices(flow, values, criterion)

    most = math.floor(100 - 100 * choices.flops(choices.utmost()) / (choices.flops() or 1))
    most = most if choices.groups else 0
    stops = "an output" + f" or any of: {listing(sorted(flow.obstacles))}" * bool(flow.obstacles)
    reach = (
        f"Up to {most}% of the FLOPs can be pruned: a layer keeps at least {LEAST_KEPT:.0%} of its "
        f"channels, in multiples of {MULTIPLE}, and all that reach {stops}"
    )
    if share > most / 100:
        remedy = f"Ask for {most / 100} or less" if most else "This network cannot be pruned"
        raise UserError(f"--flops {share} is out of reach. {reach}. {remedy}.")
    log.info("%s", reach)
    return choices


def _moments(
    job: Job, data: Data | None, split: Split, network: Network, choices: Choices
) -> Arrays:
    """Measure training samples: fitting to those that are scored would flatter the result."""
    try:
        samples = training_split(job, data, split).samples
    except UserError:
        log.warning(
            "Without training data the remaining weights are not refitted, so the score will drop "
            "further. Name a folder with a train and a val split with --data"
        )
        return {}
    if count := len(also_scored(samples, split, network.inputs)):
        log.warning(
            f"The training data, which refits the weights, holds {count} of the scored samples. "
            "That may flatter the pruned score"
        )
    running = sensitivity.calls_on(job, split, samples, network, _REFITTED)
    return refit.second_moments(network.model, choices.readers, running)


def _verify(
    original: Network, silenced: Arrays, pruned: Network, batch: Batch, training: Batch
) -> None:
    with weights.swapped_in(original.model, silenced):
        expected = [
            Call(batch, sensitivity.copied_arrays(original(batch))),
            Call(training, _in_training(original.model, training)),
        ]
    try:
        verify.largest_difference(expected, [pruned(batch), _in_training(pruned.model, training)])
    except Exception as error:
        differs = isinstance(error, verify.Differs)
        how = "gives other outputs" if differs else f"fails ({gist(error)})"
        raise UserError(
            f"The pruned network should equal the original with those channels silenced, but it "
            f"{how}.\nNothing was kept. Look for a `forward` that depends on a number of channels."
        ) from error


def _in_training(model: Any, batch: Batch) -> Arrays:
    """Run the training branches. Innermost layers, such as dropout, stay as in evaluation."""
    for layer in model.sublayers(include_self=True):
        layer.training = bool(layer.sublayers())
    inputs, results = device.inputs_of(model, device.to_tensors(batch)), []
    with paddle.no_grad():
        for seed in (0, 1):
            device.reseed(seed)
            results.append(sensitivity.copied_arrays(device.to_arrays(model(*inputs))))
    model.eval()
    first, second = results
    # Random draws differ at another width, so an output that has them is compared by its shape.
    return {
        name: y if y.tobytes() == second[name].tobytes() else y * 0 for name, y in first.items()
    }


def _card(stored: Stored, edit: Node) -> CheckpointCard:
    """Keep the config that was trained with: `-o` and `--data` served only this command."""
    job, old = stored.job, stored.card
    config = old.config | {"Architecture": job.config["Architecture"]}
    edits = [*old.edits, edit]
    return CheckpointCard.of(
        job, config=config, edits=edits, origin=old.origin, data=old.data, resumable=False
    )


def _warn_of_frozen(job: Job, model: Any, edit: Node) -> None:
    parts, live = section(job.config, "Optimizer").get("freeze") or [], weights.tensors(model)
    filters = [name for name in edit["tensors"] if live[name].ndim > 1]
    if frozen := [n for n in filters if live[n].stop_gradient or weights.in_parts(n, parts)]:
        log.warning(
            "The config freezes weights that were cut (%s). Unfreeze them to fine-tune",
            listing(frozen, 2),
        )


def _command(
    stored: Stored, out: Path, data: Data | None, config: ConfigLike | None, overrides: Changes
) -> str:
    """Write the command for the model's own recipe: a new folder, and a third of the steps."""
    saved, own = stored.checkpoint, stored.path.with_name(runs.CONFIG)
    if saved and own.is_file():
        config = own
    elif stored.card.origin.get("with_data"):
        data = data or "YOUR_DATA"
    words = ["taskkit", "train", "-c", _path_or(config, "YOUR_CONFIG")]
    words += ["--data", _path_or(data, "YOUR_DATA")] * (data is not None)
    # A `.pdparams` file knows nothing of itself, so it needs the rest of `-o` again too.
    again = of_sections(overrides, "Architecture") if saved else dict(overrides)
    settings = section(stored.job.config, "Global")
    again |= {f"Global.{k}": None for k in ("checkpoints", "pretrained_parts") if settings.get(k)}
    ours = {"Global.pretrained_model": out, "Global.save_model_dir": runs.OUTPUT / out.stem}
    dropped = {*ours, "Eval.dataset.limit"}
    words += ["-o", *(f"{k}={v}" for k, v in ours.items())]
    words += [f"{k}={json.dumps(v, default=str)}" for k, v in again.items() if k not in dropped]
    if saved and saved.progress and (steps := saved.progress.step):
        words.append(f"Global.max_steps={math.ceil(steps / 3)}")
    return command_line(words)


def _path_or(given: object, placeholder: str) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else placeholder
