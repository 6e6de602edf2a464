"""Send a run to MLflow."""

import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from taskkit.components import Node
from taskkit.config.layers import flatten
from taskkit.errors import UserError, gist
from taskkit.logs import log, printable
from taskkit.training.trackers.base import Tracker, earlier_id, keep_id

_MLFLOW_VALUE = 6000


class MLflow(Tracker):
    """Logs curves and the config to MLflow. Keys left out follow its environment variables."""

    client = extra = "mlflow"
    refused = r"[^-/\w. ]|[. ]$"

    def __init__(
        self,
        tracking_uri: str | None = None,
        experiment: str | None = None,
        run_name: str | None = None,
        tags: dict[str, str] | None = None,
    ) -> None:
        self.tracking_uri, self.experiment = tracking_uri, experiment
        self.run_name, self.tags = run_name, tags or {}

    def spell(self, key: str) -> str:
        """Its file store cannot hold both `f1` and `f1/cat`, so only the first slash stays."""
        split, _, name = key.partition("/")
        return f"{split}/{name.replace('/', '.')}"

    def open(self, folder: Path, config: Node) -> Mapping[str, Any]:
        from mlflow import MlflowClient

        try:
            self._client = MlflowClient(self.tracking_uri)
            run = self._continued(folder) or self._created(folder)
            self._id = run.info.run_id
            self._describe(config, run.data.params)
        except Exception as error:  # each kind of store has errors of its own
            raise UserError(
                f"Callbacks.MLflow: cannot start the run ({gist(error)}). Check its tracking_uri "
                "and experiment, or MLFLOW_TRACKING_URI."
            ) from None
        log.info("Logging to the MLflow run %s (%s)", run.info.run_name, self._id)
        return run.data.metrics

    def _continued(self, folder: Path) -> Any:
        from mlflow.exceptions import MlflowException

        if not (known := earlier_id(folder, "mlflow")):
            return None
        try:
            if (run := self._client.get_run(known)).info.lifecycle_stage == "active":
                self._client.update_run(known, "RUNNING")
                return run
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
        log.warning("MLflow no longer has the run %s, so a new one gets all the curves", known)
        return None

    def _created(self, folder: Path) -> Any:
        from mlflow.environment_variables import MLFLOW_EXPERIMENT_ID, MLFLOW_EXPERIMENT_NAME

        client, name = self._client, self.experiment or MLFLOW_EXPERIMENT_NAME.get()
        if name or not (experiment := MLFLOW_EXPERIMENT_ID.get()):
            found = client.get_experiment_by_name(name := name or "taskkit")
            experiment = found.experiment_id if found else client.create_experiment(name)
        run = client.create_run(experiment, tags=self.tags, run_name=self.run_name or folder.name)
        keep_id(folder, "mlflow", run.info.run_id)
        return run

    def _describe(self, config: Node, then: Mapping[str, str]) -> None:
        """A parameter cannot change, so one that differs in a resumed run becomes a tag."""
        from mlflow.entities import Param, RunTag

        now = {
            re.sub(self.refused, "_", key): printable(str(value))[:_MLFLOW_VALUE]
            for key, value in flatten(config).items()
        }
        self._client.log_batch(
            self._id,
            params=[Param(key, value) for key, value in now.items() if key not in then],
            tags=[RunTag(f"resumed.{k}", v) for k, v in now.items() if then.get(k, v) != v],
        )

    def send(self, values: dict[str, float], split: str, step: int) -> None:
        from mlflow.entities import Metric

        now, values = int(time.time() * 1000), values | {f"{split}/step": step}
        metrics = [Metric(tag, value, now, step) for tag, value in values.items()]
        try:
            self._client.log_batch(self._id, metrics)
        except Exception as error:
            self._sending = False
            log.warning(
                "MLflow gets nothing from step %d on (%s). Training goes on", step, gist(error)
            )

    def close(self, failed: bool) -> None:
        try:
            self._client.set_terminated(self._id, "FAILED" if failed else "FINISHED")
        except Exception as error:
            log.warning("Cannot mark the MLflow run as ended (%s)", gist(error))
