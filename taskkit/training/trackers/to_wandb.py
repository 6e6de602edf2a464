"""Send a run to Weights & Biases."""

import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from taskkit.components import Node
from taskkit.errors import UserError, gist
from taskkit.logs import json_ready
from taskkit.training.trackers.base import Tracker, earlier_id, keep_id


class WandB(Tracker):
    """Logs curves and the config to Weights & Biases. The keys are those of `wandb.init`."""

    client = extra = "wandb"
    refused = r"[^-/\w ]"  # a dot would nest, and a star would match other names

    def __init__(
        self,
        project: str | None = None,
        name: str | None = None,
        id: str | None = None,
        entity: str | None = None,
        group: str | None = None,
        job_type: str | None = None,
        notes: str | None = None,
        tags: list[str] | None = None,
        mode: Literal["online", "offline", "disabled"] | None = None,
    ) -> None:
        self.name, self.id = name, id
        self.options: dict[str, Any] = {"project": project, "entity": entity, "group": group}
        self.options |= {"job_type": job_type, "notes": notes, "tags": tags, "mode": mode}

    def open(self, folder: Path, config: Node) -> Mapping[str, Any]:
        import wandb

        self._defined: set[str] = set()
        self._own = wandb.run is None  # the caller may have started one, as a sweep does
        self._run = run = wandb.run or self._started(folder)
        run.config.update(json_ready(config), allow_val_change=True)
        if not run.resumed:
            return {}
        return {key: run.summary.get(key, -1) for key in ("TRAIN/step", "EVAL/step")}

    def _started(self, folder: Path) -> Any:
        import wandb

        chosen = self.id or earlier_id(folder, "wandb") or secrets.token_hex(4)
        earlier = [*folder.glob("wandb/offline-run-*")]
        try:
            offline = (self.options["mode"] or wandb.setup().settings.mode) in ("offline", "dryrun")
            run = wandb.init(
                id=chosen,
                name=self.name or folder.name,
                dir=str(folder),
                resume=None if offline else "allow",
                **self.options,
            )
        except (wandb.Error, ValueError) as error:
            raise UserError(
                f"Weights & Biases cannot start the run ({gist(error)}). Check its keys and run "
                "`wandb login`, or set WANDB_MODE=offline."
            ) from None
        keep_id(folder, "wandb", run.id)
        for part in earlier:  # an offline run cannot be resumed, so it is written anew
            if (
                part.name.endswith(f"-{chosen}")
                and part.resolve() != Path(run.dir).resolve().parent
            ):
                shutil.rmtree(part, ignore_errors=True)
        return run

    def send(self, values: dict[str, float], split: str, step: int) -> None:
        for tag in values.keys() - self._defined:
            self._run.define_metric(tag, step_metric=f"{split}/step")
        self._defined.update(values)
        self._run.log(values | {f"{split}/step": step})

    def close(self, failed: bool) -> None:
        if self._own:
            self._run.finish(exit_code=int(failed))
