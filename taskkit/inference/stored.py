"""Open a stored model: its card, the job that the card describes, and its network."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from taskkit import runtime
from taskkit.components import Node
from taskkit.config.job import DATASET_KEYS, FIXED, HELD_OUT, RANGE, Job
from taskkit.config.layers import Changes, ConfigLike, merge, of_sections, override, section
from taskkit.config.registry import installed
from taskkit.config.resolve import resolve, source_in, with_source
from taskkit.config.schema import parameters
from taskkit.errors import UserError, require_paddle
from taskkit.files import PathLike
from taskkit.inference.engines import Layers, Network
from taskkit.inference.graphs import GraphFiles, open_graph
from taskkit.logs import log
from taskkit.model import edits, foreign, weights
from taskkit.model.card import ModelCard
from taskkit.model.checkpoint import Checkpoint, open_checkpoint, read_pdparams
from taskkit.model.locate import choose_model
from taskkit.model.manifest import GRAPH_FILES, MANIFEST, Input, read_manifest

_SCORING = ("PostProcess", "Metric", "Eval")


@dataclass(frozen=True)
class Stored:
    """`card` is the model as it was stored, and `job` has this command's changes on top."""

    job: Job
    path: Path
    card: ModelCard
    checkpoint: Checkpoint | None = None
    graph: GraphFiles | None = None

    def network(self) -> Network:
        settings = self.job.settings
        if settings.engine != "auto" and not (self.graph and self.graph.is_onnx):
            log.warning("%s runs on Paddle: %s takes only ONNX", self.path, settings.engine)
        if self.graph:
            return open_graph(self.graph, settings)

        from taskkit.inference import device

        device.select(settings)
        model = self.job.build("Architecture")
        edits.replay(model, self.card.edits, self.path, self.job)
        if self.checkpoint:
            found = self.checkpoint.weights()
        else:
            found = weights.align(read_pdparams(self.path), weights.tensors(model))
        weights.write(model, found, self.path)
        model.eval()
        return Layers(model)


def open_stored(
    model: PathLike | None, config: ConfigLike | None, overrides: Changes, allow_imports: bool
) -> Stored:
    path, given = choose_model(model, config, overrides)
    if path.is_dir():
        exported = (path / MANIFEST).is_file()
        log.info("Using the %s in %s", "export" if exported else "model", path)
        known = None if Path(model or "").exists() else foreign.published().get(str(model))
        overrides = {**(known.overrides if known else {}), **overrides}
        return open_export(path, given, overrides, allow_imports)
    require_paddle()
    log.info("Using the weights in %s", path)
    sections = {"Architecture", "PostProcess"}
    if checkpoint := open_checkpoint(path):
        job = _job_of(checkpoint.card, path, given, overrides, allow_imports)
        return Stored(_validated(job, sections, overrides), path, checkpoint.card, checkpoint)
    if given is None:
        raise UserError(f"{path} does not describe its network. Add its config: -c CONFIG.")
    job = _validated(resolve(given, None, overrides), sections, overrides).with_derived()
    return Stored(job, path, ModelCard.of(job))


def open_export(
    folder: Path, given: Node | None, overrides: Changes, allow_imports: bool
) -> Stored:
    """Open an export, or another toolkit's folder, without any architecture's code or Paddle."""
    if runtime.ranks() > 1:
        raise UserError("An export runs in one process. Leave out --nproc.")
    for key in of_sections(overrides, "Architecture"):
        raise UserError(f"-o {key}: an export's network cannot change. Export it again.")
    card, graph = _read_graph(folder)
    job = _job_of(card, folder, given, overrides, allow_imports)
    if all(spec.shape[-1] for spec in graph.inputs if spec.shape):
        job = replace(job, derived={**job.derived, FIXED: True})
    return Stored(_validated(job, {"PostProcess"}, overrides), folder, card, graph=graph)


def _read_graph(folder: Path) -> tuple[ModelCard, GraphFiles]:
    if (folder / MANIFEST).is_file() or not (other := foreign.open_folder(folder)):
        card = read_manifest(folder)
        paths = [folder / name for name in GRAPH_FILES[card.graph]]
        return card, GraphFiles(paths, card.inputs, card.outputs, int8=bool(card.int8))
    inputs = [Input(other.input, "float32", list(other.shape))]
    graph = GraphFiles(other.graph, inputs, [other.output], other.before_softmax)
    return ModelCard.of(Job(other.config, derived=other.derived)), graph


def _validated(job: Job, sections: set[str], overrides: Changes) -> Job:
    touched = {key.split(".")[0] for key in overrides}
    if not source_in(job.config, "Eval"):  # its transforms are checked when they are used
        touched.discard("Eval")
    keys = [key.split(".")[1] for key in of_sections(overrides, "Global") if "." in key]
    if keys:
        _ = job.eval or job.train  # which makes known the keys that transforms read from Global
    job.validate(sections | touched - {"Global"}, keys)
    task: Any = job.registry.task
    derived = [key for key in job.derived if key not in (FIXED, HELD_OUT, RANGE)]
    settled = [*derived, *(key for key, own in parameters(task).items() if not own.shared)]
    if derived and (given := [key for key in keys if key in settled]):
        kept = f"The model keeps the {', '.join(derived)} that it was trained with"
        log.warning("%s, whatever Global.%s says", kept, given[0])
    return job


def _job_of(
    card: ModelCard, path: Path, given: Node | None, overrides: Changes, imports: bool
) -> Job:
    config = override(card.config, {"Global.device": "auto"})  # this may be another machine
    if (task := config["Architecture"]["model_type"]) not in installed("tasks"):
        raise UserError(f"{path} needs the task '{task}'. Install the package {card.package}.")
    if given is not None:
        config |= _changed_sections(config, given, card.origin)
    # What the user's own config or -o names is trusted.
    trusted = re.findall(r'"([\w.]+:[\w.]+)"', json.dumps([given, dict(overrides)], default=str))
    config = override(config, overrides)
    return Job(config, {}, card.derived, None if imports else trusted, card.borrowed)


def origin_of(config: Node, with_data: bool) -> dict[str, Any]:
    """Digest a config file's scoring sections, as they are before `--data` and `-o`."""
    if with_data:
        config = merge(config, section(config, "WithData"))
    nodes = {name: config.get(name) for name in _SCORING} | {"source": source_in(config, "Eval")}
    return {"with_data": with_data} | {
        name: hashlib.sha1(json.dumps(node, default=str).encode()).hexdigest()[:12]
        for name, node in nodes.items()
    }


def _changed_sections(trained: Node, given: Node, then: dict[str, Any]) -> Node:
    """Find the scoring sections edited since training.

    `Eval` keeps the data that `--data` or `-o` gave it, unless the edit names other data.
    """
    with_data = then.get("with_data", False)
    now = origin_of(given, with_data)
    if with_data:
        given = merge(given, section(given, "WithData"))
    if given.get("Eval") and trained.get("Eval") and now["source"] == then.get("source"):
        edited = section(given, "Eval.dataset")
        common = {key: edited[key] for key in edited if key in DATASET_KEYS}
        given = with_source(given, "Eval", section(trained, "Eval.dataset") | common)
    changed = {
        name: given.get(name)
        for name in _SCORING
        if given.get(name) != trained.get(name)
        and (now[name] != then.get(name) or not trained.get(name))
    }
    for name in changed:
        log.info("Taking %s from the config, as it is not the one trained with", name)
    return changed
