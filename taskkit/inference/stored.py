"""From MODEL, or a config in its place, to a network with its weights."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taskkit import runtime
from taskkit.components import Node
from taskkit.config.job import DATASET_KEYS, Job, section
from taskkit.config.layers import ConfigLike, merge, override, read_config
from taskkit.config.registry import installed
from taskkit.config.resolve import resolve, source_in, with_source
from taskkit.config.schema import parameters
from taskkit.errors import UserError
from taskkit.inference.engines import GRAPHS, Layers, Network
from taskkit.model import edits, runs, weights
from taskkit.model.checkpoint import Checkpoint
from taskkit.model.manifest import MANIFEST, Exported, is_export
from taskkit.model.pdparams import read_pdparams
from taskkit.requirements import require_paddle
from taskkit.training.pretrained import align

log = logging.getLogger("taskkit")

ModelLike = str | os.PathLike[str]
_SCORING = ("PostProcess", "Metric", "Eval")


def origin_of(config: Node, with_data: bool) -> dict[str, Any]:
    """Digests of a config file's scoring sections, before `--data` and `-o`."""
    if with_data:
        config = merge(config, section(config, "WithData"))
    nodes = {name: config.get(name) for name in _SCORING} | {"source": source_in(config, "Eval")}
    return {"with_data": with_data} | {
        name: hashlib.sha1(json.dumps(node, default=str).encode()).hexdigest()[:12]
        for name, node in nodes.items()
    }


def read_run_config(config: ConfigLike) -> tuple[Node, str]:
    """Like `read_config`. A run's own config means the folder it is in, wherever that is now."""
    given, name = read_config(config)
    path = Path() if isinstance(config, Mapping) else Path(config).expanduser()
    if path.name == runs.CONFIG and (latest := path.with_name(runs.LATEST)).is_file():
        written = Checkpoint(latest).header["config"]["Global"]["save_model_dir"]
        if section(given, "Global").get("save_model_dir") == written:
            given = override(given, {"Global.save_model_dir": str(path.parent)})
    return given, name


@dataclass
class Stored:
    job: Job
    path: Path
    checkpoint: Checkpoint | None
    exported: Exported | None = None

    @property
    def header(self) -> dict[str, Any] | None:
        """What the model says of itself. A `.pdparams` file says nothing."""
        source = self.checkpoint or self.exported
        return source.header if source else None

    def network(self) -> Network:
        if self.exported:
            return self.exported.network(self.job.settings)

        from taskkit.inference import device

        device.select(self.job.settings)
        if not self.checkpoint:
            self.job.derive()
        model = self.job.build("Architecture")
        edits.replay(model, self.job.edits, self.path)
        if self.checkpoint:
            found = self.checkpoint.weights()
        else:
            found = align(read_pdparams(self.path), weights.tensors(model))
        weights.write(model, found, self.path)
        model.eval()
        return Layers(model)


def open_stored(
    model: ModelLike | None,
    config: ConfigLike | None,
    overrides: Mapping[str, Any],
    allow_imports: bool,
) -> Stored:
    given, name = read_run_config(config) if config is not None else (None, "")
    named = {key: overrides.get(f"Global.{key}") for key in ("checkpoints", "pretrained_model")}
    if model is not None and any(named.values()):
        raise UserError(f"Both MODEL ({model}) and -o name weights. Name the weights once.")
    if model is not None and (folder := export_folder(Path(model).expanduser())):
        log.info("Using the export in %s", folder)
        return open_export(folder, given, overrides, allow_imports)
    if model is not None:
        path = runs.find_weights(Path(model), "MODEL")
    elif given is not None:
        chosen, key = _weights_of(section(override(given, _of_global(overrides)), "Global"), name)
        path = runs.find_weights(chosen, key)
        if named["pretrained_model"] and key != "Global.pretrained_model":
            log.warning(
                "Global.pretrained_model is not used, as Global.checkpoints and the config's own "
                "run come first. To use it, name it as MODEL"
            )
    elif named["checkpoints"]:
        path = runs.find_weights(str(named["checkpoints"]), "Global.checkpoints")
    elif named["pretrained_model"]:
        raise UserError("-o Global.pretrained_model needs -c CONFIG. Or name the weights as MODEL.")
    else:
        path = _most_recent()
    require_paddle()
    log.info("Using the weights in %s", path)

    if path.suffix == ".pdparams":
        if given is None:
            raise UserError(f"{path} does not describe its network. Add its config: -c CONFIG.")
        stored = Stored(resolve(given, None, overrides), path, None)
    else:
        checkpoint = Checkpoint(path)
        job = _job_of(checkpoint, given, overrides, allow_imports)
        stored = Stored(job, path, checkpoint)
    _validate(stored.job, {"Architecture", "PostProcess"}, overrides)
    return stored


