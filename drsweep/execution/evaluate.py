"""Scoring a sweep's finished runs on another dataset. Nothing is trained or fitted."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from drsweep.classes import DR_GRADES
from drsweep.config.hub_file import HubFile
from drsweep.config.parse import parse
from drsweep.config.plugins import PLUGINS
from drsweep.config.sweep_file import Resources
from drsweep.digest import digest
from drsweep.errors import DrsweepError, InputError
from drsweep.execution.cluster import INLINE, connect
from drsweep.execution.launch import built
from drsweep.execution.lineage import hubs_trained_on
from drsweep.hub.augment import ORIGINAL
from drsweep.hub.grades import plain
from drsweep.hub.ledger import read_ledger
from drsweep.hub.load import load_hub
from drsweep.hub.overlap import met_before
from drsweep.hub.plan import HubPlan, plan_hub
from drsweep.hub.spec import HubSpec, Split
from drsweep.metrics import score
from drsweep.progress import Progress
from drsweep.results.leaderboard import build_leaderboard
from drsweep.store import Store
from drsweep.store.evaluations import Evaluation, evaluations_of
from drsweep.store.hubs import HubRecord, read_hub
from drsweep.store.plugins import read_plugin
from drsweep.store.predictions import Predictions, encode_predictions
from drsweep.store.records import Scores
from drsweep.store.runs import RunRecord
from drsweep.store.sweeps import Revision
from drsweep.training.config import RunConfig
from drsweep.training.inference import Predictor


def evaluate(
    revision: Revision,
    other: HubFile,
    top: int | None,
    data: str | None,
    address: str | None,
    progress: Progress,
) -> Evaluation:
    store = revision.store
    runs = _finished_runs(revision, top)
    plans = {hub: _planned_like(store, hub, other, data, progress) for hub in {run.hub for run in runs}}
    store.check_writable()
    with ExitStack() as on_exit:
        if any(isinstance(plan, HubPlan) for plan in plans.values()):
            on_exit.enter_context(connect(address, progress))
        hubs = {hub: built(plan, store, progress) for hub, plan in plans.items()}
        evaluation, kept = _without_photos_met(revision, runs, next(iter(hubs.values())), other.spec.name)
        if new := [run for run in runs if run.id not in evaluation.scores]:
            on_exit.enter_context(connect(address, progress))
            try:
                for done, (run, scores) in enumerate(
                    (_score_in_turn if address == INLINE else _score_on_cluster)(
                        store, new, hubs, kept, evaluation
                    ),
                    1,
                ):
                    evaluation.scores[run] = scores
                    progress.stage("Scoring runs", done, len(new))
            finally:
                evaluation.save(revision)
    return evaluation


def _finished_runs(revision: Revision, top: int | None) -> list[RunRecord]:
    tables = build_leaderboard([revision], top=top).tables
    runs = {run.id: run for table in tables for row in table.rows for run in row.entry.runs}
    if not runs:
        raise InputError(f"{revision} has no completed trial to score. Launch it first.")
    return list(runs.values())


def _planned_like(
    store: Store, training_hub: str, other: HubFile, data: str | None, progress: Progress
) -> HubRecord | HubPlan:
    """A hub that is named by its fingerprint has no photos to prepare again, so it must fit as it is."""
    wanted = _prepared_like(store, training_hub, other.spec)
    if other.record is None:
        return plan_hub(wanted, data, store, progress)
    if (wanted.steps, wanted.size) != (other.spec.steps, other.spec.size):
        steps = ", ".join(step.name for step in wanted.steps)
        raise InputError(
            f"--on {other.reference}: it was not prepared like the runs' own hub, with [{steps}] at "
            f"{wanted.size} px. Name its hub file or folder instead, and it is prepared in that way."
        )
    return other.record


def _prepared_like(store: Store, training_hub: str, other: HubSpec) -> HubSpec:
    """All the other hub's photos, whatever their split, through the recipe that the runs trained with."""
    trained = parse(HubSpec, read_hub(store, training_hub).spec)
    ours, theirs = trained.classes, other.classes
    # The five DR grades go by many names. Any other classes must have the same ones.
    are_dr_grades = all(replace(each, names=DR_GRADES.names) == DR_GRADES for each in (ours, theirs))
    if not (are_dr_grades and len(ours) == len(theirs)) and [*map(plain, ours.names)] != [
        *map(plain, theirs.names)
    ]:
        raise InputError(
            f"--on {other.name}: its classes ({', '.join(theirs.names)}) are not those of the runs "
            f"({', '.join(ours.names)}). Map them with `classes` and `relabel` in its hub file."
        )
    return replace(
        other,
        name=f"{other.name[:50]}-as-{training_hub[:8]}",
        recipe=trained.recipe,
        size=trained.size,
        split=Split(val=1 / 3, test=1 / 3),
        balance=None,
        augment=(),
        protocol="leak_free",
    )


