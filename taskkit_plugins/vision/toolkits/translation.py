"""A command that is built from another toolkit's config, with an account of the keys it took."""

import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from taskkit import Node, listing

_BASES = ("_base_", "_BASE_")
_IMAGENET = {18: "hf://timm/resnet18.a1_in1k", 50: "hf://timm/resnet50.a1_in1k"}
_SCRATCH = "so it trains from scratch. Leave it out to start from ImageNet's"
Keys = tuple[str, ...]


@dataclass
class Translation:
    toolkit: str
    config: Node
    nearest: str
    """The bundled config."""
    data: str | None = None
    overrides: dict[str, object] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _used: set[Keys] = field(default_factory=set)

    def peek(self, key: str) -> Any:
        """Read a dotted key, or give None. A part may be a list's index."""
        node: Any = self.config
        for part in key.split("."):
            node = _children(node).get(part)
        return node

    def take(self, key: str) -> Any:
        """Like `peek`, for a key that is carried over."""
        self._used.add(tuple(key.split(".")))
        return self.peek(key)

    def number(self, key: str, kind: type = int) -> Any:
        """Take a key if it holds a positive number."""
        value = self.peek(key)
        return self.take(key) if type(value) in (int, kind) and 0 < value < 1e12 else None

    def carry(self, ours: str, theirs: str) -> None:
        if value := self.number(theirs):
            self.overrides[ours] = value

    def sides(self, *keys: str) -> list[int]:
        """Take the first key that holds a size, and give the numbers in it."""
        for key in keys:
            if sides := list(_numbers(self.peek(key))):
                self.take(key)
                return sides
        return []

    def steps(self, key: str, inner: str) -> list[str]:
        """Name the key `inner` in each item of a list of transforms."""
        return [f"{key}.{index}.{inner}" for index in _children(self.peek(key))]

    def folder(self, key: str, labels: object = None) -> None:
        """Take the data's folder, or one further up if the list of `labels` lies outside it."""
        if isinstance(root := self.peek(key), str) and self.take(key):
            self.data = root
            with suppress(ValueError):  # only one of them is absolute
                if isinstance(labels, str):
                    self.data = os.path.commonpath([root, labels]) or root

    def optimizer(self, name_key: str, rate_key: str, momentum_key: str) -> None:
        """Take the rate with its optimizer, as a rate for SGD would wreck the bundled AdamW."""
        stated = self.peek(name_key)
        name = {"sgd": "Momentum", "momentum": "Momentum", "adam": "Adam", "adamw": "AdamW"}.get(
            str(stated or "sgd").lower()
        )
        if not name or not (rate := self.number(rate_key, float)):
            return
        self.take(name_key)
        if name == "AdamW":
            self.overrides["Optimizer.lr.learning_rate"] = rate
            return
        momentum = self.number(momentum_key, float) if name == "Momentum" else None
        keys = f"name: {name}" + f", momentum: {momentum}" * bool(momentum)
        schedule = f"name: Cosine, learning_rate: {rate}, warmup_ratio: 0.05"
        self.overrides["Optimizer"] = f"{{{keys}, lr: {{{schedule}}}}}"
        if not stated:
            self.notes.append("It names no optimizer, so its rate is taken to be for Momentum")

    def resnet(self, layers: object, variant: bool = False) -> bool:
        """Choose a ResNet, if taskkit has one of this depth."""
        if not (isinstance(layers, int) and layers in (18, 34, 50)):
            return False
        self.overrides["Architecture.Backbone.layers"] = layers
        self.overrides["Architecture.Backbone.pretrained"] = _IMAGENET.get(layers, "null")
        if layers not in _IMAGENET:
            self.overrides["Architecture.Backbone.frozen_stages"] = 0
            self.notes.append(f"taskkit lists no weights for ResNet-{layers}, {_SCRATCH}")
        if variant:
            self.notes.append(f"The plain ResNet-{layers} stands in for its variant")
        return True

    def backbone(self, name: str, **keys: object) -> None:
        """Choose a backbone that has no published weights."""
        pairs = ", ".join(f"{key}: {value}" for key, value in ({"name": name} | keys).items())
        self.overrides["Architecture.Backbone"] = f"{{{pairs}}}"
        self.notes.append(f"taskkit lists no weights for {name}, {_SCRATCH}")

    def explain(self) -> str:
        words = ["taskkit", "train", "-c", self.nearest, "--data", self.data or "DIR"]
        words += ["-o"] * bool(self.overrides) + [f"{k}={v}" for k, v in self.overrides.items()]
        notes = list(self.notes)
        if not self.data:
            notes.append("It names no data folder; put yours in place of DIR")
        elif not Path(self.data).expanduser().is_dir():
            notes.append(f"There is no folder {self.data} here; correct --data")
        if missing := [base for key in _BASES for base in self.config.get(key, ())]:
            notes.append(
                f"These bases could not be read, so their keys are lost: {listing(missing)}"
            )
        if left := [key for key in self._left(self.config, ()) if key not in _BASES]:
            notes.append(f"Not carried over: {listing(left, 60)}")
        command = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
        return (
            f"this is a {self.toolkit} config, which taskkit does not run. The nearest bundled "
            f"config is {self.nearest}. With your settings:\n\n  {command}\n"
        ) + "".join(f"\n{note}." for note in notes)

    def _left(self, node: Any, path: Keys) -> Iterator[str]:
        """Name what was not taken, as high up as possible."""
        for part, child in _children(node).items():
            keys = (*path, part)
            if keys in self._used or child is None:
                continue
            if isinstance(child, dict) and any(used[: len(keys)] == keys for used in self._used):
                yield from self._left(child, keys)
            else:
                some = any(used[: len(keys)] == keys for used in self._used)
                yield ".".join(keys) + " (but for the size)" * some


def _children(node: Any) -> dict[str, Any]:
    pairs = enumerate(node) if isinstance(node, list) else ()
    return {str(key): value for key, value in (node.items() if isinstance(node, dict) else pairs)}


def _numbers(value: Any) -> Iterator[int]:
    if isinstance(value, list):
        yield from (number for item in value for number in _numbers(item))
    elif type(value) is int and value > 0:
        yield value
