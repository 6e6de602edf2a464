"""Find what a model's name stands for. No other code knows the forms that a name can take."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from taskkit.components import Node
from taskkit.config.layers import Changes, ConfigLike, of_sections, override, read_config, section
from taskkit.errors import UserError, near
from taskkit.files import PathLike
from taskkit.logs import log
from taskkit.model import foreign, runs
from taskkit.model.checkpoint import SUFFIX, Checkpoint
from taskkit.model.manifest import GRAPH_FILES, MANIFEST

CHECKPOINTS, PRETRAINED = "Global.checkpoints", "Global.pretrained_model"
_WEIGHTS, _CONFIGS = (SUFFIX, ".pdparams"), (".yml", ".yaml")
_GRAPHS = ".onnx", ".pdmodel", ".pdiparams"
_IN_RUN = runs.BEST, runs.LATEST


def locate(
    model: PathLike, key: str = "MODEL", in_run: Iterable[str] = _IN_RUN, to_train: bool = False
) -> Path:
    """Find the file of weights, or the folder of a graph, that `model` names.

    It may be a run folder, a file with or without its suffix, an export or a file of one, another
    toolkit's folder, a published name, a config, a URL or `hf://owner/model@revision`. `key` is
    where the name was given.
    """
    if Path(model).suffix in _CONFIGS:
        model, key = _named_by(*read_run_config(model))
    if "://" in (name := os.fspath(model)):
        from taskkit.model.download import fetch_weights  # its libraries load slowly

        return fetch_weights(name, key)
    path = Path(name).expanduser()
    if found := _on_disk(path, in_run):
        return found
    names = foreign.published()
    if (known := names.get(name)) and not path.exists():
        return foreign.published_folder(name, (to_train and known.for_training) or known, key)
    reason = "this folder holds no saved weights" if path.is_dir() else "no such file or folder"
    if not path.exists() and (hint := near(name, names)).startswith("did"):
        raise UserError(f"{key}: {name}: {reason}, and no published model; {hint}")
    remedy = ", or set the key to null" if key.startswith("Global") else ""
    raise UserError(
        f"{key}: {name}: {reason}. Name a run folder, a checkpoint, a .pdparams file or a "
        f"published model, which `taskkit list` shows{remedy}."
    )


def _on_disk(path: Path, in_run: Iterable[str] = _IN_RUN) -> Path | None:
    of_export = any(path.name in files for files in ([MANIFEST], *GRAPH_FILES.values()))
    if ((folder := path.parent if of_export else path) / MANIFEST).is_file():
        return folder
    files = [path, *(path / file for file in in_run), *(Path(f"{path}{end}") for end in _WEIGHTS)]
    folder = path.parent if path.suffix in _GRAPHS and path.is_file() else path
    found = next(filter(Path.is_file, files), None)
    if found in (None, path) and folder.is_dir() and (model := foreign.open_folder(folder)):
        return folder if path in (folder, *model.graph) else found
    return found


def is_model(word: str) -> bool:
    """Tell a model from an input of `predict`."""
    path = Path(word).expanduser()
    named = word.startswith("hf://") or word.partition("#sha256=")[0].endswith(_WEIGHTS)
    named = named or (not path.exists() and word in foreign.published())
    found = _on_disk(path)
    return named or bool(found and (found.is_dir() or found.parent == path or not path.exists()))


def choose_model(
    model: PathLike | None, config: ConfigLike | None, overrides: Changes
) -> tuple[Path, Node | None]:
    """Locate the model that a command's MODEL, `-c` and `-o` name, and read the given config."""
    if model is not None and config is None and Path(model).suffix in _CONFIGS:
        model, config = None, model
    given, name = read_run_config(config) if config is not None else (None, "")
    if model is not None:
        if overrides.get(CHECKPOINTS) or overrides.get(PRETRAINED):
            raise UserError(f"Both MODEL ({model}) and -o name weights. Name the weights once.")
        return locate(model), given
    if keys := [key for key in (CHECKPOINTS, PRETRAINED) if overrides.get(key)]:
        if len(keys) > 1:
            log.warning("Global.pretrained_model is not used, as Global.checkpoints comes first")
        return locate(str(overrides[keys[0]]), keys[0]), given
    if given is not None:
        return locate(*_named_by(override(given, of_sections(overrides, "Global")), name)), given
    if not (run := runs.newest(filter(runs.has_weights, runs.under(runs.OUTPUT)))):
        raise UserError(
            f"No run with saved weights under {runs.OUTPUT.resolve()}. Train first, or name a run "
            "folder or checkpoint."
        )
    log.info("No model is named, so the most recent run is taken")
    return locate(run), None


def _named_by(config: Node, name: str) -> tuple[PathLike, str]:
    """Give the model that a config stands for, and the key that names it."""
    settings = section(config, "Global")
    if settings.get("checkpoints"):
        return str(settings["checkpoints"]), CHECKPOINTS
    folders = runs.runs_of(name, settings.get("save_model_dir"))
    if run := runs.newest(filter(runs.has_weights, folders)):
        return run, "MODEL"
    if settings.get("pretrained_model"):
        return str(settings["pretrained_model"]), PRETRAINED
    raise UserError(
        f"The config {name} has no run with saved weights. Train it first, or name weights with "
        "-o Global.checkpoints=FILE."
    )


def read_run_config(config: ConfigLike) -> tuple[Node, str]:
    """Like `read_config`. A run's own config means the folder it is in, wherever that is now."""
    given, name = read_config(config)
    path = Path() if isinstance(config, Mapping) else Path(config).expanduser()
    if path.name == runs.CONFIG and (latest := path.with_name(runs.LATEST)).is_file():
        written = section(Checkpoint(latest, ()).card.config, "Global").get("save_model_dir")
        if section(given, "Global").get("save_model_dir") == written:
            given = override(given, {"Global.save_model_dir": str(path.parent)})
    return given, name
