"""Training a coordinator's runs on Ray Tune, with one Tune trial for each."""

import logging
import os
import pickle
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from drsweep.backends.ray.cluster import log_to_dashboard, this_node_resource
from drsweep.backends.ray.mailbox import serve
from drsweep.runs.spec import Allocation, Outcome, Report, RunSpec, crash

if TYPE_CHECKING:  # it imports torch, which an actor that only drives Ray Train has no use for
    from drsweep.scheduling.coordinator import Coordinator

_TUNE_SETTINGS = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the store is the only state
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new reporter prints a banner even at verbose=0
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def run_on_tune(coordinator: "Coordinator", allocation: Allocation) -> None:
    os.environ.update(_TUNE_SETTINGS)
    for name in ("ray.tune", "ray.air", "ray.train"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if allocation.workers == 1:
        bundle = {"CPU": allocation.cpus, "GPU": allocation.gpus}
    else:
        # Tune refuses an empty bundle, and any CPU taken here would be missing from Train's workers.
        bundle = {this_node_resource(): 0.001}
    bridge = _Bridge(coordinator)
    with (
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
                callbacks=[_Listener(bridge)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except _GraceIsOver:
            return


class TrainingRuns(tune.Trainable):
    """An actor that trains run after run, and so imports torch only once."""

    def setup(self, config: dict[str, Any], report: Report, allocation: Allocation) -> None:  # type: ignore[override]
        self._report, self._allocation = report, allocation
        log_to_dashboard()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        try:
            if self._allocation.workers == 1:
                from drsweep.runs.worker import train_alone as train
            else:
                from drsweep.backends.ray.train import train_on_workers as train
            outcome = train(self.config["spec"], self._allocation, self._report)
        except Exception:
            # This ends the actor, on purpose: after a CUDA error, every later run in it would fail.
            raise RunCrashed(traceback.format_exc()) from None
        return {"done": True, "outcome": outcome}


class RunCrashed(Exception):
    """The run raised an error, whose traceback this holds. Any other error means a lost worker."""


class _GraceIsOver(Exception):
    pass


class _Bridge:
    """Tune copies and pickles its searcher and callbacks. Through this, they still share one coordinator."""

    def __init__(self, coordinator: "Coordinator") -> None:
        self.coordinator = coordinator
        self.errors: list[Exception] = []

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Proposer(Searcher):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self._bridge = bridge

    def suggest(self, trial_id: str) -> Any:
        coordinator = self._bridge.coordinator
        if spec := coordinator.next_run():
            return {"spec": spec}
        return Searcher.FINISHED if coordinator.is_idle() else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Listener` hears of it, with the error."""

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """The store holds all that a relaunch needs."""


class _Listener(tune.Callback):
    def __init__(self, bridge: _Bridge) -> None:
        self._bridge = bridge
        self._next_status = 0.0

    def on_step_begin(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        coordinator = self._bridge.coordinator
        if self._bridge.errors:
            raise self._bridge.errors[0]
        if coordinator.halt.is_overdue or (coordinator.halt.reason and not coordinator.is_training()):
            raise _GraceIsOver
        if time.monotonic() > self._next_status:
            self._next_status = time.monotonic() + 0.5
            coordinator.show_status()

    def on_trial_complete(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        self._end(trial.config["spec"], trial.last_result["outcome"])

    def on_trial_error(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        # `trial.get_pickled_error` looks in the experiment's storage, which the file has yet to reach.
        pickled, text = trial.pickled_error_file, Path(str(trial.error_file)).read_text()
        error = pickle.loads(Path(pickled).read_bytes()) if pickled else text
        cause = getattr(error, "cause", error)
        self._end(trial.config["spec"], crash(str(cause), worker_died=not isinstance(cause, RunCrashed)))

    def _end(self, spec: RunSpec, outcome: Outcome) -> None:
        try:
            self._bridge.coordinator.on_end(spec.run, outcome)
        except Exception as error:  # Tune would take it for the trial's own, and carry on
            self._bridge.errors.append(error)
