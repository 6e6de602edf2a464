"""Choose the data that a stored model is scored on."""

from taskkit.components import Node
from taskkit.config.job import DATASET_KEYS, HELD_OUT, Split
from taskkit.config.layers import Changes, of_sections, override, section, without
from taskkit.config.resolve import SPLITS, Data, find_layout, with_source
from taskkit.errors import UserError, counted, near
from taskkit.inference.stored import Stored
from taskkit.logs import log
from taskkit.model.card import ModelCard

_ALIASES = {"validation": "val", "valid": "val", "dev": "val", "eval": "val"}


def choose_split(
    stored: Stored, data: Data | None, split: str | None, overrides: Changes
) -> tuple[Split, str]:
    """Return the split to score, and a phrase that names it."""
    split = _ALIASES.get(split or "", split)
    require_eval(stored)
    if split not in (None, *SPLITS):
        raise UserError(f"--split {split}: no such split; {near(str(split), SPLITS)}")
    chosen, name = _choose(stored, data, split, overrides)
    samples = chosen.samples
    if not len(samples):
        raise UserError(f"There is nothing to score: {name} has no samples.")
    log.info("Scoring %s: %s", name, counted(len(samples), "sample"))
    return chosen, name


def require_eval(stored: Stored) -> None:
    if not stored.job.config.get("Eval"):
        raise UserError(
            "This model's config has no Eval section, so its evaluation transforms are unknown. "
            "Add one to the config, and pass that with -c."
        )


def _choose(
    stored: Stored, data: Data | None, split: str | None, overrides: Changes
) -> tuple[Split, str]:
    job = stored.job
    ours = of_sections(overrides, "Eval")
    layout, objects = (None, {}) if data is None else find_layout(job.config, data, {})

    def opened(source: Node) -> Split:
        config = override(with_source(job.config, "Eval", source), ours)
        return job.split("Eval", config["Eval"], objects)

    held_out = True
    if layout is None:
        sources, where = _stored_sources(job.config), "the model's own data"
        if not any(sources.values()):
            raise UserError("This model names no data of its own. Give some with --data DIR.")
        if split in (None, "val") and _names_other_data(stored, sources, ours):
            return opened(without(sources["val"], ["holdout"])), "all of the data that -o names"
    else:
        sources, where = dict(layout.splits), "the given data"
        if "train" in sources and "val" not in sources:
            wants_val = split == "val" or (split is None and len(sources) > 1)
            held_out = _held_out_from(stored.card, sources["train"], opened(sources["train"]))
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
        tenth, then = opened(sources[split]), stored.card.data.get("Train")
        moved = job.derived.get(HELD_OUT) not in (None, tenth.samples.held_out)
        if moved or then not in (None, tenth.samples.fingerprint):
            log.warning(
                "The data has changed since training, so its held-out tenth may have too, and "
                "may now include samples that the model trained on"
            )
        return tenth, "the tenth held out of the training data"
    return opened(sources[split]), f"the {split} split of {where}"


def _stored_sources(config: Node) -> dict[str, Node]:
    sections = {"train": "Train", "val": "Eval", "test": "Test"}
    return {
        split: without(dataset, set(DATASET_KEYS) - {"holdout"})
        for split, name in sections.items()
        if (dataset := section(config, f"{name}.dataset"))
    }


def _names_other_data(stored: Stored, sources: dict[str, Node], ours: Changes) -> bool:
    """Whether `-o` points `Eval` away from the data that the model held a part out of."""
    card, scored = stored.card, stored.job.eval
    if not (card.data and sources.get("val", {}).get("holdout")):
        return False
    if "Eval.dataset.holdout" in ours or _stored_sources(card.config) == sources or not ours:
        return False
    return bool(scored and scored.samples.fingerprint != card.data.get("Train"))


def _held_out_from(card: ModelCard, source: Node, data: Split) -> bool:
    """Whether the model trained on this very data, and held a part of it out."""
    if not card.data or not section(card.config, "Train.dataset").get("holdout"):
        return False
    if card.data.get("Train") == data.samples.fingerprint:
        return True
    moved_on = _stored_sources(card.config)["train"] == source | {"holdout": "train"}
    return moved_on and source.get("name") != "FromPython"
