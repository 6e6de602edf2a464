"""Put a config's layers in order: the file, `WithData`, `--data`, `-o`."""

import os
from collections.abc import Mapping
from pathlib import Path

from taskkit.components import Dataset, Node
from taskkit.config.job import DATASET_KEYS, Job
from taskkit.config.layers import Changes, merge, of_sections, override, section, without
from taskkit.config.spelling import refuse_misspellings
from taskkit.errors import UserError, near
from taskkit.logs import log
from taskkit.task import Layout

Data = str | os.PathLike[str] | Dataset | Mapping[str, Dataset]
SPLITS = ("train", "val", "test")


def resolve(config: Node, data: Data | None, overrides: Changes) -> Job:
    """Make the job of a training config."""
    with_data = section(config, "WithData")
    config = without(config, ["WithData"])
    objects: dict[str, Dataset] = {}
    if data is not None:
        config = merge(config, with_data)
        layout, objects = find_layout(config, data, overrides)
        config = _use_layout(config, layout)
    before, config = config, override(config, overrides)
    if "Eval.dataset.holdout" not in overrides:
        _refuse_tenth_of_other_data(before, config)
    if data is not None and not section(config, "Eval.dataset").get("holdout"):
        section(config, "Train.dataset").pop("holdout", None)  # -o took the evaluation away
    return Job(config, objects).with_defaults()


def find_layout(config: Node, data: Data, overrides: Changes) -> tuple[Layout, dict[str, Dataset]]:
    """Find what `data` holds. Also return the dataset objects, if it is not a folder."""
    if not isinstance(data, str | os.PathLike):
        objects = dict(data) if isinstance(data, Mapping) else {"train": data}
        for name in objects.keys() - set(SPLITS):
            raise UserError(f"data: '{name}' is no split; {near(name, SPLITS)}")
        for name, dataset in objects.items():
            if isinstance(dataset, str) or not hasattr(dataset, "__len__"):
                raise UserError(
                    f"data: the {name} split is a {type(dataset).__name__}. Pass one folder, or "
                    "datasets that have len() and give a dict for each index."
                )
            refuse_misspellings("dataset", dataset)
        splits = {name: {"name": "FromPython", "split": name} for name in objects}
        return Layout("datasets given in Python", splits), objects
    folder, early = data_folder(data), of_sections(overrides, "Global", "Architecture")
    layout = Job(override(config, early)).task.find_data(folder)
    log.info("Found in %s: %s", data, layout.description)
    for phrase in layout.unused:
        log.warning("Not used: %s", phrase)
    return layout, {}


def data_folder(data: str | os.PathLike[str]) -> Path:
    if not (folder := Path(data).expanduser()).is_dir():
        raise UserError(f"--data {data}: not a folder. Name the folder that holds the data set.")
    return folder.resolve()


def with_source(config: Node, name: str, source: Node) -> Node:
    """Give `Train` or `Eval` another source of data, and keep its transforms."""
    split = section(config, name)
    old = section(split, "dataset", f"{name}.")
    dataset = dict(source) | {key: old[key] for key in ("transforms",) if key in old}
    if name == "Train" and (mix := old.get("mix")):
        dataset |= {key: old[key] for key in ("mix", "mix_share") if key in old}
        if isinstance(ratios := old.get("ratio_list"), list):
            dataset["ratio_list"] = ratios[:1] + ratios[-len(mix) :]
    return config | {name: split | {"dataset": dataset}}


def _use_layout(config: Node, layout: Layout) -> Node:
    splits = layout.splits
    if "train" not in splits:
        found = " and ".join(splits) or "no"
        raise UserError(f"--data holds {found} data but no training split. Add one named train.")
    for name in ("Train", "Eval"):
        if section(config, f"{name}.dataset").get("limit"):
            log.warning("--data replaces %s.dataset, and its limit; set that with -o", name)
    if section(config, "Eval"):
        held_out = "val" not in splits
        val = splits["train"] | {"holdout": "val"} if held_out else splits["val"]
        config = with_source(config, "Eval", val)
        if held_out:
            splits = {**splits, "train": splits["train"] | {"holdout": "train"}}
    config = with_source(config, "Train", splits["train"])
    config.pop("Test", None)
    return config | ({"Test": {"dataset": splits["test"]}} if "test" in splits else {})


def source_in(config: Node, name: str) -> Node:
    """The keys that say where the samples of `Train` or `Eval` come from."""
    return without(section(config, f"{name}.dataset"), DATASET_KEYS)


def _refuse_tenth_of_other_data(before: Node, after: Node) -> None:
    if not all(section(c, "Eval.dataset").get("holdout") for c in (before, after)):
        return
    if source_in(after, "Eval") not in (source_in(before, "Eval"), source_in(after, "Train")):
        raise UserError(
            "-o gives Eval.dataset other data, but Eval is a tenth held out of the training data. "
            "Add Eval.dataset.holdout=null to score all of the new data."
        )
