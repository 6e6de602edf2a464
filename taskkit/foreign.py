"""What a task tells the core about models that other toolkits made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from taskkit.components import Node


@dataclass(frozen=True)
class Published:
    """A folder that its makers offer for download. `Task.open_folder` must know its layout."""

    summary: str
    address: str
    """Of the folder: a URL, or `hf://owner/model[@revision]`."""
    files: Mapping[str, str | None]
    """Each file's SHA-256, or None where it is not known."""
    for_training: "Published | None" = None
    """Another edition, which `Global.pretrained_model` takes instead."""
    overrides: Node = field(default_factory=dict)
    """By dotted key: settings that are known to suit these very weights."""


@dataclass(frozen=True)
class Foreign:
    """Another toolkit's folder, in the terms of an export."""

    config: Node
    """`Architecture.model_type`, `PostProcess`, `Metric`, and `Eval` with its transforms."""
    derived: Node
    graph: Sequence[Path]
    """An ONNX file, or Paddle's graph and then its parameters."""
    input: str
    """The batch key that the graph reads, as float32."""
    shape: Sequence[int | None]
    """Of that input. None stands for any length."""
    output: str
    """The name under which the post-processor gets the graph's one output."""
    before_softmax: str | None = None
    """If set, an engine may skip a final softmax, and give its input under this name instead."""
