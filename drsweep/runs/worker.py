"""Training one run: the same code alone, on each DDP worker, and under a debugger."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Literal, TypeVar, cast

import torch
import torch.distributed as dist

from drsweep.config.parse import parse
from drsweep.hub.load import HubArrays, load_hub, splits_of_fold, training_rows
from drsweep.hub.photos import SPLITS
from drsweep.plugins.loading import PLUGINS
from drsweep.runs.attempt import Attempt
from drsweep.runs.end_states import EndStates
from drsweep.runs.features import feature_cache
from drsweep.runs.pretrained import local_pretrained
from drsweep.runs.spec import Allocation, Outcome, Report, RunSpec
from drsweep.runs.weights import complete_weights
from drsweep.store.hubs import SplitName, read_hub
from drsweep.store.keys import run_key
from drsweep.store.plugins import read_plugin
from drsweep.store.runs import RunRecord, find_run
from drsweep.store.stages import publishing_stages
from drsweep.training.config import RunConfig
from drsweep.training.trainer import Data, Diverged, Infeasible, NotReproduced, Photos, Trainer

T = TypeVar("T")
_SECONDS_BETWEEN_PAUSES = 1.0
_OUTCOMES: dict[type, Literal["infeasible", "diverged", "failed"]] = {
    Infeasible: "infeasible",
    Diverged: "diverged",
    NotReproduced: "failed",
}


def train_alone(spec: RunSpec, allocation: Allocation, report: Report) -> Outcome:
    return train(spec, allocation, report, torch.device("cuda" if allocation.gpus else "cpu"))


def train(spec: RunSpec, allocation: Allocation, report: Report, device: torch.device) -> Outcome:
    torch.set_num_threads(allocation.cpus)
    if spec.only_features:
        new_trainer(
            spec, load_splits(spec), device, _share(allocation), allocation.nodes
        ).compute_test_features()
        return Outcome("finished")
    if _on_rank_zero(lambda: find_run(spec.store, spec.run) is not None):
        return Outcome("finished")  # by another sweep, since this run was queued
    attempt = Attempt(spec, allocation, device, writes=_is_rank_zero())
    try:
        with publishing_stages(spec.store, spec.run) if _is_rank_zero() else nullcontext():
            return _train(spec, attempt, report, device, allocation)
    except (Infeasible, Diverged, NotReproduced) as error:
        outcome = Outcome(_OUTCOMES[type(error)], str(error))
        attempt.give_up(f"{outcome.kind}: {error}", keep_checkpoint=False)
        return outcome
    except Exception as error:
        attempt.give_up(f"crashed: {error!r}", keep_checkpoint=True)
        raise


def load_splits(spec: RunSpec) -> dict[SplitName, HubArrays]:
    hub = read_hub(spec.store, spec.hub)
    splits = load_hub(spec.store, hub, spec.config["image_size"])
    return splits if spec.fold is None else splits_of_fold(spec.fold, hub, splits)


def new_trainer(
    spec: RunSpec,
    splits: dict[SplitName, HubArrays],
    device: torch.device,
    device_share: float = 1.0,
    nodes: int = 1,
) -> Trainer:
    store = spec.store
    PLUGINS.provide(read_plugin(store, digest) for digest in spec.plugins)
    config, hub = parse(RunConfig, spec.config), read_hub(store, spec.hub)
    train, val, test = (
        Photos(rows.images, rows.labels, rows.photo, variant=rows.variant)
        for rows in map(splits.__getitem__, SPLITS)
    )
    if spec.fold is not None:
        train = replace(train, usable=training_rows(spec.fold, hub))
    whole = splits if spec.fold is None else load_hub(store, hub, config.image_size)
    features = feature_cache(hub, whole, store if nodes > 1 else None)
    data = Data(train, val, test, hub.summary.classes, features)
    pretrained = local_pretrained(store, spec.pretrained) if spec.pretrained else None
    start = RunRecord.read(store, run_key(spec.init_from)) if spec.init_from else None
    initial_weights = complete_weights(store, start) if start else None
    return Trainer(config, data, spec.seed, spec.objective, device, pretrained, initial_weights, device_share)


def _train(
    spec: RunSpec, attempt: Attempt, report: Report, device: torch.device, allocation: Allocation
) -> Outcome:
    splits = load_splits(spec)
    trainer = new_trainer(spec, splits, device, _share(allocation), allocation.nodes)
    end_states = EndStates(spec, trainer.config)
    if not _resume(trainer, attempt):
        _extend_a_shorter_run(trainer, attempt, end_states)

    def may_go_on() -> bool:
        return report(spec.run, [epoch.val[spec.objective] for epoch in trainer.history])

    _take_steps(trainer, attempt, may_go_on)
    if not trainer.finished:
        return Outcome("stopped", multiply_adds=trainer.cost.multiply_adds)
    result = trainer.result()
    trainer.verify(result)
    if record := attempt.finish(result, trainer.cost, splits, trainer.config.model.holds_photos):
        end_states.keep(trainer, record)
    return Outcome("finished")


def _take_steps(trainer: Trainer, attempt: Attempt, may_go_on: Callable[[], bool]) -> None:
    """Trains until the run is finished or must stop, which it asks after each epoch and about once a second.

    The first worker times the steps and says how many all take next, so no step waits for a decision.
    """

    def after_steps(taken: int, started: float) -> tuple[int, bool]:
        pauses = (time.perf_counter() - started) / _SECONDS_BETWEEN_PAUSES
        return max(1, int(taken / pauses)), pauses < 0.5 or may_go_on()

    # A run that another sweep pruned may be pruned again where it stands, at no cost.
    steps, going_on = 1, not trainer.history or _on_rank_zero(may_go_on)
    while going_on and not trainer.finished:
        if taken := min(steps, trainer.steps_left):
            started = time.perf_counter()
            trainer.train(taken)
            steps, going_on = _on_rank_zero(partial(after_steps, taken, started))
        else:
            attempt.add_epoch(trainer.run_epoch())
            going_on = _on_rank_zero(may_go_on)
        if not trainer.finished and (not going_on or attempt.is_due(in_an_epoch=bool(taken))):
            attempt.save(trainer.checkpoint)


def _resume(trainer: Trainer, attempt: Attempt) -> bool:
    """Restores the newest checkpoint that is sound, and says whether there was one."""
    for key in _on_rank_zero(attempt.checkpoints):
        if (checkpoint := _on_rank_zero(partial(attempt.read_checkpoint, key))) is None:
            continue
        try:
            trainer.restore(checkpoint, _on_rank_zero(attempt.earlier_workers))
        except ValueError as error:
            attempt.log(f"not going on from {key}, as {error}")
        else:
            attempt.resumed(trainer.history, trainer.steps_taken)
            return True
    return False


def _extend_a_shorter_run(trainer: Trainer, attempt: Attempt, end_states: EndStates) -> None:
    if shorter := _on_rank_zero(end_states.longest):
        run, state, weights = shorter
        try:
            trainer.extend(state, weights)
        except ValueError as error:
            attempt.log(f"not going on from the finished run {run}, as {error}")
        else:
            attempt.resumed(trainer.history, 0, f"the finished run {run}")


def _share(allocation: Allocation) -> float:
    """How much of its device a worker has."""
    return min(1, allocation.gpus or 1)


def _is_rank_zero() -> bool:
    return not dist.is_initialized() or dist.get_rank() == 0


def _on_rank_zero(decide: Callable[[], T]) -> T:
    """Call `decide` on the first worker and give all its answer, so that they stay in step."""
    answer = [decide() if _is_rank_zero() else None]
    if dist.is_initialized():
        dist.broadcast_object_list(answer)
    return cast(T, answer[0])