def _without_photos_met(
    revision: Revision, runs: Sequence[RunRecord], hub: HubRecord, name: str
) -> tuple[Evaluation, set[str]]:
    """One set of photos for the whole sweep, so that its trials compare photo for photo."""
    store, ledger = revision.store, read_ledger(revision.store, hub.summary.fingerprint)
    earlier = {*revision.record.hubs, *(each for run in runs for each in hubs_trained_on(store, run))}
    # Validation chose the epoch and the thresholds, so its photos are no more new than training's.
    met = set().union(*(met_before(ledger, read_ledger(store, each), ["train", "val"]) for each in earlier))
    usable = [line for line in ledger if line.splits]
    kept = [line for line in usable if line.id not in met]
    if not kept:
        raise InputError(
            f"--on {name}: the runs have met all its {len(usable):,} photos. Choose another hub."
        )
    photos = digest([[line.id, line.sha256, line.label, line.patient] for line in kept])
    same = [each for each in evaluations_of(revision) if (each.name, each.digest) == (name, photos)]
    evaluation = Evaluation(
        name=name,
        synthetic=hub.summary.synthetic,
        digest=photos,
        photos=len(kept),
        left_out=len(usable) - len(kept),
        scores=same[0].scores if same else {},
    )
    return evaluation, {line.id for line in kept}


def _score_in_turn(
    store: Store,
    runs: Sequence[RunRecord],
    hubs: Mapping[str, HubRecord],
    kept: set[str],
    evaluation: Evaluation,
) -> Iterator[tuple[str, Scores]]:
    for run in runs:
        yield run.id, _score(store, run, hubs[run.hub], kept, evaluation.predictions_key(run.id))


def _score_on_cluster(
    store: Store,
    runs: Sequence[RunRecord],
    hubs: Mapping[str, HubRecord],
    kept: set[str],
    evaluation: Evaluation,
) -> Iterator[tuple[str, Scores]]:
    import ray

    from drsweep.execution.capacity import allocate, possible_nodes, present_nodes
    from drsweep.execution.visibility import check_shared

    check_shared(store, None)
    gpus = allocate(Resources(), possible_nodes() or present_nodes()).gpus
    task: Any = ray.remote(num_cpus=1, num_gpus=gpus)(_score)
    photos = ray.put(kept)
    pending = {
        task.remote(store, run, hubs[run.hub], photos, evaluation.predictions_key(run.id)): run
        for run in runs
    }
    while pending:
        (ended,), _ = ray.wait(list(pending))
        run = pending.pop(ended)
        try:
            yield run.id, ray.get(ended)
        except ray.exceptions.RayError as error:
            raise DrsweepError(f"Run {run.id} could not be scored: {error}") from None


def _score(store: Store, run: RunRecord, hub: HubRecord, kept: set[str], key: str) -> Scores:
    PLUGINS.provide(read_plugin(store, plugin) for plugin in run.plugins)
    config, classes = parse(RunConfig, run.config), read_hub(store, run.hub).summary.classes
    predictor = Predictor(config, len(classes), store.read(run.file("weights.safetensors")), run.thresholds)
    splits = load_hub(store, hub, config.image_size).values()
    parts = [
        (rows.photo, rows.patient, rows.source, rows.labels, *predictor.answer(rows.images))
        for rows in splits
    ]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    # A stored hub may hold a photo in several rows: as variants, or in train and val under cross-validation.
    named = enumerate(
        zip(columns[0].tolist(), np.concatenate([each.variant for each in splits]), strict=True)
    )
    kept_rows = sorted(
        {photo: row for row, (photo, kind) in named if kind == ORIGINAL and photo in kept}.values()
    )
    predictions = Predictions(*(column[kept_rows] for column in columns))
    store.write(key, encode_predictions({"test": predictions}))
    return score(predictions.label, predictions.predicted, predictions.probabilities, classes)
