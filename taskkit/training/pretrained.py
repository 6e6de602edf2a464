"""Start from other weights: load what fits, and say what did."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from taskkit.components import Arrays, Derived, Node, optional
from taskkit.config.job import Job
from taskkit.config.layers import section
from taskkit.errors import UserError, listing, require_for_onnx
from taskkit.foreign import Foreign
from taskkit.inference.graphs import GraphFiles, open_graph
from taskkit.logs import log
from taskkit.model import edits, foreign, weights
from taskkit.model.checkpoint import open_checkpoint, read_pdparams
from taskkit.model.locate import PRETRAINED, locate
from taskkit.model.manifest import MANIFEST, Input
from taskkit.model.weights import fits, in_parts, part_of

MIN_SHARE = 0.25
_MAX_MERGED_RATE = 3e-4


class Start(NamedTuple):
    edits: list[Node]
    """Those that came with the weights."""
    complete: bool
    """Whether the network has all that it needs to predict."""


def inherit_derived(job: Job) -> Job:
    """Let the task keep what a new run's first weights knew, such as their characters."""
    if not job.settings.pretrained_model:
        return job
    path, other = _locate(job)
    checkpoint = None if other else open_checkpoint(path, ())
    theirs = other.derived if other else checkpoint.card.derived if checkpoint else {}
    return replace(job, derived=job.task.inherit_derived(theirs, job.derived))


def _locate(job: Job) -> tuple[Path, Foreign | None]:
    path = locate(job.settings.pretrained_model or "", PRETRAINED, to_train=True)
    other = foreign.open_folder(path) if path.is_dir() and not (path / MANIFEST).exists() else None
    if other and (task := other.config["Architecture"]["model_type"]) != job.registry.name:
        raise UserError(
            f"{PRETRAINED}: {path} holds a model for {task}, and this config trains one for "
            f"{job.registry.name}. Name a model of that task, which `taskkit list` shows."
        )
    return path, other


def load_pretrained(job: Job, model: Any) -> Start:
    """Give a new network its first weights, and the form in which they were stored."""
    if not job.settings.pretrained_model:
        optional(model, "load_pretrained")()
        return Start([], complete=False)
    path, other = _locate(job)
    theirs: Derived
    if other:
        found, theirs, changes = _imported(job, path, other), other.derived, [{"kind": edits.MERGE}]
    elif checkpoint := open_checkpoint(path):
        found, theirs = checkpoint.weights(), checkpoint.card.derived
        changes = [edit for edit in checkpoint.card.edits if edit["kind"] in ("prune", edits.MERGE)]
    else:
        found, theirs, changes = read_pdparams(path), {}, []
    kinds = {edit["kind"] for edit in changes}
    source = f"{PRETRAINED}: {'the pruned ' * ('prune' in kinds)}{path}"
    edits.replay(model, changes, source, job)
    live = weights.tensors(model)
    if "prune" in kinds:
        if extra := [name for name in live if name not in found]:  # it might read what is gone
            misfit = edits.Misfit(f"it lacks this network's {extra[0]}")
            raise UserError(f"{source}: {misfit}")
        log.info("%s is pruned, so this network is narrowed to match", path)
    if edits.MERGE in kinds:
        _warn_of_high_rate(job)
    found = job.task.adapt_weights(weights.align(found, live), theirs, model, job.derived)
    loaded = _load(job, model, found, path)
    # A graph holds all that prediction needs, and none of what only training runs.
    return Start(changes, complete=loaded.keys() >= (found if other else live).keys())


def _imported(job: Job, path: Path, other: Foreign) -> Arrays:
    """Read a graph's weights into a network with that graph's classes, and compare the two."""
    files = GraphFiles(other.graph, [Input(other.input, "float32", [*other.shape])], [other.output])
    if files.is_onnx:
        require_for_onnx("onnx")
    graph = open_graph(files, replace(job.settings, engine="auto"))

    def run(array: Any) -> Any:
        return graph({other.input: array, "meta": [{"source": "a test image"}]})[other.output]

    twin = replace(job, derived={**job.derived, **other.derived}).build("Architecture")
    try:
        job.task.merge_layers(twin)
        return job.task.import_weights(twin, other, run)
    except UserError as error:
        raise UserError(f"{PRETRAINED}: cannot train from {path}: {error}") from None


def _warn_of_high_rate(job: Job) -> None:
    rate = section(job.config, "Optimizer.lr").get("learning_rate")
    adaptive = str(section(job.config, "Optimizer").get("name")).startswith("Adam")
    if adaptive and isinstance(rate, float) and rate > _MAX_MERGED_RATE:
        log.warning(
            f"Optimizer.lr.learning_rate is {rate:g}, which can wreck the weights of an inference "
            "model within a few steps. Use about 0.0001"
        )


def _load(job: Job, model: Any, found: Arrays, path: Path) -> Arrays:
    live, parts = weights.tensors(model), job.settings.pretrained_parts
    weights.require_parts("Global.pretrained_parts", parts or [], live)
    wanted = [name for name in live if not parts or in_parts(name, parts)]
    loaded = {name: found[name] for name in wanted if fits(found.get(name), live[name])}
    totals, counts = Counter(map(part_of, live)), Counter(map(part_of, loaded))
    shares = ", ".join(
        f"{part} {counts[part] / total:.0%} ({counts[part]}/{total} tensors)"
        for part, total in totals.items()
    )
    whole_part = any(counts[part] == total > 8 for part, total in totals.items())
    if len(loaded) < MIN_SHARE * len(wanted) and not whole_part:
        raise UserError(
            f"Global.pretrained_model: almost nothing in {path} fits this network: {shares}. "
            "It is for another architecture or size. Name other weights, or set the key to null."
        )
    weights.write(model, weights.read(model) | loaded)
    log.info("Loaded from %s: %s", path, shares)
    if reshaped := [name for name in wanted if name in found and name not in loaded]:
        log.warning("Other shapes there, so not loaded: %s", listing(reshaped, 4))
    return loaded
