"""`evaluate`: score a sweep's finished runs on another dataset. Nothing is trained or fitted."""

import os
from dataclasses import replace

from drsweep.answering import Method
from drsweep.backends import open_backend
from drsweep.classes import DR_GRADES
from drsweep.commands.context import Context, Overrides, Place, assignments, context_of, find_sweep
from drsweep.commands.dispatch import run_or_submit
from drsweep.commands.predicting import predictions_by, store_tta, unpredicted
from drsweep.commands.prepare import built
from drsweep.config.hub_file import HubFile, open_hub, parse_hub, stored_spec
from drsweep.console import TerminalProgress
from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.hub.grades import plain
from drsweep.hub.ledger import count_left_out, read_ledger
from drsweep.hub.overlap import overlapping_ids
from drsweep.hub.plan import HubPlan, plan_hub
from drsweep.hub.recipes import as_built
from drsweep.hub.spec import HubSpec, Split
from drsweep.metrics import score
from drsweep.options import identity, resolved
from drsweep.progress import Progress
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.leaderboard.build import build_leaderboard, cut, rank_trials
from drsweep.results.leaderboard.entries import read_runs
from drsweep.results.leaderboard.measuring import BoardMeasurer
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.leaderboard.reader import evaluation_hub_name
from drsweep.runs.lineage import hubs_trained_on
from drsweep.store import Store
from drsweep.store.evaluations import Evaluation, evaluations_of, tta_key
from drsweep.store.hubs import HubRecord, read_hub
from drsweep.store.predictions import encode_predictions
from drsweep.store.runs import RunRecord
from drsweep.store.sweeps import Revision, find_revision


def evaluate(
    sweep: Place,
    *,
    on: Place,
    top: int | None = None,
    ensemble: bool = False,
    tta: bool = False,
    both_eyes: bool = False,
    data: Place | None = None,
    store: Place | None = None,
    address: str | None = None,
    set: Overrides = None,
) -> Leaderboard:
    """Score a sweep's finished runs on another dataset, and add the scores to its leaderboard.

    Args:
        sweep: A name, NAME@REVISION or a sweep's file.
        on: The other dataset: a hub's file, name, folder or fingerprint.
        top: Score only each table's best trials.
        ensemble: Average the probabilities of each trial's seeds and folds.
        tta: Average over each photo's flips and quarter turns. The first time, this runs the models.
        both_eyes: Blend each photo's probabilities with those of its patient's other photos.
        data: The folder or s3:// prefix that holds the datasets.
        store: The folder or s3:// prefix that holds results.
        address: A Ray cluster, or `inline` for this process.
        set: Dotted keys of the other hub's file to change, with their values.

    Example:
        drsweep.evaluate("cct", on="idrid", data="~/datasets")
    """
    with TerminalProgress() as progress:
        context = context_of(store, data, address, progress)
        revision = find_sweep(context.store, sweep)
        other = open_hub(os.fspath(on), overrides=assignments(set), store=context.store)
        if other.inferred:
            progress.note(other.inferred)
        options = BoardOptions(method=Method(ensemble, tta, both_eyes))
        arguments = {"sweep": str(revision), "other": other, "top": top, "options": options}
        run_or_submit(_evaluate, context, arguments, lambda job: {"other": other.packed_in(job)})
    return build_leaderboard([revision], top=top, options=options)


