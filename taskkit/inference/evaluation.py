"""`taskkit eval`: choose the data, then score a stored model on it."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from taskkit import runtime
from taskkit.components import Node
from taskkit.config.job import DATASET_KEYS, Job, Split, section
from taskkit.config.layers import override
from taskkit.config.resolve import SPLITS, Data, find_layout, with_source
from taskkit.data.batches import EvalBatches
from taskkit.data.workers import Workers
from taskkit.errors import UserError, counted, near
from taskkit.inference.engines import Network
from taskkit.inference.scoring import Scorer, Scores
from taskkit.inference.stored import Stored
from taskkit.report.files import Files

log = logging.getLogger("taskkit")

_ALIASES = {"validation": "val", "valid": "val", "dev": "val", "eval": "val"}


def score_stored(
    stored: Stored,
    data: Data | None,
    split: str | None,
    overrides: Mapping[str, Any],
    files: Files | None = None,
) -> Scores:
    split = _ALIASES.get(split or "", split)
    chosen, name = choose_split(stored, data, split, overrides)
    score, batches = scoring(chosen, stored.network())
    if files is None:
        return score(Scorer(stored.job, show_progress=True))

    from taskkit.report.scoring import score_and_report

    return score_and_report(score, stored, batches, name, split, files)


def choose_split(
    stored: Stored, data: Data | None, split: str | None, overrides: Mapping[str, Any]
) -> tuple[Split, str]:
    """The samples to score, and a phrase that names them."""
    if not stored.job.config.get("Eval"):
        raise UserError(
            "This model's config has no Eval section, so its evaluation transforms are unknown. "
            "Add one to the config, and pass that with -c."
        )
    if split not in (None, *SPLITS):
        raise UserError(f"--split {split}: no such split; {near(str(split), SPLITS)}")
    chosen, name = _choose(stored, data, split, overrides)
    samples = chosen.samples
    if not len(samples):
        raise UserError(f"There is nothing to score: {name} has no samples.")
    log.info("Scoring %s: %s", name, counted(len(samples), "sample"))
    return chosen, name


def scoring(
    split: Split, network: Network, report: bool = True
) -> tuple[Callable[[Scorer], Scores], EvalBatches]:
    """A function that scores the network on the split, and the batches that it reads."""
    loader = split.loader
    batches = EvalBatches(
        split.samples, split.pipeline("eval"), loader.batch_size_per_card, network.inputs
    )

    def score(scorer: Scorer) -> Scores:
        count = runtime.workers(loader.num_workers, network.on_cpu)
        with Workers({"eval": batches}, count) as workers:
            return scorer.score(network, batches, workers, report)

    return score, batches


def scores_of(network: Network, split: Split, job: Job) -> Scores:
    """Without the metric's own report."""
    return scoring(split, network, report=False)[0](Scorer(job, show_progress=True))


def _choose(
    stored: Stored, data: Data | None, split: str | None, overrides: Mapping[str, Any]
) -> tuple[Split, str]:
    job = stored.job
    ours = {key: value for key, value in overrides.items() if key.startswith("Eval")}

    def opened(source: Node) -> Split:
        config = override(with_source(job.config, "Eval", source), ours)
        return job.split("Eval", config["Eval"])

    held_out = True
    if data is None:
        sources, where = _stored_sources(job.config), "the model's config"
        if split in (None, "val") and _names_other_data(stored, sources, ours):
            whole = {key: value for key, value in sources["val"].items() if key != "holdout"}
            return opened(whole), "all of the data that -o names"
    else:
        layout, job.objects = find_layout(job.config, data, {})
        sources, where = dict(layout.splits), "the given data"
        if "train" in sources and "val" not in sources:
            wants_val = split == "val" or (split is None and len(sources) > 1)
            held_out = _held_out_from(stored, sources["train"], opened(sources["train"]))
            if held_out or wants_val:
                sources["val"] = sources["train"] | {"holdout": "val"}
                sources["train"] = sources["train"] | {"holdout": "train"}
        if split is None and len(sources) == 1:
            return opened(*sources.values()), "all of the given data"

    split = split or "val"
    if split not in sources and data is not None and len(sources) == 1:
        raise UserError(f"The given data has no {split} split; leave out --split to score it all.")
    if split not in sources:
        remedy = "choose one with --split" if data else "name a folder that has it with --data"
        raise UserError(f"No {split} split in {where}, which has {', '.join(sources)}; {remedy}.")
    if sources[split].get("holdout") == "val" and not held_out:
        log.warning(
            "The data has no val split, so a tenth of its train split stands in. This model is "
            "not known to have held that out, and may have trained on it%s",
            "; `eval --split test` scores the test split" if "test" in sources else "",
        )
        return opened(sources[split]), "a tenth of the train split of the given data"
    if sources[split].get("holdout") == "val":
        tenth, then = opened(sources[split]), (stored.header or {}).get("data", {}).get("Train")
        if then not in (None, tenth.samples.fingerprint):
            log.warning(
                "The data has changed since training, so its held-out tenth may have too, and "
                "may now include samples that the model trained on"
            )
        return tenth, "the tenth held out of the training data"
    return opened(sources[split]), f"the {split} split of {where}"


def _stored_sources(config: Node) -> dict[str, Node]:
    sections = {"train": "Train", "val": "Eval", "test": "Test"}
    datasets = {
        split: section(section(config, name), "dataset") for split, name in sections.items()
    }
    return {
        split: {k: v for k, v in dataset.items() if k == "holdout" or k not in DATASET_KEYS}
        for split, dataset in datasets.items()
        if dataset
    }


def _names_other_data(stored: Stored, sources: dict[str, Node], ours: Mapping[str, Any]) -> bool:
    """Whether `-o` points `Eval` away from the data that the model held a part out of."""
    header = stored.header
    if not (header and header["data"] and sources.get("val", {}).get("holdout")):
        return False
    if "Eval.dataset.holdout" in ours or _stored_sources(header["config"]) == sources or not ours:
        return False
    return bool(stored.job.eval and stored.job.eval.samples.fingerprint != header["data"]["Train"])


def _held_out_from(stored: Stored, source: Node, data: Split) -> bool:
    """Whether the model trained on this very data, and held a part of it out."""
    header = stored.header
    if not header or not header["data"] or not header["config"]["Train"]["dataset"].get("holdout"):
        return False
    if header["data"]["Train"] == data.samples.fingerprint:
        return True
    moved_on = _stored_sources(header["config"])["train"] == source | {"holdout": "train"}
    return moved_on and not stored.job.objects
