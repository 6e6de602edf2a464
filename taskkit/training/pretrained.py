"""Start from other weights: load what fits, and say what did."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

from taskkit.config.job import Job
from taskkit.errors import UserError
from taskkit.model import edits, weights
from taskkit.model.checkpoint import Checkpoint
from taskkit.model.pdparams import read_pdparams
from taskkit.model.weights import Arrays, fits, in_parts

log = logging.getLogger("taskkit")

MIN_SHARE = 0.25


def load_pretrained(job: Job, model: Any, path: Path) -> None:
    if path.suffix == ".pdparams":
        found, theirs = read_pdparams(path), {}
    else:
        checkpoint = Checkpoint(path)
        found, theirs = checkpoint.weights(), checkpoint.header["derived"]
        _prune_alike(job, model, checkpoint, found)
    live = weights.tensors(model)
    found = job.task.adapt_weights(align(found, live), theirs, model, job.derived)

    parts = job.settings.pretrained_parts
    weights.require_parts("Global.pretrained_parts", parts or [], live)
    wanted = [name for name in live if not parts or in_parts(name, parts)]
    loaded = {name: found[name] for name in wanted if fits(found.get(name), live[name])}
    totals, counts = Counter(map(_part, live)), Counter(map(_part, loaded))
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
        more = f" and {len(reshaped) - 4} more" if len(reshaped) > 4 else ""
        log.warning("Other shapes there, so not loaded: %s%s", ", ".join(reshaped[:4]), more)


def _prune_alike(job: Job, model: Any, checkpoint: Checkpoint, found: Arrays) -> None:
    """A pruned file's widths come with its weights, and this run's checkpoints keep them."""
    cuts = [edit for edit in checkpoint.header.get("edits", []) if edit["kind"] == "prune"]
    if not cuts:
        return
    source = f"Global.pretrained_model: the pruned {checkpoint.path}"
    edits.replay(model, cuts, source)
    # A further layer might read channels that are gone.
    if extra := [name for name in weights.tensors(model) if name not in found]:
        raise edits.other_architecture(source, f"it lacks this network's {extra[0]}")
    job.edits += cuts
    log.info("%s is pruned, so this network is narrowed to match", checkpoint.path)


def _part(name: str) -> str:
    return name.split(".")[0]


def align(found: Arrays, live: dict[str, Any]) -> Arrays:
    """Drop a prefix such as `Student.`, or add one such as `backbone.`, where more then fits."""
    drops = {"".join(f"{p}." for p in name.split(".")[:-1][:n]) for name in found for n in (1, 2)}
    adds = ["", *dict.fromkeys(f"{_part(name)}." for name in live)]

    def renamed(prefixes: tuple[str, str]) -> Arrays:
        drop, add = prefixes
        return {add + n.removeprefix(drop): a for n, a in found.items() if n.startswith(drop)}

    def fitting(prefixes: tuple[str, str]) -> int:
        return sum(n in live and fits(a, live[n]) for n, a in renamed(prefixes).items())

    best = max(((drop, add) for drop in ["", *sorted(drops)] for add in adds), key=fitting)
    if any(best):
        log.info("Reading the weights named '%s*' as '%s*'", *best)
    return renamed(best)