class _WithoutSplits(Progress):
    """Passes on what a build reports, but for notes on the split. All the other hub's photos are scored."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def note(self, text: str) -> None:
        self._progress.note(text)

    def note_on_split(self, text: str) -> None:
        pass

    def stage(self, name: str, done: int, total: int) -> None:
        self._progress.stage(name, done, total)


def _evaluate(context: Context, sweep: str, other: HubFile, top: int | None, options: BoardOptions) -> None:
    store, progress, tta = context.store, context.progress, options.method.tta
    building = replace(context, progress=_WithoutSplits(progress))
    revision = find_revision(store, sweep)
    board = rank_trials([revision], options=options)
    runs = _finished_runs(cut(board, top))
    if not runs:
        raise InputError(f"{revision} has no completed trial to score. Launch it first.")
    measurer = BoardMeasurer(cut(board, top))  # which refuses options that do not fit the sweep
    plans = {
        hub: _planned_like(store, hub, other, context.data, building.progress)
        for hub in sorted({run.hub for run in runs})
    }
    store.check_writable()
    with open_backend(context.address, progress) as backend:
        hubs = {hub: built(plan, building, backend) for hub, plan in plans.items()}
        evaluation, kept = _without_overlap(
            revision, _finished_runs(board), next(iter(hubs.values())), other.spec.name
        )
        scores = evaluation.scores_by_run(tta)
        scored = {evaluation.predictions_key(run.id, tta): run for run in runs if run.id in scores}
        new = [run for run in runs if run.id not in scores] + unpredicted(store, scored)
        try:
            for run, splits in predictions_by(context, backend, new, hubs, kept, tta):
                store.write(evaluation.predictions_key(run.id, tta), encode_predictions(splits))
                found, classes = splits["test"], revision.record.hubs[run.hub].summary.classes
                scores[run.id] = score(found.label, found.predicted, found.probabilities, classes)
        finally:
            evaluation.save(revision)
        if tta:  # validation must be answered in the same way, as it fixes the operating points
            own = {tta_key(run.id): run for entry in measurer.needed for run in entry.runs}
            store_tta(context, backend, unpredicted(store, own))


def _finished_runs(board: Leaderboard) -> list[RunRecord]:
    entries = [row.entry for table in board.tables for row in table.rows]
    read_runs(entries)
    return list({run.id: run for entry in entries for run in entry.runs}.values())


def _planned_like(
    store: Store, training_hub: str, other: HubFile, data: str | None, progress: Progress
) -> HubRecord | HubPlan:
    """Plan the other hub with the runs' recipe. One named by its fingerprint must fit as it is."""
    wanted = _prepared_like(store, training_hub, other.spec)
    if other.record is None:
        return plan_hub(wanted, data, store, progress)
    if (identity(wanted.steps), wanted.size) != (identity(other.spec.steps), other.spec.size):
        steps = ", ".join(step.name for step in wanted.steps)
        raise InputError(
            f"--on {other.reference}: it was not prepared like the runs' own hub, with [{steps}] at "
            f"{wanted.size} px. Name its hub file or folder instead, and it is prepared in that way."
        )
    return other.record


def _prepared_like(store: Store, training_hub: str, other: HubSpec) -> HubSpec:
    """All the other hub's photos, whatever their split, through the recipe that the runs trained with."""
    record = read_hub(store, training_hub)
    trained = stored_spec(store, record, beside=other.sources)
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
    alike = replace(
        other,
        name=evaluation_hub_name(other.name, training_hub),
        recipe=trained.recipe if record.any_surround else as_built(trained.steps, any_surround=False),
        size=trained.size,
        split=Split(val=1 / 3, test=1 / 3, official=False),
        balance=None,
        augment=(),
        protocol="leak_free",
    )
    return parse_hub(resolved(alike))  # with the plug-ins of both hubs


def _without_overlap(
    revision: Revision, runs: list[RunRecord], hub: HubRecord, name: str
) -> tuple[Evaluation, frozenset[str]]:
    """Choose the photos that no run has met, once for the sweep, so that all trials share them."""
    store, ledger = revision.store, read_ledger(revision.store, hub.summary.fingerprint)
    earlier = {*revision.record.hubs, *(each for run in runs for each in hubs_trained_on(store, run))}
    # Validation chose the epoch and the thresholds, so its photos are no more new than training's.
    met = set().union(
        *(overlapping_ids(ledger, read_ledger(store, each), ["train", "val"]) for each in earlier)
    )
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
        unused=count_left_out(ledger),
        scores=same[0].scores if same else {},
        tta_scores=same[0].tta_scores if same else {},
        hub=hub.summary.fingerprint,
    )
    return evaluation, frozenset(line.id for line in kept)