def export_folder(path: Path) -> Path | None:
    """The export that `path` is, or is a file of."""
    if is_export(path):
        return path
    ours = path.name == MANIFEST or any(path.name in graph.files for graph in GRAPHS.values())
    return path.parent if ours and is_export(path.parent) else None


def open_export(
    folder: Path, given: Node | None, overrides: Mapping[str, Any], allow_imports: bool
) -> Stored:
    """Leaves the architecture's code alone, so that Paddle is not imported."""
    if runtime.ranks() > 1:
        raise UserError("An export runs in one process. Leave out --nproc.")
    for key in overrides:
        if key.split(".")[0] == "Architecture":
            raise UserError(f"-o {key}: an export's network cannot change. Export it again.")
    exported = Exported(folder)
    job = _job_of(exported, given, overrides, allow_imports)
    _validate(job, {"PostProcess"}, overrides)
    return Stored(job, folder, None, exported)


def _validate(job: Job, sections: set[str], overrides: Mapping[str, Any]) -> None:
    touched = {key.split(".")[0] for key in overrides}
    job.validate(sections | touched - {"Global"})
    keys = [key.split(".")[1] for key in _of_global(overrides) if "." in key]
    job.validate_global(keys)
    task: Any = job.registry.task
    settled = [*job.derived, *(key for key, own in parameters(task).items() if not own.shared)]
    if job.derived and (given := [key for key in keys if key in settled]):
        log.warning(
            "The model keeps the %s that it was trained with, whatever Global.%s says",
            *(", ".join(job.derived), given[0]),
        )


def _of_global(overrides: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in overrides.items() if key.split(".")[0] == "Global"}


def _weights_of(settings: Node, name: str) -> tuple[str | Path, str]:
    """What a config stands for, and the key that names it."""
    if settings.get("checkpoints"):
        return str(settings["checkpoints"]), "Global.checkpoints"
    folders = runs.runs_of(name, settings.get("save_model_dir"))
    if run := runs.newest(filter(runs.has_weights, folders)):
        return run, "MODEL"
    if settings.get("pretrained_model"):
        return str(settings["pretrained_model"]), "Global.pretrained_model"
    raise UserError(
        f"The config {name} has no run with saved weights. Train it first, or name weights with "
        "-o Global.checkpoints=FILE."
    )


def _most_recent() -> Path:
    folders = (path.parent for path in runs.OUTPUT.rglob(runs.METRICS))
    if run := runs.newest(filter(runs.has_weights, folders)):
        log.info("The most recent run is %s", run)
        return runs.find_weights(run, "MODEL")
    raise UserError(
        f"No run with saved weights under {runs.OUTPUT.resolve()}. Train first, or name a run "
        "folder or checkpoint."
    )


def _job_of(
    source: Checkpoint | Exported,
    given: Node | None,
    overrides: Mapping[str, Any],
    allow_imports: bool,
) -> Job:
    header = source.header
    config = override(header["config"], {"Global.device": "auto"})  # this may be another machine
    task = config["Architecture"]["model_type"]
    if task not in installed("tasks"):
        raise UserError(
            f"{source.path} needs the task '{task}'. Install the package {header['package']}."
        )
    if given is not None:
        config |= _changed_sections(config, given, header["origin"])
    job = Job(override(config, overrides))
    if not allow_imports:  # what the user's own config or -o names is trusted
        text = json.dumps([given, dict(overrides)], default=str)
        job.registry.importable = re.findall(r'"([\w.]+:[\w.]+)"', text)
    job.registry.borrowed.update(header.get("borrowed", {}))
    job.derived.update(header["derived"])
    job.edits += header.get("edits", [])
    return job


def _changed_sections(trained: Node, given: Node, then: dict[str, Any]) -> Node:
    """The scoring sections edited since training. `Eval` keeps the data that `--data` or `-o`
    gave it, unless the edit names other data."""
    with_data = then.get("with_data", False)
    now = origin_of(given, with_data)
    if with_data:
        given = merge(given, section(given, "WithData"))
    if given.get("Eval") and trained.get("Eval") and now["source"] == then.get("source"):
        edited = section(given["Eval"], "dataset")
        kept = trained["Eval"]["dataset"] | {k: edited[k] for k in edited if k in DATASET_KEYS}
        given = with_source(given, "Eval", kept)
    changed = {
        name: given.get(name)
        for name in _SCORING
        if given.get(name) != trained.get(name)
        and (now[name] != then.get(name) or not trained.get(name))
    }
    for name in changed:
        log.info("Taking %s from the config, as it is not the one trained with", name)
    return changed
