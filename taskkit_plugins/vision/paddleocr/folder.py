"""Read one of PaddleOCR's inference folders: a graph, and `inference.yml`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, Field, ValidationError

from taskkit import Node, UserError, listing, read_text

SETTINGS, ONNX_GRAPH = "inference.yml", "inference.onnx"
PADDLE_GRAPH, PARAMETERS = "inference.json", "inference.pdiparams"
_GRAPHS = [[ONNX_GRAPH], [PADDLE_GRAPH, PARAMETERS], ["inference.pdmodel", PARAMETERS]]
_TASKS = {"DBPostProcess": "det", "CTCLabelDecode": "rec", "Topk": "cls"}
_AGAIN = "Copy or download the whole folder again."
_MAX_BYTES = 4 << 20

_Scalar = str | bool | int | float | None
_Keys = dict[str, _Scalar | Annotated[list[_Scalar], Field(max_length=1 << 18)]]


class _Steps(BaseModel):
    transform_ops: Annotated[list[dict[str, _Keys | None]], Field(max_length=32)]


class _Settings(BaseModel):
    Global: _Keys = {}
    PreProcess: _Steps
    PostProcess: _Keys | dict[Literal["Topk"], _Keys]


@dataclass(frozen=True)
class InferenceFolder:
    path: Path
    name: str
    """The model's name, which is the only clue to its architecture."""
    graph: list[Path]
    transforms: Mapping[str, Node]
    """Each step's keys, by its name."""
    postprocess: Node
    """With its `name`."""

    def steps(self, *known: str) -> Mapping[str, Node]:
        """Give `transforms`, unless one is not among the `known`, which would change the input."""
        if others := [name for name in self.transforms if name not in known]:
            raise self.fault(f"taskkit cannot follow the step {others[0]} of PreProcess")
        return self.transforms

    def texts(self, key: str) -> list[str]:
        """Give one of the post-processor's lists."""
        if not isinstance(entries := self.postprocess.get(key), list) or not entries:
            raise self.fault(f"PostProcess lacks the list {key}")
        return list(map(str, entries))

    def fault(self, cause: str) -> UserError:
        return UserError(f"{self.path / SETTINGS}: {cause}. Use the file as PaddleOCR wrote it.")


def read_folder(folder: Path, task: str) -> InferenceFolder | None:
    """Read an inference folder. Return None for any other folder, or for another task's model."""
    present = [name for files in _GRAPHS for name in files if (folder / name).is_file()]
    if not (folder / SETTINGS).is_file():
        if present:
            raise UserError(
                f"{folder} has {present[0]} but no {SETTINGS}, which says how to use it. {_AGAIN} "
                "If it never had one, export the model with PaddleOCR 3."
            )
        return None
    text = read_text(folder / SETTINGS, remedy="copy it again", max_bytes=_MAX_BYTES)
    settings = _parse(text, folder / SETTINGS)
    post: Any = settings.PostProcess
    post = post["Topk"] | {"name": "Topk"} if isinstance(post.get("Topk"), dict) else post
    if str(post.get("name")) not in _TASKS:
        raise UserError(
            f"{folder}: this model's post-processor is {post.get('name') or listing([*post], 3)}. "
            "Of PaddleOCR's inference models, taskkit runs DB text detectors, CTC recognisers and "
            "classifiers. Name one of those."
        )
    if _TASKS[post["name"]] != task:
        return None
    steps = settings.PreProcess.transform_ops
    transforms = {name: dict(keys or {}) for step in steps for name, keys in step.items()}
    name = str(settings.Global.get("model_name") or "")
    return InferenceFolder(folder, name, _graph(folder, present), transforms, dict(post))


@lru_cache(maxsize=4)
def _parse(text: str, path: Path) -> _Settings:
    """Validate the settings, once: each task asks in turn, and a dictionary has 18,000 lines."""
    try:
        return _Settings.model_validate(yaml.load(text, yaml.CSafeLoader))
    except ValidationError as error:
        first: Any = error.errors(include_input=False)[0]
        key = ".".join(map(str, first["loc"][:2])) or "its content"
        cause = f"it lacks {key}" if first["type"] == "missing" else f"{key} has the wrong form"
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = "this is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")
    raise UserError(f"{path}: {cause}. {_AGAIN}")


def _graph(folder: Path, present: list[str]) -> list[Path]:
    for files in _GRAPHS:
        if files[0] in present:
            for file in (folder / name for name in files):
                if not file.is_file() or not file.stat().st_size:
                    raise UserError(f"{file} is missing or empty. {_AGAIN}")
            return [folder / name for name in files]
    lacking = PADDLE_GRAPH if present else f"{ONNX_GRAPH}, or {PADDLE_GRAPH} and {PARAMETERS}"
    raise UserError(f"{folder} lacks {lacking}. {_AGAIN}")
