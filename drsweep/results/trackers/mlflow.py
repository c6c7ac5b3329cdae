"""MLflow: an experiment for each sweep. Its runs there say what they hold already."""

import os
import time
from typing import Any

from drsweep.results.trackers.base import TrackedRun, Tracker

_ENDS = {"completed": "FINISHED", "failed": "FAILED", "diverged": "FAILED"}
_CLOSED_EARLY = "KILLED"


class MlflowTracker(Tracker):
    option = "mlflow"

    def __init__(self, uri: str) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")  # it applies only if the URI is a folder
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # its own 7 take four minutes
        self._mlflow = self.library()
        with self.explaining():
            # The client adds no tags of its own, where `start_run` would add the user and the script's path.
            self._client = self._mlflow.MlflowClient(uri)
        self._experiment: str | None = None
        self._known: dict[str, tuple[str, int, str | None]] = {}
        """By a run's key: its id in MLflow, its last epoch there, and its status there."""

    def send_run(self, run: TrackedRun) -> bool:
        entities, experiment = self._mlflow.entities, self._experiment or self._open(run.sweep)
        if run.key not in self._known:
            tags = {"drsweep.key": run.key, "drsweep.revision": run.revision}
            created = self._client.create_run(experiment, tags=tags, run_name=run.name)
            self._known[run.key] = created.info.run_id, 0, None
        run_id, last_epoch, status = self._known[run.key]
        points = [(n, each | {"epoch": n}) for n, each in run.epochs.items() if n > last_epoch]
        if status == run.status and not points:
            return False
        points += [(0, run.scores)] if status != run.status else []
        stamp = int(time.time() * 1000)
        metrics = [entities.Metric(*item, stamp, step) for step, each in points for item in each.items()]
        params = [entities.Param(key, str(value)) for key, value in run.config.items() if status is None]
        self._client.log_batch(run_id, metrics, params, synchronous=True)
        if run.status == "running":
            self._client.update_run(run_id, "RUNNING")
        else:
            self._client.set_terminated(run_id, _ENDS.get(run.status, _CLOSED_EARLY))
        self._client.set_tag(run_id, "drsweep.status", run.status, synchronous=True)
        self._known[run.key] = run_id, max(last_epoch, *run.epochs, 0), run.status
        return True

    def close(self) -> None:
        """Nothing is buffered."""

    def _open(self, sweep: str) -> str:
        found = self._client.get_experiment_by_name(sweep)
        self._experiment = experiment = str(
            found.experiment_id if found else self._client.create_experiment(sweep)
        )
        page: Any = None
        while page is None or page.token:
            page = self._client.search_runs([experiment], page_token=None if page is None else page.token)
            for each in page:
                tags, last_epoch = each.data.tags, int(each.data.metrics.get("epoch", 0))
                self._known[tags.get("drsweep.key")] = (
                    each.info.run_id,
                    last_epoch,
                    tags.get("drsweep.status"),
                )
        return experiment
