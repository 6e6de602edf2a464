"""`check --suspects`: rank the training labels by how far the other samples speak against them."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from taskkit.components import Sample, optional
from taskkit.config.job import Job, Split
from taskkit.config.layers import section
from taskkit.config.resolve import source_in, with_source
from taskkit.data.batches import INDEX
from taskkit.errors import UserError
from taskkit.inference.cache import cached_layers
from taskkit.inference.engines import Network
from taskkit.logs import log
from taskkit.model import weights
from taskkit.progress import reading
from taskkit.report.reviewing import reviewer_of
from taskkit.report.standalone import Report
from taskkit.review import Case
from taskkit.task import Task
from taskkit.training.pretrained import load_pretrained

_FEWEST, _MOST_SHOWN, _SIDE = 30, 400, 240
_RANKING = "how far a model that is fitted to all the other samples prefers another label"
_REMEDY = "Use a config whose backbone is pretrained."


def require_support(job: Job) -> None:
    if type(job.task).doubt_labels is Task.doubt_labels:
        raise UserError(f"--suspects: the {job.registry.name} task cannot rank its labels.")
    if not section(job.config, "Eval"):
        raise UserError("--suspects reads samples through the transforms of Eval. Add it.")


def find_suspects(job: Job, page: Path) -> list[dict[str, Any]]:
    """Write the page, and return the most doubtful tenth, from the worst."""
    source = source_in(job.config, "Train")  # with its held-out part
    split = job.split("Eval", with_source(job.config, "Eval", source)["Eval"])
    embeddings, samples = _embed(split, _embedder(job))
    verdicts = job.task.doubt_labels(embeddings, samples, job.derived)
    count = max(_FEWEST, len(samples) // 10)
    report = Report(page, _RANKING, kept=min(count, _MOST_SHOWN), side=_SIDE)
    reviewer = reviewer_of(job)

    def show(sample: Sample) -> Any:
        case = Case({}, {key: [value] for key, value in sample.items()})
        return reviewer.show(split.samples.get(sample["meta"][INDEX]), case)

    for sample, verdict in zip(samples, verdicts, strict=True):
        report.add(sample["meta"]["source"], verdict, partial(show, sample))
    agreement = float(np.mean([verdict.error <= 0 for verdict in verdicts]))
    caution = "These are suspects, not proven errors. Look at each before you change its label."
    report.write("Doubtful labels", "the training data", {"agreement": agreement}, (), [caution])
    ranked = sorted(zip(samples, verdicts, strict=True), key=lambda pair: -pair[1].error)
    return [{"source": s["meta"]["source"], **verdict.facts} for s, verdict in ranked[:count]]


def _embedder(job: Job) -> Network:
    model = job.build("Architecture")
    if (network := optional(model, "embedding_network")()) is None:
        raise UserError(f"--suspects: this architecture gives no embeddings. {_REMEDY}")
    fresh = weights.read(network)
    load_pretrained(job, model)
    if all(np.array_equal(fresh[name], now) for name, now in weights.read(network).items()):
        raise UserError(f"--suspects: this config's network starts from random weights. {_REMEDY}")
    if job.settings.pretrained_model:
        log.warning("If Global.pretrained_model trained on these labels, it hides the wrong ones")
    model.eval()
    return cached_layers(network, job.settings.cache_disk_mb)


def _embed(split: Split, network: Network) -> tuple[np.ndarray, list[Sample]]:
    batches, embeddings, samples = split.eval_batches(network.inputs, 1), [], []
    for number in reading(range(len(batches)), "training", len(batches), "Embedding", "Embedded"):
        for batch in batches(number)[0]:  # the check has named those that are missing
            embeddings.append(network(batch)["embedding"][0])
            samples.append({k: values[0] for k, values in batch.items() if k not in network.inputs})
    return np.array(embeddings), samples
