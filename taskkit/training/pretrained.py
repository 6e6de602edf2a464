"""Start from other weights: load what fits, and say what did."""

from collections import Counter
from typing import Any

from taskkit.components import Node, optional
from taskkit.config.job import Job
from taskkit.errors import UserError, listing
from taskkit.logs import log
from taskkit.model import edits, weights
from taskkit.model.checkpoint import open_checkpoint, read_pdparams
from taskkit.model.locate import PRETRAINED, locate
from taskkit.model.weights import fits, in_parts, part_of

MIN_SHARE = 0.25


def load_pretrained(job: Job, model: Any) -> list[Node]:
    """Give a new network its first weights. Return the edits that come with a pruned file."""
    if not job.settings.pretrained_model:
        optional(model, "load_pretrained")()
        return []
    path = locate(job.settings.pretrained_model, PRETRAINED, to_train=True)
    if checkpoint := open_checkpoint(path):
        card = checkpoint.card
        found, theirs, cuts = checkpoint.weights(), card.derived, card.edits_of("prune")
    else:
        found, theirs, cuts = read_pdparams(path), {}, []
    source = f"Global.pretrained_model: the pruned {path}"
    edits.replay(model, cuts, source, job)
    live = weights.tensors(model)
    if cuts:
        if extra := [name for name in live if name not in found]:  # it might read what is gone
            misfit = edits.Misfit(f"it lacks this network's {extra[0]}")
            raise UserError(f"{source}: {misfit}")
        log.info("%s is pruned, so this network is narrowed to match", path)
    found = job.task.adapt_weights(weights.align(found, live), theirs, model, job.derived)

    parts = job.settings.pretrained_parts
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
    return cuts
