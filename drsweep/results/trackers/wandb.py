"""Weights & Biases: a group for each revision. A run's id there is its key, so it is resumed."""

import os
from pathlib import Path
from typing import Any

from drsweep.digest import digest
from drsweep.files import expanded
from drsweep.results.trackers.base import TrackedRun, Tracker

# By default the library also sends the host, the user, the command line, paths, the code and the console.
_PRIVATE = {
    "host": "drsweep",
    "console": "off",
    "disable_git": True,
    "save_code": False,
    "silent": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}


class WandbTracker(Tracker):
    option = "wandb"

    def __init__(self, project: str) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self._wandb = self.library()
        entity, _, self._project = project.rpartition("/")
        self._entity = entity or None
        with self.explaining():
            settings = self._wandb.setup().settings
        self._is_offline = settings.mode in ("offline", "dryrun")
        # Offline, the library cannot tell what an earlier command has logged. Online, this saves asking.
        where = digest([project, self._is_offline, settings.base_url, settings.entity])
        self._receipts = expanded(settings.wandb_dir) / "drsweep-sent" / where
        self._open: dict[str, Any] = {}

    def send_run(self, run: TrackedRun) -> bool:
        has_ended = run.status != "running"
        # An offline run cannot be resumed, so it is written once, when it has ended.
        if self._receipt(run).exists() or (self._is_offline and not has_ended):
            return False
        target = self._open[run.key] = self._open.get(run.key) or self._start(run)
        new = {number: scalars for number, scalars in run.epochs.items() if number >= target.step}
        for number, scalars in new.items():
            target.log(scalars, step=number, commit=True)
        target.summary.update(run.scores | {"status": run.status})
        if has_ended:
            self._open.pop(run.key).finish(exit_code=int(run.status in ("failed", "diverged")))
            self._receipts.mkdir(parents=True, exist_ok=True)
            self._receipt(run).touch()
        return bool(new) or has_ended

    def close(self) -> None:
        with self.explaining():
            while self._open:
                self._open.popitem()[1].finish()

    def _receipt(self, run: TrackedRun) -> Path:
        return self._receipts / f"{run.key}-{run.status}-{len(run.epochs)}"

    def _start(self, run: TrackedRun) -> Any:
        return self._wandb.init(
            entity=self._entity,
            project=self._project,
            id=run.key,
            name=run.name,
            group=run.revision,
            config=run.config,
            resume=None if self._is_offline else "allow",
            reinit="create_new",
            settings=self._wandb.Settings(**_PRIVATE),
        )
