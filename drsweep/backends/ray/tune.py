"""Training a coordinator's runs on Ray Tune, with one Tune trial for each."""

import logging
import math
import os
import pickle
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import ray
from ray import tune
from ray.core.generated.gcs_pb2 import PlacementGroupTableData  # type: ignore[attr-defined]
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher
from ray.util.placement_group import PlacementGroup, remove_placement_group

from drsweep.backends.ray.capacity import gpu_slots, present_nodes, usable_nodes, workers_that_fit
from drsweep.backends.ray.cluster import log_to_dashboard, this_node_resource
from drsweep.backends.ray.gpus import Quarantine
from drsweep.backends.ray.mailbox import serve
from drsweep.backends.ray.watch import post_mortem, this_site, watched
from drsweep.runs.failures import crash
from drsweep.runs.spec import Allocation, Outcome, Report, RunSpec, Site

if TYPE_CHECKING:  # it imports torch, which an actor that only drives Ray Train has no use for
    from drsweep.scheduling.coordinator import Coordinator

_TUNE_SETTINGS = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the store is the only state
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new reporter prints a banner even at verbose=0
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def run_on_tune(coordinator: "Coordinator", allocation: Allocation, unusable: list[Site]) -> None:
    os.environ.update(_TUNE_SETTINGS)
    for name in ("ray.tune", "ray.air", "ray.train"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if allocation.workers == 1:
        bundle = {"CPU": allocation.cpus, "GPU": allocation.gpus}
    else:
        # Tune refuses an empty bundle, and any CPU taken here would be missing from Train's workers.
        bundle = {this_node_resource(): 0.001}
    bridge = _Bridge(coordinator, allocation, unusable)
    with (
        closing(bridge.quarantine),
        _freeing_placement_groups(),
        serve(coordinator.on_epoch, bridge.errors.append, every_epoch=coordinator.prunes) as report,
        tempfile.TemporaryDirectory(prefix="drsweep-tune-") as scratch,
        warnings.catch_warnings(action="ignore"),
    ):
        trainable = tune.with_resources(
            tune.with_parameters(TrainingRuns, report=report, allocation=allocation),
            tune.PlacementGroupFactory([bundle]),
        )
        trainable.__name__ = trainable.__qualname__ = TrainingRuns.__name__  # as the dashboard shows it
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_Proposer(bridge),
                scheduler=_Listener(bridge),
                num_samples=-1,
                max_concurrent_trials=allocation.parallel,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["spec"].title,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=str(coordinator.revision),
                storage_path=scratch,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except _GraceIsOver:
            return


@contextmanager
def _freeing_placement_groups() -> Iterator[None]:
    """Tune and Train leave those of a killed trial behind, which would starve later work."""

    def of_this_job() -> set[bytes]:
        job = ray.get_runtime_context().get_job_id()
        table = ray._private.state.state._connect_and_get_accessor().get_placement_group_table()
        groups = map(PlacementGroupTableData.FromString, table)
        return {
            group.placement_group_id
            for group in groups
            if group.creator_job_id.hex() == job and group.state != PlacementGroupTableData.REMOVED
        }

    before = of_this_job()
    try:
        yield
    finally:
        for group in of_this_job() - before:
            remove_placement_group(PlacementGroup(ray.PlacementGroupID(group)))


class TrainingRuns(tune.Trainable):
    """An actor that trains run after run, and so imports torch only once."""

    def setup(self, config: dict[str, Any], report: Report, allocation: Allocation) -> None:  # type: ignore[override]
        self._report, self._allocation = report, allocation
        log_to_dashboard()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        train = self._train_alone if self._allocation.workers == 1 else self._train_on_workers
        return {"done": True, "outcome": train(self.config["spec"])}

    def _train_alone(self, spec: RunSpec) -> Outcome:
        gpu_index, site = 0 if self._allocation.gpus else None, None
        try:
            site = this_site(gpu_index)
            with watched(spec.run, self._allocation, gpu_index):
                from drsweep.runs.worker import train_alone

                return replace(train_alone(spec, self._allocation, self._report), site=site)
        except Exception:
            # This ends the actor, on purpose: after a CUDA error, every later run in it would fail.
            raise RunCrashed(crash(traceback.format_exc(), worker_died=False, site=site)) from None

    def _train_on_workers(self, spec: RunSpec) -> Outcome:
        from drsweep.backends.ray.train import train_on_workers

        try:
            return train_on_workers(spec, self._allocation, self._report)
        except RuntimeError as error:
            return post_mortem(spec.run, str(error), self._allocation.workers)


class RunCrashed(Exception):
    """The run raised an error, and its argument is the outcome. Any other error means a lost worker."""


class _GraceIsOver(Exception):
    pass


class _Bridge:
    """Tune copies and pickles its searcher and scheduler. Through this, they still share one coordinator."""

    def __init__(self, coordinator: "Coordinator", allocation: Allocation, unusable: list[Site]) -> None:
        self.coordinator, self.allocation = coordinator, allocation
        self.errors: list[Exception] = []
        self.quarantine = Quarantine()
        for site in unusable:
            self.quarantine.hold(site, 1)
        self._gpu_slots = gpu_slots(usable_nodes(), allocation.gpus) if allocation.gpus else 0
        present = workers_that_fit(present_nodes(unusable), allocation.cpus, allocation.gpus)
        self.room_for_helpers = min(allocation.parallel, present // allocation.workers)
        """Runs and helpers together stay within this, so that an autoscaler adds no node for a helper."""

    def runs_that_fit(self, less_workers: int = 0) -> int:
        """How many runs have room beside the GPUs in quarantine."""
        share = self.allocation.gpus
        if not share:
            return self.allocation.parallel
        slots = self._gpu_slots - less_workers - math.floor(round(self.quarantine.held_share() / share, 6))
        return slots // self.allocation.workers

    def end(self, spec: RunSpec, outcome: Outcome) -> None:
        is_retried = self.coordinator.on_end(spec.run, outcome)
        if outcome.suspect == "gpu" and outcome.site:
            if not is_retried:
                self.quarantine.acquit(spec.run)
            elif self.runs_that_fit(less_workers=1) > 0:
                self.quarantine.hold(outcome.site, self.allocation.gpus, spec.run)

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Proposer(Searcher):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self._bridge = bridge

    def suggest(self, trial_id: str) -> Any:
        bridge, coordinator = self._bridge, self._bridge.coordinator
        if bridge.quarantine.is_settling or coordinator.running_count() >= max(1, bridge.runs_that_fit()):
            return None
        if spec := coordinator.next_run() or coordinator.next_helper(bridge.room_for_helpers):
            return {"spec": spec}
        return Searcher.FINISHED if coordinator.running_count() == 0 else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Listener` hears of it, with the error."""

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """The store holds all that a relaunch needs."""


class _Listener(FIFOScheduler):
    """Tells the coordinator how runs end. Given a callback instead, Tune would import MLflow and W&B."""

    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._bridge = bridge
        self._next_status = 0.0

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        """Tune calls this on each turn of its loop, about ten times a second."""
        coordinator = self._bridge.coordinator
        if self._bridge.errors:
            raise self._bridge.errors[0]
        if coordinator.halt.is_overdue or (coordinator.halt.reason and not coordinator.is_training()):
            raise _GraceIsOver
        if time.monotonic() > self._next_status:
            self._next_status = time.monotonic() + 0.5
            coordinator.show_status()
        return super().choose_trial_to_run(tune_controller)

    def on_trial_complete(self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]) -> None:
        self._end(trial.config["spec"], trial.last_result["outcome"])

    def on_trial_error(self, tune_controller: Any, trial: TuneTrial) -> None:
        # `trial.get_pickled_error` looks in the experiment's storage, which the file has yet to reach.
        pickled, text = trial.pickled_error_file, Path(str(trial.error_file)).read_text()
        error = pickle.loads(Path(pickled).read_bytes()) if pickled else text
        cause = getattr(error, "cause", error)
        spec, workers = trial.config["spec"], self._bridge.allocation.workers
        self._end(
            spec,
            cause.args[0] if isinstance(cause, RunCrashed) else post_mortem(spec.run, str(cause), workers),
        )

    def _end(self, spec: RunSpec, outcome: Outcome) -> None:
        try:
            self._bridge.end(spec, outcome)
        except Exception as error:  # Tune would take it for the trial's own, and carry on
            self._bridge.errors.append(error)
