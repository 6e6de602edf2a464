"""The export folder: a graph, and a manifest that makes it stand alone."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from taskkit.config.sections import Settings
from taskkit.errors import UserError
from taskkit.inference.engines import GRAPHS, Graph

FORMAT = 1
MANIFEST = "export.json"
_NEEDED = {"graph", "files", "inputs", "outputs", "package", "config", "derived", "origin", "data"}


def is_export(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def write_manifest(folder: Path, header: Mapping[str, Any]) -> None:
    sizes = {name: (folder / name).stat().st_size for name in GRAPHS[header["graph"]].files}
    manifest = {"format": FORMAT, "files": sizes, **header}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1, default=str) + "\n")


class Exported:
    """Reads the manifest at once, and the graph on request."""

    def __init__(self, path: Path) -> None:
        self.path, manifest = path, path / MANIFEST
        again = "If it was copied, copy the whole folder again."
        try:
            self.header: dict[str, Any] = json.loads(manifest.read_bytes())
            version = int(self.header["format"])
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise UserError(f"{manifest}: not a readable manifest ({error}). {again}") from None
        if version > FORMAT:
            raise UserError(
                f"{path} has export format {version}, and this taskkit reads up to {FORMAT}. "
                "Upgrade taskkit."
            )
        if missing := _NEEDED - self.header.keys():
            raise UserError(f"{manifest} lacks {', '.join(sorted(missing))}. Export it again.")
        if self.header["graph"] not in GRAPHS:
            raise UserError(f"{manifest}: the graph is not {' or '.join(GRAPHS)}. Upgrade taskkit.")
        self._graph = GRAPHS[self.header["graph"]]
        for name in self._graph.files:
            file = path / name
            if not file.is_file() or file.stat().st_size != self.header["files"].get(name):
                raise UserError(f"{file} is missing, or is not the file exported. {again}")

    def network(self, settings: Settings) -> Graph:
        return self._graph(self.path, self.header, settings)
